"""Reading a file into a `Table`."""

import csv
import hashlib
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from recalibrax.app.files.cells import MISSING, TEXT, clean, folded, is_number
from recalibrax.app.files.table import Table, TextFormat
from recalibrax.host.columns import Label, as_label
from recalibrax.host.errors import InputError, check_choice, listing, plural
from recalibrax.host.limits import MAX_ROWS, require_memory

Line = tuple[int, Sequence[Any]]  # a row's number in the file, and its cells

FORMATS = {".parquet": "Parquet", ".pq": "Parquet", ".xlsx": "xlsx", ".xlsm": "xlsx", ".dta": "Stata"}
_UNSUPPORTED = (".xls", ".ods", ".sav", ".sas7bdat", ".rds", ".rda", ".rdata", ".json", ".gz", ".zip", ".feather")
_HEAD = 50  # the header is among this many rows
_BATCH = 20_000
_MEMORY_PER_BYTE = 8


def format_of(path: Path) -> str:
    if path.suffix.lower() in _UNSUPPORTED:
        raise InputError(f"{path}: {path.suffix} files are not supported. Use CSV, TSV, Parquet, xlsx or Stata (.dta).")
    return FORMATS.get(path.suffix.lower(), "text")


def read_table(path: Path, wanted: Iterable[str] = (), sheet: str | None = None, na: Sequence[str] = MISSING) -> Table:
    """`wanted` are names that the caller will ask for, which help to tell the header from a title."""
    kind, names = format_of(path), {folded(name) for name in wanted}
    if sheet is not None and kind != "xlsx":
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    require_memory(_MEMORY_PER_BYTE * path.stat().st_size, f"Reading {path}", "Keep only the columns that are used.")
    data = path.read_bytes()
    if not data:
        raise InputError(f"{path} is empty.")
    try:
        if kind == "text":
            table = _text(path, data, names)
        elif kind == "xlsx":
            table = _workbook(path, data, names, sheet)
        else:
            table = _parquet(path, data) if kind == "Parquet" else _stata(path, data)
    except InputError:
        raise
    except Exception as error:  # each library has its own family of errors for a damaged file
        raise InputError(f"{path} is damaged, or is not a {kind} file: {error}") from error
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows of data; it must have from 1 to {MAX_ROWS:,}.")
    return replace(table, sha256=hashlib.sha256(data).hexdigest(), na=na)


def _text(path: Path, data: bytes, wanted: set[Label]) -> Table:
    import charset_normalizer
    import clevercsv

    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"]).best()
    if decoded is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    encoding = "utf-8-sig" if decoded.bom and decoded.encoding == "utf_8" else decoded.encoding
    stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    head = list(islice(stream, 2 * _HEAD))
    dialect = clevercsv.Detector().detect("".join(head).replace("\0", ""), delimiters=[",", ";", "\t", "|"])
    form = TextFormat(encoding, (dialect and dialect.delimiter) or ",", "\r\n" if head[0].endswith("\r\n") else "\n")
    return _below_header(
        Table(path, (), pd.DataFrame(), text_format=form), _records(path, chain(head, stream), form), wanted
    )


def _records(path: Path, lines: Iterable[str], form: TextFormat) -> Iterator[Line]:
    reader, start = csv.reader(lines, delimiter=form.delimiter, skipinitialspace=True, strict=True), 1
    try:
        for record in reader:
            yield start, record
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {start} of {path} cannot be read ({error}). Look there for a stray quotation mark."
        ) from None


def _workbook(path: Path, data: bytes, wanted: set[Label], name: str | None) -> Table:
    import openpyxl

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which are not read
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record the wrong size
    if name is None:
        name = max(visible, key=lambda title: _promise(book[title].iter_rows(max_row=_HEAD, values_only=True), wanted))
    check_choice("sheet", name, book.sheetnames)
    table = Table(path, (), pd.DataFrame(), sheet=name)
    if len(visible) > 1:
        table.note("sheet", f"{path.name} has the sheets {listing(visible)}, and {name!r} was read.")
    return _below_header(table, enumerate(book[name].iter_rows(values_only=True), 1), wanted)


def _promise(rows: Iterable[Sequence[Any]], wanted: set[Label]) -> tuple[int, bool]:
    """How many wanted names a sheet has, and whether it has numbers, as a cover page does not."""
    cells = {folded(clean(cell)) for row in rows for cell in row}
    return len(cells & wanted), not wanted and any(is_number(str(cell)) for cell in cells)


def _parquet(path: Path, data: bytes) -> Table:
    from pyarrow import BufferReader, parquet

    stored = parquet.ParquetFile(BufferReader(data)).read()
    return _from_frame(path, stored.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True))


def _stata(path: Path, data: bytes) -> Table:
    with pd.read_stata(io.BytesIO(data), iterator=True, convert_categoricals=False) as reader:
        codes, described = reader.read(), reader.variable_labels()
    named = pd.read_stata(io.BytesIO(data))
    value_labels = {
        i: {
            as_label(code): label
            for code, label in set(zip(codes[name], named[name], strict=True))
            if isinstance(label, str)
        }
        for i, name in enumerate(codes)
        if named[name].dtype == "category"
    }
    return replace(_from_frame(path, codes), value_labels=value_labels, variable_labels=described)


def _from_frame(path: Path, frame: pd.DataFrame) -> Table:
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Table(path, tuple(map(str, frame.columns)), cells)


def _below_header(table: Table, lines: Iterator[Line], wanted: set[Label]) -> Table:
    """Find the header, and gather the rows below it that are not blank."""
    lines = (line for line in lines if any(cell is not None and str(cell).strip() for cell in line[1]))
    head = list(islice(lines, _HEAD))
    if not head:
        raise InputError(f"{table.path} is empty{f' on the sheet {table.sheet!r}' if table.sheet else ''}.")
    at = _header_among(table, head, wanted)
    number, header = head[at]
    names = ["" if name is None else str(name) for name in header]
    named = max(i for i, name in enumerate(names) if name.strip()) + 1
    if not table.text_format:  # a sheet's rows have no fixed length
        rest = list(lines)
        names += [""] * (max(len(cells) for _, cells in head + rest) - len(names))
        lines, named = iter(rest), 0
    body, parts = chain(head[at + 1 :], lines), []
    while batch := list(islice(body, _BATCH)):
        rows = [
            cells if len(cells) == len(names) else _fitted(table, (i, cells), named, len(names)) for i, cells in batch
        ]
        part = pd.DataFrame(rows, index=[i for i, _ in batch], dtype=object)
        parts.append(part.astype(TEXT) if table.text_format else part)
    cells = pd.concat(parts) if parts else pd.DataFrame()
    return replace(table, names=tuple(names), cells=cells, header_line=number)


def _header_among(table: Table, head: list[Line], wanted: set[Label]) -> int:
    """The first row with the most wanted names, and then the most words."""
    filled = [[text for text in map(clean, cells) if text] for _, cells in head]
    words = [{folded(text) for text in row if not is_number(text)} for row in filled]
    at = max(range(len(head)), key=lambda i: (len(words[i] & wanted), 0 if words[i] & wanted else len(words[i])))
    for (number, _), row in zip(head[:at], filled, strict=False):
        if words[at] & wanted and len(row) >= len(filled[at]) > 1 and any(map(is_number, row)):
            raise InputError(
                f"{table.noun.capitalize()} {number} of {table.path} looks like data, but is above the header in "
                f"{table.noun} {head[at][0]}. Move it below, or remove it."
            )
    if at:
        table.note("title_skipped", f"{plural(at, table.noun)} above the header of {table.path.name} taken as a title.")
    return at


def _fitted(table: Table, line: Line, least: int, width: int) -> list[Any]:
    """A row of another length than the header's is accepted only if the difference is blank."""
    number, cells = line
    if len(cells) < least or any(map(clean, cells[width:])):
        assert table.text_format
        raise InputError(
            f"Line {number} of {table.path} has {plural(len(cells), 'field')} separated by "
            f"{table.text_format.delimiter!r}, but the header has {width}. It begins {cells[0]!r:.40}. Remove a line "
            "that is not data, and put quotation marks around a value that holds the separator."
        )
    return [*cells[:width], *[None] * (width - len(cells))]
