"""A recalibration model laid out on a cohort, and the layout of its parameters."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

from recalibrax.core import estimate, forms
from recalibrax.core.likelihood import Model
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import MAX_FIRTH_PARAMETERS, require_memory
from recalibrax.host.base.runtime import compiled, in_float64, padded_size, put
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Coding, Predictions

NAMES = ("intercept", "slope")
_FEWEST_IN_A_SITE = 1024

maximum_likelihood = compiled(estimate.fit)


@dataclass(frozen=True)
class Layout:
    """Between the vector of free parameters and the `intercept` and `slope` that users see."""

    form: str
    coding: Coding

    @cached_property
    def basis(self) -> np.ndarray:
        return forms.basis(self.form, len(self.coding.categories) - 1)

    @cached_property
    def ideal(self) -> np.ndarray:
        return np.einsum("kkp->p", self.basis[:, 1:]).clip(max=1)

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.coding.single:
            return NAMES[: len(self.ideal)]
        destinations = self.coding.categories[1:]
        slopes = {
            "intercept": [],
            "common": ["slope"],
            "diagonal": [f"slope[{j}]" for j in destinations],
            "full": [f"slope[{j}, {k}]" for j in destinations for k in destinations],
        }[self.form]
        return (*(f"intercept[{j}]" for j in destinations), *slopes)

    def positions(self, name: str) -> np.ndarray:
        """Where the free entries of `intercept` or `slope` are in the vector."""
        check_choice("name", name, NAMES)
        return np.split(np.arange(len(self.ideal)), [len(self.basis)])[NAMES.index(name)]

    def matrices(self, vector: np.ndarray, *, spread: bool = False) -> np.ndarray:
        """(..., K, K + 1) from (..., P). Fixed entries hold their values, or 0 for a `spread`."""
        count = len(self.basis)
        fixed = np.zeros((count, count + 1)) if spread else np.eye(count, count + 1, 1)
        return np.where(self.basis.any(2), vector[..., self.basis.argmax(2)], fixed)

    def arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        """`intercept` or `slope` from (..., P): scalars for one column, else (..., K) and (..., K, K)."""
        check_choice("name", name, NAMES)
        if self.coding.single and NAMES.index(name) < vector.shape[-1]:
            return vector[..., NAMES.index(name)][()]
        matrices = self.matrices(vector, spread=spread)
        if self.coding.single:
            return matrices[..., 0, 1][()]
        return matrices[..., 0] if name == "intercept" else matrices[..., 1:]


class DesignRows(NamedTuple):
    """Some of a design's rows, in NumPy."""

    features: np.ndarray  # (F, rows)
    possible: np.ndarray  # (K, rows)
    offset: np.ndarray
    basis: np.ndarray
    category: np.ndarray
    weights: np.ndarray

    def fitted(self, theta: np.ndarray) -> np.ndarray:
        """Probabilities (K + 1, rows), the reference first."""
        log_odds = np.where(self.possible, (self.offset + self.basis @ theta) @ self.features, -np.inf)
        return special.softmax(np.vstack([np.zeros(len(self.weights)), log_odds]), 0)


class Design(NamedTuple):
    model: Model
    category: Array
    report: ReportedScale
    log_ratios: np.ndarray  # (K, n), as given

    def on_rows(self, rows: np.ndarray, weights: np.ndarray) -> DesignRows:
        """For the positions `rows`, given everyone's `weights`."""
        features, possible, offset, basis = jax.tree.map(np.asarray, self.model)
        possible = np.ones((len(offset), len(rows)), bool) if possible is None else possible[:, rows]
        return DesignRows(features[:, rows], possible, offset, basis, np.asarray(self.category)[rows], weights[rows])


@in_float64()
def build_design(predictions: Predictions, outcome: Outcome, form: str) -> Design:
    coding = predictions.coding
    probabilities = put(predictions.probabilities, outcome.size, 1 / len(coding.categories))
    same_form = (
        "common" if len(coding.categories) == 2 and form != "intercept" else form
    )  # one compilation serves all three
    model, uncentre, ratios = _design(probabilities, outcome.row_weights.cohort, coding.structural_codes, same_form)
    report = ReportedScale(put(Layout(form, coding).ideal), uncentre)
    return Design(model, put(predictions.category, outcome.size), report, np.asarray(ratios)[:, : outcome.n])


@partial(compiled, static_argnames=("structural", "form"))
def _design(probabilities: Array, weights: Array, structural: tuple[int, ...], form: str) -> tuple[Model, Array, Array]:
    ratios = forms.log_ratios(probabilities, structural)
    model = forms.build_model(ratios, ratios.values @ weights / weights.sum(), form)
    return model, forms.uncentre(model), ratios.values


@in_float64()
def update(
    coding: Coding, matrices: np.ndarray, probabilities: np.ndarray, size: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (draws, K + 1, n) under each of the coefficient `matrices` (draws, K, K + 1), and the log-ratios
    (K, n).
    """
    n = probabilities.shape[1]
    updated, ratios = _update(
        matrices, put(probabilities, size or padded_size(n), 1 / len(probabilities)), coding.structural_codes
    )
    return np.array(np.asarray(updated)[..., :n]), np.asarray(ratios)[:, :n]


@partial(jax.jit, static_argnames="structural")
def _update(matrices: Array, probabilities: Array, structural: tuple[int, ...]) -> tuple[Array, Array]:
    ratios = forms.log_ratios(probabilities, structural)
    return jax.vmap(lambda matrix: forms.recalibrated(matrix[:, 0], matrix[:, 1:], ratios))(matrices), ratios.values


@in_float64()
def update_by_site(
    layout: Layout, values: np.ndarray, probabilities: np.ndarray, sites: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (K + 1, n) under the row of `values` (G, P) that each subject's site picks, and the log-ratios."""
    updated, log_ratios = np.empty_like(probabilities), np.empty_like(probabilities[1:])
    sites = np.zeros(probabilities.shape[1], int) if sites is None else sites
    order = np.argsort(sites, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
        matrix = layout.matrices(values[sites[rows[0]]])
        size = max(_FEWEST_IN_A_SITE, 1 << (len(rows) - 1).bit_length())  # few sizes, so few compilations
        [updated[:, rows]], log_ratios[:, rows] = update(layout.coding, matrix[None], probabilities[:, rows], size)
    return updated, log_ratios


def check_size(layout: Layout, outcome: Outcome, firth: bool = False) -> None:
    count, categories = len(layout.ideal), len(layout.coding.categories)
    if firth and count > MAX_FIRTH_PARAMETERS:
        raise InputError(
            f"Firth's fit is limited to {MAX_FIRTH_PARAMETERS} parameters, and this model has {count}. Use a simpler "
            "form or rx.posterior."
        )
    per_row = (2 * categories**2 + 6 * categories) * (count if firth else 1) + count
    what = f"A fit of {count:,} parameters to {outcome.n:,} subjects in {categories} categories"
    require_memory(8 * per_row * outcome.size, what, "Merge categories, or fit a random subsample.")
