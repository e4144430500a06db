"""Writing Excel's workbooks."""

import io
import re
import sys
import zipfile
from datetime import date
from pathlib import Path
from typing import Any
from xml.parsers import expat
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recalibrax.app.files.conversion import (
    TypedColumn,
    are_plain_times,
    coarsest_time,
    is_text,
    lie_between,
    refuse_cells,
    storable,
)
from recalibrax.app.files.source import extension, source_of
from recalibrax.app.files.table import FileTable
from recalibrax.app.files.workbook import opened
from recalibrax.host.base.errors import InputError

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_LONGEST_TEXT = 32_767
_LARGEST_WHOLE = 10**15 - 1  # Excel keeps 15 digits
_FIRST_DATE = date(1900, 3, 1)  # before it, Excel's calendar is a day out
# XML drops or changes control characters, and Excel reads _x0041_ as A.
_ALTERED_TEXT = r"[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|_x[0-9A-Fa-f]{4}_"


def append(table: FileTable, added: dict[str, np.ndarray]) -> bytes:
    """Cells are inserted into the sheet's XML. openpyxl would drop either the formulas or their values, and charts."""
    from openpyxl.utils import get_column_letter

    data = source_of(table).data
    _check_size(table, len(table.names) + len(added))
    letters = [get_column_letter(len(table.names) + number) for number in range(1, len(added) + 1)]
    rows = zip(*(values.tolist() for values in added.values()), strict=True)
    new_cells = dict(zip([table.header_line, *table.cells.index], [tuple(added), *rows], strict=True))
    part = opened(data)[table.sheet]._worksheet_path
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as before, zipfile.ZipFile(buffer, "w") as after:
        for member in before.infolist():
            contents = before.read(member)
            after.writestr(member, _with_cells(contents, letters, new_cells) if member.filename == part else contents)
    return buffer.getvalue()


def create(table: FileTable, columns: list[TypedColumn], path: Path) -> bytes:
    import openpyxl

    if extension(path) != ".xlsx":
        raise InputError(f"{path} would be a workbook with macros, which {table.path} is not. Write .xlsx.")
    _check_size(table, len(columns))
    cells = [[column.name, *_storable(table, column).to_pylist()] for column in columns]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    for row in zip(*cells, strict=True):
        sheet.append([_cell(sheet, value) for value in row])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def refuse_uncomputed_formulas(table: FileTable) -> None:
    """A program that writes a formula often saves no value for it, and another format can take only the value."""
    data = source_of(table).data
    formulas, values = (opened(data, formulas=wish)[table.sheet].iter_rows(table.header_line) for wish in (True, False))
    for formula_row, value_row in zip(formulas, values, strict=True):
        for formula, saved in zip(formula_row, value_row, strict=True):
            if formula.data_type == "f" and saved.value is None and saved.data_type != "str":  # "str" gave ""
                raise InputError(
                    f"The formula in cell {formula.coordinate} of {table.path} has no saved value, so it would be "
                    f"lost. Open and save the file in a spreadsheet, or write {extension(table.path)}."
                )


def _check_size(table: FileTable, columns: int) -> None:
    if len(table) >= _SHEET_ROWS or columns > _SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, too few for {table.path}. "
            "Write CSV or Parquet."
        )


def _with_cells(xml: bytes, letters: list[str], new_cells: dict[Any, tuple[Any, ...]]) -> bytes:
    """The sheet, with each row's new cells before its closing tag."""
    parser = expat.ParserCreate()
    pieces = []
    copied = 0
    number = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal number
        if tag.rpartition(":")[2] == "row":
            number = int(attributes.get("r", number + 1))

    def end(tag: str) -> None:
        nonlocal copied
        if tag.rpartition(":")[2] == "row" and number in new_cells:
            pieces.append(xml[copied : parser.CurrentByteIndex])
            copied = parser.CurrentByteIndex
            for letter, value in zip(letters, new_cells.pop(number), strict=True):
                pieces.append(_cell_xml(tag.removesuffix("row"), f"{letter}{number}", value))

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.Parse(xml, True)
    # The sheet's size and each row's span are optional hints, and no longer true.
    sheet = b"".join([*pieces, xml[copied:]])
    sheet = re.sub(rb"<(\w+:)?dimension [^>]*(/>|></(\w+:)?dimension>)", b"", sheet, count=1)
    return re.sub(rb'(<(?:\w+:)?row\b[^>]*?) spans="[^"]*"', rb"\1", sheet)


def _cell_xml(prefix: str, place: str, value: str | float) -> bytes:
    if isinstance(value, str):
        text = f"<{prefix}is><{prefix}t>{escape(value)}</{prefix}t></{prefix}is>"
        return f'<{prefix}c r="{place}" t="inlineStr">{text}</{prefix}c>'.encode("ascii", "xmlcharrefreplace")
    return b"" if np.isnan(value) else f'<{prefix}c r="{place}"><{prefix}v>{value!r}</{prefix}v></{prefix}c>'.encode()


def _storable(table: FileTable, column: TypedColumn) -> pa.Array:
    values = storable(table, column, _holds)
    if is_text(values):
        altered = pc.or_(
            pc.match_substring_regex(values, _ALTERED_TEXT), pc.greater(pc.utf8_length(values), _LONGEST_TEXT)
        )
        problem = f"a control character, or more than the {_LONGEST_TEXT:,} that a cell holds. Write another format."
        refuse_cells(table, column.name, altered, problem)
    return coarsest_time(values) if pa.types.is_timestamp(values.type) else values


def _holds(values: pa.Array) -> bool:
    kind = values.type
    if pa.types.is_integer(kind):
        return lie_between(values, -_LARGEST_WHOLE, _LARGEST_WHOLE)
    if pa.types.is_floating(kind):
        # Whole doubles are ids as SAS, SPSS and Stata keep them.
        largest = _LARGEST_WHOLE if pc.floor(values).equals(values) else sys.float_info.max
        return lie_between(values, -largest, largest)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return are_plain_times(values, _FIRST_DATE, date.max)
    return pa.types.is_boolean(kind)


def _cell(sheet: Any, value: object) -> object:
    from openpyxl.cell import WriteOnlyCell

    if not isinstance(value, str | float):
        return value
    # Left to itself, openpyxl rounds a number to 16 digits, and makes a formula of text that starts with =.
    cell = WriteOnlyCell(sheet, str(value))
    cell.data_type = "s" if isinstance(value, str) else "n"
    return cell
