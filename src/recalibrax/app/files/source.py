"""What every reader shares: the formats' names, and what is kept of a file so that it can be written again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from recalibrax.app.files.table import FileTable
from recalibrax.host.base.errors import InputError

FORMATS = {
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".rds": "R",
    ".rda": "R",
    ".rdata": "R",
}
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".feather", ".arrow", ".zip", ".bz2", ".xz", ".zst")


@dataclass(frozen=True)
class SourceFile:
    """A `FileTable`'s `stored`."""

    data: bytes  # the file, without its gzip
    # By position, the columns in which a mark such as .a or #DIV/0! was read as missing, with their marks.
    marked: Mapping[int, pd.Series] = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # columns of lists or bytes, which the table leaves out


def source_of(table: FileTable) -> SourceFile:
    assert isinstance(table.stored, SourceFile)
    return table.stored


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """.csv, for both a.CSV and a.csv.gz."""
    return Path(path.stem if is_gzipped(path) else path).suffix.lower()


def format_of(path: Path) -> str:
    if extension(path) in _UNSUPPORTED:
        raise InputError(f"{path}: {extension(path)} files are not supported. Use CSV, TSV, Parquet, xlsx or Stata.")
    return FORMATS.get(extension(path), "text")


def table_of(path: Path, frame: pd.DataFrame, source: SourceFile) -> FileTable:
    """For the formats that have no header line, whose rows count from 1."""
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return FileTable(path, tuple(map(str, frame.columns)), cells, stored=source)
