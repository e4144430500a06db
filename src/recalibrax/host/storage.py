"""Replacing files without ever leaving one half written."""

import os
import secrets
from pathlib import Path

from recalibrax.host.errors import InputError


def write_atomically(contents: dict[Path, bytes]) -> None:
    """Replace the files only once every one of them is safely on disk."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp") for path in contents}
    try:
        for path, draft in drafts.items():
            if path.is_dir() or not path.parent.is_dir():
                problem = "it is a folder" if path.is_dir() else f"the folder {path.parent} does not exist"
                raise InputError(f"Cannot write {path}: {problem}.")
            with draft.open("xb") as file:
                file.write(contents[path])
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
