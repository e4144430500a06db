"""Updated probabilities averaged over draws of the coefficients."""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import forms
from recalibrax.core.forms import Form, Settings
from recalibrax.core.likelihood import exclude_impossible


def average_update(
    matrices: Array, probabilities: Array, settings: Settings | None, form: Form, structural: tuple[int, ...]
) -> tuple[Array, Array]:
    """The mean (K + 1, n) under `matrices` (draws, K, F), and the log-ratios. Only a running sum is kept."""
    ratios = forms.log_ratios(probabilities, structural)
    terms = ratios.with_bends(form, settings).values

    def add(sums: Array, matrix: Array) -> tuple[Array, None]:
        # `forms.recalibrated` goes through log probabilities, which takes twice as long.
        log_odds = exclude_impossible(matrix[:, :1] + matrix[:, 1:] @ terms, ratios.possible)
        log_odds = jnp.concatenate([jnp.zeros_like(log_odds[:1]), log_odds])
        odds = jnp.exp(log_odds - reduce(jnp.maximum, log_odds)[None])
        return sums + odds * (1 / reduce(jnp.add, odds))[None], None

    sums, _ = lax.scan(add, jnp.zeros_like(probabilities), matrices)
    return sums / sums.sum(0, keepdims=True), ratios.values
