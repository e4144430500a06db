"""Applying a posterior's draws to predictions, each row under the update of its own group."""

from collections.abc import Callable
from functools import partial

import numpy as np

from recalibrax.host.columns import Column, Label, Rows
from recalibrax.host.draws import predictive_quantiles
from recalibrax.host.errors import InputError, check_choice, listing, refuse_rows, suggestion
from recalibrax.host.posterior.mean import mean_over_draws
from recalibrax.host.posterior.record import PosteriorRecord

NEW = -1  # the code of a group that the fit has not seen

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
    return by_group(record, probabilities, codes, partial(mean_over_draws, record.coding))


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
