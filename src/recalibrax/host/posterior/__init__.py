"""Bayesian recalibration. Only fitting imports NumPyro, optax or ArviZ: loading and predicting do not."""
