"""Writing Stata's files."""

import io
import re
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recalibrax.app.files.conversion import (
    EXACT_IN_A_DOUBLE,
    TypedColumn,
    are_plain_times,
    coarsest_time,
    is_text,
    lie_between,
    refuse_cells,
    storable,
)
from recalibrax.app.files.source import source_of
from recalibrax.app.files.stata import LARGEST_CODE
from recalibrax.app.files.stata_layout import FIRST_TAGGED, MAP_ENTRIES, StataLayout, layout_of, map_offsets
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError, listing

_MISSING_DOUBLE = 2.0**1023
_LARGEST_DOUBLE = float(np.nextafter(_MISSING_DOUBLE, 0))
_LONGEST_NAME = 32
_LONGEST_LABEL = 80
_FIRST_WITH_LONG_NAMES = 110
_FIRST_WITH_UNICODE = 118
_RESERVED = r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip)|byte|int|long|float|double|str(\d+|L)|if|in|using|with"
_NOT_IN_A_NAME = r"[^A-Za-z0-9_\xc0-\xd6\xd8-\xf6\xf8-\U0010ffff]"


def allowed_name(wish: str) -> str:
    return re.sub(_NOT_IN_A_NAME, "_", wish)


def append(table: FileTable, added: dict[str, np.ndarray]) -> bytes:
    """Bytes are inserted for the new variables, so types, formats, labels, notes and .a to .z are all as they were."""
    data = source_of(table).data
    layout = layout_of(data)
    if layout.release < _FIRST_WITH_LONG_NAMES:
        raise InputError(f"{table.path} is from Stata 6 or earlier. Save it in a later Stata, or write another format.")
    _check_names(list(added), "Choose another --prefix, or another format.")
    if layout.release < _FIRST_WITH_UNICODE and not "".join(added).isascii():
        raise InputError(f"{table.path} is from before Stata 14, so it cannot have the columns {listing(added)}.")
    count_size = layout.count_at.stop - layout.count_at.start
    replacements = {layout.count_at: (layout.variables + len(added)).to_bytes(count_size, layout.order)}
    for descriptor, entries in _descriptions(layout, list(added)).items():
        span = layout.descriptors[descriptor]
        new = b"".join(entry.ljust(layout.widths[descriptor], b"\0") for entry in entries)
        replacements[span] = data[slice(*span)] + new
    replacements[layout.records] = _longer_records(data[slice(*layout.records)], layout, added)

    output = bytearray(data)
    for span in sorted(replacements, reverse=True):
        output[slice(*span)] = replacements[span]
    if layout.map_at is not None:
        growth = {span.stop: len(new) - (span.stop - span.start) for span, new in replacements.items()}
        offsets = map_offsets(data, layout.map_at, layout.order)
        moved = [offset + sum(more for stop, more in growth.items() if stop <= offset) for offset in offsets]
        output[layout.map_at : layout.map_at + 8 * MAP_ENTRIES] = b"".join(at.to_bytes(8, layout.order) for at in moved)
    return bytes(output)


def create(table: FileTable, columns: list[TypedColumn], path: Path) -> bytes:
    names = [column.name or f"v{number}" for number, column in enumerate(columns, 1)]  # as Stata's own import does
    _check_names(names, f"Rename them in {table.path}, or write another format.")
    frame: dict[str, object] = {}
    formats = {}
    value_labels = {}
    variable_labels = {}
    for position, column in enumerate(columns):
        stand_in = f"v{position + 1}"  # pandas renames some that Stata allows, such as `case`
        values = storable(table, column, _holds)
        if is_text(values):
            refuse_cells(table, column.name, pc.match_substring(values, "\0"), "a NUL, where Stata's text ends.")
            frame[stand_in] = pd.Series(values.fill_null("").to_pylist(), dtype=object)
        elif pa.types.is_temporal(values.type):
            formats[position], frame[stand_in] = _since_1960(values)
        else:
            frame[stand_in] = _numbers(values)
        if labels := _value_labels(table, column, values):
            value_labels[stand_in] = labels
        variable_labels[stand_in] = table.variable_labels.get(column.name, "")[:_LONGEST_LABEL]
    buffer = io.BytesIO()
    pd.DataFrame(frame).to_stata(
        buffer,
        write_index=False,
        version=_FIRST_WITH_UNICODE,
        value_labels=value_labels,
        variable_labels=variable_labels,
    )
    named = _with_entries(buffer.getvalue(), "varnames", dict(enumerate(map(str.encode, names))))
    return _with_entries(named, "formats", formats)


def _value_labels(table: FileTable, column: TypedColumn, values: pa.Array) -> dict[Label, str]:
    labels = {} if column.position is None else dict(table.value_labels.get(column.position, {}))
    if labels and (is_text(values) or not all(isinstance(code, int) and abs(code) <= LARGEST_CODE for code in labels)):
        table.note("labels_left", f"Stata labels only whole numbers, so {column.name!r} holds its codes.")
        return {}
    return labels


def _since_1960(values: pa.Array) -> tuple[bytes, np.ndarray]:
    """Stata's display format, and the days or milliseconds. pandas 2 would convert only five centuries."""
    is_date = pa.types.is_date(values.type) or pa.types.is_date(coarsest_time(values).type)
    elapsed = values.cast(pa.timestamp("ms")).to_numpy(zero_copy_only=False) - np.datetime64("1960-01-01")
    return (b"%td", elapsed / np.timedelta64(1, "D")) if is_date else (b"%tc", elapsed / np.timedelta64(1, "ms"))


def _with_entries(data: bytes, descriptor: str, entries: dict[int, bytes]) -> bytes:
    """With a descriptor's entries replaced, for the variables at those positions."""
    layout = layout_of(data)
    width = layout.widths[descriptor]
    output = bytearray(data)
    for position, entry in entries.items():
        at = layout.descriptors[descriptor].start + position * width
        output[at : at + width] = entry.ljust(width, b"\0")
    return bytes(output)


def _check_names(names: list[str], remedy: str) -> None:
    bad = [
        name
        for name, count in Counter(names).items()
        if name != allowed_name(name)
        or name[0].isdigit()
        or len(name) > _LONGEST_NAME
        or re.fullmatch(_RESERVED, name)
        or count > 1
    ]
    if bad:
        raise InputError(
            f"Stata does not allow the column names {listing(bad)}: each must be unique, not reserved, and up to "
            f"{_LONGEST_NAME} letters, digits and underscores, with no digit first. {remedy}"
        )


def _descriptions(layout: StataLayout, names: list[str]) -> dict[str, list[bytes]]:
    """What each descriptor says of new variables that are doubles with no labels."""
    if layout.release >= FIRST_TAGGED:
        double = (65526).to_bytes(2, layout.order)
    else:
        double = b"\xff" if layout.release >= 111 else b"d"
    return {descriptor: [b""] * len(names) for descriptor in layout.descriptors} | {
        "variable_types": [double] * len(names),
        "varnames": [name.encode() for name in names],
        "formats": [b"%10.0g"] * len(names),
    }


def _longer_records(records: bytes, layout: StataLayout, added: dict[str, np.ndarray]) -> bytes:
    numbers = np.nan_to_num(np.column_stack(list(added.values())), nan=_MISSING_DOUBLE)
    new = numbers.astype(">f8" if layout.order == "big" else "<f8").view(np.uint8)
    return np.hstack([np.frombuffer(records, np.uint8).reshape(len(new), -1), new]).tobytes()


def _holds(values: pa.Array) -> bool:
    kind = values.type
    if pa.types.is_integer(kind):
        return lie_between(values, -EXACT_IN_A_DOUBLE + 1, EXACT_IN_A_DOUBLE - 1)
    if pa.types.is_floating(kind):
        return lie_between(values, -_LARGEST_DOUBLE, _LARGEST_DOUBLE)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return are_plain_times(values, date(100, 1, 1), date.max)
    return pa.types.is_boolean(kind)


def _numbers(values: pa.Array) -> np.ndarray:
    """Whole numbers with gaps become doubles, which hold them exactly."""
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    if pa.types.is_integer(values.type) and not lie_between(values, -LARGEST_CODE, LARGEST_CODE):
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)
