"""A cohort as the engine needs it: outcomes, their censoring weights, and predictions."""
