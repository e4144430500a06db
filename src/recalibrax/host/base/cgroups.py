"""The limits that Linux's control groups put on this process, as in a container or a Slurm job."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
_UNLIMITED = ("max", "-1")


def memory_limit() -> float:
    """In bytes, or infinite."""
    limits = [
        int(words[0])
        for folder in _groups("memory")
        for words in (_words(folder / "memory.max"), _words(folder / "memory.limit_in_bytes"))
        if words and words[0] not in _UNLIMITED
    ]
    return min(limits, default=math.inf)


def cpu_quota() -> float:
    """In cores, or infinite."""
    quotas = []
    for folder in _groups("cpu"):
        words = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if words and words[0] not in _UNLIMITED:
            quota, period = map(int, words)
            quotas.append(quota / period)
    return min(quotas, default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, whose limits bind it too. A container may see only the top one."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top = _MOUNT / controller if controllers else _MOUNT  # version 1 has a tree for each controller
        group = PurePosixPath(path.lstrip("/"))
        yield from (top / folder for folder in (group, *group.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # another system, or the other version of cgroups
        return ""
