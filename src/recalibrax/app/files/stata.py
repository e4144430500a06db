"""Reading Stata's files."""

import io
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pandas.io.stata import StataMissingValue

from recalibrax.app.files.source import SourceFile, table_of
from recalibrax.app.files.stata_layout import layout_of
from recalibrax.app.files.table import FileTable

LARGEST_CODE = 2_147_483_620  # labels above it are for the missing values . and .a to .z


def read(path: Path, data: bytes) -> FileTable:
    """Cells hold codes, not their labels. Every kind of missing value is missing."""
    with pd.read_stata(io.BytesIO(data), iterator=True, convert_categoricals=False) as reader:
        frame = reader.read()
        label_sets = reader.value_labels()
        variable_labels = reader.variable_labels()
    layout = layout_of(data)
    set_names = layout.texts(data, "value_label_names")
    value_labels = {}
    for position, name in enumerate(set_names):
        label_set = label_sets.get(name.decode("utf-8" if layout.release >= 118 else "latin-1"), {})
        if labels := {int(code): label for code, label in label_set.items() if code <= LARGEST_CODE}:
            value_labels[position] = labels
    table = table_of(path, frame, SourceFile(data, _with_extended_missing(data, frame)))
    return replace(table, value_labels=value_labels, variable_labels=variable_labels)  # type: ignore[arg-type]


def _with_extended_missing(data: bytes, frame: pd.DataFrame) -> dict[int, pd.Series]:
    """The columns that have any of .a to .z, with those as text."""
    incomplete = list(frame.columns[frame.isna().any()])
    if not incomplete:
        return {}
    stored = pd.read_stata(
        io.BytesIO(data), columns=incomplete, convert_categoricals=False, convert_dates=False, convert_missing=True
    )
    marked = {}
    for name in incomplete:
        gaps = stored[name][frame[name].isna()]
        marks = gaps.map(lambda gap: gap.string if isinstance(gap, StataMissingValue) else ".")
        if (marks != ".").any():
            cells = frame[name].astype(object)
            cells.update(marks[marks != "."])
            marked[frame.columns.get_loc(name)] = cells
    return marked
