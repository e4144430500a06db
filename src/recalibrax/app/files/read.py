"""Reading a file into a `FileTable`."""

import gzip
import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from recalibrax.app.files import delimited, parquet, r_data, sas_spss, stata, workbook
from recalibrax.app.files.cells import MISSING, folded
from recalibrax.app.files.source import format_of, is_gzipped, source_of
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import MAX_ROWS, require_memory

_MEMORY_PER_BYTE = 8
_GZIP_CHUNK = 2**24
_TYPED_READERS = {
    "Parquet": parquet.read,
    "Stata": stata.read,
    "SAS": sas_spss.read_sas,
    "SAS transport": sas_spss.read_sas_transport,
    "SPSS": sas_spss.read_spss,
    "R": r_data.read,
}


def read_table(
    path: Path, wanted: Iterable[str] = (), sheet: str | None = None, na: Sequence[str] = MISSING
) -> FileTable:
    """`wanted` are names that the caller will ask for, which help to tell the header from a title."""
    kind = format_of(path)
    names = {folded(name) for name in wanted}
    if sheet is not None and kind != "xlsx":
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    _require_room(path, path.stat().st_size)
    saved = path.read_bytes()
    try:
        data = _without_gzip(path, saved) if is_gzipped(path) else saved
        if not data:
            raise InputError(f"{path} is empty.")
        if kind == "text":
            table = delimited.read(path, data, names)
        elif kind == "xlsx":
            table = workbook.read(path, data, names, sheet)
        else:
            table = _TYPED_READERS[kind](path, data)
    except InputError:
        raise
    except Exception as error:  # each library has its own family of errors for a damaged file
        raise InputError(f"{path} is damaged, or is not a file in the {kind} format: {error}") from error
    for name in source_of(table).unread:
        if folded(name) in names:
            raise InputError(f"Column {name!r} of {path} holds lists or bytes. Save it as numbers or text.")
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows of data; it must have from 1 to {MAX_ROWS:,}.")
    return replace(table, sha256=hashlib.sha256(saved).hexdigest(), na=na)


def _require_room(path: Path, size: int) -> None:
    require_memory(_MEMORY_PER_BYTE * size, f"Reading {path}", "Keep only the columns that are used.")


def _without_gzip(path: Path, saved: bytes) -> bytes:
    """In chunks, since a small file may hold more than memory does."""
    data = io.BytesIO()
    with gzip.open(io.BytesIO(saved)) as stream:
        while data.write(stream.read(_GZIP_CHUNK)):
            _require_room(path, data.tell())
    return data.getvalue()
