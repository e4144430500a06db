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
from recalibrax.host.bootstrap.dispatch import choose_batching, dispatch
from recalibrax.host.bootstrap.schemes import SCHEMES, Frame, build_scheme, read_counts, sampling_frame
from recalibrax.host.data.outcome import Outcome

DEFAULT_REPLICATES = 2000
_FEW_LANES = 4  # a batch waits for its slowest lane, and the hard replicates are slow


class Request(NamedTuple):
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
    values: np.ndarray  # (replicates, V)
    status: np.ndarray  # (replicates, parts)
    scheme: str
    seed: int | None
    frame: Frame
    outcome: Outcome
    refitted: int  # how many were left to the row-wise fit


@in_float64()
def run_bootstrap(job: Job, request: Request) -> Replicates:
    outcome = job.outcome
    frame = sampling_frame(outcome, request.strata)
    count, scheme, inputs = _source(request, frame, outcome)
    require_memory(
        count * (32 * len(job.estimates) + 24),
        f"Holding {count:,} replicates of {len(job.estimates):,} estimates",
        "Ask for fewer replicates.",
    )
    censoring = outcome.weighting.censoring
    covariates = censoring.covariates.shape[1] if isinstance(censoring, CoxModel) else 0
    real_valued = request.scheme != "multinomial" or request.counts is not None
    quick = choose_batching(outcome.size, job.quick_width + (censoring is not None) + real_valued)
    exact = choose_batching(outcome.size, job.exact_width + covariates)
    _require_same_in_every_process(job, request, count)
    hard, shortcut = np.arange(count), job.shortcut()
    if shortcut is None:
        values, status = dispatch(
            replicate_exactly,
            (scheme, outcome.weighting, job.statistic),
            hard,
            inputs,
            exact,
            request.progress,
            "Bootstrap",
        )
    else:
        values, status = dispatch(
            replicate_quickly, (scheme, outcome.weighting, shortcut), hard, inputs, quick, request.progress, "Bootstrap"
        )
        hard = np.flatnonzero((status == Status.NOT_CONVERGED).any(1))
        if jax.default_backend() == "cpu":
            exact = exact._replace(lanes=min(exact.lanes, _FEW_LANES), chunks=1)
        if len(hard):
            arguments = (scheme, outcome.weighting, job.statistic)
            values[hard], status[hard] = dispatch(
                replicate_exactly, arguments, hard, inputs, exact, request.progress, "Hard replicates"
            )
    supplied = request.counts is not None
    return Replicates(
        values,
        status,
        "supplied" if supplied else request.scheme,
        None if supplied else request.seed,
        frame,
        outcome,
        len(hard),
    )


def _source(request: Request, frame: Frame, outcome: Outcome) -> tuple[int, Scheme, Callable[[np.ndarray], np.ndarray]]:
    """The number of replicates, the scheme, and what it needs for the replicates with given numbers."""
    check_choice("scheme", request.scheme, SCHEMES)
    seed = check_count("seed", request.seed, 0, MAX_SEED)
    if request.counts is None:
        count = check_count(
            "replicates", DEFAULT_REPLICATES if request.replicates is None else request.replicates, 1, MAX_REPLICATES
        )
        return count, build_scheme(request.scheme, seed, frame, outcome.size), lambda numbers: numbers
    counts = read_counts(request.counts, outcome.n)
    if request.strata is not None or request.scheme != "multinomial":
        raise InputError("`counts` already says how subjects are resampled. Leave out `scheme` and `strata`.")
    if request.replicates not in (None, DEFAULT_REPLICATES, len(counts)):
        raise InputError(
            f"`replicates` is {request.replicates}, but `counts` has {len(counts):,} rows. Leave out `replicates`."
        )

    def padded(numbers: np.ndarray) -> np.ndarray:
        block = np.zeros((*numbers.shape, outcome.size))
        block[..., : outcome.n] = counts[numbers]
        return block

    return len(counts), Supplied(), padded


def _require_same_in_every_process(job: Job, request: Request, count: int) -> None:
    """The processes share one bootstrap, so different requests would be mixed into a wrong answer."""
    if jax.process_count() == 1:
        return
    from jax.experimental.multihost_utils import process_allgather

    ramp = np.linspace(1, 2, job.outcome.n)
    strata = sampling_frame(job.outcome, request.strata)
    settings = [
        count,
        request.seed % 999_983,
        SCHEMES.index(request.scheme),
        jax.local_device_count(),
        device_memory() or 0,
    ]
    data = [
        ramp @ strata.of_row,
        strata.stratum.sum(),
        0 if request.counts is None else (np.asarray(request.counts) @ ramp).sum(),
    ]
    estimates = np.nansum(np.abs(job.estimates))
    everyone = process_allgather(np.array([*settings, *data, estimates], np.float64))
    if not np.allclose(everyone, everyone[0], rtol=1e-10, atol=0):
        raise InputError(
            "Under jax.distributed the processes share each bootstrap, so all must call it with the same data, seed "
            "and options, on the same number and kind of devices. They differ here."
        )
