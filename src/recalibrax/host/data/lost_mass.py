"""Subjects whom nobody represents, because censoring emptied their risk set before the horizon."""

from decimal import ROUND_FLOOR, Context

import numpy as np

from recalibrax.core.kaplan_meier import inverse_survival
from recalibrax.core.risk_sets import RiskSets
from recalibrax.host.base.columns import Factor
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.runtime import compiled, in_float64, padded_size, put
from recalibrax.host.base.target import Target
from recalibrax.host.data.censoring import FollowUp, risk_sets

MOST_LOST = 0.05
_ROUNDING = 1e-12

_inverse_survival = compiled(inverse_survival)


def check_follow_up_reaches(follow_up: FollowUp, sampling: np.ndarray, target: Target) -> None:
    kept = follow_up.by_stay(sampling) > 0
    end = follow_up.stop[kept].max()
    if (follow_up.lost & kept & (follow_up.stop == end)).any():
        raise InputError(
            f"Follow-up ends in a censoring at {target.time(end)}, before the horizon of {target.horizon:.12g}, so "
            f"the data say nothing about those still at risk then. The longest usable horizon is {_usable(end)}. "
            "Check that the horizon and the times are in the same unit."
        )


def check_lost_mass(
    follow_up: FollowUp, sets: RiskSets, strata: Factor | None, sampling: np.ndarray, size: int, target: Target
) -> list[Note]:
    """Refuse a loss of more than `MOST_LOST` of the cohort or of any stratum, and note a smaller one."""
    stays, subjects, mass = _lost(follow_up, sets, sampling, size)
    if not len(stays):
        return []
    codes = np.zeros(len(sampling), int) if strata is None else strata.codes
    sizes = np.bincount(codes, sampling)

    def place(position: int) -> str:
        where = "" if strata is None else f" in the stratum or group {strata.levels[codes[subjects[position]]]!r}"
        if follow_up.state is not None:
            where += f" in the state {follow_up.state.levels[follow_up.state.codes[stays[position]]]!r}"
        return f"{where} at {target.time(follow_up.stop[stays[position]])}"

    lost = np.zeros_like(sizes)
    for position, stratum in enumerate(codes[subjects]):
        lost[stratum] += mass[position]
        if lost[stratum] > MOST_LOST * sizes[stratum] * (1 + _ROUNDING):
            share = mass[codes[subjects] == stratum].sum() / sizes[stratum]
            whole = "the cohort" if strata is None else "that stratum"
            remedy = "Shorten the horizon" if strata is None else "Shorten the horizon, or merge strata"
            usable = _usable(follow_up.stop[stays[position]])
            raise InputError(
                f"Censoring leaves nobody at risk{place(position)}, so {share:.1%} of {whole} is represented by no one "
                f"(the limit is {MOST_LOST:.0%}). The longest usable horizon is {usable}. {remedy}, and check that it "
                "is in the unit of the times."
            )
    message = (
        f"Censoring leaves nobody at risk{place(int(mass.argmax()))}. In all, {mass.sum() / sizes.sum():.2%} of the "
        "cohort is represented by no one; a shorter horizon or fewer strata would avoid that."
    )
    return [Note("lost_mass", message)]


@in_float64()
def loses_too_much(follow_up: FollowUp, strata: Factor, sampling: np.ndarray) -> np.ndarray:
    """Whether `check_lost_mass` would refuse each stratum."""
    size = padded_size(len(sampling))
    _, subjects, mass = _lost(follow_up, risk_sets(follow_up, strata, size), sampling, size)
    lost = np.bincount(strata.codes[subjects], mass, len(strata.levels))
    return lost > MOST_LOST * np.bincount(strata.codes, sampling, len(strata.levels)) * (1 + _ROUNDING)


def _lost(
    follow_up: FollowUp, sets: RiskSets, sampling: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stays that empty a risk set, in order of time; their subjects; and the mass that each takes along."""
    stays = np.flatnonzero(_in_emptied_set(follow_up, sets, sampling))
    stays = stays[np.argsort(follow_up.stop[stays], kind="stable")]
    subjects = follow_up.by_stay(np.arange(len(sampling)))[stays]
    if not len(stays):
        return stays, subjects, np.zeros(0)
    inverse = np.asarray(_inverse_survival(sets, put(sampling, size)[:, None]))[:, 0]
    return stays, subjects, sampling[subjects] * inverse[subjects]


def _usable(horizon: float) -> str:
    """Rounded down, so that it can be typed back in."""
    digits = max(4, len(f"{horizon:.0f}") + 1)
    return f"{Context(digits, ROUND_FLOOR).create_decimal(repr(float(horizon))).normalize():f}"


def _in_emptied_set(follow_up: FollowUp, sets: RiskSets, sampling: np.ndarray) -> np.ndarray:
    """Counted in whole stays, so that rounding cannot hide an empty set."""
    kept = follow_up.by_stay(sampling) > 0
    slots = len(sets.opens)
    last = np.asarray(sets.last)[: len(kept)]
    opening_slot = np.maximum.accumulate(np.where(sets.opens, np.arange(slots), 0))
    first = opening_slot[last] if sets.first is None else np.asarray(sets.first)[: len(kept)]
    balance = np.bincount(last[kept], minlength=slots) - np.bincount(first[kept], minlength=slots)
    at_risk = np.cumsum(balance[::-1])[::-1]
    return kept & follow_up.lost & (at_risk == np.bincount(last[kept & follow_up.lost], minlength=slots))[last]
