"""Draws from a whitened density: by NUTS, or from an approximation that importance sampling checks and corrects."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import jax
import numpy as np

from recalibrax.core.bayes.density import Density, Whitened
from recalibrax.host.base.runtime import core_count, in_float64
from recalibrax.host.posterior.convergence import Diagnostics, chain_diagnostics, smooth
from recalibrax.host.posterior.whitening import SCALES_DF, points, student_t

Method = Literal["nuts", "laplace", "variational"]
METHODS = get_args(Method)

_STRETCH = 50  # iterations in one call
_WARM_UP = 100
_CAUTIOUS_ACCEPTANCES = (0.97, 0.997)
_VARIANCE_KEPT = 1e-3  # from the last attempt, so that a chain that was stuck can still move


class Sampler(NamedTuple):
    """How to draw from a posterior."""

    method: Method
    draws: int  # in each chain
    chains: int = 4
    seed: int = 0


class Draws(NamedTuple):
    """The arrays have the chain and the draw first."""

    points: Any  # a `Point` of NumPy arrays, with the exact log-likelihood
    statistics: dict[str, np.ndarray]
    diagnostics: Diagnostics


def draw(density: Density, method: Method, chains: int, draws: int, rng: np.random.Generator) -> Draws:
    """A Laplace approximation that fails its check gives way to NUTS."""
    if method == "nuts":
        return nuts(density, chains, draws, rng)
    propose = _laplace if method == "laplace" else _variational
    approximate = _resample(density, method, *propose(density, chains * draws, rng), chains, rng)
    if approximate.diagnostics.trusted or method == "variational":
        return approximate
    exact = nuts(density, chains, draws, rng)
    return exact._replace(diagnostics=replace(exact.diagnostics, pareto_k=approximate.diagnostics.pareto_k))


def nuts(density: Density, chains: int, draws: int, rng: np.random.Generator) -> Draws:
    """Run again, with smaller steps and the variances just found, after a divergence or poor mixing."""
    coordinates = density.coordinates
    starts = rng.uniform(-1.5, 1.5, (chains, coordinates.size))
    variances = np.ones(coordinates.size)
    normal = isinstance(coordinates, Whitened) and not coordinates.prior.size
    for attempt, acceptance in enumerate((0.85 if normal else 0.9, *_CAUTIOUS_ACCEPTANCES), 1):
        statistics = _run_chains(density, starts, variances, acceptance, _WARM_UP * attempt, draws, rng)
        positions = statistics.pop("position")
        found = _by_chain(points(coordinates, positions.reshape(chains * draws, -1)), chains)
        found = found._replace(log_likelihood=statistics["lp"] - found.log_prior)
        diagnostics = chain_diagnostics(found, statistics, attempt)
        if not diagnostics.worth_repeating(chains * draws):
            break
        starts = positions[:, -1]
        variances = positions.var((0, 1)) + _VARIANCE_KEPT * variances
    return Draws(found, statistics, diagnostics)


def _run_chains(
    density: Density,
    starts: np.ndarray,
    variances: np.ndarray,
    acceptance: float,
    warm_up: int,
    draws: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Each chain has its own random stream, so the draws do not depend on the cores or devices."""
    from recalibrax.core.bayes.nuts import Chain, Tuning

    devices = jax.local_devices()[: len(starts)]
    streams = rng.spawn(len(starts))
    copies = [jax.device_put(density, device) for device in devices]

    @in_float64()
    def stretch(index: int, chain: Any, adapting: bool) -> tuple[Any, Any]:
        tuning: Any = Tuning(variances, np.float64(acceptance), np.bool_(adapting))  # type: ignore[arg-type]
        normals = streams[index].standard_normal((_STRETCH, len(variances)))
        keys = streams[index].integers(2**32, size=(_STRETCH, 2), dtype=np.uint32)
        return jax.device_get(_advance()(copies[index % len(devices)], chain, tuning, normals, keys))

    def start(position: Any) -> Chain:
        # A huge potential makes the first transition move, which spares compiling the gradient a second time.
        log_step = np.float64(-1)
        zero = np.float64(0)
        return Chain(position, np.float64(1e12), position, (log_step, zero, zero, np.int64(0), zero))  # type: ignore[arg-type]

    def begin(index: int) -> Chain:
        return stretch(index, start(starts[index]), True)[0]

    kept = []
    indices = range(len(starts))
    with ThreadPoolExecutor(max(len(devices), core_count())) as pool:
        # The first stretch compiles, and threads would each do so.
        states = [begin(0), *pool.map(begin, indices[1:])]
        for done in range(_STRETCH, warm_up + draws, _STRETCH):
            states, transitions = zip(*pool.map(stretch, indices, states, [done < warm_up] * len(starts)), strict=True)  # type: ignore[assignment]
            if done >= warm_up:
                kept.append(jax.tree.map(lambda *parts: np.stack(parts), *transitions))
    return jax.tree.map(lambda *parts: np.concatenate(parts, 1)[:, :draws], *kept)._asdict()


@cache
def _advance() -> Any:
    from recalibrax.core.bayes.nuts import advance

    return jax.jit(advance)


def _laplace(density: Density, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The normal at the mode given the scales, with slightly heavier tails so that the weights stay bounded."""
    coordinates = density.coordinates
    scales = coordinates.prior.size if isinstance(coordinates, Whitened) else 0
    rest = coordinates.size - scales
    of_scales, log_density_of_scales = student_t(rng, count, scales, SCALES_DF)
    of_rest, log_density_of_rest = student_t(rng, count, rest, 8 + 2 * rest)
    return np.hstack([of_scales, of_rest]), log_density_of_scales + log_density_of_rest


def _variational(density: Density, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    from recalibrax.core.bayes import variational

    mean, sd = jax.device_get(jax.jit(variational.fit)(density, jax.random.key(rng.integers(2**31))))
    noise, log_density = _laplace(density, count, rng)
    return mean + sd * noise, log_density


def _resample(
    density: Density,
    method: str,
    positions: np.ndarray,
    log_proposal: np.ndarray,
    chains: int,
    rng: np.random.Generator,
) -> Draws:
    """Weights that cannot be trusted are not used."""
    found = points(density, positions)
    count = len(positions)
    weights, diagnostics = smooth(method, found.log_prior + found.log_likelihood - log_proposal)
    chosen = np.arange(count)
    if diagnostics.trusted:
        chosen = np.searchsorted(np.cumsum(weights), (chosen + rng.random()) / count).clip(max=count - 1)
    chosen = rng.permutation(chosen)
    return Draws(_by_chain(jax.tree.map(lambda part: part[chosen], found), chains), {}, diagnostics)


def _by_chain(found: Any, chains: int) -> Any:
    return jax.tree.map(lambda part: part.reshape(chains, len(part) // chains, *part.shape[1:]), found)
