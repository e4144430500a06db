"""The pure parts of Bayesian recalibration."""
