"""Assessing predictions: measures, curves, their bootstrap, and the pseudo-value estimator."""
