"""Reading and writing Parquet."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recalibrax.app.files.conversion import TypedColumn
from recalibrax.app.files.source import SourceFile, source_of, table_of
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.errors import InputError, listing


def read(path: Path, data: bytes) -> FileTable:
    stored = _with_range_index(_load(data))
    columns = [(name, _readable(values)) for name, values in zip(stored.column_names, stored.columns, strict=True)]
    readable = [(name, values) for name, values in columns if values is not None]
    unread = tuple(name for name, values in columns if values is None)
    kept = pa.table([values for _, values in readable], [name for name, _ in readable])
    table = table_of(path, kept.to_pandas(types_mapper=pd.ArrowDtype), SourceFile(data, unread=unread))
    if unread:
        table.note(
            "unread_columns", f"The columns {listing(unread)} of {path.name} hold lists or bytes, and go unused."
        )
    return table


def append(table: FileTable, added: dict[str, np.ndarray]) -> bytes:
    """The columns keep their types, and the file its metadata, from which pandas restores an index."""
    stored = _load(source_of(table).data)
    for name, values in added.items():
        stored = stored.append_column(name, pa.array(values, from_pandas=True))
    return _saved(_with_text_names(stored))


def create(table: FileTable, columns: list[TypedColumn], path: Path) -> bytes:
    names = [column.name for column in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table.path} has several columns named {listing(repeated)}, which {path} cannot. Rename them."
        )
    return _saved(pa.table([column.values for column in columns], names))


def _load(data: bytes) -> pa.Table:
    from pyarrow import parquet

    # In nanoseconds, the default for Spark's old timestamps, a date such as 9999-12-31 wraps round.
    return parquet.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us").read()


def _saved(table: pa.Table) -> bytes:
    from pyarrow import parquet

    buffer = pa.BufferOutputStream()
    parquet.write_table(table, buffer)
    return buffer.getvalue().to_pybytes()


def _with_range_index(stored: pa.Table) -> pa.Table:
    """pandas saves an index of evenly spaced ids as a range in the metadata, and not as a column."""
    for index in (stored.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            ids = range(index["start"], index["stop"], index["step"])
            name = "__index_level_0__" if index["name"] is None else str(index["name"])
            only_counts_rows = index["name"] is None and ids == range(len(stored))
            if len(ids) == len(stored) and not only_counts_rows and name not in stored.column_names:
                return stored.append_column(name, pa.array(np.arange(ids.start, ids.stop, ids.step)))
    return stored


def _with_text_names(stored: pa.Table) -> pa.Table:
    """Where the columns' names were numbers, pandas would fail to make numbers of the new ones."""
    about = stored.schema.pandas_metadata or {}
    if all(level["pandas_type"] in ("unicode", "object") for level in about.get("column_indexes", [])):
        return stored
    return stored.replace_schema_metadata(
        stored.schema.metadata | {b"pandas": json.dumps(about | {"column_indexes": []})}
    )


def _readable(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None for what is no number, text or time. Bytes count as text if they spell some, as older writers intend."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or kind in (pa.string(), pa.large_string()):
        return values
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return None
    try:
        return values.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
