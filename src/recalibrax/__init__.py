"""Differentiable and Bayesian recalibration of censored, competing risk predictions.

Names are imported on first use, so that the command line answers `--help` without loading JAX.
"""

import importlib

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

importlib.import_module("recalibrax.host.base.forks")  # at once, to see a fork after the user's own code started JAX
