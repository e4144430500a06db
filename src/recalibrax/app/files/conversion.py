"""A table's columns on their way to another format. A value that the format would alter goes as text."""

import re
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recalibrax.app.files.source import source_of
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.errors import refuse_rows

EXACT_IN_A_DOUBLE = 2**53

# Numbers as programs print them, with no more digits than a double keeps. 007, +44 and 12E3 are codes.
_WHOLE = r"0|-?[1-9][0-9]{0,14}"
_DECIMAL = r"-?(0|[1-9][0-9]{0,14})\.[0-9]+"
_SCIENTIFIC = r"-?[0-9](\.[0-9]+)?[eE][+-][0-9]{1,2}"
_MOST_DIGITS = 17
_NO_NUMBER = ("NA", "NaN", "nan", "NULL", ".")  # what programs print for a missing one


class TypedColumn(NamedTuple):
    name: str
    values: pa.Array
    position: int | None  # in the table, or None for a new column


def columns_of(table: FileTable, added: dict[str, np.ndarray]) -> list[TypedColumn]:
    """Without columns that have neither a name nor a value, as a separator at the end of each line makes."""
    own = [TypedColumn(name, _values(table, position), position) for position, name in enumerate(table.names)]
    new = [TypedColumn(name, pa.array(values, from_pandas=True), None) for name, values in added.items()]
    return [column for column in own if column.name or column.values.null_count < len(table)] + new


def storable(table: FileTable, column: TypedColumn, holds: Callable[[pa.Array], bool]) -> pa.Array:
    """The column's values if the format `holds` them exactly, or else their text."""
    values = column.values
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_decimal(values.type):
        values = _numbers_if_plain(spelled(values), ".")
    if is_text(values) or values.null_count == len(values):
        return values.cast(pa.large_string())
    if holds(values):
        return values
    table.note("kept_as_text", f"Column {column.name!r} was written as text, since this format would alter its values.")
    return spelled(values)


def spelled(values: pa.Array) -> pa.Array:
    """Text that loses nothing: every digit of a number, and dates as ISO 8601 has them."""
    if pa.types.is_dictionary(values.type):
        return spelled(values.dictionary_decode())
    if pa.types.is_boolean(values.type):
        values = pc.if_else(values, "TRUE", "FALSE")
    elif pa.types.is_floating(values.type):
        values = _narrowest(values, pa.int64())  # or an id would get an exponent
    elif pa.types.is_duration(values.type) or getattr(values.type, "tz", None):
        # Arrow would leave out a duration's unit, and does not know every time zone on every system.
        values = pa.array([None if value is None else str(value) for value in values.to_pylist()])
    elif pa.types.is_timestamp(values.type):
        values = coarsest_time(values)
    return values.cast(pa.large_string())


def coarsest_time(stamps: pa.Array) -> pa.Array:
    """For times with no zone: dates if every one is midnight, or else the coarsest unit that is exact."""
    if stamps.cast(pa.date32(), safe=False).cast(stamps.type, safe=False).equals(stamps):
        return stamps.cast(pa.date32(), safe=False)
    return _narrowest(stamps, *(pa.timestamp(unit) for unit in ("s", "ms", "us")))


def are_plain_times(values: pa.Array, first: date, last: date) -> bool:
    """Whether dates or timestamps lie in that range, with no time zone and nothing finer than a millisecond."""
    is_timestamp = pa.types.is_timestamp(values.type)
    if is_timestamp and (values.type.tz or _narrowest(values, pa.timestamp("ms")).type.unit != "ms"):
        return False
    return lie_between(values.cast(pa.date32(), safe=False), first, last)


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def lie_between(values: pa.Array, low: object, high: object) -> bool:
    extremes = pc.min_max(values)
    return low <= extremes["min"].as_py() and extremes["max"].as_py() <= high


def refuse_cells(table: FileTable, name: str, bad: pa.Array, problem: str) -> None:
    with table.naming_lines():
        refuse_rows(bad.fill_null(False).to_numpy(zero_copy_only=False), f"Column {name!r}, in <rows>, has {problem}")


def _narrowest(values: pa.Array, *types: pa.DataType) -> pa.Array:
    for narrower in types:
        try:
            return values.cast(narrower)
        except pa.ArrowInvalid:  # Arrow refuses a cast that would change a value
            continue
    return values


def _values(table: FileTable, position: int) -> pa.Array:
    cells = source_of(table).marked.get(position, table.cells[position])
    if table.text_format:
        return _numbers_if_plain(_array(cells).cast(pa.large_string()), table.decimal or ".")
    if cells.dtype != object:
        return _array(cells)
    kinds = {float if type(cell) is int and abs(cell) <= EXACT_IN_A_DOUBLE else type(cell) for cell in cells.dropna()}
    if len(kinds) <= 1 and int not in kinds:
        return _array(cells)
    table.note("kept_as_text", f"Column {table.names[position]!r} mixes kinds of value, and was written as text.")
    return pa.array([None if pd.isna(cell) else _spelled_cell(cell) for cell in cells], pa.large_string())


def _array(cells: pd.Series) -> pa.Array:
    values = pa.array(cells, from_pandas=True)
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    return values


def _spelled_cell(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _numbers_if_plain(text: pa.Array, mark: str) -> pa.Array:
    """Numbers, unless the spelling may mean something, as in the codes 250.1 and 250.10. Blanks become null."""
    text = pc.if_else(pc.equal(text, ""), None, text)
    trimmed = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(trimmed, pa.array(["", *_NO_NUMBER], pa.large_string()))
    plain = f"^({_WHOLE}|{_DECIMAL}|{_SCIENTIFIC})$".replace(r"\.", re.escape(mark))
    written = pc.if_else(absent, None, trimmed)
    if written.null_count == len(written) or not pc.all(pc.match_substring_regex(written, plain)).as_py():
        return text
    if pc.count_distinct(trimmed.filter(absent)).as_py() > 1:  # two marks may mean two things
        return text
    if pc.all(pc.match_substring_regex(written, f"^({_WHOLE})$")).as_py():
        return written.cast(pa.int64())
    written = pc.replace_substring(written, mark, ".")
    numbers = written.cast(pa.float64())
    distinct = pc.count_distinct(numbers).as_py() == pc.count_distinct(written).as_py()
    return numbers if distinct and _only_values_matter(written.drop_null()) else text


def _only_values_matter(written: pa.Array) -> bool:
    """A zero at the end, other than in 1.0, must be the padding of a fixed format; and no digit may be lost."""
    fixed = written.filter(pc.match_substring_regex(written, f"^({_WHOLE}|{_DECIMAL})$"))
    decimals = pc.utf8_length(pc.replace_substring_regex(fixed, r"^[^.]*", ""))
    padded = pc.any(pc.match_substring_regex(fixed, r"\.[0-9]+0$")).as_py()
    digits = pc.utf8_length(pc.utf8_trim(pc.replace_substring(fixed, ".", ""), "-0"))
    too_long = pc.any(pc.greater(digits, _MOST_DIGITS)).as_py()
    return not too_long and not (padded and pc.count_distinct(decimals).as_py() > 1)
