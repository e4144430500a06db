"""Priors for `rx.posterior`, all centred on ideal calibration."""

from recalibrax.host.update.priors import Adaptive, Normal, NumPyro

__all__ = ["Adaptive", "Normal", "NumPyro"]
