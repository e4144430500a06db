"""Notes on what makes a fit fragile, and the explanation when there is no fit."""

import numpy as np

from recalibrax.core.status import Status
from recalibrax.host.base.errors import Note, listing, plural
from recalibrax.host.base.limits import MAX_FIRTH_PARAMETERS
from recalibrax.host.base.terms import feature, setting
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.model.few_events import EVENTS_PER_PARAMETER, too_few
from recalibrax.host.model.layout import Layout

FEW_EVENTS = 100
FEW_DISTINCT = 10
NARROW = 0.2  # standard deviation of a log-ratio
EXTREME = 5.0

_SHRINK = f"the shrunken update ({feature('update')})"


def has_few_events(layout: Layout, cohort: CohortSummary) -> bool:
    """Whether the jackknife may collapse."""
    return bool(too_few(min(cohort.counts), len(layout.ideal) / layout.destinations))


def fit_notes(layout: Layout, cohort: CohortSummary, values: np.ndarray, log_ratios: np.ndarray) -> list[Note]:
    """`log_ratios` (K, m) are those of the subjects of known status."""
    categories = layout.coding.categories
    notes = []
    rarest = int(np.argmin(cohort.counts))
    fewest = cohort.counts[rarest]
    per_destination = len(values) / layout.destinations
    if fewest < FEW_EVENTS:
        message = (
            f"The category {categories[rarest]!r} has only {plural(fewest, 'subject')}, and about {FEW_EVENTS} are "
            "needed to judge calibration. Read the intervals rather than the estimates."
        )
        notes.append(Note("few_events", message))
    if fewest < EVENTS_PER_PARAMETER * per_destination:
        message = (
            f"There are {fewest / per_destination:.1f} events a parameter in {categories[rarest]!r}, fewer than "
            f"{EVENTS_PER_PARAMETER}, so the update may overfit. Use a simpler form, or {_SHRINK}."
        )
        notes.append(Note("few_events_per_parameter", message))
    matrix = layout.matrices(values)
    if layout.definition.has_slope:
        notes += _spread_notes(layout, log_ratios) + _slope_notes(layout, values)
    if np.abs(matrix).max() > EXTREME:
        message = (
            f"A coefficient is {matrix.flat[np.abs(matrix).argmax()]:.3g}, far from ideal. Check that the predictions "
            "are for this target; if they are, the data may be nearly separated or collinear, and a simpler form or "
            f"{_SHRINK} is safer."
        )
        notes.append(Note("extreme_coefficients", message))
    return notes


def shrinkage_notes(layout: Layout, cohort: CohortSummary, values: np.ndarray) -> list[Note]:
    """For an update with a prior, which has an answer whatever was observed."""
    notes = _slope_notes(layout, values)
    if unseen := [label for label, count in zip(layout.coding.categories, cohort.counts, strict=True) if not count]:
        message = (
            f"The category {listing(unseen)} was never observed, so how small its probability is rests on the prior."
        )
        notes.append(Note("never_observed", message))
    return notes


def _spread_notes(layout: Layout, log_ratios: np.ndarray) -> list[Note]:
    notes = []
    # Most cohorts show enough distinct values in their first rows, which saves sorting them all.
    if max(len(np.unique(row[:1000])) for row in log_ratios) < FEW_DISTINCT:
        distinct = max(len(np.unique(row)) for row in log_ratios)
        if distinct < FEW_DISTINCT:
            message = (
                f"The predictions take only {plural(distinct, 'distinct value')}, so nothing is known between or "
                "beyond them. Compare the observed risk at each value as well."
            )
            notes.append(Note("few_distinct_predictions", message))
    spread = log_ratios.std(1)
    if spread.min() < NARROW:
        message = (
            f"The predictions for {layout.coding.categories[1 + spread.argmin()]!r} vary little (the standard "
            f"deviation of their log odds is {spread.min():.2g}), so they say little about a slope. Consider "
            f"{setting('form', 'intercept')}."
        )
        notes.append(Note("narrow_range", message))
    return notes


def _slope_notes(layout: Layout, values: np.ndarray) -> list[Note]:
    if not layout.definition.is_linear:
        return []  # beside a bend, a slope does not say which way the predictions run
    own = layout.definition.own_slopes(layout.matrices(values)[:, layout.columns("slope")])
    backwards = [label for label, value in zip(layout.coding.categories[1:], own, strict=True) if value < 0]
    message = (
        f"The estimated slope for {listing(backwards)} is negative: in this sample the predictions run backwards. "
        "Check that the column is the risk p and not 1 - p, and that the labels are not swapped."
    )
    return [Note("negative_slope", message)] if backwards else []


def _simpler_forms(layout: Layout) -> str:
    names = layout.definition.simpler
    if layout.coding.single:
        names = names[-1:]
    *others, last = names
    return f"a simpler form ({listing(others)} or {last!r})" if others else setting("form", last)


def why_not_estimable(status: Status, layout: Layout, cohort: CohortSummary) -> str:
    if status == Status.EMPTY_CATEGORY:
        unseen = [label for label, count in zip(layout.coding.categories, cohort.counts, strict=True) if count == 0]
        return (
            f"No maximum-likelihood estimate exists, because the category {listing(unseen)} was never observed, the "
            f"extreme case of separation. Merge it with another category, or use {_SHRINK}."
        )
    if status == Status.RANK_DEFICIENT:
        cause = (
            "every subject of known status has the same prediction"
            if layout.coding.single
            else "a log-ratio is constant, or a linear function of the others"
        )
        simpler = _simpler_forms(layout)
        return f"No unique estimate exists, because the design is rank deficient: {cause}. Use {simpler}, or {_SHRINK}."
    if status == Status.SEPARATED:
        allows_firth = len(layout.ideal) <= MAX_FIRTH_PARAMETERS
        firth = f"Firth's fit ({setting('firth', True)})" if allows_firth else "a simpler form"
        return (
            "No maximum-likelihood estimate exists, because the outcomes are separated by the predictions "
            f"(completely, or but for ties), so a coefficient runs to infinity. Use {_SHRINK}, or {firth}."
        )
    return (
        f"There is no estimate, because {status.reason}. The outcomes may be nearly separated: use a simpler form, or "
        f"{_SHRINK}."
    )
