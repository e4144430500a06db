"""Reading delimited text: CSV, TSV and what R's write.table makes."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recalibrax.app.files.cells import TEXT, clean, folded, is_number
from recalibrax.app.files.header import HEAD, FileRow, from_header_on
from recalibrax.app.files.source import SourceFile, extension
from recalibrax.app.files.table import FileTable, TextFormat
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError, plural

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DELIMITERS = ",;\t| "
_BATCH = 20_000


def read(path: Path, data: bytes, wanted: set[Label]) -> FileTable:
    encoding = _encoding(path, data)
    comments = _count_comments(lines_of(data, encoding))
    sample = list(islice(lines_of(data, encoding), comments, comments + 2 * HEAD))
    if not sample:
        raise InputError(f"{path} is empty.")
    newline = sample[0][len(sample[0].rstrip("\r\n")) :] or "\n"
    form = TextFormat(encoding, _delimiter(path, sample), newline)
    table = FileTable(path, (), pd.DataFrame(), text_format=form, stored=SourceFile(data))

    if comments and _last_comment_is_header(path, data, form, comments, wanted):
        comments -= 1
    lines = islice(lines_of(data, encoding), comments, None)
    rows = (row for row in records(path, lines, form, comments + 1) if not row.is_blank)
    header, *below = from_header_on(table, rows, wanted)
    names = list(header.cells)
    if folded(names[0].removeprefix("#")) in wanted - {folded(name) for name in names}:
        names[0] = names[0].removeprefix("#")
    if _has_row_names(path, data, form, header, below):
        names.insert(0, "")
        table.note("row_names", f"The header of {path.name} is one name short, so its first column is R's row names.")
    table = replace(table, names=tuple(names), header_line=header.number)
    if not below:
        return table
    cells = _by_column(data, form, below[0].number, len(names))
    return replace(table, cells=_by_row(table, chain(below, rows)) if cells is None else cells)


def lines_of(data: bytes, encoding: str) -> Iterator[str]:
    """With their line ends."""
    return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")


def records(path: Path, lines: Iterable[str], form: TextFormat, first_line: int) -> Iterator[FileRow]:
    reader = csv.reader(lines, delimiter=form.delimiter, skipinitialspace=True, strict=True)
    start = first_line
    try:
        for record in reader:
            yield FileRow(start, record)
            start = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {start} of {path} cannot be read ({error}). Look there for a stray quotation mark."
        ) from None


def _encoding(path: Path, data: bytes) -> str:
    import chardet

    # The whole file, since its first accent may be on its last line.
    found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
    return "utf-8" if found == "ascii" else found


def _delimiter(path: Path, sample: list[str]) -> str:
    import clevercsv

    possible = [mark for mark in _DELIMITERS if sum(mark in line for line in sample) > 1]
    if "\t" in possible and extension(path) != ".csv":  # cells often hold commas, and hardly ever tabs
        return "\t"
    dialect = clevercsv.Detector().detect("".join(sample).replace("\0", ""), delimiters=possible or [","])
    return (dialect and dialect.delimiter) or ","


def _count_comments(lines: Iterator[str]) -> int:
    """The lines at the top that begin with #, and any blank ones among them. If all begin so, they are data."""
    comments = 0
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            comments = number
        elif line.strip():
            return comments
    return 0


def _last_comment_is_header(path: Path, data: bytes, form: TextFormat, comments: int, wanted: set[Label]) -> bool:
    """As NumPy's savetxt writes it, or when the first column is named #. Then data follow it at once."""
    lines = (line for line in islice(lines_of(data, form.encoding), comments - 1, None) if line.strip())
    comment, following = (next(csv.reader([line], delimiter=form.delimiter)) for line in islice(lines, 2))
    texts = [clean(cell) for cell in following]
    return len(comment) == len(following) and any(map(is_number, texts)) and not wanted & set(map(folded, texts))


def _has_row_names(path: Path, data: bytes, form: TextFormat, header: FileRow, below: list[FileRow]) -> bool:
    """R begins each row with a name of its own, and gives that column no header."""
    if not below or any(len(row.cells) != len(header.cells) + 1 for row in below):
        return False
    if len({row.cells[0] for row in below}) < len(below):
        return False
    lines = list(islice(lines_of(data, form.encoding), below[0].number))
    quoted = lines[header.number - 1][0] == lines[-1][0] == '"'
    if any(row.cells[-1].strip() for row in below):
        # A stray comma or semicolon in each row would look the same, so with those it takes R's quotation marks too.
        return quoted or form.delimiter in "\t "
    if quoted and below[0].cells[0] == "1":
        raise InputError(
            f"The rows of {path} have one more field than its header: either R's row names first, or a stray "
            "separator last. Save it with row.names = FALSE, or add a name to the header."
        )
    return False


def _by_column(data: bytes, form: TextFormat, first_line: int, width: int) -> pd.DataFrame | None:
    """The rows from `first_line` on, at Arrow's speed, if each is one line of `width` fields; or else None."""
    if form.encoding not in ("utf-8", "utf-8-sig"):
        data = data.decode(form.encoding).encode()
    body = data[sum(len(line.encode()) for line in islice(lines_of(data, "utf-8"), first_line - 1)) :]
    names = [str(position) for position in range(width)]
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=form.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow neither counts lines, nor minds a stray quotation mark, nor sees one that follows a space.
    if len(columns) != _count_lines(body) or (b'"' in body and body.count(b'"') % 2):
        return None
    if b" " in body and any(pc.any(pc.starts_with(column, " ")).as_py() for column in columns.columns):
        return None
    cells = columns.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(TEXT))
    cells = cells.set_axis(range(width), axis=1).set_axis(pd.RangeIndex(first_line, first_line + len(cells)))
    blank = np.ones(len(cells), bool)
    for column in columns.columns:
        blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if not blank.any():
            return cells
    return cells[~blank]


def _count_lines(body: bytes) -> int:
    ends = body.count(b"\n")
    if b"\r" in body:
        ends += body.count(b"\r") - body.count(b"\r\n")
    return ends + (not body.endswith((b"\n", b"\r")))


def _by_row(table: FileTable, rows: Iterator[FileRow]) -> pd.DataFrame:
    """For a file with ragged rows, line breaks within cells, or a fault whose line must be named."""
    width = len(table.names)
    parts = []
    while batch := list(islice(rows, _BATCH)):
        cells = [row.cells if len(row.cells) == width else _fitted(table, row) for row in batch]
        parts.append(pd.DataFrame(cells, index=[row.number for row in batch], dtype=object).astype(TEXT))
    return pd.concat(parts)


def _fitted(table: FileTable, row: FileRow) -> list[str]:
    """A row of another length than the header's is accepted only if the difference is blank."""
    width = len(table.names)
    if any(map(clean, table.names[len(row.cells) :])) or any(map(clean, row.cells[width:])):
        assert table.text_format
        raise InputError(
            f"Line {row.number} of {table.path} has {plural(len(row.cells), 'field')} separated by "
            f"{table.text_format.delimiter!r}, but the header has {width}. It begins {row.cells[0]!r:.40}. Remove a "
            "line that is not data, and put quotation marks around a value that holds the separator."
        )
    return [*row.cells[:width], *[""] * (width - len(row.cells))]
