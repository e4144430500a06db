"""Drawing case weights. Replicate r is a function of the key, r and the units alone, on any device.

The bits come from SplitMix64 (Steele, Lea and Flood 2014), which can jump straight to any position of its stream,
and on a CPU costs a quarter of JAX's Threefry. Each 64-bit word makes two draws.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core.risk_sets import ratio, take, total_by

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LARGEST_POISSON = 12  # at rate 1 or less, anything larger is rarer than 2^-32
_MARGIN = 7.0  # standard deviations; see `Multinomial`


class Units(NamedTuple):
    """What is resampled: subjects or clusters, numbered so that each design stratum is one run."""

    key: Array
    real: Array  # (units,); False for padding
    of_row: Array | None  # (n,); None when unit i is row i
    stratum: Array | None  # (units,)

    def to_rows(self, counts: Array) -> Array:
        return counts if self.of_row is None else take(counts, self.of_row)

    def keep_stratum_sizes(self, counts: Array) -> Array:
        sizes = self.real.astype(counts.dtype)[:, None]
        if self.stratum is None:
            return counts * (sizes.sum() / counts.sum(0, keepdims=True))
        wanted, drawn = (total_by(values, self.stratum, len(sizes)) for values in (sizes, counts))
        return counts * take(ratio(wanted, drawn, drawn > 0), self.stratum)


class Multinomial(NamedTuple):
    """Draws with replacement, as many from each stratum as it has units.

    Scattering n draws misses the cache when n is large. Independent Poisson counts need no scatter, and given their
    sum they are multinomial. So with `thresholds`, Poisson counts a little below rate 1 supply most of the sample, and
    only the remainder is scattered. The sum strays outside its margin once in 10^11 replicates.
    """

    units: Units
    low: Array  # (draws,); the first unit that each draw may pick
    span: Array  # (draws,); the number that it picks among, or 0 for padding
    thresholds: Array | None

    def draw(self, replicates: Array) -> Array:
        lanes, size = len(replicates), len(self.units.real)
        needed = jnp.broadcast_to((self.span > 0)[:, None], (len(self.span), lanes))
        counts = jnp.zeros((size, lanes), jnp.int32)
        if self.thresholds is not None:
            counts = _poisson(self.units, self.thresholds, replicates)
            remainder = self.units.real.sum(dtype=jnp.int32) - counts.sum(0, dtype=jnp.int32)
            needed = jnp.arange(len(self.span), dtype=jnp.int32)[:, None] < remainder[None, :]
        bits = _bits(self.units.key + np.uint64(1), replicates, len(self.span)).astype(jnp.uint64)
        picked = self.low[:, None] + (bits * self.span.astype(jnp.uint64)[:, None] >> _HALF).astype(jnp.int32)
        cell = picked * lanes + jnp.arange(lanes, dtype=jnp.int32)[None, :]
        flat = (
            counts.ravel()
            .at[cell.ravel()]
            .add(needed.astype(jnp.int32).ravel(), mode="promise_in_bounds", wrap_negative_indices=False)
        )
        return self.units.to_rows(flat.reshape(size, lanes)).astype(float)


class Poisson(NamedTuple):
    """Independent Poisson(1) counts; with design strata, rescaled to keep each stratum's size."""

    units: Units
    thresholds: Array

    def draw(self, replicates: Array) -> Array:
        counts = _poisson(self.units, self.thresholds, replicates).astype(float)
        return self.units.to_rows(counts if self.units.stratum is None else self.units.keep_stratum_sizes(counts))


class Bayesian(NamedTuple):
    """Flat Dirichlet weights within each stratum (Rubin 1981), with mean 1."""

    units: Units

    def draw(self, replicates: Array) -> Array:
        uniform = (_bits(self.units.key, replicates, len(self.units.real)).astype(float) + 0.5) / 2.0**32
        exponential = jnp.where(self.units.real[:, None], -jnp.log(uniform), 0)
        return self.units.to_rows(self.units.keep_stratum_sizes(exponential))


class Supplied(NamedTuple):
    """The caller's own case weights, which arrive in place of replicate numbers."""

    def draw(self, counts: Array) -> Array:
        return counts.T


Scheme = Multinomial | Poisson | Bayesian | Supplied


def poisson_thresholds(rate: float) -> np.ndarray:
    """A count is the number of these that 32 random bits exceed."""
    masses = [math.exp(-rate) * rate**k / math.factorial(k) for k in range(_LARGEST_POISSON)]
    return (np.ceil(np.cumsum(masses) * 2.0**32) - 1).astype(np.uint32)


def poisson_rate(units: int) -> float:
    """The rate of the Poisson part of a multinomial draw."""
    return 1 - _MARGIN / math.sqrt(units)


def most_scattered(units: int) -> int:
    """The most draws that the Poisson part leaves over; an even number."""
    return 2 * math.ceil(_MARGIN * math.sqrt(units))


def _poisson(units: Units, thresholds: Array, replicates: Array) -> Array:
    bits = _bits(units.key, replicates, len(units.real))
    counts = sum(((bits > threshold).astype(jnp.int32) for threshold in thresholds), jnp.int32(0))
    return jnp.where(units.real[:, None], counts, 0)


def _bits(key: Array, replicates: Array, count: int) -> Array:
    """(count, lanes) of 32 random bits; `count` is even."""
    streams = splitmix(splitmix(key, np.uint64(0)), replicates.astype(jnp.uint64))
    words = splitmix(streams[None, :], jnp.arange(count // 2, dtype=jnp.uint64)[:, None])
    # Without the barrier XLA hashes once for each half.
    words = lax.optimization_barrier(words)
    halves = words[:, None, :] >> np.array([0, 32], np.uint64)[None, :, None]
    return halves.astype(jnp.uint32).reshape(count, -1)


def splitmix(seed: Array, position: Array | np.uint64) -> Array:
    """The word at `position`, from 0, of the SplitMix64 stream with this seed."""
    z = seed + _GOLDEN + position * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
