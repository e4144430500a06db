"""Reading R's data frames, with rdata."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recalibrax.app.files.source import SourceFile, extension, table_of
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.errors import InputError, plural
from recalibrax.host.base.extras import import_extra


def read(path: Path, data: bytes) -> FileTable:
    rdata = import_extra("rdata", "formats", f"Reading the R file {path}")
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": _dates, "POSIXct": _times, "integer64": _long_integers}
    is_workspace = extension(path) != ".rds"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a tibble is read as a data frame
        parsed = rdata.parser.parse_file(io.BytesIO(data), extension=".rda" if is_workspace else ".rds")
        saved = rdata.conversion.convert(parsed, classes)
    frames = [value for value in (saved.values() if is_workspace else [saved]) if isinstance(value, pd.DataFrame)]
    if len(frames) != 1:
        raise InputError(f"{path} holds {plural(len(frames), 'data frame')}. Save just one, with saveRDS().")
    frame = frames[0]
    if list(frame.index) != list(range(1, len(frame) + 1)):  # row names, which may be ids
        frame = frame.reset_index(names="")
    return table_of(path, frame, SourceFile(data))


def _floats(values: Any) -> np.ndarray:
    """R's NA is a NaN that NumPy warns of, so it becomes an ordinary one."""
    numbers = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)


def _dates(days: Any, _: Mapping[str, Any]) -> np.ndarray:
    return np.floor(_floats(days)).astype("datetime64[D]").astype("datetime64[s]")


def _times(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    """In the zone that R shows them in, or in UTC if that was the computer's own."""
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    instants = pd.DatetimeIndex(np.round(_floats(seconds) * 1e6).astype("datetime64[us]"), tz="UTC")
    return instants.tz_convert(zone).array


def _long_integers(doubles: Any, _: Mapping[str, Any]) -> Any:
    """bit64 keeps them in the bits of doubles, with the lowest for NA."""
    values = np.asarray(doubles, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)
