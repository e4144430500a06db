"""Replacing files without ever leaving one half written, or open to more people than it was."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from recalibrax.host.base.errors import InputError


def write_atomically(contents: dict[Path, bytes]) -> None:
    """Replace the files only once every one of them is safely on disk. A link is followed, and stays a link."""
    for path in contents:
        _check_destination(path)
    targets = {path: path.resolve() for path in contents}
    drafts = {path: target.with_name(f".recalibrax-{secrets.token_hex(8)}.tmp") for path, target in targets.items()}
    try:
        for path, draft in drafts.items():
            with _errors_naming(path):
                _write_draft(draft, contents[path], path.stat() if path.exists() else None)
        for path, draft in drafts.items():
            with _errors_naming(path):
                draft.replace(targets[path])
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def _check_destination(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'not an ordinary file'}.")


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """The user knows the output's name, and has never heard of its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _write_draft(draft: Path, data: bytes, replaced: os.stat_result | None) -> None:
    # Private from the start, since whoever opens a file keeps their access when its mode changes.
    with open(draft, "xb", opener=partial(os.open, mode=0o600 if replaced else 0o666)) as file:
        if replaced and os.name == "posix":
            _inherit_access(file.fileno(), replaced)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _inherit_access(descriptor: int, replaced: os.stat_result) -> None:
    mode = stat.S_IMODE(replaced.st_mode)
    draft = os.fstat(descriptor)
    owner = replaced.st_uid if os.geteuid() == 0 else draft.st_uid  # only root can give a file away
    if (draft.st_uid, draft.st_gid) != (owner, replaced.st_gid):
        try:
            os.fchown(descriptor, owner, replaced.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG  # what one group was allowed must not pass to another
    if stat.S_IMODE(draft.st_mode) != mode:  # some network drives have one mode, and refuse to set it
        os.fchmod(descriptor, mode)
