"""Writing a `FileTable` again, with more columns and the rest as they were."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from recalibrax.app.files import delimited_writer, parquet, stata_writer, workbook_writer
from recalibrax.app.files.conversion import columns_of
from recalibrax.app.files.source import extension, format_of, is_gzipped, source_of
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.errors import InputError, listing

# Each has `append`, which adds to a file of its own format and touches nothing else, and `create` for other tables.
_WRITERS = {"text": delimited_writer, "xlsx": workbook_writer, "Parquet": parquet, "Stata": stata_writer}


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    inputs = [path for path in inputs if path.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in inputs):
            raise InputError(f"{output} is an input, and would be overwritten. Choose another --out.")


def check_output(path: Path) -> None:
    if (kind := format_of(path)) not in _WRITERS:
        raise InputError(f"{path}: {kind} files can be read but not written. Write CSV, TSV, Parquet, xlsx or Stata.")


def new_column_name(wish: str, path: Path) -> str:
    """The nearest name that the format of `path` allows."""
    return stata_writer.allowed_name(wish) if format_of(path) == "Stata" else wish


def extended(table: FileTable, added: dict[str, np.ndarray], path: Path) -> bytes:
    """The contents of a file of the format that `path` names. NaN in `added` is left blank."""
    check_output(path)
    for name in added:
        if table.matching(name) or name in source_of(table).unread:
            raise InputError(f"{table.path} already has a column {name!r}. Choose another --prefix.")
    writer = _WRITERS[format_of(path)]
    try:
        if _same_format(table, path):
            data = writer.append(table, added)
        else:
            _account_for_losses(table, path)
            data = writer.create(table, columns_of(table, added), path)
    except InputError:
        raise
    except Exception as error:  # each library has its own family of errors for what its format cannot hold
        raise InputError(f"This table cannot be written to {path} ({error}). Choose another format.") from error
    return gzip.compress(data, compresslevel=6, mtime=0) if is_gzipped(path) else data


def _same_format(table: FileTable, path: Path) -> bool:
    kind = format_of(path)
    if kind != format_of(table.path):
        return False
    if kind == "text":
        return delimited_writer.format_for(table, path) == table.text_format
    return kind != "xlsx" or extension(path) == extension(table.path)  # Excel refuses an .xlsm that is named .xlsx


def _account_for_losses(table: FileTable, path: Path) -> None:
    """Refuse to lose values, and say what else stays behind."""
    if unread := source_of(table).unread:
        raise InputError(
            f"The columns {listing(unread)} of {table.path} hold lists or bytes, which {path} cannot. Write Parquet."
        )
    if table.sheet:
        workbook_writer.refuse_uncomputed_formulas(table)
    if table.text_format and table.text_format.encoding == "cp1252" and format_of(path) != "text":
        table.note("encoding", f"{table.path.name} is not Unicode, and was read as Windows-1252. Check its accents.")
    if table.value_labels and format_of(path) != "Stata":
        names = listing(table.names[position] for position in table.value_labels)
        table.note("labels_left", f"{path.name} has no place for value labels, so {names} hold their codes.")
