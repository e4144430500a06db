"""Sending chunks of replicates to every core, device and process."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from recalibrax.core.resample import Scheme
from recalibrax.core.weighting import Weighting
from recalibrax.host.base.limits import require_memory
from recalibrax.host.base.runtime import core_count, device_memory, in_float64

Replicate = Callable[[Weighting, Any, Array], tuple[Array, Array]]

_AXIS = "replicates"
_BYTES_PER_CELL = 8 * 5  # about five float64 arrays are alive for each row, lane and unit of width
_BYTES_PER_COUNT = 10
_CELLS_IN_CACHE = 2**18
_CELLS_PER_CALL = 2**20, 2**26  # enough to hide Python's overhead; little enough to answer Ctrl-C
_WORKING_MEMORY = 2**30  # over all threads, when each needs much
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # XLA otherwise uses half of an AVX-512 register


class Batching(NamedTuple):
    """It depends on the data and the machine, but not on the number of replicates."""

    lanes: int  # replicates computed side by side
    chunks: int  # groups of lanes that one call gives each device
    threads: int


def choose_batching(rows: int, width: int) -> Batching:
    """For replicates that each work on `width` arrays of `rows` numbers."""
    cells, memory = rows * max(width, 1), device_memory()
    lane_bytes = rows * (_BYTES_PER_COUNT + width * _BYTES_PER_CELL)
    require_memory(
        lane_bytes,
        f"One replicate of {rows:,} rows, {width} numbers wide,",
        "Merge categories, or use a subsample.",
        memory,
    )
    if memory is not None:
        return Batching(_power_of_two(min(memory // 4 // lane_bytes, 2**27 // rows, 4096)), 1, 2)
    # Vector instructions need several lanes, even when one lane overflows the cache.
    lanes = _power_of_two(min(max(_CELLS_IN_CACHE // cells, 16), _WORKING_MEMORY // 2 // lane_bytes, 128))
    threads = min(core_count() // jax.local_device_count(), max(2, _WORKING_MEMORY // (lanes * lane_bytes)))
    # Each call maps its scratch memory afresh, so large chunks go several to a call.
    fewest, most = (limit // (lanes * cells) for limit in _CELLS_PER_CALL)
    return Batching(lanes, max(1, fewest, min(most, 8)), max(1, threads))


def dispatch(
    replicate: Replicate,
    arguments: tuple[Scheme, Weighting, Any],
    numbers: np.ndarray,
    inputs: Callable[[np.ndarray], np.ndarray],
    batching: Batching,
    progress: bool | None,
    label: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates and statuses of the replicates with these `numbers`; `inputs` turns numbers into what the scheme draws
    from.

    Processes take the calls in turn, each call is sharded over a process's devices, and threads keep several in
    flight, since XLA does not spread this work over CPU cores by itself. Nothing is communicated until the end.
    """
    mesh = Mesh(np.array(jax.local_devices()), (_AXIS,))
    arguments = jax.device_put(arguments, NamedSharding(mesh, PartitionSpec()))
    shape = (mesh.size * batching.chunks, batching.lanes)
    per_call, processes = shape[0] * shape[1], jax.process_count()
    turns = -(-len(numbers) // (per_call * processes))

    def chunk(turn: int) -> np.ndarray:
        first = (turn * processes + jax.process_index()) * per_call
        return inputs(numbers.take(np.arange(first, first + per_call), mode="clip").reshape(shape))

    # Compiled here, once, before the threads would each compile it.
    call = _run_chunks.lower(replicate, mesh, *arguments, chunk(0)).compile()
    values, status = (np.empty((turns, per_call, out.shape[-1]), out.dtype) for out in call.out_info)
    waiting, stop, done = iter(range(turns)), threading.Event(), np.zeros(turns, bool)

    @in_float64()
    def work() -> None:
        while not stop.is_set() and (turn := next(waiting, None)) is not None:
            for whole, part in zip((values, status), call(*arguments, chunk(turn)), strict=True):
                whole[turn] = np.asarray(part).reshape(per_call, -1)
            done[turn] = True

    pool = ThreadPoolExecutor(batching.threads)
    with _bar(len(numbers), progress, label) as bar:
        try:
            workers = [pool.submit(work) for _ in range(min(batching.threads, turns))]
            while wait(workers, 0.1, FIRST_EXCEPTION).not_done and not any(w.done() and w.exception() for w in workers):
                bar.update(min(int(done.sum()) * per_call * processes, len(numbers)) - bar.n)
        finally:
            stop.set()
            pool.shutdown(wait=False)  # Ctrl-C need not wait for the calls in flight
        for worker in workers:
            worker.result()
        bar.update(len(numbers) - bar.n)
    if processes > 1:
        from jax.experimental.multihost_utils import process_allgather

        values, status = (process_allgather(part).swapaxes(0, 1) for part in (values, status))
    return values.reshape(-1, values.shape[-1])[: len(numbers)], status.reshape(-1, status.shape[-1])[: len(numbers)]


@partial(jax.jit, static_argnames=("replicate", "mesh"), compiler_options=_WIDE_VECTORS)
def _run_chunks(
    replicate: Replicate, mesh: Mesh, scheme: Scheme, weighting: Weighting, statistic: Any, chunks: Array
) -> tuple[Array, Array]:
    shared, split = PartitionSpec(), PartitionSpec(_AXIS)

    @partial(jax.shard_map, mesh=mesh, in_specs=(shared, shared, shared, split), out_specs=split, check_vma=False)
    def on_device(scheme: Scheme, weighting: Weighting, statistic: Any, chunks: Array) -> tuple[Array, Array]:
        values, status = lax.map(lambda chunk: replicate(weighting, statistic, scheme.draw(chunk)), chunks)
        return values, status.astype(np.int8)

    return on_device(scheme, weighting, statistic, chunks)


def _bar(total: int, progress: bool | None, label: str) -> Any:
    from tqdm import tqdm

    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    shown = (watched if progress is None else progress) and jax.process_index() == 0
    return tqdm(
        total=total, desc=label, unit=" replicates", disable=not shown, delay=0 if progress else 1, leave=bool(progress)
    )


def _power_of_two(most: int) -> int:
    return 1 << (max(most, 1).bit_length() - 1)
