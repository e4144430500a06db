"""Folds as case weights, and the held-out predictions of every form from one batch of fits."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core import estimate, forms, likelihood
from recalibrax.core.estimate import Ridge
from recalibrax.core.likelihood import Model
from recalibrax.host.base.columns import Factor
from recalibrax.host.base.runtime import in_float64, put
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.model.design import Design, build_design

_CELLS_AT_ONCE = 2**22


Apply = Callable[[np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray]]  # as `UpdateBase.apply`


def assign_folds(outcome: Outcome, folds: int, seed: int, sites: Factor | None = None) -> np.ndarray:
    """Each row's fold. Units are dealt in turn: site by site, and clusters from the largest down.

    Outcomes play no part. Folds balanced on them each resemble their training set, which flatters any update.
    """
    rows = np.flatnonzero(outcome.kept)
    site = np.zeros(len(rows), np.int32) if sites is None else sites.codes[rows]
    unit = first = np.arange(len(rows))
    if outcome.clusters is not None:
        cluster = outcome.clusters.codes[rows]
        # A cluster that is a whole site is split, or that site would have no training rows.
        several = np.bincount(np.unique(np.stack([site, cluster]), axis=1)[0]) > 1
        keys = np.where(several[site], cluster, cluster.max() + 1 + unit)
        _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), -np.bincount(unit), site[first]))
    fold = np.zeros(outcome.n, np.int32)
    fold[rows] = (np.argsort(order) % folds)[unit]
    return fold


def predict_held_out(
    coded: Predictions, outcome: Outcome, sites: Factor | None, fold: np.ndarray, fit: Callable[[Outcome], Apply]
) -> np.ndarray:
    """Each subject's probabilities (K + 1, n), under the update that `fit` finds without its fold."""
    updated = coded.probabilities.copy()
    for number in np.unique(fold[outcome.kept]):
        rows = fold == number
        if outcome.total_weights[~rows].any():
            apply = fit(outcome.training_set(~rows))
            updated[:, rows], _ = apply(coded.probabilities[:, rows], None if sites is None else sites.codes[rows])
    return updated


@in_float64()
def held_out(
    coded: Predictions, outcome: Outcome, fold: np.ndarray, names: Sequence[str]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each form: every subject's probabilities (K + 1, n) from the fit without its fold, and each fold's status."""
    designs: dict[str, Design] = {}
    results = []
    for name in names:
        form = forms.FORMS[name]
        widest = forms.widest(form).name
        if widest not in designs:
            designs[widest] = build_design(coded, outcome, widest)
        results.append(_held_out_within(designs[widest], form, outcome, fold))
    return results


def _held_out_within(
    design: Design, form: forms.Form, outcome: Outcome, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Padded to the size of the wider `design`, forms share one compilation. A ridge holds the padding at 0."""
    destinations, features, size = design.model.basis.shape
    basis = form.basis(destinations)
    model = design.model._replace(basis=put(basis, size))
    unused = np.arange(size) >= basis.shape[2]
    ridge = Ridge(put(np.diag(unused.astype(np.float64))))
    folds = int(fold.max()) + 1
    large = folds * outcome.size * (destinations + 1) * features > _CELLS_AT_ONCE
    probabilities, status = _fit_folds(
        model, design.category, outcome.row_weights.known, ridge, put(fold, outcome.size), folds, large
    )
    return np.array(np.asarray(probabilities)[:, : outcome.n]), np.asarray(status)


@partial(jax.jit, static_argnames=("folds", "large"))
def _fit_folds(
    model: Model, category: Array, weights: Array, ridge: Ridge, fold: Array, folds: int, large: bool
) -> tuple[Array, Array]:
    """A `large` cohort's folds go one at a time, from the whole cohort's fit, which is worth compiling only then."""
    start = estimate.solve(model, category, weights, ridge).theta if large else None

    def without(left_out: Array) -> estimate.Solution:
        return estimate.solve(model, category, weights * (fold != left_out), ridge, start=start)

    theta, status = lax.map(without, jnp.arange(folds), batch_size=1 if large else folds)
    log_odds = jnp.einsum("nkf,fn->kn", jax.vmap(model.coefficients)(theta)[fold], model.features)
    return jnp.exp(likelihood.log_probabilities(likelihood.exclude_impossible(log_odds, model.possible))), status
