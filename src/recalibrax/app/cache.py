"""JAX's persistent compilation cache, which only the command line turns on."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_UNREADABLE = r"Error reading persistent compilation cache entry for '([^']*)'"


def use_compilation_cache() -> None:
    """Call before JAX is imported. The user's own setting of the variable, even to nothing, is left alone."""
    if _VARIABLE not in os.environ:
        folder = platformdirs.user_cache_path("recalibrax", appauthor=False)
        if not is_private(folder):
            return
        os.environ[_VARIABLE] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if os.environ[_VARIABLE]:
        _repair_when_unreadable(Path(os.environ[_VARIABLE]))


def is_private(folder: Path) -> bool:
    """Make the folder if need be. Whoever can write to it can run code as the user, so nobody else may."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    mine = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return mine and os.access(folder, os.W_OK)


def _repair_when_unreadable(folder: Path) -> None:
    """JAX warns of a damaged entry and compiles afresh, but saves the result only if the entry has gone by then."""
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *where: Any, **options: Any) -> None:
        if unreadable := re.match(_UNREADABLE, str(message)):
            # The warning names the program but not the entry, so the program's other entries go too.
            with suppress(OSError):
                for entry in folder.glob(f"{unreadable[1]}-*-cache"):
                    entry.unlink()
                return
        show(message, *where, **options)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = repair_or_show  # type: ignore[assignment]
