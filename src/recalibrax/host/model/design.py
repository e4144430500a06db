"""A recalibration model laid out on a cohort."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

from recalibrax.core import estimate, forms
from recalibrax.core.forms import Form, Settings
from recalibrax.core.likelihood import Model
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import MAX_FIRTH_PARAMETERS, require_memory
from recalibrax.host.base.runtime import compiled, in_float64, put
from recalibrax.host.base.terms import feature
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.model.layout import Layout

maximum_likelihood = compiled(estimate.fit)
_log_ratios = compiled(forms.log_ratios, static_argnames="structural")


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
    layout: Layout  # with the settings that its form learned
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
def build_design(predictions: Predictions, outcome: Outcome, form: str, settings: Settings | None = None) -> Design:
    """The form learns its settings from this cohort, unless they are given."""
    coding = predictions.coding
    probabilities = put(predictions.probabilities, outcome.size, 1 / len(coding.categories))
    layout = Layout(form, coding, settings)
    if settings is None and layout.definition.settings_shapes(layout.destinations):
        ratios = np.asarray(_log_ratios(probabilities, coding.structural_codes).values)
        rows = np.flatnonzero(outcome.kept & predictions.probabilities[1:].any(0))
        layout = Layout(form, coding, layout.definition.learn(ratios[:, rows], outcome.subjects.sampling[rows]))
    model, uncentre, ratios = _design(
        probabilities, outcome.row_weights.cohort, layout.settings, layout.canonical, coding.structural_codes
    )
    report = ReportedScale(put(layout.ideal), uncentre)
    return Design(layout, model, put(predictions.category, outcome.size), report, np.asarray(ratios)[:, : outcome.n])


@partial(compiled, static_argnames=("form", "structural"))
def _design(
    probabilities: Array, weights: Array, settings: Settings | None, form: Form, structural: tuple[int, ...]
) -> tuple[Model, Array, Array]:
    ratios = forms.log_ratios(probabilities, structural)
    model = forms.centred_model(ratios, weights, form, settings)
    return model, forms.uncentre(model), ratios.values


def check_size(layout: Layout, outcome: Outcome, firth: bool = False) -> None:
    count = len(layout.ideal)
    categories = len(layout.coding.categories)
    width = layout.basis.shape[1]
    if firth and count > MAX_FIRTH_PARAMETERS:
        raise InputError(
            f"Firth's fit is limited to {MAX_FIRTH_PARAMETERS} parameters, and this model has {count}. Use a simpler "
            f"form or {feature('posterior')}."
        )
    per_row = (categories**2 + width**2 + 6 * categories) * (count if firth else 1) + count
    what = f"A fit of {count:,} parameters to {outcome.n:,} subjects in {categories} categories"
    require_memory(8 * per_row * outcome.size, what, "Merge categories, or fit a random subsample.")
