"""Writing a `Table` again, with more columns and the rest as they were."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recalibrax.app.files.cells import PLAIN_NUMBER, TEXT, as_text
from recalibrax.app.files.read import format_of
from recalibrax.app.files.table import Table, TextFormat
from recalibrax.host.errors import InputError, refuse_rows

_SHEET_ROWS = 1_048_576


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    inputs = [path for path in inputs if path.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in inputs):
            raise InputError(f"{output} is an input, and would be overwritten. Choose another --out.")


def extended(table: Table, added: dict[str, np.ndarray], path: Path) -> bytes:
    """The contents of a file of the format that `path` names. NaN in `added` is left blank."""
    for name in added:
        if table.matching(name):
            raise InputError(f"{table.path} already has a column {name!r}. Choose another --prefix.")
    kind = format_of(path)
    try:
        if kind == "text":
            return _text(table, added, path)
        buffer = io.BytesIO()
        {"xlsx": _workbook, "Parquet": _parquet, "Stata": _stata}[kind](table, added, buffer)
    except InputError:
        raise
    except Exception as error:  # each library has its own family of errors for what its format cannot hold
        raise InputError(f"This table cannot be written to {path} ({error}). Choose another format.") from error
    return buffer.getvalue()


def _frame(table: Table, added: dict[str, np.ndarray], cells: pd.DataFrame) -> pd.DataFrame:
    columns = pd.concat([cells, pd.DataFrame(added, index=cells.index)], axis=1)
    return columns.set_axis([*table.names, *added], axis=1)


def _text(table: Table, added: dict[str, np.ndarray], path: Path) -> bytes:
    form = table.text_format or TextFormat()
    if path.suffix.lower() == ".tsv":
        form = form._replace(delimiter="\t")
    elif path.suffix.lower() == ".csv" != table.path.suffix.lower() and form.delimiter == "\t":
        form = form._replace(delimiter=";" if table.decimal == "," else ",")
    if not table.text_format:
        _refuse_formulas(table)
    frame = _frame(table, added, table.cells)
    mark = (table.text_format and table.decimal) or "."
    return frame.to_csv(index=False, sep=form.delimiter, decimal=mark, lineterminator=form.newline).encode(
        form.encoding
    )


def _refuse_formulas(table: Table) -> None:
    """CSV cannot mark a cell as text, so text that was safe in its own format could run in a spreadsheet."""
    problem = "text that a spreadsheet would take for a formula in a CSV file. Write .xlsx, .parquet or .dta instead."
    for position, name in enumerate(table.names):
        text = as_text(pd.concat([pd.Series([name]), table.cells[position].astype(TEXT)]))
        formula = text.str.match(r"[=@]|[+-].*[(|!]").to_numpy(bool)
        if formula[0]:
            raise InputError(f"The column name {name!r} is {problem}")
        with table.naming_lines():
            refuse_rows(formula[1:], f"Column {name!r}, in <rows>, has {problem}")


def _typed(table: Table) -> pd.DataFrame:
    """Columns of text become numbers only where that loses nothing."""

    def typed(cells: pd.Series) -> pd.Series:
        if not table.text_format:
            mixed = table.sheet and cells.dropna().map(lambda cell: isinstance(cell, str)).nunique() > 1
            return cells.astype(TEXT) if mixed else cells.infer_objects()
        text = as_text(cells).str.replace(table.decimal or ".", ".", regex=False)
        if not (text.str.fullmatch(PLAIN_NUMBER) | (text == "")).all():
            return cells
        return text.mask(text == "").astype(
            "int64[pyarrow]" if text.str.fullmatch("-?[0-9]*").all() else "float64[pyarrow]"
        )

    return pd.DataFrame({position: typed(cells) for position, cells in table.cells.items()})


def _workbook(table: Table, added: dict[str, np.ndarray], buffer: io.BytesIO) -> None:
    """A workbook keeps its other sheets, its titles and its number formats."""
    import openpyxl

    if len(table) >= _SHEET_ROWS:
        raise InputError(f"A sheet holds {_SHEET_ROWS:,} rows, too few for {table.path}. Write CSV or Parquet.")
    if table.sheet:
        book = openpyxl.load_workbook(table.path, data_only=True)
        sheet, first, frame = book[table.sheet], len(table.names) + 1, pd.DataFrame(added)
        lines: Any = [table.header_line, *table.cells.index]
    else:
        book = openpyxl.Workbook()
        sheet, first, frame = book.active, 1, _frame(table, added, _typed(table))
        lines = range(1, len(table) + 2)
    for column, (name, values) in enumerate(frame.items(), first):
        for line, value in zip(lines, [name, *values], strict=True):
            cell = sheet.cell(line, column, None if pd.isna(value) else value)
            if isinstance(value, str):
                cell.data_type = "s"  # or openpyxl makes a formula of text that starts with =
    book.save(buffer)


def _parquet(table: Table, added: dict[str, np.ndarray], buffer: io.BytesIO) -> None:
    import pyarrow
    from pyarrow import parquet

    frame = _frame(table, added, _typed(table))
    parquet.write_table(pyarrow.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(), buffer)


def _stata(table: Table, added: dict[str, np.ndarray], buffer: io.BytesIO) -> None:
    plain = {
        position: cells.to_numpy(na_value=np.nan)
        if cells.dtype.kind in "biufM"
        else cells.astype(TEXT).fillna("").to_numpy(object)
        for position, cells in _typed(table).items()
    }
    _frame(table, added, pd.DataFrame(plain)).to_stata(
        buffer,
        write_index=False,
        version=118,
        variable_labels=dict(table.variable_labels),
        value_labels={table.names[position]: dict(labels) for position, labels in table.value_labels.items()},
    )
