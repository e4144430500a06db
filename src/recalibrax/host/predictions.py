"""Predicted risks: matching them to the outcome's categories, and the rules for zeros and sums."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recalibrax.host.columns import (
    Column,
    Label,
    Rows,
    Table,
    as_label,
    as_labels,
    column_like,
    named_columns,
    table_like,
)
from recalibrax.host.errors import (
    InputError,
    Note,
    check_between,
    check_choice,
    listing,
    plural,
    refuse_rows,
    suggestion,
)
from recalibrax.host.limits import MAX_CATEGORIES
from recalibrax.host.outcome import Outcome
from recalibrax.host.target import NONE

Columns = Table  # a dict of label to column, or a single column

_EVERY_ROW = slice(None)
_NOTED_MISS = 1e-9  # a smaller miss of a sum of 1 is only floating-point or file precision


@dataclass(frozen=True)
class Coding:
    """How prediction columns map to the categories 0..K of the model. It is saved with an update."""

    categories: tuple[Label, ...]  # the reference first
    single: bool = False  # one column: the risk of categories[1] against everything else
    listed: tuple[Label, ...] = ()  # the columns as they were given, which is how a matrix is read later
    implied_none: bool = False  # a missing "none" column is one minus the rest
    dropped: tuple[Label, ...] = ()
    structural: tuple[Label, ...] = ()
    floor: float | None = None

    def __post_init__(self) -> None:
        distinct = 2 <= len(set(self.categories)) == len(self.categories) <= (2 if self.single else MAX_CATEGORIES)
        if not distinct or not set(self.structural) <= set(self.categories[1:]) or not 0 <= (self.floor or 0) < 0.5:
            raise ValueError("the categories, structural zeros and floor do not fit together")

    @property
    def structural_codes(self) -> tuple[int, ...]:
        return tuple(self.categories.index(label) for label in self.structural)

    def columns(self, predictions: Table, categories: Sequence[Label] | None = None) -> Columns:
        """New predictions by category. A matrix has the columns of the fit, unless `categories` names them."""
        nested = isinstance(predictions, list | tuple) and len(predictions) > 0 and np.ndim(predictions[0]) == 1
        matrix = (nested or getattr(predictions, "ndim", 1) == 2) and named_columns("predictions", predictions) is None
        categories = self.listed if categories is None and matrix and self.listed else categories
        return read_columns(predictions, categories, self.categories + self.listed)

    def read(self, predictions: Table, rows: Rows, categories: Sequence[Label] | None = None) -> np.ndarray:
        """New predictions as probabilities (K + 1, n)."""
        return _coherent(self, self.arrange(self.columns(predictions, categories), rows))[0]

    def write(self, predictions: Table, probabilities: np.ndarray, categories: Sequence[Label] | None = None) -> Table:
        """Values (K + 1, n) in the kind of container that `predictions` came in, with its columns."""
        named = named_columns("predictions", predictions)
        names = list(named or as_labels(self.listed if categories is None else categories))
        name_of = dict(zip(_matched(names, self.categories), names, strict=True))
        if self.single:
            return column_like(predictions if named is None else named[name_of[self.categories[1]]], probabilities[1])
        if named is not None:
            name_of = {label: label for label in self.categories if label not in name_of} | name_of
        by_label, zeros = dict(zip(self.categories, probabilities, strict=True)), np.zeros(probabilities.shape[1])
        return table_like(predictions, {name: by_label.get(label, zeros.copy()) for label, name in name_of.items()})

    def observed_codes(self, outcome: Outcome) -> np.ndarray:
        """Each subject's category, from 0 to K; 0 too where the status is unknown, since the weight is 0 there."""
        codes, levels = outcome.subjects.status
        if self.single:
            if self.categories[1] == 1 and set(levels) <= {NONE, 0}:
                return np.zeros(outcome.n, np.int32)
            if self.categories[1] not in levels:
                raise InputError(
                    f"`event` is {self.categories[1]!r}, but the outcome's labels are {listing(levels)}."
                    f"{suggestion(self.categories[1], levels)}"
                )
            return (codes == levels.index(self.categories[1])).astype(np.int32)
        for label in outcome.counts:
            if label not in self.categories:
                problem = "is predicted 0 for everyone" if label in self.dropped else "has no prediction column"
                refuse_rows(
                    (codes == levels.index(label)) & outcome.kept,
                    f"The outcome {label!r}, observed in <rows>, {problem}. The columns are "
                    f"{listing(self.categories)}; name each column after its "
                    f"label.{suggestion(label, self.categories)}",
                )
        recode = [self.categories.index(level) if level in self.categories else 0 for level in levels]
        return np.array([*recode, 0], np.int32)[codes]

    def arrange(self, columns: Columns, rows: Rows) -> np.ndarray:
        if self.single:
            event = self.categories[1]
            if isinstance(columns, dict):
                check_choice("event", event, columns)
            risk = (
                read_risks(rows, f"predictions[{event!r}]", columns[event])
                if isinstance(columns, dict)
                else read_risks(rows, "predictions", columns)
            )
            return np.stack([1 - risk, risk])
        if not isinstance(columns, dict):
            raise InputError(
                f"This update is for the categories {listing(self.categories)}. Give a column for each, in a mapping "
                "or a frame."
            )
        absent = [
            label for label in self.categories if label not in columns and not (label == NONE and self.implied_none)
        ]
        extra = [label for label in columns if label not in self.categories + self.dropped]
        if absent or extra:
            problem = f"lacks {listing(absent)}" if absent else f"also has {listing(extra)}"
            raise InputError(f"`predictions` must have the columns {listing(self.categories)}, but {problem}.")
        risks = {label: read_risks(rows, f"predictions[{label!r}]", column) for label, column in columns.items()}
        for label in self.dropped:
            refuse_rows(
                np.asarray(risks.get(label, 0)) > 0,
                f"`predictions[{label!r}]` is positive in <rows>, but the update was fitted where it was 0 for "
                "everyone. Refit on a cohort in which it is possible.",
            )
        return np.stack([risks[label] if label in risks else _remainder(risks) for label in self.categories])


class Predictions(NamedTuple):
    coding: Coding
    probabilities: np.ndarray  # (K + 1, n)
    category: np.ndarray  # (n,)
    notes: list[Note]


def read_predictions(
    predictions: Table,
    outcome: Outcome,
    *,
    event: Label | None = None,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
) -> Predictions:
    """Choose the coding for a new fit, and apply it."""
    columns = read_columns(predictions, categories, outcome.subjects.status.levels)
    floor = None if floor is None else check_between("floor", floor, 0, 0.5, ", such as 1e-6")
    declared = as_labels(structural)
    if isinstance(columns, dict) and event is None:
        coding = _joint_coding(columns, outcome, reference, declared)
    else:
        if reference is not None:
            raise InputError(
                "`reference` applies to a joint fit of all the categories; one column is fitted against everything "
                "else."
            )
        event = _only_event(outcome) if event is None else as_label(event)
        coding = Coding(
            (f"not {event}", event), single=True, listed=tuple(columns) if isinstance(columns, dict) else ()
        )
    for label in declared:
        check_choice("structural", label, coding.categories + coding.dropped + coding.listed)
    if coding.categories[0] in declared:
        raise InputError(
            f"The reference {coding.categories[0]!r} must be possible in every row, so it cannot be `structural`. "
            "Choose another `reference=`."
        )
    coding = replace(coding, structural=tuple(label for label in coding.categories if label in declared), floor=floor)
    return code_predictions(coding, columns, outcome)


def code_predictions(coding: Coding, columns: Columns, outcome: Outcome) -> Predictions:
    """Check predictions against an outcome under a coding that is already chosen."""
    probabilities = coding.arrange(columns, outcome.new_rows())
    category = coding.observed_codes(outcome)
    # A row that is left out must not trip the checks, and the others must keep their row numbers.
    probabilities[:, ~outcome.kept] = 1 / len(probabilities)
    probabilities, notes = _coherent(coding, probabilities, outcome.kept)
    refuse_rows(
        (probabilities[category, np.arange(outcome.n)] == 0) & (outcome.total_weights > 0),
        "A structural zero was observed to happen in <rows>. Correct the data, or treat the zeros as rounding with "
        "`floor=` in place of `structural=`.",
    )
    if coding.dropped:
        message = (
            f"Predicted 0 for everyone and never observed: {listing(coding.dropped)}. It is left out of the fit, and "
            "stays 0."
        )
        notes.append(Note("dropped_category", message))
    return Predictions(coding, probabilities, category, notes)


def read_columns(predictions: Table, categories: Sequence[Label] | None, known: Sequence[Label]) -> Columns:
    """A column for each category, or the single column as it came."""
    named = named_columns("predictions", predictions)
    if named is not None:
        named = dict(
            zip(_matched(named, known if categories is None else as_labels(categories)), named.values(), strict=True)
        )
    if categories is None:
        if named is None and len(getattr(predictions, "shape", ())) == 2 and predictions.shape[1] > 1:
            raise InputError("`predictions` is a matrix, so name its columns in order with `categories=`.")
        return predictions if named is None else named
    labels = as_labels(categories)
    if len(set(labels)) < len(labels):
        raise InputError(f"`categories` repeats a label: {listing(labels)}.")
    if named is not None:
        if set(labels) != set(named):
            raise InputError(
                f"`categories` is {listing(labels)}, but the columns of `predictions` are named {listing(named)}. "
                "Rename the columns, or pass a plain matrix."
            )
        return {label: named[label] for label in labels}
    matrix = (
        predictions
        if isinstance(predictions, np.ndarray)
        else np.array(predictions, None if hasattr(predictions, "shape") else object)
    )
    if matrix.ndim != 2 or matrix.shape[1] != len(labels):
        raise InputError(
            f"`predictions` has shape {matrix.shape}, but needs a row for each subject and a column for each of "
            f"{listing(labels)}."
        )
    return dict(zip(labels, matrix.T, strict=True))


def _matched(names: Iterable[Label], labels: Sequence[Label]) -> list[Label]:
    """The label that each column name stands for. Many frames can name a column "1", but not 1."""
    names = list(names)
    by_text = {str(label): label for label in labels if label not in names}
    return [name if name in labels else by_text.get(name, name) for name in names]  # type: ignore[arg-type]


def _only_event(outcome: Outcome) -> Label:
    events = [level for level in outcome.counts if level not in (NONE, 0)]
    if events not in ([1], []):
        raise InputError(
            "Say which outcome the predictions are for with `event=`. The labels are "
            f"{listing(outcome.subjects.status.levels)}."
        )
    return events[0] if events else 1


def _joint_coding(
    columns: dict[Label, Column], outcome: Outcome, reference: Label | None, structural: Sequence[Label]
) -> Coding:
    implied_none = outcome.target.kind == "first_transition"
    labels = ([NONE] if implied_none and NONE not in columns else []) + list(columns)
    if len(labels) > MAX_CATEGORIES:
        raise InputError(
            f"`predictions` has {len(labels):,} categories, and the limit is {MAX_CATEGORIES}. Merge the rare ones."
        )
    rows = outcome.new_rows()
    risks = {label: read_risks(rows, f"predictions[{label!r}]", column) for label, column in columns.items()}
    if labels[0] not in risks:
        risks[NONE] = _remainder(risks)
        if NONE in outcome.counts and risks[NONE].max() <= 1e-5:
            raise InputError(
                f"The columns {listing(columns)} already sum to 1, which leaves nothing for {NONE!r}. Name the column "
                f"of no transition {NONE!r}."
            )
    dropped = tuple(label for label in labels if label not in outcome.counts and not risks[label][outcome.kept].any())
    labels = [label for label in labels if label not in dropped]
    if len(labels) < 2:
        raise InputError(
            f"`predictions` has only the category {listing(labels)}. Give a column for every category, or name this "
            "one with `event=`."
        )
    if reference is None:
        preferred = [label for label in (NONE, outcome.target.origin, 0, *labels) if label in labels]
        reference = next((label for label in preferred if label not in structural), preferred[0])
    check_choice("reference", reference, labels)
    labels.insert(0, labels.pop(labels.index(reference)))
    return Coding(tuple(labels), listed=tuple(columns), implied_none=implied_none, dropped=dropped)


def read_risks(rows: Rows, name: str, column: Column) -> np.ndarray:
    risks = rows.numbers(name, column)
    outside = (risks < -1e-12) | (risks > 1 + 1e-12)
    in_percent = risks.min() >= 0 and risks.max() <= 100
    remedy = "If these are percentages, divide by 100." if in_percent else "Give probabilities, not log odds or scores."
    refuse_rows(
        outside,
        f"`{name}` must lie between 0 and 1, but is {risks[outside.argmax()]:g} and the like in <rows>. {remedy}",
    )
    return risks.clip(0, 1)


def _remainder(risks: dict[Label, np.ndarray]) -> np.ndarray:
    """One minus the rest. A sum above 1 is left for the check on sums to judge."""
    remainder = 1 - np.sum(list(risks.values()), axis=0)
    return np.where(remainder > 4 * np.finfo(float).eps, remainder, 0)


def _coherent(
    coding: Coding, probabilities: np.ndarray, kept: np.ndarray | slice = _EVERY_ROW
) -> tuple[np.ndarray, list[Note]]:
    notes = []
    miss = np.abs(probabilities.sum(0) - 1)
    if miss.max() > _NOTED_MISS:
        allowed = _rounding_allowance(probabilities[:, kept], len(probabilities) + len(coding.dropped))
        total = probabilities[:, (miss > allowed).argmax()].sum()
        refuse_rows(
            miss > allowed,
            f"`predictions` must sum to 1 in each row, but sum to {total:.6g} and the like in <rows>, which is more "
            f"than rounding explains ({allowed:.2g}). Check that there is one column for each of the mutually "
            "exclusive categories.",
        )
        message = (
            f"{plural(int((miss > _NOTED_MISS).sum()), 'row')} missed a sum of 1 by rounding, by up to "
            f"{miss.max():.2g}, and were renormalised."
        )
        notes.append(Note("renormalised", message))
        probabilities = probabilities / probabilities.sum(0)
    impossible = (probabilities == 0) & np.isin(np.arange(len(probabilities)), coding.structural_codes)[:, None]
    if coding.floor is not None:
        if coding.floor * len(probabilities) >= 1:
            raise InputError(
                f"`floor` must be below 1 / {len(probabilities)}, one over the number of categories, not "
                f"{coding.floor:g}."
            )
        raised = (probabilities < coding.floor) & ~impossible
        probabilities = np.where(raised, coding.floor, probabilities)
        probabilities /= probabilities.sum(0)
        message = (
            f"Predictions below the floor of {coding.floor:g} were raised to it in "
            f"{plural(int(raised.any(0).sum()), 'row')}. Report the floor."
        )
        notes.append(Note("floor", message))
    for code, zero in enumerate((probabilities == 0) & ~impossible):
        label = coding.categories[code]
        what = f"`predictions` is exactly {1 - code}" if coding.single else f"The prediction for {label!r} is exactly 0"
        if label == NONE and coding.implied_none and NONE not in coding.listed:
            what += (
                f" (it is one minus the columns {listing(coding.listed)}; name the column of no transition {NONE!r})"
            )
        refuse_rows(
            zero,
            f"{what} in <rows>, where log odds do not exist. If that is rounding, pass `floor=` (such as 1e-6); "
            "if a category is impossible there, declare it with `structural=`.",
        )
    return probabilities, notes


def _rounding_allowance(probabilities: np.ndarray, categories: int) -> float:
    """Half a unit of the last decimal for each category. The slack lets decimals survive float32."""
    decimals = next((d for d in range(1, 7) if np.abs(probabilities - probabilities.round(d)).max() < 1e-7), 7)
    return float(np.clip(categories * 0.5 * 10.0**-decimals, 1e-5, 0.03)) * (1 + 1e-5)
