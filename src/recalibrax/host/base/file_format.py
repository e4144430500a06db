"""The file format of saved models: a versioned envelope around a record, as strict JSON."""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from recalibrax.host.base.errors import InputError
from recalibrax.host.base.storage import write_atomically
from recalibrax.version import __version__

FORMAT = "recalibrax-model"
FORMAT_VERSION = 2

Record = TypeVar("Record")


class Envelope(msgspec.Struct):
    format: str
    format_version: int
    kind: str = ""
    written_by: str = ""
    model: Any = None


def to_json(value: object) -> bytes:
    """Strict JSON: NaN and infinities become null."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=lambda array: array.tolist())) + b"\n"


def encode(kind: str, record: object) -> bytes:
    return to_json(Envelope(FORMAT, FORMAT_VERSION, kind, f"recalibrax {__version__}", record))


def write(path: str | os.PathLike[str], kind: str, record: object) -> None:
    write_atomically({Path(path): encode(kind, record)})


def read_envelope(path: str | os.PathLike[str]) -> Envelope:
    try:
        envelope = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(path, error) from None
    if envelope.format != FORMAT or envelope.format_version < 1:
        raise damaged(path, f"its format is {envelope.format!r}, version {envelope.format_version}")
    if envelope.format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {envelope.format_version}, which is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade recalibrax."
        )
    return envelope


def decode(envelope: Envelope, record_type: type[Record]) -> Record:
    return msgspec.convert(envelope.model, record_type, dec_hook=lambda _, values: np.array(values, np.float64))


def damaged(path: str | os.PathLike[str], reason: object) -> InputError:
    return InputError(f"{path} is damaged, or is not a saved recalibrax model: {reason}.")


def require_shapes(**arrays: tuple[np.ndarray, tuple[int, ...]]) -> None:
    """For a record's `__post_init__`, where msgspec reports a ValueError as a fault in the file."""
    for name, (array, shape) in arrays.items():
        if array.shape != shape:
            raise ValueError(f"`{name}` has shape {array.shape}, not {shape}")
