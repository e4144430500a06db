"""recalibration.json: a saved model, and the names of the columns that it was fitted on."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from recalibrax.host.base import file_format
from recalibrax.host.base.columns import Label


class SavedColumns(msgspec.Struct):
    """A key beside the model's own, which `rx.load` passes over."""

    columns: list[tuple[Label, str]] = []


def encode_model(kind: str, record: object, columns: Mapping[Label, str]) -> bytes:
    return file_format.to_json(
        msgspec.json.decode(file_format.encode(kind, record)) | {"columns": list(columns.items())}
    )


def saved_columns(path: Path) -> dict[Label, str]:
    try:
        return dict(msgspec.json.decode(path.read_text("utf-8-sig"), type=SavedColumns).columns)
    except msgspec.DecodeError as error:
        raise file_format.damaged(path, error) from None
