"""Assessments side by side: models, horizons or subgroups, with paired differences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recalibrax.core.measures import GAPS
from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.assessment.weighted import MEASURES
from recalibrax.host.columns import Column, Label, Table, as_label, declared_order, named_columns, present_levels
from recalibrax.host.display import ByLabel, data_frame, note_lines, percent, text_table
from recalibrax.host.errors import InputError, Note, check_choice, check_level, listing
from recalibrax.host.from_columns import as_outcome
from recalibrax.host.inference import Estimate, Jackknife, Uncertainty
from recalibrax.host.outcome import Outcome
from recalibrax.host.predictions import Predictions, read_predictions

MAX_SUBGROUPS = 200
# The distances of a curve are biased by an amount that depends on the sample, so their differences mislead.
COMPARED = tuple(name for name in MEASURES if name not in GAPS)


class Comparison(ByLabel[Assessment]):
    """A mapping of each model, horizon or subgroup to its `Assessment`."""

    def __init__(self, assessments: dict[Label, Assessment], whole: Outcome, what: str) -> None:
        super().__init__(assessments)
        self._whole, self.what = whole, what
        self.level = next(iter(assessments.values())).level

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(
            Note(note.code, f"{self.what.capitalize()} {name}: {note}")
            for name, each in self.items()
            for note in each.notes
        )

    def difference(self, name: Label, baseline: Label | None = None) -> dict[str, Estimate]:
        """Each measure of `name` less that of `baseline`, by default the first. Subjects in both are paired."""
        baseline = next(iter(self)) if baseline is None else baseline
        for each in (name, baseline):
            check_choice(self.what, each, self)
        count, pair = len(COMPARED), (self[name].measured, self[baseline].measured)
        if self.what != "subgroup":
            both = Jackknife.stacked([each.jackknife.select(slice(count)) for each in pair])
            uncertainty = both.combined(np.hstack([np.eye(count), -np.eye(count)])).uncertainty(self._whole)
        else:
            uncertainty = _between_subgroups(self[name], self[baseline], self._whole)
        values = pair[0].values[:count] - pair[1].values[:count]
        estimates = np.where(np.isnan(values), np.nan, uncertainty.estimates(values, self.level))
        return {measure: Estimate(*column) for measure, column in zip(COMPARED, estimates.T, strict=True)}

    def rows(self) -> list[dict[str, Any]]:
        return [{self.what: name, **row} for name, each in self.items() for row in each.rows()]

    def differences(self) -> Any:
        """A tidy pandas frame of each difference from the first."""
        baseline, *others = self
        return data_frame(
            [
                {self.what: name, "baseline": baseline, "measure": key, **value._asdict()}
                for name in others
                for key, value in self.difference(name).items()
            ]
        )

    def summary(self) -> str:
        baseline, *others = self
        lines = [
            f"Calibration of the risk of {self[baseline].event} by {self.what}, with {percent(self.level)} intervals"
        ]
        for name, each in self.items():
            cohort, change = each.laid_out.cohort, self.difference(name) if name in others else {}
            rows = [[key, str(value), str(change.get(key, ""))] for key, value in each.items()]
            lines += ["", f"{name}: {cohort.n:,} subjects, {cohort.counts[1]:,} with the event; {each.target}"]
            lines.append(text_table(["", "estimate", f"minus {baseline}" if change else ""], rows))
        return "\n".join([*lines, *note_lines(self.notes)])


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
    """Assess the risk of one `event` several ways on the same subjects, with intervals for the differences.

    - Models: `compare({"old": p1, "new": p2}, outcome)`.
    - Horizons: `compare({5: p5, 10: p10}, {5: outcome5, 10: outcome10})`, with the same subjects in the same order.
    - Subgroups: `compare(p, outcome, by=column)`. The censoring model is refitted within each. A categorical
      column keeps its order of categories, and others are sorted.
    """
    level = check_level(level)

    def coded(column: Table, outcome: Outcome) -> Predictions:
        read = read_predictions(column, outcome, event=event, structural=structural, floor=floor)
        if not read.coding.single:
            raise InputError("A comparison is about one transition. Name it with `event=`.")
        return read

    def assessed(read: Predictions, outcome: Outcome) -> Assessment:
        return assess_coded(read, outcome, level)[read.coding.categories[1]]

    if by is not None:
        if isinstance(outcome, Mapping):
            raise InputError("Compare subgroups (`by=`) or horizons, one at a time.")
        whole = as_outcome(outcome)
        groups, read = present_levels(whole.new_rows().crossed("by", by), whole.kept), coded(predictions, whole)
        if len(groups.levels) > MAX_SUBGROUPS:
            raise InputError(
                f"`by` makes {len(groups.levels):,} subgroups, and the limit is {MAX_SUBGROUPS}. Group a continuous "
                "variable first."
            )
        whole = whole.within(groups)
        parts = {
            name: assessed(read, whole.restricted(groups.is_in([name]))) for name in declared_order(by, groups.levels)
        }
        return Comparison(parts, whole, "subgroup")
    columns = named_columns("predictions", predictions)
    if columns is None or len(columns) < 2:
        raise InputError(
            "There is nothing to compare. Give a mapping of two or more names to predictions, or subgroups with `by=`."
        )
    outcomes = _outcomes(list(columns), outcome)
    parts = {name: assessed(coded(column, outcomes[name]), outcomes[name]) for name, column in columns.items()}
    return Comparison(parts, next(iter(outcomes.values())), "horizon" if isinstance(outcome, Mapping) else "model")


def _outcomes(names: Sequence[Label], outcome: Any) -> dict[Label, Outcome]:
    if not isinstance(outcome, Mapping):
        return dict.fromkeys(names, as_outcome(outcome))
    outcomes = {as_label(name): as_outcome(each) for name, each in outcome.items()}
    if set(outcomes) != set(names):
        raise InputError(
            f"`predictions` has the keys {listing(names)} and `outcome` has {listing(outcomes)}. Give each horizon "
            "its own predictions."
        )
    first = outcomes[names[0]].subjects
    for name, each in outcomes.items():
        other = each.subjects
        clusters = [None if part.cluster is None else part.cluster.codes for part in (first, other)]
        same_index = first.rows.index is None or other.rows.index is None or first.rows.index.equals(other.rows.index)
        if not (same_index and np.array_equal(first.sampling, other.sampling) and np.array_equal(*clusters)):  # type: ignore[arg-type]
            raise InputError(
                f"The outcomes {names[0]!r} and {name!r} differ in their subjects, clusters or sampling weights, so "
                "they cannot be paired. Build them from the same rows, or call rx.assess on each."
            )
    return outcomes


def _between_subgroups(first: Assessment, second: Assessment, whole: Outcome) -> Uncertainty:
    """Where a subgroup has few clusters, the difference gets the same widening as its own estimates."""
    compared, cluster, units = slice(len(COMPARED)), whole.subjects.cluster, None
    if cluster is not None:
        # In a subgroup that is one cluster, the subjects are the units, as they are for its own estimates.
        alone = np.any([each.outcome.kept & (each.outcome.clusters is None) for each in (first, second)], axis=0)
        units = np.where(alone, len(cluster.levels) + np.arange(whole.n), cluster.codes)
    influence = first.measured.jackknife.influence[compared] - second.measured.jackknife.influence[compared]
    covariance = Jackknife(influence, None).covariance(units)
    own = [each.measured.uncertainty.select(compared) for each in (first, second)]
    freedoms = [each.degrees_of_freedom for each in own if each.degrees_of_freedom is not None]
    plain, wide = (sum(np.diag(getattr(each, kind)) for each in own) for kind in ("covariance", "interval_covariance"))
    widening = np.sqrt(np.divide(wide, plain, out=np.ones(len(covariance)), where=np.greater(plain, 0)))
    return Uncertainty(covariance, covariance * np.outer(widening, widening), min(freedoms, default=None))
