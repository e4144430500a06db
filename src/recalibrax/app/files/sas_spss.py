"""Reading the files of SAS and SPSS, with pyreadstat."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recalibrax.app.files.source import SourceFile, format_of, table_of
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.columns import as_label
from recalibrax.host.base.extras import import_extra


def read_sas(path: Path, data: bytes) -> FileTable:
    return _read_with_marks(path, data, _pyreadstat(path).read_sas7bdat)


def read_spss(path: Path, data: bytes) -> FileTable:
    return _read_with_marks(path, data, _pyreadstat(path).read_sav)


def read_sas_transport(path: Path, data: bytes) -> FileTable:
    frame, about = _pyreadstat(path).read_xport(io.BytesIO(data))
    return _labelled(table_of(path, frame, SourceFile(data)), about)


def _pyreadstat(path: Path) -> Any:
    return import_extra("pyreadstat", "formats", f"Reading the {format_of(path)} file {path}")


def _read_with_marks(path: Path, data: bytes, read: Any) -> FileTable:
    """SAS's .A to .Z, and the codes that an SPSS file declares missing, are missing."""
    frame, about = read(io.BytesIO(data))
    with_marks, _ = read(io.BytesIO(data), user_missing=True)
    marked = {
        position: _as_written(with_marks[name], frame[name])
        for position, name in enumerate(frame)
        if (frame[name].isna() & with_marks[name].notna()).any()
    }
    return _labelled(table_of(path, frame, SourceFile(data, marked)), about)


def _as_written(with_marks: pd.Series, without: pd.Series) -> pd.Series:
    """pyreadstat gives SAS's .A as A."""
    if with_marks.dtype == object and without.dtype.kind == "f":
        return with_marks.map(lambda cell: f".{cell}" if isinstance(cell, str) else cell)
    return with_marks


def _labelled(table: FileTable, about: Any) -> FileTable:
    value_labels = {
        table.names.index(name): {as_label(code): label for code, label in labels.items()}
        for name, labels in about.variable_value_labels.items()
    }
    variable_labels = {name: label for name, label in about.column_names_to_labels.items() if label}
    return replace(table, value_labels=value_labels, variable_labels=variable_labels)
