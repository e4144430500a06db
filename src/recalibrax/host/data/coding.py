"""How columns of predictions and an outcome's labels map to the categories of a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import ColumnReader, Table, column_like, named_columns, table_like
from recalibrax.host.base.errors import InputError, listing, refuse_rows, suggestion
from recalibrax.host.base.labels import Label, as_labels, meaning, spelt_as
from recalibrax.host.base.limits import MAX_CATEGORIES
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import advice, argument, risk_name, setting
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.risks import PREDICTIONS, coherent, complement, read_risks, remainder

Columns = Table  # a dict of label to column, or a single column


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

    @property
    def derives_none(self) -> bool:
        """Whether the risk of no transition was one minus the columns."""
        return self.implied_none and NONE not in self.listed

    def columns(self, predictions: Table, categories: Sequence[Label] | None = None) -> Columns:
        """New predictions by category. A matrix has the columns of the fit, unless `categories` names them."""
        nested = isinstance(predictions, list | tuple) and len(predictions) > 0 and np.ndim(predictions[0]) == 1
        matrix = (nested or getattr(predictions, "ndim", 1) == 2) and named_columns("predictions", predictions) is None
        categories = self.listed if categories is None and matrix and self.listed else categories
        return read_columns(predictions, categories, self.categories + self.listed)

    def read(self, predictions: Table, rows: ColumnReader, categories: Sequence[Label] | None = None) -> np.ndarray:
        """New predictions as probabilities (K + 1, n)."""
        return coherent(self, self.arrange(self.columns(predictions, categories), rows))[0]

    def write(self, predictions: Table, probabilities: np.ndarray, categories: Sequence[Label] | None = None) -> Table:
        """Values (K + 1, n) in the kind of container that `predictions` came in, with its columns."""
        named = named_columns("predictions", predictions)
        names = list(named or as_labels(self.listed if categories is None else categories))
        name_of = dict(zip(_matched(names, self.categories), names, strict=True))
        if self.single:
            return column_like(predictions if named is None else named[name_of[self.categories[1]]], probabilities[1])
        if named is not None:
            name_of = {label: label for label in self.categories if label not in name_of} | name_of
        by_label = dict(zip(self.categories, probabilities, strict=True))
        zeros = np.zeros(probabilities.shape[1])
        return table_like(predictions, {name: by_label.get(label, zeros.copy()) for label, name in name_of.items()})

    def observed_codes(self, outcome: Outcome) -> np.ndarray:
        """Each subject's category, from 0 to K; 0 too where the status is unknown, since the weight is 0 there."""
        codes, levels = outcome.subjects.status
        spelt = {level: spelt_as(level, self.categories) for level in levels}
        if self.single:
            event = spelt_as(self.categories[1], levels)
            if event in levels:
                return (codes == levels.index(event)).astype(np.int32)
            if meaning(event) == 1 and set(map(meaning, levels)) <= {NONE, 0}:
                return np.zeros(outcome.n, np.int32)
            raise InputError(
                f"Nobody has the outcome {event!r}, which the risks are said to be for. "
                f"{outcome.subjects.rows.statuses.described()}{suggestion(event, levels)}"
            )
        for label in outcome.counts:
            if spelt[label] not in self.categories:
                problem = "is predicted 0 for everyone" if label in self.dropped else "has no prediction column"
                refuse_rows(
                    (codes == levels.index(label)) & outcome.kept,
                    f"The outcome {label!r}, observed in <rows>, {problem}. The columns are "
                    f"{listing(self.categories)}; {advice('label_columns', 'name each column after its label')}."
                    f"{suggestion(label, self.categories)}",
                )
        recode = [self.categories.index(label) if label in self.categories else 0 for label in spelt.values()]
        return np.array([*recode, 0], np.int32)[codes]

    def arrange(self, columns: Columns, rows: ColumnReader) -> np.ndarray:
        if self.single:
            return self._against_the_rest(columns, rows)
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
            raise InputError(f"{PREDICTIONS} must have the columns {listing(self.categories)}, but {problem}.")
        risks = {label: read_risks(rows, risk_name(label), column) for label, column in columns.items()}
        for label in self.dropped:
            refuse_rows(
                np.asarray(risks.get(label, 0)) > 0,
                f"{argument(risk_name(label))} is positive in <rows>, but the update was fitted where it was 0 for "
                "everyone. Refit on a cohort in which it is possible.",
            )
        return np.stack([risks[label] if label in risks else remainder(risks) for label in self.categories])

    def _against_the_rest(self, columns: Columns, rows: ColumnReader) -> np.ndarray:
        if not isinstance(columns, dict):
            risk = read_risks(rows, "predictions", columns)
            return np.stack([1 - risk, risk])
        event = spelt_as(self.categories[1], columns)
        check_choice("event", event, columns)
        risk = read_risks(rows, risk_name(event), columns[event])
        return np.stack([complement(risk, [column for label, column in columns.items() if label != event]), risk])


def rest_of(event: Label, *, alone: bool = False) -> str:
    """The name of everything but `event`, which may be `alone` in that nothing competes with it."""
    if isinstance(event, str):
        return f"not {event}"
    return "no event" if alone else f"other than {event}"


def read_columns(predictions: Table, categories: Sequence[Label] | None, known: Sequence[Label]) -> Columns:
    """A column for each category, or the single column as it came."""
    named = named_columns("predictions", predictions)
    if categories is None:
        if named is not None:
            return dict(zip(_matched(named, known), named.values(), strict=True))
        if len(getattr(predictions, "shape", ())) == 2 and predictions.shape[1] > 1:
            raise InputError(f"{PREDICTIONS} is a matrix, so name its columns in order with {setting('categories')}.")
        return predictions
    labels = as_labels(categories)
    if len(set(labels)) < len(labels):
        raise InputError(f"{argument('categories')} repeats a label: {listing(labels)}.")
    labels = tuple(_matched(labels, known))
    if named is not None:
        named = dict(zip(_matched(named, labels), named.values(), strict=True))
        if set(labels) != set(named):
            raise InputError(
                f"{argument('categories')} is {listing(labels)}, but the columns of {PREDICTIONS} are named "
                f"{listing(named)}. Rename the columns, or pass a plain matrix."
            )
        return {label: named[label] for label in labels}
    matrix = predictions
    if not isinstance(matrix, np.ndarray):
        matrix = np.array(predictions, None if hasattr(predictions, "shape") else object)
    if matrix.ndim != 2 or matrix.shape[1] != len(labels):
        raise InputError(
            f"{PREDICTIONS} has shape {matrix.shape}, but needs a row for each subject and a column for each of "
            f"{listing(labels)}."
        )
    return dict(zip(labels, matrix.T, strict=True))


def _matched(names: Iterable[Label], labels: Sequence[Label]) -> list[Label]:
    """The label that each column name stands for. Many frames can name a column "1", but not 1."""
    names = list(names)
    matched = [spelt_as(name, labels) for name in names]
    if twice := [name for name, label in zip(names, matched, strict=True) if matched.count(label) > 1]:
        raise InputError(f"The columns {listing(twice)} of {PREDICTIONS} are for one label. Keep one of them.")
    return matched
