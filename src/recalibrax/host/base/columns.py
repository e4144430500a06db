"""Users' columns and frames as NumPy arrays that are known to line up, and back again."""

import sys
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from recalibrax.host.base.dates import as_days, holds_dates
from recalibrax.host.base.errors import InputError, Note, refuse_rows
from recalibrax.host.base.labels import Label, as_label, as_labels, is_missing_mark, unify
from recalibrax.host.base.limits import MAX_ROWS
from recalibrax.host.base.rounding import is_narrow_float
from recalibrax.host.base.statuses import Statuses
from recalibrax.host.base.terms import argument

Column = Any  # a list, a NumPy or JAX array, or a pandas, polars or Arrow column
Table = Any  # a column, a matrix, a frame, or a mapping of name to column


class Factor(NamedTuple):
    codes: np.ndarray
    levels: tuple[Label, ...]

    def is_in(self, labels: Container[Label]) -> np.ndarray:
        return np.array([level in labels for level in self.levels], bool)[self.codes]


@dataclass
class ColumnReader:
    """Reads columns, and refuses one whose length or pandas index differs from those read before.

    It remembers what it had to assume, and what the outcome's labels stand for, until predictions are matched to them.
    """

    length: int | None = None
    length_from: str = ""
    index: Any = None
    index_from: str = ""
    notes: tuple[Note, ...] = ()
    statuses: Statuses = field(default_factory=Statuses)

    def array(self, name: str, column: Column) -> np.ndarray:
        values = _to_numpy(name, column)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            found = f"an array of shape {values.shape}" if values.ndim else f"{column!r:.60}"
            raise InputError(f"{argument(name)} must be one column with a value for each subject, not {found}.")
        if not 0 < len(values) <= MAX_ROWS:
            raise InputError(f"{argument(name)} has {len(values):,} rows; it must have from 1 to {MAX_ROWS:,}.")
        if self.length is None:
            self.length, self.length_from = len(values), name
        if len(values) != self.length:
            raise InputError(
                f"The lengths differ: {argument(name)} has {len(values):,} rows, but {argument(self.length_from)} has "
                f"{self.length:,}. Give one row for each subject in both."
            )
        if _is_pandas(column):
            self._check_index(name, column.index)
        return values

    def numbers(self, name: str, column: Column, *, allow_missing: bool = False) -> np.ndarray:
        values = self.array(name, column)
        if values.dtype.kind in "mM":
            raise InputError(
                f"{argument(name)} holds dates or durations. Convert them to numbers, such as days since the origin."
            )
        if values.dtype.kind not in "biuf" and not is_narrow_float(values.dtype):
            missing = _is_missing(values)
            wrong = ~missing & np.array([isinstance(value, str | bytes) or not _is_real(value) for value in values])
            example = values[wrong.argmax()]
            refuse_rows(
                wrong,
                f"{argument(name)} must hold numbers, but has {as_label(example)!r:.40} and the like in <rows>. "
                "Convert the column.",
            )
            values = np.where(missing, np.nan, values)
        numbers = values.astype(np.float64)
        if not allow_missing:
            refuse_rows(np.isnan(numbers), _missing_message(name))
        refuse_rows(np.isinf(numbers), f"{argument(name)} is infinite in <rows>. Give finite values.")
        return numbers

    def quantity(self, name: str, column: Column) -> np.ndarray:
        """Numbers whose origin and unit do not matter, so that a date or a duration may count as its days."""
        values = self.array(name, column)
        return self.numbers(name, as_days(argument(name), values) if holds_dates(values) else values)

    def weights(self, name: str, column: Column, *, allow_missing: bool = False) -> np.ndarray:
        weights = self.numbers(name, column, allow_missing=allow_missing)
        refuse_rows(weights < 0, f"{argument(name)} is negative in <rows>. Weights must be 0 or more.")
        if not (weights > 0).any():
            raise InputError(
                f"{argument(name)} is 0 in every row, which leaves nobody. Give some rows a positive weight."
            )
        return weights

    def factor(self, name: str, column: Column, known: Iterable[Label] = ()) -> Factor:
        """A column of labels. Spellings of one label become the `known` one, or else the commonest."""
        spelt = self.ids(name, column)
        known = list(known)
        if not known and not any(isinstance(level, str) for level in spelt.levels):
            return spelt
        unified = unify(spelt.levels, np.bincount(spelt.codes), known)
        self.notes = (*self.notes, *unified.notes(argument(name)))
        position = {label: code for code, label in enumerate(dict.fromkeys(unified.labels))}
        recode = np.array([position[label] for label in unified.labels], np.int32)
        return Factor(recode[spelt.codes], tuple(position))

    def ids(self, name: str, column: Column) -> Factor:
        """A column in which every spelling is a value of its own."""
        values = self.array(name, column)
        refuse_rows(_is_missing(values), _missing_message(name))
        if values.dtype.kind in "biuf":
            levels, codes = np.unique(values, return_inverse=True)
        else:
            import pandas as pd

            try:
                codes, levels = pd.factorize(values.astype(str) if values.dtype.kind in "mM" else values, sort=True)
            except TypeError as error:
                raise InputError(
                    f"{argument(name)} must hold one label in each row, as text or a number ({error})."
                ) from None
        factor = Factor(codes.astype(np.int32), tuple(map(as_label, levels.tolist())))
        if marks := [level for level in factor.levels if is_missing_mark(level)]:
            refuse_rows(factor.is_in(set(marks)), _missing_message(name, f", written {marks[0]!r}"))
        return factor

    def crossed(self, name: str, table: Table) -> Factor:
        """One factor for the combinations of a table's columns, with levels that describe them."""
        factors = {title: self.factor(title, column) for title, column in titled_columns(name, table).items()}
        return cross(*factors.values())

    def _check_index(self, name: str, index: Any) -> None:
        if self.index is None:
            self.index, self.index_from = index, name
        elif not index.equals(self.index):
            raise InputError(
                f"The pandas indexes of {argument(name)} and {argument(self.index_from)} differ, so their rows may be "
                "different subjects. Rows match by position: put both in one order (with .loc or .reindex), or pass "
                ".to_numpy() if they already are."
            )


def cross(first: Factor, *others: Factor) -> Factor:
    for other in others:
        pairs, codes = np.unique(first.codes.astype(np.int64) * len(other.levels) + other.codes, return_inverse=True)
        levels = (
            f"{first.levels[i]}, {other.levels[j]}" for i, j in zip(*np.divmod(pairs, len(other.levels)), strict=True)
        )
        first = Factor(codes.astype(np.int32), tuple(levels))
    return first


def present_levels(factor: Factor, rows: np.ndarray) -> Factor:
    """Only the levels that occur where `rows` holds. The other rows get code 0."""
    present = np.bincount(factor.codes[rows], minlength=len(factor.levels)) > 0
    codes = np.where(rows, np.cumsum(present, dtype=np.int32)[factor.codes] - 1, 0)
    return Factor(codes, tuple(level for level, here in zip(factor.levels, present, strict=True) if here))


def named_columns(name: str, table: Table) -> dict[Label, Column] | None:
    """The columns of a mapping or a frame; None for anything else."""
    _refuse_lazy(name, table)
    if isinstance(table, Mapping) or (_is_pandas(table) and table.ndim == 2):
        pairs = list(table.items())
    elif nw.dependencies.is_into_dataframe(table):
        pairs = [(column.name, column.to_native()) for column in nw.from_native(table, eager_only=True).iter_columns()]
    else:
        return None
    columns = {as_label(key): column for key, column in pairs}
    if not 0 < len(columns) == len(pairs):
        raise InputError(
            f"{argument(name)} needs at least one column, and a different name for each; it has "
            f"{[key for key, _ in pairs]}."
        )
    return columns


def titled_columns(name: str, table: Table) -> dict[str, Column]:
    """The columns of a table, under the titles that messages should use."""
    columns = named_columns(name, table)
    if columns is None and getattr(table, "ndim", 1) == 2:
        columns = dict(enumerate(table.T))
    return {name: table} if columns is None else {f"{name}[{key!r}]": column for key, column in columns.items()}


def is_categorical(column: Column, values: np.ndarray) -> bool:
    """Text other than dates, or a column whose type declares it categorical."""
    declared = (
        str(getattr(column, "dtype", getattr(column, "type", ""))).lower().startswith(("categor", "enum", "dictionary"))
    )
    text = values.dtype.kind in "US" or (values.dtype.kind in "OT" and any(isinstance(v, str) for v in values))
    return declared or (text and not holds_dates(values))


def declared_order(column: Column, levels: tuple[Label, ...]) -> tuple[Label, ...]:
    """The `levels` in the order of a pandas Categorical or a polars Enum; for any other column, as they are."""
    dtype = getattr(column, "dtype", None)
    declared = as_labels(dtype.categories) if type(dtype).__name__ in ("CategoricalDtype", "Enum") else levels  # type: ignore[union-attr]
    position = {level: index for index, level in enumerate(declared)}
    return tuple(sorted(levels, key=lambda level: position.get(level, len(position))))


def column_like(original: Column, values: np.ndarray) -> Column:
    """`values` as a pandas, polars or Arrow column if `original` is one, else as they are."""
    if _is_pandas(original):
        return sys.modules["pandas"].Series(values, index=original.index, name=getattr(original, "name", None))
    if nw.dependencies.is_into_series(original):
        series = nw.from_native(original, series_only=True)
        return nw.new_series(series.name, values, backend=series.implementation).to_native()
    if "pyarrow" in sys.modules and isinstance(original, sys.modules["pyarrow"].Array):
        return sys.modules["pyarrow"].array(values)
    return values


def table_like(original: Table, columns: dict[Label, np.ndarray]) -> Table:
    """`columns` in the kind of mapping, frame or matrix that `original` is."""
    if isinstance(original, Mapping):
        first = next(iter(original.values()))
        return {key: column_like(original.get(key, first), values) for key, values in columns.items()}
    if _is_pandas(original):
        return sys.modules["pandas"].DataFrame(columns, index=original.index)
    if nw.dependencies.is_into_dataframe(original):
        backend = nw.from_native(original, eager_only=True).implementation
        return nw.from_dict({str(key): values for key, values in columns.items()}, backend=backend).to_native()
    return np.column_stack(list(columns.values()))


def _missing_message(name: str, aside: str = "") -> str:
    return f"{argument(name)} is missing in <rows>{aside}. Fill in the values, or remove those rows from every column."


def _to_numpy(name: str, column: Column) -> np.ndarray:
    _refuse_lazy(name, column)
    _refuse_records(name, column)
    if isinstance(column, np.ma.MaskedArray):
        return _unmasked(column)
    if hasattr(getattr(column, "type", None), "index_type"):
        column = column.cast(column.type.value_type)  # NumPy would give a label to the nulls of an Arrow dictionary
    try:
        values = np.asarray(column)
    except ValueError as error:
        raise InputError(f"{argument(name)} is not a column of single values: {error}") from None
    # NumPy turns a list that mixes text with numbers or NaN into text throughout.
    return np.array(column, object) if isinstance(column, list | tuple) and values.dtype.kind in "US" else values


def _unmasked(column: np.ma.MaskedArray) -> np.ndarray:
    """In its own type where possible, since that tells how it was rounded."""
    masked = np.ma.getmaskarray(column)
    return np.where(masked, None, column.data) if masked.any() else column.data  # type: ignore[call-overload, return-value]


def _refuse_lazy(name: str, table: Table) -> None:
    if nw.dependencies.is_polars_lazyframe(table) or nw.dependencies.is_narwhals_lazyframe(table):
        raise InputError(f"{argument(name)} is a LazyFrame, which holds no values yet. Call .collect() on it first.")


def _refuse_records(name: str, column: Column) -> None:
    fields = column.dtype.names if isinstance(column, np.ndarray) else None
    if not fields:
        return
    remedy = f"Pass one field, such as y[{fields[0]!r}]."
    if len(fields) == 2 and column.dtype[0].kind == "b":
        call = f"rx.first_transition(y[{fields[1]!r}], y[{fields[0]!r}], horizon=...)"
        remedy = f"For scikit-survival's y, the outcome is {call}."
    raise InputError(f"{argument(name)} is a structured array with the fields {fields}, not one column. {remedy}")


def _is_pandas(value: object) -> bool:
    return nw.dependencies.is_pandas_series(value) or nw.dependencies.is_pandas_dataframe(value)


def _is_missing(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "biuf":
        return np.isnan(values)
    import pandas as pd

    return pd.isna(values)


def _is_real(value: object) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, complex | np.complexfloating)
