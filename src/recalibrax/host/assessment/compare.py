"""Assessments side by side: models, horizons or subgroups, with paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from recalibrax.core.measures import GAPS
from recalibrax.host.assessment import subgroups
from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.result import Assessment, sharing_alarms
from recalibrax.host.assessment.subgroups import SplitOutcome, split_outcome
from recalibrax.host.assessment.transition import each_category
from recalibrax.host.assessment.weighted import MEASURES, Measured
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Column, Label, Table, as_label, named_columns
from recalibrax.host.base.display import ByLabel, data_frame, note_lines, paragraph, percent, text_table
from recalibrax.host.base.errors import InputError, Note, listing
from recalibrax.host.base.estimates import Estimate, Test
from recalibrax.host.base.target import NONE
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.model.inference import Jackknife, Uncertainty
from recalibrax.host.model.verdict import FaultName, with_caveat

_ROUNDING = 1e-6
_FALLING = "risks_fall"
# The distances of a curve are biased by an amount that depends on the sample, so their differences mislead.
COMPARED = tuple(name for name in MEASURES if name not in GAPS)


class Comparison(ByLabel[Assessment]):
    """A mapping of each model, horizon or subgroup to its `Assessment`."""

    def __init__(
        self, assessments: dict[Label, Assessment], whole: Outcome, what: str, alarm_share: float = 1.0
    ) -> None:
        super().__init__(sharing_alarms(assessments, alarm_share / (subgroups.CHECKS if what == "subgroup" else 1)))
        self._whole, self.what = whole, what
        self.level = next(iter(assessments.values())).level
        self._alarm_share = alarm_share

    @property
    def weights(self) -> np.ndarray:
        """The censoring weights: those that the models share, each subgroup's own, or the first horizon's."""
        return self._whole.weights

    @property
    def notes(self) -> tuple[Note, ...]:
        """Those about the cohort as a whole, then each part's own."""
        shared = [note for note in self._whole.notes if self.what != "horizon" or note.code == _FALLING]
        own = [(name, note) for name, each in self.items() for note in each.notes if note not in shared]
        return (*shared, *(Note(note.code, f"{self.what.capitalize()} {name}: {note}") for name, note in own))

    @cached_property
    def heterogeneity(self) -> dict[FaultName, Test | None]:
        """For subgroups, the tests that all have one "level" and one "spread"."""
        if self.what != "subgroup":
            return {}
        return {
            fault: subgroups.heterogeneity(self, measure, self._whole)
            for fault, measure in subgroups.DIFFERENCES.items()
        }

    @property
    def differs(self) -> tuple[FaultName, ...]:
        """Which of "level" and "spread" were found to differ between subgroups."""
        alpha = (1 - self.level) * self._alarm_share / subgroups.CHECKS
        return tuple(fault for fault, test in self.heterogeneity.items() if test and test.p_value < alpha)

    def findings(self, shared: Sequence[FaultName] = ()) -> list[str]:
        """Sentences on how subgroups differ, and on their own faults but for those `shared` by the whole cohort."""
        tests = {fault: test for fault, test in self.heterogeneity.items() if test and fault in self.differs}
        differences = [subgroups.difference_sentence(self, fault, test) for fault, test in tests.items()]
        return differences + subgroups.own_sentences(self, [*shared, *self.differs])

    def verdict(self) -> str:
        """What was found, in plain words: a line for each model or horizon, or a paragraph on the subgroups."""
        if self.what != "subgroup":
            return "\n".join(f"{name}: {each.verdict()}" for name, each in self.items())
        text = " ".join(self.findings()) or "These data show no fault in a subgroup, and no difference between them."
        return with_caveat(text, self._whole.notes)

    def difference(self, name: Label, baseline: Label | None = None) -> dict[str, Estimate]:
        """Each measure of `name` less that of `baseline`, by default the first. Subjects in both are paired."""
        baseline = next(iter(self)) if baseline is None else baseline
        for each in (name, baseline):
            check_choice(self.what, each, self)
        count, pair = len(COMPARED), (self[name].measured, self[baseline].measured)
        contrasts = np.hstack([np.eye(count), -np.eye(count)])
        if self.what == "subgroup":
            uncertainty = subgroups.joint_uncertainty([self[name], self[baseline]], COMPARED, self._whole).combined(
                contrasts
            )
        else:
            both = Jackknife.stacked([each.jackknife.select(slice(count)) for each in pair])
            uncertainty = _widened(both.combined(contrasts).uncertainty(self._whole), pair, self._whole)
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
            cohort, change = each.prepared.cohort, self.difference(name) if name in others else {}
            rows = [[key, str(value), str(change.get(key, ""))] for key, value in each.items()]
            lines += ["", f"{name}: {cohort.n:,} subjects, {cohort.counts[1]:,} with the event; {each.target}"]
            lines.append(text_table(["", "estimate", f"minus {baseline}" if change else ""], rows))
        verdict = map(paragraph, self.verdict().split("\n"))
        return "\n".join([*lines, "", *verdict, *note_lines(self.notes)])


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
      column keeps its order of categories, and others are sorted. A subgroup of fewer than 10, or one whose
      follow-up ends before the horizon, gets a note and no figures.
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
        read = coded(predictions, whole)
        [comparison] = compare_subgroups(read, split_outcome(whole, by, read), level).values()
        return comparison
    columns = named_columns("predictions", predictions)
    if columns is None or len(columns) < 2:
        raise InputError(
            "There is nothing to compare. Give a mapping of two or more names to predictions, or subgroups with `by=`."
        )
    outcomes = _outcomes(list(columns), outcome)
    reads = {name: coded(column, outcomes[name]) for name, column in columns.items()}
    if isinstance(outcome, Mapping):
        outcomes = {name: reweighed(each, reads[name]) for name, each in outcomes.items()}
        whole = next(iter(outcomes.values()))
        whole = replace(whole, notes=(*whole.notes, *_falling_notes(reads, outcomes)))
    else:
        whole = reweighed(next(iter(outcomes.values())), *reads.values())
        outcomes = dict.fromkeys(outcomes, whole)
    parts = {name: assessed(read, outcomes[name]) for name, read in reads.items()}
    return Comparison(parts, whole, "horizon" if isinstance(outcome, Mapping) else "model")


def compare_subgroups(
    coded: Predictions,
    split: SplitOutcome,
    level: float,
    labels: Sequence[Label] | None = None,
    alarm_share: float = 1.0,
) -> dict[Label, Comparison]:
    """A comparison for each category, or for those `labels`. Together they have the `alarm_share`."""
    singles = {label: single for label, single in each_category(coded).items() if labels is None or label in labels}
    return {
        label: Comparison(
            {name: assess_coded(single, part, level)[label] for name, part in split.parts.items()},
            split.whole,
            "subgroup",
            alarm_share / len(singles),
        )
        for label, single in singles.items()
    }


def _falling_notes(reads: Mapping[Label, Predictions], outcomes: Mapping[Label, Outcome]) -> list[Note]:
    """The risk of a first transition cannot fall with the horizon, nor that of no transition rise."""
    targets = {name: outcome.target for name, outcome in outcomes.items()}
    if any(target.kind != "first_transition" for target in targets.values()):
        return []
    if len({(target.origin, target.landmark, target.time_unit) for target in targets.values()}) > 1:
        return []
    notes, kept = [], next(iter(outcomes.values())).kept
    for earlier, later in pairwise(sorted(targets, key=lambda name: targets[name].horizon or 0)):
        event = reads[later].coding.categories[1]
        change = (reads[later].probabilities[1] - reads[earlier].probabilities[1])[kept]
        wrong = int(((change if event == NONE else -change) > _ROUNDING).sum())
        if not wrong or targets[earlier].horizon == targets[later].horizon:
            continue
        message = (
            f"For {wrong:,} of {len(change):,} subjects, the predicted risk of {event!r} "
            f"{'rises' if event == NONE else 'falls'} from the horizon {earlier!r} to {later!r}, which a true one "
            "cannot."
        )
        if wrong > len(change) / 2:
            raise InputError(f"{message} Are the columns swapped, or do they hold survival in place of risk?")
        notes.append(Note(_FALLING, message))
    return notes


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


def _widened(paired: Uncertainty, pair: Sequence[Measured], whole: Outcome) -> Uncertainty:
    """With few events, a paired difference is widened as much as either of its estimates."""
    factors, compared = np.ones(len(COMPARED)), slice(len(COMPARED))
    for each in pair:
        plain = np.diag(each.jackknife.select(compared).uncertainty(whole).interval_covariance)
        wide = np.diag(each.uncertainty.interval_covariance)[compared]
        factors = np.fmax(factors, np.sqrt(np.divide(wide, plain, out=np.ones(len(plain)), where=plain > 0)))
    return replace(paired, interval_covariance=paired.interval_covariance * np.outer(factors, factors))
