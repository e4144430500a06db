"""What is built on several kinds of result: cross-validation, research tools and loading."""
