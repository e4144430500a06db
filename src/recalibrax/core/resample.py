"""Drawing case weights. Replicate r is a function of the key, r and the units alone, on any device.

The bits come from SplitMix64 (Steele, Lea and Flood 2014), which can jump straight to any position of its stream,
and on a CPU costs a quarter of JAX's Threefry.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core.arrays import ratio, take, total_by

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW = np.uint64(2**32 - 1)
_COUNT = jnp.int8  # narrow, so that a million subjects' counts stay in cache; 128 is rarer than 1e-200
_LARGEST_POISSON = 12  # at rate 1 or less, anything larger is rarer than 2^-32
_FIRST_STREAM = np.uint64(0)
_SECOND_STREAM = np.uint64(1)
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
        counts *= sizes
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
        lanes = len(replicates)
        size = len(self.units.real)
        needed = (self.span > 0)[:, None]
        counts = jnp.zeros((size, lanes), _COUNT)
        if self.thresholds is not None:
            counts = _poisson(self.units, self.thresholds, replicates)
            real_counts = jnp.where(self.units.real[:, None], counts, 0)
            # Eight counts at a time still fit the narrow type, which saves widening them all.
            drawn = reduce(jnp.add, real_counts.reshape(8, -1, lanes)).sum(0, dtype=jnp.int32)
            remainder = self.span[0] - drawn
            needed = jnp.arange(len(self.span), dtype=jnp.int32)[:, None] < remainder[None, :]
        cells = _from_words(self.units, _SECOND_STREAM, replicates, len(self.span), self._cells)
        scattered = needed.astype(_COUNT)
        flat = counts.ravel().at[cells].add(scattered, mode="promise_in_bounds", wrap_negative_indices=False)
        return self.units.to_rows(flat.reshape(size, lanes))

    def _cells(self, words: Array) -> Array:
        """Each draw's place in the flattened counts."""
        span = self.span.astype(jnp.uint32).astype(jnp.uint64)[:, None]
        # The top of the 96-bit product, so that no unit is favoured by more than span / 2^64.
        scaled = (words >> _HALF) * span + ((words & _LOW) * span >> _HALF)
        picked = self.low[:, None] + (scaled >> _HALF).astype(jnp.int32)
        lanes = words.shape[1]
        return picked * lanes + jnp.arange(lanes, dtype=jnp.int32)[None, :]


class Poisson(NamedTuple):
    """Independent Poisson(1) counts; with design strata, rescaled to keep each stratum's size."""

    units: Units
    thresholds: Array

    def draw(self, replicates: Array) -> Array:
        counts = _poisson(self.units, self.thresholds, replicates)
        if self.units.stratum is not None:
            counts = self.units.keep_stratum_sizes(counts.astype(float))
        return self.units.to_rows(counts)


class Bayesian(NamedTuple):
    """Flat Dirichlet weights within each stratum (Rubin 1981), with mean 1."""

    units: Units

    def draw(self, replicates: Array) -> Array:
        def exponential(words: Array) -> Array:
            top_52_bits = (words >> np.uint64(12)).astype(float)
            return -jnp.log((top_52_bits + 0.5) / 2.0**52)

        weights = _from_words(self.units, _FIRST_STREAM, replicates, len(self.units.real), exponential)
        return self.units.to_rows(self.units.keep_stratum_sizes(weights))


class Supplied(NamedTuple):
    """The caller's own case weights, which arrive in place of replicate numbers."""

    def draw(self, counts: Array) -> Array:
        return counts.T


Scheme = Multinomial | Poisson | Bayesian | Supplied


def poisson_thresholds(rate: float) -> np.ndarray:
    """A count is the number of these that 32 random bits, as a signed integer, exceed."""
    masses = [math.exp(-rate) * rate**k / math.factorial(k) for k in range(_LARGEST_POISSON)]
    return (np.ceil(np.cumsum(masses) * 2.0**32) - 1 - 2**31).astype(np.int32)


def poisson_rate(units: int) -> float:
    """The rate of the Poisson part of a multinomial draw."""
    return 1 - _MARGIN / math.sqrt(units)


def most_scattered(units: int) -> int:
    """The most draws that the Poisson part leaves over."""
    return math.ceil(2 * _MARGIN * math.sqrt(units))


def _poisson(units: Units, thresholds: Array, replicates: Array) -> Array:
    """Padding gets counts too, which is faster than masking them; its sampling weight is 0."""

    def by_inversion(words: Array) -> Array:
        bits = (words >> _HALF).astype(jnp.int32)
        counts = reduce(jnp.add, ((bits > threshold).astype(jnp.int32) for threshold in thresholds))
        return counts.astype(_COUNT)

    return _from_words(units, _FIRST_STREAM, replicates, len(units.real), by_inversion)


def _from_words(
    units: Units, stream: np.uint64, replicates: Array, count: int, transform: Callable[[Array], Array]
) -> Array:
    """`transform` of the first words (count, lanes) of each replicate's own stream."""
    seeds = splitmix(splitmix(units.key, stream), replicates.astype(jnp.uint64))

    def compute() -> Array:
        return transform(splitmix(seeds[None, :], jnp.arange(count, dtype=jnp.uint64)[:, None]))

    # The condition always holds. It stops XLA from repeating the hash, unvectorised, inside each use of the result,
    # which made a draw five times slower; `lax.optimization_barrier` does not stop that on a CPU in JAX 0.10.
    return lax.cond(units.real[0], compute, lambda: jnp.zeros_like(compute()))


def splitmix(seed: Array, position: Array | np.uint64) -> Array:
    """The word at `position`, from 0, of the SplitMix64 stream with this seed."""
    z = seed + _GOLDEN + position * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
