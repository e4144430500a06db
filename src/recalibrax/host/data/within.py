"""Censoring models within subgroups and sites, where one small or short-lived group must not stop the others."""

from dataclasses import replace

import numpy as np

from recalibrax.host.base.columns import Factor, cross
from recalibrax.host.base.errors import InputError, Note, listing
from recalibrax.host.data.by_risk import FEWEST_SUBJECTS
from recalibrax.host.data.lost_mass import loses_too_much
from recalibrax.host.data.outcome import Outcome, weigh

FEWEST_REPORTED = 10  # the figures of a smaller subgroup or site could give a person away
_SURELY_SOME = 7  # where this many are expected to reach the horizon, it is no accident if none does


def within_subgroups(outcome: Outcome, groups: Factor) -> tuple[Outcome, np.ndarray]:
    """The outcome with a censoring model for each subgroup that can be given figures, and which those are.

    The last group holds those whose subgroup is missing.
    """
    named = np.arange(len(groups.levels)) < len(groups.levels) - 1
    small = named & (group_sizes(outcome, groups) < FEWEST_REPORTED)
    short = named & ~small & (_stranded(outcome, groups, groups) > 0)
    given = named & ~small & ~short
    notes = small_group_notes(groups, small, "subgroup") + _short_notes(groups, short, "There are no figures")
    if not given.any():
        raise InputError(" ".join(["No subgroup can be assessed.", *(note.template for note in notes)]))
    return _refitted(outcome, groups, given[groups.codes], "subgroup", notes), given


def within_sites(outcome: Outcome, sites: Factor) -> Outcome:
    """The outcome with a censoring model for each site. Small sites share one, and short-lived ones are left out."""
    if outcome.weighting.censoring is None:
        return outcome
    assert outcome.subjects.follow_up is not None
    sizes = group_sizes(outcome, sites)
    follow_up = outcome.subjects.follow_up
    reaching = (follow_up.stop == follow_up.stop.max()).sum() / outcome.n
    stranded = _stranded(outcome, sites, sites)
    short = stranded * reaching >= _SURELY_SOME
    borrowing = ((sizes < FEWEST_SUBJECTS) | (stranded > 0)) & ~short

    def pooled(sharing: np.ndarray) -> Factor:
        codes = np.where(sharing, sharing.argmax(), np.arange(len(sharing)))
        levels = ["the small sites" if shares else level for shares, level in zip(sharing, sites.levels, strict=True)]
        return Factor(codes.astype(np.int32)[sites.codes], tuple(levels))

    def enough(sharing: np.ndarray) -> bool:
        return sizes[sharing].sum() >= FEWEST_SUBJECTS and not _stranded(outcome, pooled(sharing), sites)[sharing].any()

    notes = _short_notes(sites, short, "Nothing is learned or measured")
    strata = sites
    if borrowing.any():
        with_largest = borrowing | (np.arange(len(sizes)) == (sizes * ~short * ~borrowing).argmax()) & ~short
        strata = pooled(next(filter(enough, (borrowing, with_largest)), ~short))
        message = (
            f"There are too few subjects at {_names(sites, borrowing)} for a censoring curve of their own, so they "
            "share one with other sites."
        )
        notes.append(Note("borrowed_censoring", message))
    if short.all():
        raise InputError(notes[0].template)
    return _refitted(outcome, strata, ~short[sites.codes], "site", notes)


def group_sizes(outcome: Outcome, groups: Factor) -> np.ndarray:
    return np.bincount(groups.codes[outcome.kept], minlength=len(groups.levels))


def small_group_notes(groups: Factor, small: np.ndarray, what: str) -> list[Note]:
    message = (
        f"A {what} of fewer than {FEWEST_REPORTED} gets no figures, since they could give a person away: "
        f"{_names(groups, small)}."
    )
    return [Note(f"small_{what}s", message)] if small.any() else []


def _short_notes(groups: Factor, short: np.ndarray, consequence: str) -> list[Note]:
    message = (
        f"{consequence} for {_names(groups, short)}, where follow-up ends in a censoring before the horizon. Use a "
        "shorter horizon, or merge groups."
    )
    return [Note("short_follow_up", message)] if short.any() else []


def _names(groups: Factor, which: np.ndarray) -> str:
    return listing(groups.levels[code] for code in np.flatnonzero(which))


def _stranded(outcome: Outcome, strata: Factor, groups: Factor) -> np.ndarray:
    """For each of the `groups`, how many are in a stratum that censoring empties too soon."""
    subjects = outcome.subjects
    if outcome.weighting.censoring is None or subjects.follow_up is None:
        return np.zeros(len(groups.levels), int)
    cells = strata if subjects.censoring.strata is None else cross(strata, subjects.censoring.strata)
    failing = loses_too_much(subjects.follow_up._replace(risk_group=None), cells, subjects.sampling)
    return np.bincount(groups.codes[failing[cells.codes] & outcome.kept], minlength=len(groups.levels))


def _refitted(outcome: Outcome, strata: Factor, included: np.ndarray, what: str, notes: list[Note]) -> Outcome:
    """Kaplan-Meier gets a curve for each stratum, and Cox a baseline."""
    subjects = outcome.subjects
    sampling = subjects.sampling * included
    cluster = subjects.cluster
    if cluster is not None and np.ptp(cluster.codes[sampling > 0]) == 0:
        cluster = None
    plan = subjects.censoring if outcome.weighting.censoring is None else subjects.censoring.within(strata, what)
    found = weigh(replace(subjects, sampling=sampling / sampling[sampling > 0].mean(), cluster=cluster, censoring=plan))
    users_own = [note for note in outcome.notes if note.code == "left_out"]
    return replace(found, notes=(*notes, *users_own, *(note for note in found.notes if note.code != "left_out")))
