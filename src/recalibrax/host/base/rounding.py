"""How far a number may be from its true value, given the precision in which it came."""

import numpy as np

_HALF_STEPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}  # the gap between 1 and the next number
_SINGLE_STEP = 2.0**-23
_LEAST_MISS = 1e-5
_MOST_MISS = 0.03
_AT_THE_LIMIT = 1 + 1e-5  # lets a miss of exactly the allowance pass
_DECIMAL_SLACK = 1e-7  # what float32 does to a decimal
_NEGLIGIBLE_RISK = 1e-30
# Relative gaps within which times are tied.
TIED_TIMES = 1e-13
_TIED_WITH_MARK = 2e-13
_TIED_WITH_MARK_IN_FLOAT32 = 2e-7


def is_narrow_float(dtype: np.dtype) -> bool:
    return dtype.name == "float32" or dtype.name in _HALF_STEPS


def overshoot_allowance(dtype: np.dtype) -> float:
    """How far outside 0 to 1 rounding can leave a risk. A float32 may have been widened since, as in a file."""
    return 2 * _HALF_STEPS.get(dtype.name, _SINGLE_STEP)


def sum_allowance(risks: np.ndarray, categories: int) -> float:
    """How far from 1 the sum of so many `categories` can be, to judge by the digits that the `risks` have.

    >>> round(sum_allowance(np.array([0.3334, 0.6542, 0.01236]), 3), 6)
    0.00015
    """
    digits = next((count for count in range(1, 7) if _has_digits(risks, count)), 7)
    allowed = max(categories * 0.5 * 10.0**-digits, 2 * _half_step(risks))
    return float(np.clip(allowed, _LEAST_MISS, _MOST_MISS)) * _AT_THE_LIMIT


def merge_rounding_ties(times: np.ndarray, marks: list[float], dtype: np.dtype) -> np.ndarray:
    """Tie times that differ only by floating-point rounding, such as 0.1 + 0.2 and 0.3, with each other and with the
    `marks`. `dtype` is the type that the times came in.
    """
    distinct, codes = np.unique(times, return_inverse=True)
    apart = np.concatenate([[True], np.diff(distinct) > TIED_TIMES * np.abs(distinct[1:])])
    merged = distinct[apart][np.cumsum(apart) - 1]
    for mark in marks:
        if dtype.name in _HALF_STEPS:  # so coarse that the next number is another day
            with np.errstate(over="ignore"):
                tied = merged == float(np.array(mark).astype(dtype))
        else:
            gap = _TIED_WITH_MARK_IN_FLOAT32 if dtype == np.float32 else _TIED_WITH_MARK
            tied = np.abs(merged - mark) <= gap * abs(mark)
        merged[tied] = mark
    return merged[codes]


def _has_digits(risks: np.ndarray, count: int) -> bool:
    """Whether `count` significant digits, or fewer, spell every risk. The slack lets decimals survive float32."""
    scale = 10.0 ** np.floor(np.log10(np.maximum(risks, _NEGLIGIBLE_RISK)) + 1)
    return bool(np.abs(risks - (risks / scale).round(count) * scale).max() < _DECIMAL_SLACK)


def _half_step(risks: np.ndarray) -> float:
    """The step of the 16-bit type that holds every risk, or 0. The values tell even after they were widened."""
    single = np.ascontiguousarray(risks, np.float32)
    if not (single.view(np.uint32) & 0xFFFF).any():
        return _HALF_STEPS["bfloat16"]
    halves, codes = np.unique(single.astype(np.float16), return_inverse=True)
    as_printed = halves.astype(str).astype(np.float32)
    is_half = (halves[codes] == single).all() or (as_printed[codes] == single).all()
    return _HALF_STEPS["float16"] if is_half else 0.0
