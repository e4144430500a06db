"""The result of `compare`."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recalibrax.host.assessment.heterogeneity import (
    CHECKS,
    DIFFERENCES,
    difference_sentence,
    heterogeneity_test,
    joint_uncertainty,
    nothing_found_sentence,
    own_sentences,
)
from recalibrax.host.assessment.horizons import RISKS_FALL
from recalibrax.host.assessment.measured import GAPS, MEASURES
from recalibrax.host.assessment.paired import first_less_second, paired_uncertainty
from recalibrax.host.assessment.result import Assessment, sharing_alarms
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import ByLabel, data_frame, note_lines, paragraph, percent, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate, Test
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.inference import Uncertainty
from recalibrax.host.model.verdict import FaultName, with_caveat

Compared = Literal["model", "horizon", "subgroup"]

# The distances of a curve are biased by an amount that depends on the sample, so their differences mislead.
_SUBTRACTED = tuple(name for name in MEASURES if name not in GAPS)


class Comparison(ByLabel[Assessment]):
    """A mapping of each model, horizon or subgroup to its `Assessment`, with the differences between them.

    Made by `compare`. Together the verdicts raise no more false alarms than one would. The intervals are not adjusted
    for their number.

    Attributes:
        what: "model", "horizon" or "subgroup".
        level: The confidence level of every interval.

    Example:
        >>> import recalibrax as rx
        >>> outcome = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> models = rx.compare({"old": [0.2] * 100 + [0.5] * 100, "new": [0.1] * 100 + [0.2] * 100}, outcome)
        >>> models["old"].faults, models["new"].faults
        (('level',), ())
        >>> bool(models.difference("new")["brier"].upper < 0)
        True
    """

    def __init__(
        self, assessments: dict[Label, Assessment], whole: Outcome, what: Compared, alarm_share: float = 1.0
    ) -> None:
        self._share_of_a_check = alarm_share / CHECKS if what == "subgroup" else alarm_share
        super().__init__(sharing_alarms(assessments, self._share_of_a_check))
        self._whole = whole
        self.what = what
        self.level = next(iter(assessments.values())).level

    @property
    def weights(self) -> np.ndarray:
        """The censoring weights: those that the models share, each subgroup's own, or the first horizon's."""
        return self._whole.weights

    @property
    def notes(self) -> tuple[Note, ...]:
        """Those about the cohort as a whole, then each part's own."""
        return self.notes_beyond(())

    def notes_beyond(self, known: Collection[Note]) -> tuple[Note, ...]:
        """The `notes`, without those that only repeat a `known` one, such as the notes of the undivided cohort."""
        shared = list(self._whole.notes)
        if self.what == "horizon":  # the others are only the first horizon's
            shared = [note for note in shared if note.code == RISKS_FALL]
        own = [
            Note(note.code, f"{self.what.capitalize()} {name}: {note.template}")
            for name, each in self.items()
            for note in each.notes
            if note not in shared and note not in known
        ]
        return (*(note for note in shared if note not in known), *own)

    @cached_property
    def heterogeneity(self) -> dict[FaultName, Test | None]:
        """For subgroups, Wald's tests that all have one "level" and one "spread"; None where the data allow none."""
        if self.what != "subgroup":
            return {}
        return {fault: heterogeneity_test(self, fault, self._whole) for fault in DIFFERENCES}

    @property
    def differs(self) -> tuple[FaultName, ...]:
        """Which of "level" and "spread" were found to differ between subgroups."""
        return tuple(self._rejections)

    def findings(self, shared: Sequence[FaultName] = ()) -> list[str]:
        """Sentences on how subgroups differ, and on their own faults.

        Args:
            shared: The faults of the whole cohort, which need not be repeated for each subgroup.
        """
        differences = [difference_sentence(self, fault, test) for fault, test in self._rejections.items()]
        return differences + own_sentences(self, [*shared, *self.differs])

    def verdict(self) -> str:
        """What was found, in plain words: a line for each model or horizon, or a paragraph on the subgroups."""
        if self.what != "subgroup":
            return "\n".join(f"{name}: {each.verdict()}" for name, each in self.items())
        text = " ".join(self.findings()) or nothing_found_sentence(self.heterogeneity)
        return with_caveat(text, self._whole.notes)

    def difference(self, name: Label, baseline: Label | None = None) -> dict[str, Estimate]:
        """Each measure of one model, horizon or subgroup less that of another. Subjects in both are paired.

        Args:
            name: The one to subtract from.
            baseline: The one to subtract; by default the first.

        Returns:
            An `Estimate` for each measure but ICI, E50, E90 and Emax, whose bias depends on the sample. It is NaN
            where either measure is, and has no interval where either lies at its bound.
        """
        if baseline is None:
            baseline = next(iter(self))
        check_choice(self.what, name, self)
        check_choice(self.what, baseline, self)
        ours, theirs = self[name].measured, self[baseline].measured
        values = ours.values_of(_SUBTRACTED) - theirs.values_of(_SUBTRACTED)
        estimates = self._uncertainty_of_difference(name, baseline).estimates(values, self.level)
        differences = {}
        for measure, value, se, lower, upper in zip(_SUBTRACTED, *estimates, strict=True):
            if np.isnan(value):
                se = np.nan
            if ours.on_boundary(measure) or theirs.on_boundary(measure):
                lower = upper = np.nan
            differences[measure] = Estimate(value, se, lower, upper)
        return differences

    def differences(self) -> Any:
        """A tidy pandas frame of each `difference` from the first."""
        baseline, *others = self
        rows = [
            {self.what: name, "baseline": baseline, "measure": measure, **estimate._asdict()}
            for name in others
            for measure, estimate in self.difference(name).items()
        ]
        return data_frame(rows).reindex(columns=[self.what, "baseline", "measure", *Estimate._fields])

    def rows(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dictionaries: every measure of every part."""
        return [{self.what: name, **row} for name, each in self.items() for row in each.rows()]

    def summary(self) -> str:
        """The text that is printed: each part's measures and differences from the first, the verdict and the notes."""
        baseline, *others = self
        event = self[baseline].event
        lines = [f"Calibration of the risk of {event} by {self.what}, with {percent(self.level)} intervals"]
        for name, each in self.items():
            change = self.difference(name) if name in others else {}
            rows = [[measure, str(estimate), str(change.get(measure, ""))] for measure, estimate in each.items()]
            lines += ["", f"{name}: {each.n:,} subjects, {each.n_events:,} with the event; {each.target}"]
            lines.append(text_table(["", "estimate", f"minus {baseline}" if change else ""], rows))
        verdict = map(paragraph, self.verdict().split("\n"))
        return "\n".join([*lines, "", *verdict, *note_lines(self.notes)])

    @property
    def _rejections(self) -> dict[FaultName, Test]:
        alpha = (1 - self.level) * self._share_of_a_check
        return {fault: test for fault, test in self.heterogeneity.items() if test and test.p_value < alpha}

    def _uncertainty_of_difference(self, name: Label, baseline: Label) -> Uncertainty:
        pair = self[name], self[baseline]
        if self.what == "subgroup" and name != baseline:
            joint = joint_uncertainty(pair, _SUBTRACTED, self._whole)
            return joint.combined(first_less_second(len(_SUBTRACTED)))
        return paired_uncertainty([each.measured for each in pair], _SUBTRACTED, self[name].outcome)
