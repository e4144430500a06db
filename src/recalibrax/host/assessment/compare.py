"""Assessments side by side: models, horizons or subgroups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.comparison import Comparison
from recalibrax.host.assessment.horizons import falling_notes, paired_outcomes
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.assessment.subgroups import SplitOutcome, split_outcome
from recalibrax.host.assessment.transition import EVENT, all_certain, each_category
from recalibrax.host.base.checks import check_level
from recalibrax.host.base.columns import Column, Label, Table, named_columns
from recalibrax.host.base.errors import InputError, Note, listing
from recalibrax.host.base.terms import setting
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed

_Reader = Callable[[Table, Outcome], Predictions]


def compare(
    predictions: Table,
    outcome: Outcome | Column | Mapping[Label, Outcome],
    *,
    by: Table = None,
    event: Label | None = None,
    level: float = 0.95,
    floor: float | None = None,
    structural: object = (),
) -> Comparison:
    """Assess the risk of one event several ways in one cohort, with intervals for the differences.

    - Models: `compare({"old": p1, "new": p2}, outcome)`. They share one set of censoring weights.
    - Horizons: `compare({5: p5, 10: p10}, {5: outcome5, 10: outcome10})`, with the same subjects in the same order.
    - Subgroups: `compare(p, outcome, by=column)`. The censoring model is refitted within each.

    Args:
        predictions: A mapping or frame of each model or horizon to its risks (n,). For subgroups, one column (n,).
        outcome: An `Outcome`, or a column of labels (n,) that are all known. For horizons, a mapping of outcomes with
            the keys of `predictions`.
        by: Each row's subgroup (n,), or several columns to cross. A categorical column keeps its order of categories,
            and others are sorted. A subgroup gets a note and no figures if it has fewer than 10 subjects, if its
            follow-up ends before the horizon, or if all its predictions are structural zeros.
        event: The label that the risks are of. It may be left out if the only event is 1 or True.
        level: The confidence level of the intervals.
        floor: Smaller predictions are raised to this.
        structural: The event, if its risk may be exactly 0 in some rows.

    Returns:
        A `Comparison`, which maps each name to its `Assessment`. Judge a change by its `difference`, and not by
        whether two intervals overlap: estimates from the same subjects are strongly correlated.

    Example:
        >>> outcome = [1] * 20 + [0] * 80 + [1] * 50 + [0] * 50
        >>> by_clinic = compare([0.15, 0.25] * 100, outcome, by=["north"] * 100 + ["south"] * 100)
        >>> by_clinic.differs, by_clinic["north"].faults, by_clinic["south"].faults
        (('level',), (), ('level',))
    """
    level = check_level(level)

    def read(column: Table, outcome: Outcome) -> Predictions:
        coded = read_predictions(column, outcome, event=event, structural=structural, floor=floor)
        if not coded.coding.single:
            raise InputError(f"A comparison is about one transition. Name it with {setting('event')}.")
        return coded

    if by is not None:
        if isinstance(outcome, Mapping):
            raise InputError(f"Compare subgroups ({setting('by')}) or horizons, one at a time.")
        whole = as_outcome(outcome)
        coded = read(predictions, whole)
        [comparison] = compare_subgroups(coded, split_outcome(whole, by, coded), level).values()
        return comparison

    columns = named_columns("predictions", predictions)
    if columns is None or len(columns) < 2:
        raise InputError(
            "There is nothing to compare. Give a mapping of two or more names to predictions, or subgroups with "
            f"{setting('by')}."
        )
    if isinstance(outcome, Mapping):
        return _compare_horizons(columns, paired_outcomes(list(columns), outcome), read, level)
    return _compare_models(columns, as_outcome(outcome), read, level)


def compare_subgroups(
    coded: Predictions,
    split: SplitOutcome,
    level: float,
    labels: Sequence[Label] | None = None,
    alarm_share: float = 1.0,
) -> dict[Label, Comparison]:
    """A comparison for each category, or for those `labels`. Together they have the `alarm_share`."""
    singles = {label: single for label, single in each_category(coded).items() if labels is None or label in labels}
    comparisons = {}
    for label, single in singles.items():
        whole, parts = _without_certain_subgroups(single, split)
        assessments = {name: _assess_one(single, part, level) for name, part in parts.items()}
        comparisons[label] = Comparison(assessments, whole, "subgroup", alarm_share / len(singles))
    return comparisons


def _compare_models(columns: Mapping[Label, Column], outcome: Outcome, read: _Reader, level: float) -> Comparison:
    models = {name: read(column, outcome) for name, column in columns.items()}
    shared = reweighed(outcome, *models.values())
    return Comparison({name: _assess_one(model, shared, level) for name, model in models.items()}, shared, "model")


def _compare_horizons(
    columns: Mapping[Label, Column], outcomes: Mapping[Label, Outcome], read: _Reader, level: float
) -> Comparison:
    coded = {name: read(column, outcomes[name]) for name, column in columns.items()}
    outcomes = {name: reweighed(outcome, coded[name]) for name, outcome in outcomes.items()}
    first = next(iter(outcomes.values()))
    whole = replace(first, notes=(*first.notes, *falling_notes(coded, outcomes)))
    return Comparison({name: _assess_one(coded[name], outcomes[name], level) for name in coded}, whole, "horizon")


def _assess_one(single: Predictions, outcome: Outcome, level: float) -> Assessment:
    [assessment] = assess_coded(single, outcome, level).values()
    return assessment


def _without_certain_subgroups(single: Predictions, split: SplitOutcome) -> SplitOutcome:
    """A subgroup in which the event is impossible, as one sex may be, must not stop the others."""
    certain = [name for name, part in split.parts.items() if all_certain(single, part)]
    if not certain or len(certain) == len(split.parts):
        return split
    message = (
        f"There are no figures for {listing(certain)}, where every prediction for "
        f"{single.coding.categories[EVENT]!r} is 0 or 1."
    )
    whole = replace(split.whole, notes=(*split.whole.notes, Note("certain_subgroups", message)))
    return SplitOutcome(whole, {name: part for name, part in split.parts.items() if name not in certain})
