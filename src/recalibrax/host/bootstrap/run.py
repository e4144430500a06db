"""One bootstrap, from the user's request to the replicates: the shortcut first, then the rows wherever it gave up."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from recalibrax.core.cox import CoxModel
from recalibrax.core.resample import Scheme, Supplied
from recalibrax.core.statistics import Replicable, Shortcut, replicate_exactly, replicate_quickly
from recalibrax.core.status import Status
from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.columns import Column, Table
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import MAX_REPLICATES, MAX_SEED, require_memory
from recalibrax.host.base.runtime import device_memory, in_float64
from recalibrax.host.base.terms import argument
from recalibrax.host.bootstrap.dispatch import Batching, Replicate, choose_batching, dispatch
from recalibrax.host.bootstrap.schemes import SCHEMES, Frame, build_scheme, read_counts, sampling_frame
from recalibrax.host.data.outcome import Outcome

DEFAULT_REPLICATES = 2000
_FEW_LANES = 4  # a batch waits for its slowest lane, and the hard replicates are slow
_BYTES_PER_ESTIMATE = 32  # its draw, and the copies made on the way to an interval
_BYTES_PER_REPLICATE = 24
_SEED_MODULUS = 999_983  # a prime, below which a seed is exact as a float
_SAME_IN_EVERY_PROCESS = 1e-10  # a relative tolerance


class Request(NamedTuple):
    """The user's arguments, not yet checked."""

    replicates: int | None = None
    seed: int = 0
    scheme: str = "multinomial"
    strata: Table = None
    counts: Column = None
    progress: bool | None = None


class Job(NamedTuple):
    """What to repeat. A width is the number of row-length float arrays that a replicate works on."""

    outcome: Outcome
    statistic: Replicable
    shortcut: Callable[[], Shortcut | None]  # built only once the request is known to be good
    estimates: np.ndarray  # (V,), on the whole cohort
    quick_width: int
    exact_width: int


class Replicates(NamedTuple):
    """The estimates of every replicate, and how they were drawn."""

    values: np.ndarray  # (replicates, V)
    status: np.ndarray  # (replicates, parts)
    scheme: str
    seed: int | None
    frame: Frame
    outcome: Outcome
    refitted: int  # how many were left to the statistic on the rows


@in_float64()
def run_bootstrap(job: Job, request: Request) -> Replicates:
    outcome = job.outcome
    frame = sampling_frame(outcome, request.strata)
    count, scheme, inputs = _source(request, frame, outcome)
    require_memory(
        count * (_BYTES_PER_ESTIMATE * len(job.estimates) + _BYTES_PER_REPLICATE),
        f"Holding {count:,} replicates of {len(job.estimates):,} estimates",
        "Ask for fewer replicates.",
    )
    quick, exact = _batchings(job, request)
    _require_same_in_every_process(job, request, frame, count)

    def run(
        replicate: Replicate, statistic: Replicable | Shortcut, numbers: np.ndarray, batching: Batching, label: str
    ) -> tuple[np.ndarray, np.ndarray]:
        arguments = scheme, outcome.weighting, statistic
        return dispatch(replicate, arguments, numbers, inputs, batching, request.progress, label)

    everything = np.arange(count)
    shortcut = job.shortcut()
    if shortcut is None:
        hard = everything
        values, status = run(replicate_exactly, job.statistic, everything, exact, "Bootstrap")
    else:
        values, status = run(replicate_quickly, shortcut, everything, quick, "Bootstrap")
        hard = np.flatnonzero((status == Status.NOT_CONVERGED).any(1))
        if jax.default_backend() == "cpu":
            exact = exact._replace(lanes=min(exact.lanes, _FEW_LANES), chunks=1)
        if len(hard):
            values[hard], status[hard] = run(replicate_exactly, job.statistic, hard, exact, "Hard replicates")

    name, seed = (request.scheme, request.seed) if request.counts is None else ("supplied", None)
    return Replicates(values, status, name, seed, frame, outcome, refitted=len(hard))


def _batchings(job: Job, request: Request) -> tuple[Batching, Batching]:
    """For the shortcut, and for the rows."""
    censoring = job.outcome.weighting.censoring
    quick_width = job.quick_width
    exact_width = job.exact_width
    if censoring is not None:
        quick_width += 1
    if request.scheme != "multinomial" or request.counts is not None:  # the case weights may be floats
        quick_width += 1
    if isinstance(censoring, CoxModel):
        exact_width += censoring.covariates.shape[1]
    return choose_batching(job.outcome.size, quick_width), choose_batching(job.outcome.size, exact_width)


def _source(request: Request, frame: Frame, outcome: Outcome) -> tuple[int, Scheme, Callable[[np.ndarray], np.ndarray]]:
    """The number of replicates, the scheme, and what it needs for the replicates with given numbers."""
    check_choice("scheme", request.scheme, SCHEMES)
    seed = check_count("seed", request.seed, 0, MAX_SEED)
    if request.counts is None:
        asked = DEFAULT_REPLICATES if request.replicates is None else request.replicates
        count = check_count("replicates", asked, 1, MAX_REPLICATES)
        return count, build_scheme(request.scheme, seed, frame, outcome.size), lambda numbers: numbers
    counts = read_counts(request.counts, outcome.n)
    if request.strata is not None or request.scheme != "multinomial":
        raise InputError(
            f"{argument('counts')} already says how subjects are resampled. Leave out {argument('scheme')} and "
            f"{argument('strata')}."
        )
    if request.replicates not in (None, DEFAULT_REPLICATES, len(counts)):
        raise InputError(
            f"{argument('replicates')} is {request.replicates}, but {argument('counts')} has {len(counts):,} rows. "
            f"Leave out {argument('replicates')}."
        )

    def padded(numbers: np.ndarray) -> np.ndarray:
        block = np.zeros((*numbers.shape, outcome.size))
        block[..., : outcome.n] = counts[numbers]
        return block

    return len(counts), Supplied(), padded


def _require_same_in_every_process(job: Job, request: Request, frame: Frame, count: int) -> None:
    """The processes share one bootstrap, so different requests would be mixed into a wrong answer."""
    if jax.process_count() == 1:
        return
    from jax.experimental.multihost_utils import process_allgather

    ramp = np.linspace(1, 2, job.outcome.n)  # a sum weighted by it sees the order of the rows
    fingerprint = [
        count,
        request.seed % _SEED_MODULUS,
        SCHEMES.index(request.scheme),
        jax.local_device_count(),
        device_memory() or 0,
        ramp @ frame.of_row,
        frame.stratum.sum(),
        0 if request.counts is None else (np.asarray(request.counts) @ ramp).sum(),
        np.nansum(np.abs(job.estimates)),
    ]
    everyone = process_allgather(np.array(fingerprint, np.float64))
    if not np.allclose(everyone, everyone[0], rtol=_SAME_IN_EVERY_PROCESS, atol=0):
        raise InputError(
            "Under jax.distributed the processes share each bootstrap, so all must call it with the same data, seed "
            "and options, on the same number and kind of devices. They differ here."
        )
