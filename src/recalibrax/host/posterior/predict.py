"""Applying a posterior's draws to predictions, each row under the update of its own group."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
from scipy import special

from recalibrax.core import nodes
from recalibrax.core.bayes.average import average_update
from recalibrax.host.columns import Column, Label, Rows
from recalibrax.host.draws import predictive_quantiles
from recalibrax.host.errors import InputError, check_choice, listing, refuse_rows, suggestion
from recalibrax.host.posterior.record import PosteriorRecord
from recalibrax.host.predictions import Coding
from recalibrax.host.runtime import in_float64, put

NEW = -1  # the code of a group that the fit has not seen
_BLOCK = 256
_PANEL_REACH = 0.5  # the steepest slope times a panel's half-width; interpolation is then exact to about 1e-13

_average_update = jax.jit(average_update, static_argnames="structural")

Summariser = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def read_groups(record: PosteriorRecord, groups: Column, rows: Rows, new_group: bool) -> np.ndarray | None:
    """Each row's position among the fitted groups, or `NEW`. One label stands for every row."""
    check_choice("new_group", new_group, (False, True))
    if record.groups is None:
        if groups is not None or new_group:
            raise InputError("This posterior was fitted without groups, so leave out `groups` and `new_group`.")
        return None
    known = {label: code for code, label in enumerate(record.groups.labels)}
    if groups is None:
        if not new_group:
            raise InputError(
                f"This posterior has an update for each of the groups {listing(known)}. Give each row's group with "
                "`groups=`, or pass `new_group=True` for a site that it has not seen."
            )
        return np.full(rows.length or 0, NEW)
    factor = rows.factor(
        "groups", np.full(rows.length or 0, groups) if isinstance(groups, Label | np.generic) else groups
    )
    codes = np.array([known.get(level, NEW) for level in factor.levels])[factor.codes]
    if not new_group and (unknown := [level for level in factor.levels if level not in known]):
        refuse_rows(
            codes == NEW,
            f"`groups` has {listing(unknown)} in <rows>, but the fitted groups are {listing(known)}."
            f"{suggestion(unknown[0], known)} Pass `new_group=True` to predict for a site that was not seen.",
        )
    return codes


def mean_probabilities(
    record: PosteriorRecord, probabilities: np.ndarray, codes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean (K + 1, n), and the log-ratios."""
    return by_group(record, probabilities, codes, partial(_mean, record.coding))


def credible_bounds(
    record: PosteriorRecord, probabilities: np.ndarray, codes: np.ndarray | None, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Equal-tailed intervals (2, K + 1, n), and the log-ratios."""
    return by_group(
        record, probabilities, codes, lambda matrices, part: predictive_quantiles(record.coding, matrices, part, level)
    )


def by_group(
    record: PosteriorRecord, probabilities: np.ndarray, codes: np.ndarray | None, summarise: Summariser
) -> tuple[np.ndarray, np.ndarray]:
    """`summarise` takes one group's coefficient matrices and probabilities to arrays with its subjects last."""

    def matrices(values: np.ndarray) -> np.ndarray:
        return record.layout.matrices(values.reshape(-1, values.shape[-1]))

    if codes is None or record.groups is None:
        return summarise(matrices(record.values), probabilities)
    draws = record.groups
    parts = [
        summarise(matrices(draws.new if code == NEW else draws.values[:, :, code]), probabilities[:, codes == code])
        for code in np.unique(codes)
    ]
    back = np.argsort(np.argsort(codes, kind="stable"))
    summaries, log_ratios = (np.concatenate(part, -1)[..., back] for part in zip(*parts, strict=True))
    return summaries, log_ratios


def _mean(coding: Coding, matrices: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one transition the mean is a smooth function of logit(p), so a large cohort needs it at a few nodes only."""
    if len(probabilities) > 2 or coding.structural:
        return _mean_by_row(coding, matrices, probabilities)
    logits = np.log(probabilities[1]) - np.log(probabilities[0])
    half_width = _PANEL_REACH / max(np.abs(matrices[:, 0, 1]).max(), 1)
    middles, panel = np.unique(2 * np.round(logits / (2 * half_width)), return_inverse=True)
    if len(middles) * nodes.NODES > len(logits) / 2 or np.abs(logits).max() > 700:
        return _mean_by_row(coding, matrices, probabilities)
    at = half_width * (middles[:, None] + nodes.POSITIONS).ravel()
    at_nodes, _ = _mean_by_row(coding, matrices, special.expit([-at, at]))
    series = at_nodes.reshape(2, -1, nodes.NODES) @ nodes.TO_CHEBYSHEV.T
    mean = np.empty_like(probabilities)
    for index, middle in enumerate(middles):
        rows = panel == index
        mean[:, rows] = np.polynomial.chebyshev.chebval(logits[rows] / half_width - middle, series[:, index].T).clip(0)
    return mean / mean.sum(0), logits[None]


def _mean_by_row(coding: Coding, matrices: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, n = probabilities.shape

    @in_float64()
    def block(first: int) -> tuple[np.ndarray, np.ndarray]:
        rows = put(probabilities[:, first : first + _BLOCK], _BLOCK, 1 / count)
        return jax.device_get(_average_update(matrices, rows, coding.structural_codes))

    # The first block compiles, and threads would each do so.
    with ThreadPoolExecutor() as pool:
        blocks = [block(0), *pool.map(block, range(_BLOCK, n, _BLOCK))]
    mean, log_ratios = (np.concatenate(parts, 1)[:, :n] for parts in zip(*blocks, strict=True))
    return mean, log_ratios
