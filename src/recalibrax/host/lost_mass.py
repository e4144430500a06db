"""Subjects whom nobody represents, because censoring emptied their risk set before the horizon."""

import numpy as np

from recalibrax.core.kaplan_meier import inverse_survival
from recalibrax.core.risk_sets import RiskSets
from recalibrax.host.censoring import FollowUp
from recalibrax.host.columns import Factor
from recalibrax.host.errors import InputError, Note
from recalibrax.host.runtime import compiled, put
from recalibrax.host.target import Target

MOST_LOST = 0.05

_inverse_survival = compiled(inverse_survival)


def check_follow_up_reaches(follow_up: FollowUp, sampling: np.ndarray, target: Target) -> None:
    kept = follow_up.by_stay(sampling) > 0
    end = follow_up.stop[kept].max()
    if (follow_up.lost & kept & (follow_up.stop == end)).any():
        raise InputError(
            f"Follow-up ends in a censoring at {target.time(end)}, before the horizon of {target.horizon:.12g}, so "
            f"the data say nothing about those still at risk then. The longest usable horizon is {float(end)!r}. "
            "Check that the horizon and the times are in the same unit."
        )


def check_lost_mass(
    follow_up: FollowUp, sets: RiskSets, strata: Factor | None, sampling: np.ndarray, size: int, target: Target
) -> list[Note]:
    """Refuse a loss of more than `MOST_LOST` of the cohort or of any stratum, and note a smaller one."""
    stays = np.flatnonzero(_in_emptied_set(follow_up, sets, sampling))
    if not len(stays):
        return []
    stays = stays[np.argsort(follow_up.stop[stays], kind="stable")]
    subjects = follow_up.by_stay(np.arange(len(sampling)))[stays]
    mass = (sampling * np.asarray(_inverse_survival(sets, put(sampling, size)[:, None]))[: len(sampling), 0])[subjects]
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
        if lost[stratum] > MOST_LOST * sizes[stratum] * (1 + 1e-12):
            share = mass[codes[subjects] == stratum].sum() / sizes[stratum]
            raise InputError(
                f"Censoring leaves nobody at risk{place(position)}, so {share:.1%} of "
                f"{'the cohort' if strata is None else 'that stratum'} is represented by no one (the limit is "
                f"{MOST_LOST:.0%}). The longest usable horizon is {float(follow_up.stop[stays[position]])!r}. Shorten "
                f"the horizon{'' if strata is None else ', or merge strata'}, and check that it is in the unit of the "
                "times."
            )
    message = (
        f"Censoring leaves nobody at risk{place(int(mass.argmax()))}. In all, {mass.sum() / sizes.sum():.2%} of the "
        "cohort is represented by no one; a shorter horizon or fewer strata would avoid that."
    )
    return [Note("lost_mass", message)]


def _in_emptied_set(follow_up: FollowUp, sets: RiskSets, sampling: np.ndarray) -> np.ndarray:
    """Counted in whole stays, so that rounding cannot hide an empty set."""
    kept, slots = follow_up.by_stay(sampling) > 0, len(sets.opens)
    last = np.asarray(sets.last)[: len(kept)]
    opening_slot = np.maximum.accumulate(np.where(sets.opens, np.arange(slots), 0))
    first = opening_slot[last] if sets.first is None else np.asarray(sets.first)[: len(kept)]
    balance = np.bincount(last[kept], minlength=slots) - np.bincount(first[kept], minlength=slots)
    at_risk = np.cumsum(balance[::-1])[::-1]
    return kept & follow_up.lost & (at_risk == np.bincount(last[kept & follow_up.lost], minlength=slots))[last]
