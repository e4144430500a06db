"""The sizes past which a request is refused at once."""

import psutil

from recalibrax.host.base.cgroups import memory_limit
from recalibrax.host.base.errors import InputError

MAX_ROWS = 100_000_000
MAX_CATEGORIES = 40
MAX_REPLICATES = 100_000_000
MAX_COX_COLUMNS = 200
MAX_FIRTH_PARAMETERS = 42
MAX_SEED = 2**63 - 1


def host_memory() -> int:
    """Bytes of memory on this machine, or in this container or job."""
    return int(min(psutil.virtual_memory().total, memory_limit()))


def require_memory(needed: float, what: str, remedy: str, available: int | None = None) -> None:
    available = available or host_memory()
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, and there is {available / 2**30:,.1f} GiB. "
            f"{remedy}"
        )
