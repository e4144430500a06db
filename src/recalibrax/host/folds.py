"""Folds as case weights, and the held-out predictions of every form from one batch of fits."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core import estimate, forms, likelihood
from recalibrax.core.estimate import Ridge
from recalibrax.core.likelihood import Model
from recalibrax.host.design import build_design
from recalibrax.host.outcome import Outcome
from recalibrax.host.predictions import Predictions
from recalibrax.host.runtime import in_float64, put

_CELLS_AT_ONCE = 2**22


def assign_folds(coded: Predictions, outcome: Outcome, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Units are dealt in turn: subjects category by category, or clusters from the largest down."""
    kept, rng = outcome.kept, np.random.default_rng(seed)
    if outcome.clusters is None:
        unit, key = np.maximum(np.cumsum(kept) - 1, 0), np.where(outcome.total_weights > 0, coded.category, -1)[kept]
    else:
        unit, key = outcome.clusters.codes, -np.bincount(outcome.clusters.codes[kept])
    order = np.lexsort((rng.random(len(key)), key))
    return (np.argsort(order) % folds).astype(np.int32)[unit]


@in_float64()
def held_out(
    coded: Predictions, outcome: Outcome, fold: np.ndarray, names: Sequence[str]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each form: every subject's probabilities (K + 1, n) from the fit without its fold, and each fold's status."""
    design, count = build_design(coded, outcome, "full"), int(fold.max()) + 1
    destinations, _, size = design.model.basis.shape
    large = count * outcome.size * (destinations + 1) ** 2 > _CELLS_AT_ONCE
    results = []
    for name in names:
        # Padded to the full form's size, every form shares one compilation.
        basis = forms.basis(name, destinations)
        model, unused = (
            design.model._replace(basis=put(basis, size)),
            Ridge(put(np.diag(1.0 * (np.arange(size) >= basis.shape[2])))),
        )
        arguments = model, design.category, outcome.row_weights.known, unused
        probabilities, status = _fit_folds(*arguments, put(fold, outcome.size), count, large)
        results.append((np.array(np.asarray(probabilities)[:, : outcome.n]), np.asarray(status)))
    return results


@partial(jax.jit, static_argnames=("folds", "large"))
def _fit_folds(
    model: Model, category: Array, weights: Array, ridge: Ridge, fold: Array, folds: int, large: bool
) -> tuple[Array, Array]:
    """A `large` cohort's folds go one at a time, from the whole cohort's fit, which is worth compiling only then."""
    start = estimate.solve(model, category, weights, ridge).theta if large else None

    def without(left_out: Array) -> estimate.Estimate:
        return estimate.solve(model, category, weights * (fold != left_out), ridge, start=start)

    theta, status = lax.map(without, jnp.arange(folds), batch_size=1 if large else folds)
    log_odds = jnp.einsum("nkf,fn->kn", jax.vmap(model.coefficients)(theta)[fold], model.features)
    return jnp.exp(likelihood.log_probabilities(likelihood.exclude_impossible(log_odds, model.possible))), status
