"""JAX's persistent compilation cache, which only the command line turns on."""

import os
from pathlib import Path

import platformdirs

_VARIABLE = "JAX_COMPILATION_CACHE_DIR"


def use_compilation_cache() -> None:
    """Call before JAX is imported. The user's own setting of the variable, even to nothing, is left alone."""
    if _VARIABLE not in os.environ:
        folder = platformdirs.user_cache_path("recalibrax", appauthor=False)
        if not is_private(folder):
            return
        os.environ[_VARIABLE] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def is_private(folder: Path) -> bool:
    """Make the folder if need be. Whoever can write to it can run code as the user, so nobody else may."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    mine = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return mine and os.access(folder, os.W_OK)
