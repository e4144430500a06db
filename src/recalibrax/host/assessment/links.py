"""Between risks and the scale on which the calibration line is straight."""

import numpy as np
from scipy import special

from recalibrax.core.pseudo import Link

LARGEST_EXPONENT = 700  # exp overflows just beyond


def to_link(risk: np.ndarray, link: Link, rest: np.ndarray | None = None) -> np.ndarray:
    """`rest` is 1 - risk, where that is known to more digits."""
    with np.errstate(divide="ignore"):
        log_rest = np.log1p(-risk)
        if rest is not None:
            log_rest = np.where(risk < 0.5, log_rest, np.log(rest))
        return np.log(risk) - log_rest if link == "logit" else np.log(-log_rest)


def from_link(linear: np.ndarray, link: Link) -> np.ndarray:
    if link == "logit":
        return special.expit(linear)
    return -np.expm1(-_hazard(linear))


def link_slope(linear: np.ndarray, link: Link) -> np.ndarray:
    """The derivative of `from_link`."""
    risk = from_link(linear, link)
    return (1 - risk) * (risk if link == "logit" else _hazard(linear))


def uncertain(risks: np.ndarray) -> np.ndarray:
    """Whether each is neither 0 nor 1, and so has a place on the link scale."""
    return (risks > 0) & (risks < 1)


def _hazard(linear: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(linear, LARGEST_EXPONENT))
