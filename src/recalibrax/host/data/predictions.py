"""Predicted risks, matched to the categories of an outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalibrax.host.base.checks import check_between, check_choice
from recalibrax.host.base.columns import Column, Table
from recalibrax.host.base.errors import InputError, Note, listing, plural, refuse_rows
from recalibrax.host.base.labels import Label, as_label, as_labels, meaning, spelt_as
from recalibrax.host.base.limits import MAX_CATEGORIES
from recalibrax.host.base.statuses import competing_note, competing_with
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import argument, risk_name, setting
from recalibrax.host.data.coding import Coding, Columns, read_columns, rest_of
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.risks import (
    NO_JOINT_UPDATE,
    NO_REMAINDER,
    PREDICTIONS,
    allowed_miss,
    coherent,
    read_risks,
    remainder,
)


class Predictions(NamedTuple):
    coding: Coding
    probabilities: np.ndarray  # (K + 1, n)
    category: np.ndarray  # (n,)
    notes: list[Note]
    # If not empty, the risks do not sum to 1 and can only be assessed one at a time. It is a template, with terms.
    why_separate: str = ""

    def rest(self, code: int) -> np.ndarray:
        """The probability of anything but category `code`, with the digits that 1 - p loses near certainty."""
        if self.why_separate:
            return 1 - self.probabilities[code]
        return np.delete(self.probabilities, code, axis=0).sum(0)


def read_predictions(
    predictions: Table,
    outcome: Outcome,
    *,
    event: Label | None = None,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
    allow_separate: bool = False,
) -> Predictions:
    """Choose the coding for a new fit, and apply it. See `code_predictions` for `allow_separate`."""
    levels = outcome.subjects.status.levels
    columns = read_columns(predictions, categories, levels)
    floor = None if floor is None else check_between("floor", floor, 0, 0.5, ", such as 1e-6")
    known = [*levels, *(columns if isinstance(columns, dict) else ())]
    declared = [spelt_as(label, known) for label in as_labels(structural)]
    if isinstance(columns, dict) and event is None:
        coding = _joint_coding(columns, outcome, reference, declared)
    else:
        if reference is not None:
            raise InputError(
                f"{argument('reference')} applies to a joint fit of all the categories; one column is fitted against "
                "everything else."
            )
        event = _only_event(outcome) if event is None else spelt_as(as_label(event), known)
        rest = rest_of(event, alone=not competing_with(event, levels, outcome.target))
        coding = Coding((rest, event), single=True, listed=tuple(columns) if isinstance(columns, dict) else ())
    for label in declared:
        check_choice("structural", label, coding.categories + coding.dropped + coding.listed)
    if coding.categories[0] in declared:
        raise InputError(
            f"The reference {coding.categories[0]!r} must be possible in every row, so it cannot be "
            f"{argument('structural')}. Choose another {setting('reference')}."
        )
    coding = replace(coding, structural=tuple(label for label in coding.categories if label in declared), floor=floor)
    return code_predictions(coding, columns, outcome, allow_separate=allow_separate)


def code_predictions(
    coding: Coding, columns: Columns, outcome: Outcome, *, allow_separate: bool = False
) -> Predictions:
    """Check predictions against an outcome under a coding that is already chosen.

    With `allow_separate`, risks of transitions that sum above 1 in a minority of rows are not refused. They are kept
    as they are, and the result says `why_separate`.
    """
    probabilities = coding.arrange(columns, outcome.new_rows())
    label_notes = _check_labels(coding, outcome)
    category = coding.observed_codes(outcome)
    # A row that is left out must not trip the checks, and the others must keep their row numbers.
    probabilities[:, ~outcome.kept] = 1 / len(probabilities)
    why_separate = _why_separate(coding, probabilities, outcome.kept) if allow_separate else ""
    if why_separate:
        probabilities, notes = _each_alone(coding, probabilities)
        notes.append(Note("separate_risks", f"{why_separate} Each risk is assessed as it was given."))
    else:
        probabilities, notes = coherent(coding, probabilities, outcome.kept)
    structural = np.isin(category, coding.structural_codes)
    refuse_rows(
        (probabilities[category, np.arange(outcome.n)] == 0) & structural & (outcome.total_weights > 0),
        "A structural zero was observed to happen in <rows>. Correct the data, or treat the zeros as rounding with "
        f"{setting('floor')} in place of {setting('structural')}.",
    )
    if coding.dropped:
        message = (
            f"Predicted 0 for everyone and never observed: {listing(coding.dropped)}. It is left out of the fit, and "
            "stays 0."
        )
        notes.append(Note("dropped_category", message))
    return Predictions(coding, probabilities, category, [*label_notes, *notes], why_separate)


def _check_labels(coding: Coding, outcome: Outcome) -> list[Note]:
    """Refuse a label whose part is in doubt, and name those that compete without a column of their own."""
    rows = outcome.subjects.rows
    observed = outcome.counts
    predicted = [spelt_as(label, observed) for label in coding.categories[int(coding.single) :]]
    rows.statuses.refuse_censoring_as_event(predicted)
    # In a timed outcome, "none" is ours and not a label of the user's.
    own = [*predicted, outcome.target.origin, *([] if outcome.target.kind == "observed" else [NONE])]
    rows.statuses.refuse_doubtful([label for label in observed if label not in own], outcome.target)
    competing = competing_with(predicted[0], observed, outcome.target) if coding.single else []
    return [*rows.notes, *([competing_note(predicted[0], competing)] if competing else [])]


def _why_separate(coding: Coding, probabilities: np.ndarray, kept: np.ndarray) -> str:
    """Where most rows leave nothing for no transition, the columns overlap, which is a mistake."""
    if not coding.derives_none or NONE not in coding.categories or len(coding.categories) < 3:
        return ""
    full = (probabilities[coding.categories.index(NONE)] == 0) & kept
    if not 0 < full.sum() <= kept.sum() / 2:
        return ""
    largest = probabilities.sum(0)[full].max()
    zeros_are_handled = coding.floor is not None or NONE in coding.structural
    if zeros_are_handled and largest - 1 <= allowed_miss(coding, probabilities[:, kept]):
        return ""
    problem = f"The risks of {listing(coding.listed)} sum to 1 or more in {plural(int(full.sum()), 'row')}"
    return f"{problem}, up to {largest:.3g}. {NO_JOINT_UPDATE}"


def _each_alone(coding: Coding, probabilities: np.ndarray) -> tuple[np.ndarray, list[Note]]:
    """Apply the rules for zeros to each transition's risk as if it were the only column."""
    notes: list[Note] = []
    for code, label in enumerate(coding.categories):
        if label != NONE:
            structural = (label,) if label in coding.structural else ()
            alone = Coding((rest_of(label), label), structural=structural, floor=coding.floor)
            pair, own_notes = coherent(alone, np.stack([1 - probabilities[code], probabilities[code]]))
            probabilities[code] = pair[1]
            notes += [note for note in own_notes if note not in notes]
    return probabilities, notes


def _only_event(outcome: Outcome) -> Label:
    """The event that goes without saying: 1 or True, when nothing else happens."""
    statuses = outcome.subjects.rows.statuses
    events = [level for level in outcome.counts if meaning(level) not in (NONE, 0)]
    if 1 in map(meaning, events):
        statuses.refuse_doubtful(events, outcome.target)
    if list(map(meaning, events)) not in ([1], []):
        raise InputError(f"Say which outcome the predictions are for with {setting('event')}. {statuses.described()}")
    return events[0] if events else 1


def _joint_coding(
    columns: dict[Label, Column], outcome: Outcome, reference: Label | None, structural: Sequence[Label]
) -> Coding:
    implied_none = outcome.target.kind == "first_transition"
    labels = ([NONE] if implied_none and NONE not in columns else []) + list(columns)
    if len(labels) > MAX_CATEGORIES:
        raise InputError(
            f"{PREDICTIONS} has {len(labels):,} categories, and the limit is {MAX_CATEGORIES}. Merge the rare ones."
        )
    rows = outcome.new_rows()
    risks = {label: read_risks(rows, risk_name(label), column) for label, column in columns.items()}
    if labels[0] not in risks:
        risks[NONE] = remainder(risks)
        if NONE in outcome.counts and risks[NONE].max() <= NO_REMAINDER:
            raise InputError(
                f"The columns {listing(columns)} already sum to 1, which leaves nothing for {NONE!r}. Name the column "
                f"of no transition {NONE!r}."
            )
    dropped = tuple(label for label in labels if label not in outcome.counts and not risks[label][outcome.kept].any())
    labels = [label for label in labels if label not in dropped]
    if len(labels) < 2:
        raise InputError(
            f"{PREDICTIONS} has only the category {listing(labels)}. Give a column for every category, or name this "
            f"one with {setting('event')}."
        )
    if reference is None:
        usual = [spelt_as(label, labels) for label in (NONE, outcome.target.origin, 0) if label is not None]
        preferred = [label for label in (*usual, *labels) if label in labels]
        reference = next((label for label in preferred if label not in structural), preferred[0])
    reference = spelt_as(reference, labels)
    check_choice("reference", reference, labels)
    labels.insert(0, labels.pop(labels.index(reference)))
    return Coding(tuple(labels), listed=tuple(columns), implied_none=implied_none, dropped=dropped)
