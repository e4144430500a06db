"""What a bootstrap resamples, and how."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from recalibrax.core import resample
from recalibrax.host.base.columns import Column, Table, present_levels
from recalibrax.host.base.errors import InputError, Note, plural, refuse_rows
from recalibrax.host.base.runtime import padded_size, put
from recalibrax.host.base.terms import argument
from recalibrax.host.data.outcome import UNKNOWN, Outcome

SchemeName = Literal["multinomial", "poisson", "bayesian"]
SCHEMES: tuple[SchemeName, ...] = get_args(SchemeName)

# From this many units on, a multinomial draw starts from Poisson counts. Changing it changes every seed's replicates.
_POISSON_FROM = 2048
_SET_BY_OUTCOME = 0.15  # strata that explain this share of a category's variance were made from the outcome


class Frame(NamedTuple):
    """The sampling frame: units are subjects or clusters, numbered so that each design stratum is one run."""

    of_row: np.ndarray  # (n,); rows of sampling weight 0 count as unit 0, where they weigh nothing
    stratum: np.ndarray  # (units,)
    follows_outcome: bool = False  # the strata that were asked for do, so their sizes are not held fixed

    def centred_totals(self, by_row: np.ndarray) -> np.ndarray:
        """Sums over each unit's rows, less the mean of its stratum."""
        totals = np.bincount(self.of_row, by_row, len(self.stratum))
        means = np.bincount(self.stratum, totals) / np.bincount(self.stratum)
        return totals - means[self.stratum]

    def notes(self) -> list[Note]:
        if self.follows_outcome:
            message = (
                "The design strata follow the outcome, as in a case-cohort study. Holding their sizes fixed would hide "
                "the uncertainty in the number of events, so the replicates are drawn across them."
            )
            return [Note("strata_follow_outcome", message)]
        alone = int((np.bincount(self.stratum) == 1).sum())
        if not alone:
            return []
        message = (
            f"{plural(alone, 'unit')} cannot vary, being alone in a design stratum, so intervals are too narrow. "
            "Merge those strata."
        )
        return [Note("single_unit_strata", message)]


def sampling_frame(outcome: Outcome, strata: Table) -> Frame:
    # For a subgroup this is everyone, since everyone may inform its censoring model.
    kept = np.asarray(outcome.weighting.sampling)[: outcome.n] > 0
    if outcome.subjects.cluster is None:
        unit = np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, 0)
    else:
        unit = present_levels(outcome.subjects.cluster, kept).codes
    one_stratum = np.zeros(unit.max() + 1, np.int32)
    if strata is None:
        return Frame(unit, one_stratum)

    stratum = _stratum_of_unit(outcome.new_rows().crossed("strata", strata).codes, unit, kept)
    if _explained(stratum[unit[kept]], outcome.subjects.status.codes[kept]) > _SET_BY_OUTCOME:
        return Frame(unit, one_stratum, follows_outcome=True)
    order = np.argsort(stratum, kind="stable")
    renumbered = np.argsort(order).astype(np.int32)
    return Frame(renumbered[unit], stratum[order])


def _stratum_of_unit(of_row: np.ndarray, unit: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Numbered from 0 with no gaps."""
    name = argument("strata")
    stratum = np.zeros(unit.max() + 1, np.int32)
    stratum[unit[kept]] = of_row[kept]
    refuse_rows(
        kept & (stratum[unit] != of_row),
        f"{name} splits a cluster in <rows>. Whole clusters are resampled, so each must lie in one stratum.",
    )
    used, stratum = np.unique(stratum, return_inverse=True)
    if len(used) == len(stratum):
        raise InputError(
            f"{name} puts every unit in a stratum of its own, so nothing can be resampled. Give groups, not ids."
        )
    return stratum.astype(np.int32)


def _explained(stratum: np.ndarray, status: np.ndarray) -> float:
    """The largest share of the variance of being in a category that the strata explain, less what chance gives."""
    sizes = np.bincount(stratum)
    largest = 0.0
    for code in np.unique(status[status != UNKNOWN]):
        inside = status == code
        if inside.all():
            continue
        counts = np.bincount(stratum, inside)
        within = (counts * (1 - counts / sizes)).sum() / (len(stratum) - len(sizes))
        largest = max(largest, 1 - within / inside.var(ddof=1))
    return largest


def build_scheme(name: str, seed: int, frame: Frame, rows: int) -> resample.Scheme:
    """The scheme on the device, giving case weights for `rows` padded rows."""
    count = len(frame.stratum)
    size = padded_size(count)
    stratified = frame.stratum[-1] > 0
    units_are_rows = size == rows and np.array_equal(frame.of_row, np.arange(len(frame.of_row)))
    units = resample.Units(
        key=put(np.random.SeedSequence(seed).generate_state(1, np.uint64).reshape(())),
        real=put(np.ones(count, bool), size),
        of_row=None if units_are_rows else put(frame.of_row, rows),
        stratum=put(frame.stratum, size) if stratified and name != "multinomial" else None,
    )
    if name == "bayesian":
        return resample.Bayesian(units)
    if name == "poisson":
        return resample.Poisson(units, put(resample.poisson_thresholds(1.0)))
    if stratified or count < _POISSON_FROM:
        sizes = np.bincount(frame.stratum).astype(np.int32)
        starts = np.cumsum(sizes, dtype=np.int32) - sizes
        return resample.Multinomial(
            units, low=put(starts[frame.stratum], size), span=put(sizes[frame.stratum], size), thresholds=None
        )
    draws = resample.most_scattered(size)
    return resample.Multinomial(
        units,
        low=put(np.zeros(draws, np.int32)),
        span=put(np.full(draws, count, np.int32)),
        thresholds=put(resample.poisson_thresholds(resample.poisson_rate(count))),
    )


def read_counts(counts: Column, n: int) -> np.ndarray:
    """The user's own case weights (replicates, n)."""
    name = argument("counts")
    try:
        array = np.asarray(counts)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length; each replicate needs {n:,} weights.") from None
    if array.ndim != 2 or array.shape[1] != n or len(array) == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be numbers of shape (replicates, {n}), a weight for each subject in each replicate, "
            f"not {array.dtype} of shape {array.shape}."
        )
    usable = (array.min(1) >= 0) & np.isfinite(array.max(1))
    refuse_rows(~usable, f"{name} has a negative, missing or infinite weight in <rows>.")
    return array
