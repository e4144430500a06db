"""Checks of single arguments."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np

from recalibrax.host.base.errors import (
    InputError,
    listing,
    suggestion,
)
from recalibrax.host.base.terms import argument


def check_choice(name: str, value: object, options: Iterable[object]) -> None:
    options = list(options)
    if np.ndim(value) != 0 or value not in options:  # type: ignore[arg-type]
        raise InputError(
            f"{argument(name)} must be one of {listing(options, 30)}, not {value!r}.{suggestion(value, options)}"
        )


def check_between(name: str, value: object, low: float, high: float, hint: str = "") -> float:
    """`value` as a float strictly between the bounds."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        bounds = f"a finite number above {low:g}" if high == np.inf else f"a number between {low:g} and {high:g}"
        raise InputError(f"{argument(name)} must be {bounds}{hint}, not {value!r}.")
    return float(value)


def check_level(level: object) -> float:
    return check_between("level", level, 0, 1, ", such as 0.95")


def check_count(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{argument(name)} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)
