"""Running core functions from the host: in float64, on arrays padded to a few sizes so that compilations are reused."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import jax
import numpy as np
from jax import Array

from recalibrax.host.base.cgroups import cpu_quota
from recalibrax.host.base.forks import refuse_forked_worker

_SMALLEST = 256
_FEW_NUMBERS = 2**15


@contextmanager
def in_float64() -> Iterator[None]:
    """A decorator or context that holds whatever the caller's JAX settings are, for this thread only."""
    refuse_forked_worker()
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
    ):
        yield


class HoldsDeviceArrays:
    """A dataclass that is pickled with NumPy arrays. JAX's own would come back as float32 where x64 is off."""

    def __getstate__(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return jax.tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, values)


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for a program that runs once or twice a cohort. On small arrays, optimising it costs more than it
    saves.
    """
    optimised = jax.jit(function, **options)
    plain = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0}, **options)

    def call(*arguments: Any) -> Any:
        small = max(getattr(leaf, "size", 0) for leaf in jax.tree.leaves(arguments)) <= _FEW_NUMBERS
        return (plain if small and jax.default_backend() == "cpu" else optimised)(*arguments)

    return call


def core_count() -> int:
    """The cores that this process may run on, or fewer if a quota would not keep them busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def in_threads(function: Callable[[Any], Any], items: Sequence[Any], threads: int | None = None) -> list[Any]:
    """Map in float64, by default on every core. The first item goes alone: it compiles, and threads would each."""
    function = in_float64()(function)
    with ThreadPoolExecutor(threads or core_count()) as pool:
        return [function(items[0]), *pool.map(function, items[1:])]


def padded_size(count: int) -> int:
    """Powers of two up to 1,024, and eight sizes for each doubling beyond."""
    power = max(_SMALLEST, 1 << (count - 1).bit_length())
    return power if power <= 1024 else round_up(count, power // 16)


def padded_part(count: int, whole: int) -> int:
    """A size for a subset of `whole` padded rows, in steps coarse enough that similar cohorts share it."""
    return round_up(max(count, 1), whole // (4 if whole <= 2048 else 16))


def round_up(count: Any, step: int) -> Any:
    return -(-count // step) * step


def put(values: np.ndarray, size: int | None = None, fill: object = 0) -> Array:
    """Send to the device, with the last axis filled out to `size`."""
    if size is None:
        return jax.device_put(values)
    padded = np.full((*values.shape[:-1], size), fill, values.dtype)
    padded[..., : values.shape[-1]] = values
    return jax.device_put(padded)


def device_memory() -> int | None:
    """Bytes that the accelerator offers, or None on a CPU."""
    if jax.default_backend() == "cpu":
        return None
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
