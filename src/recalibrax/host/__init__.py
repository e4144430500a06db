"""The host layer: validates input, runs `core` in float64, and explains the results."""
