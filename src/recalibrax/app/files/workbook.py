"""Reading Excel's workbooks."""

import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recalibrax.app.files.cells import clean, folded, is_number
from recalibrax.app.files.header import HEAD, FileRow, from_header_on
from recalibrax.app.files.source import SourceFile
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import listing


def read(path: Path, data: bytes, wanted: set[Label], name: str | None) -> FileTable:
    """A formula gives the value that was saved with it. An error such as #DIV/0! is missing."""
    book = opened(data)
    visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if name is None:
        name = max(visible, key=lambda title: _promise(book[title].iter_rows(max_row=HEAD, values_only=True), wanted))
    check_choice("sheet", name, book.sheetnames)
    table = FileTable(path, (), pd.DataFrame(), sheet=name)
    if len(visible) > 1:
        table.note("sheet", f"{path.name} has the sheets {listing(visible)}, and {name!r} was read.")

    rows, errors = _rows_and_errors(book[name])
    filled = (row for row in rows if not row.is_blank)
    header, *body = from_header_on(table, filled, wanted)
    body += filled
    width = max(len(row.cells) for row in (header, *body))
    names = ["" if name is None else str(name) for name in _padded(header, width)]
    cells = pd.DataFrame([_padded(row, width) for row in body], index=[row.number for row in body], dtype=object)
    marked = {}
    for position, numbers in errors.items():
        if (is_error := cells.index.isin(numbers)).any():
            marked[position] = cells[position].copy()
            cells.loc[is_error, position] = None
    return replace(table, names=tuple(names), cells=cells, header_line=header.number, stored=SourceFile(data, marked))


def opened(data: bytes, *, formulas: bool = False) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which are not read
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=not formulas)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record the wrong size
    return book


def _promise(rows: Iterable[Sequence[Any]], wanted: set[Label]) -> tuple[int, bool]:
    """How many wanted names a sheet has, and whether it has numbers, as a cover page does not."""
    cells = {folded(clean(cell)) for row in rows for cell in row}
    return len(cells & wanted), not wanted and any(is_number(str(cell)) for cell in cells)


def _rows_and_errors(sheet: Any) -> tuple[list[FileRow], dict[int, list[int]]]:
    """Every row, and for each column's position the numbers of the rows in which it has an error."""
    rows = []
    errors: dict[int, list[int]] = {}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        rows.append(FileRow(number, [cell.value for cell in cells]))
        for position, cell in enumerate(cells):
            if cell.data_type == "e":
                errors.setdefault(position, []).append(number)
    return rows, errors


def _padded(row: FileRow, width: int) -> list[Any]:
    return [*row.cells, *[None] * (width - len(row.cells))]
