"""Sending chunks of replicates to every core, device and process."""

import math
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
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
_FEWEST_CELLS_PER_CALL = 2**20  # enough to hide Python's overhead
_MOST_CELLS_PER_CALL = 2**26  # little enough to answer Ctrl-C
_LARGE_CHUNKS_PER_CALL = 8  # each call maps its scratch memory afresh, so even large chunks go several to a call
_FEWEST_LANES = 16  # vector instructions need several, even when one lane overflows the cache
_MOST_LANES = 128
_MOST_DEVICE_LANES = 4096
_MOST_DEVICE_COUNTS = 2**27  # rows times lanes
_POLL_SECONDS = 0.1
_WORKING_MEMORY = 2**30  # over all threads, when each needs much
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # XLA otherwise uses half of an AVX-512 register


class Batching(NamedTuple):
    """It depends on the data and the machine, but not on the number of replicates."""

    lanes: int  # replicates computed side by side
    chunks: int  # groups of lanes that one call gives each device
    threads: int


def choose_batching(rows: int, width: int) -> Batching:
    """For replicates that each work on `width` arrays of `rows` numbers."""
    memory = device_memory()
    lane_bytes = rows * (_BYTES_PER_COUNT + width * _BYTES_PER_CELL)
    require_memory(
        lane_bytes,
        f"One replicate of {rows:,} rows, {width} numbers wide,",
        "Merge categories, or use a subsample.",
        memory,
    )
    if memory is not None:
        lanes = min(memory // 4 // lane_bytes, _MOST_DEVICE_COUNTS // rows, _MOST_DEVICE_LANES)
        return Batching(_power_of_two(lanes), chunks=1, threads=2)

    cells = rows * max(width, 1)
    wanted = max(_CELLS_IN_CACHE // cells, _FEWEST_LANES)
    lanes = _power_of_two(min(wanted, _WORKING_MEMORY // 2 // lane_bytes, _MOST_LANES))
    affordable = max(2, _WORKING_MEMORY // (lanes * lane_bytes))
    threads = min(core_count() // jax.local_device_count(), affordable)
    fewest_chunks = _FEWEST_CELLS_PER_CALL // (lanes * cells)
    most_chunks = _MOST_CELLS_PER_CALL // (lanes * cells)
    chunks = max(1, fewest_chunks, min(most_chunks, _LARGE_CHUNKS_PER_CALL))
    return Batching(lanes, chunks, max(1, threads))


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
    per_call = math.prod(shape)
    processes = jax.process_count()
    turns = math.ceil(len(numbers) / (per_call * processes))

    def chunk(turn: int) -> np.ndarray:
        first = (turn * processes + jax.process_index()) * per_call
        return inputs(numbers.take(np.arange(first, first + per_call), mode="clip").reshape(shape))

    # Compiled here, once, before the threads would each compile it.
    call = _run_chunks.lower(replicate, mesh, *arguments, chunk(0)).compile()
    values, status = (np.empty((turns, per_call, out.shape[-1]), out.dtype) for out in call.out_info)
    waiting = iter(range(turns))
    stop = threading.Event()
    done = np.zeros(turns, bool)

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
            while _still_working(workers):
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


def _still_working(workers: list[Future[None]]) -> bool:
    """After a short wait; False once all have finished or one has failed."""
    finished, running = wait(workers, _POLL_SECONDS, FIRST_EXCEPTION)
    return bool(running) and not any(worker.exception() for worker in finished)


@partial(jax.jit, static_argnames=("replicate", "mesh"), compiler_options=_WIDE_VECTORS)
def _run_chunks(
    replicate: Replicate, mesh: Mesh, scheme: Scheme, weighting: Weighting, statistic: Any, chunks: Array
) -> tuple[Array, Array]:
    shared = PartitionSpec()
    split = PartitionSpec(_AXIS)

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
