"""Simulated cohorts as labelled columns and outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from recalibrax.core import simulate as generators
from recalibrax.core.simulate import Scenario
from recalibrax.host.base.checks import check_between, check_count
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import MAX_ROWS, MAX_SEED
from recalibrax.host.base.runtime import in_float64, padded_size
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import argument
from recalibrax.host.data.censoring import Censoring
from recalibrax.host.data.from_columns import first_transition
from recalibrax.host.data.history import History
from recalibrax.host.data.outcome import Outcome

STATES = ("healthy", "ill", "dead")
RISK = 0.2
ILLNESS_RISKS = (0.35, 0.15)

_competing_risks = jax.jit(generators.competing_risks, static_argnames=("n", "covariates", "cluster_size"))
_illness_death = jax.jit(generators.illness_death, static_argnames=("n", "covariates", "cluster_size"))


@dataclass(frozen=True, eq=False)
class SimulatedCohort:
    """A cohort of n subjects whose true risks are known, from `competing_risks` or `illness_death`.

    Attributes:
        predictions: Each category's predicted risk (n,), miscalibrated as the scenario says.
        truth: Each category's true risk (n,).
        category: Each subject's status at the horizon (n,), which censoring may hide.
        time: When follow-up ended (n,). The horizon is 1.
        event: How it ended (n,): the number of a destination, or 0 for a censoring.
        covariates: Standard normals (n, covariates). The first drives the risks, and any dependent censoring.
        cluster: Each subject's cluster (n,), or None without clusters.
        history: For illness-death, the states that each subject was seen to enter.

    Example:
        >>> cohort = competing_risks(256, [0.2, 0.1], censored=0.3)
        >>> cohort.truth[1].shape, cohort.outcome().n
        ((256,), 256)
    """

    predictions: dict[Label, np.ndarray]
    truth: dict[Label, np.ndarray]
    category: np.ndarray
    time: np.ndarray
    event: np.ndarray
    covariates: np.ndarray
    cluster: np.ndarray | None
    history: History | None = None

    def outcome(self, censoring: Censoring | None = None, **options: Any) -> Outcome:
        """The outcome at the horizon, with the cohort's clusters.

        Args:
            censoring: The censoring model, or None for the default.
            **options: Others of `rx.first_transition`, or for illness-death of `History.state_occupied`.

        Returns:
            An `Outcome` to pass along with the `predictions`.
        """
        options = {"horizon": 1, "censoring": censoring, "cluster": self.cluster} | options
        if self.history is None:
            censored = 0 if (self.event == 0).any() else None
            return first_transition(self.time, self.event, censored=censored, **options)
        return self.history.state_occupied(np.arange(len(self.time)), origin=STATES[0], **options)


def scenario(
    risks: float | Sequence[float] = RISK,
    *,
    intercept: Any = 0.0,
    slope: Any = 1.0,
    spread: float = 1.0,
    censored: float = 0.0,
    dependence: float = 0.0,
    correlation: float = 0.2,
) -> Scenario:
    """Check and gather the settings that the generators share.

    Args:
        risks: Each of the K destinations' risk by the horizon, for a typical subject. They must sum to less than 1.
        intercept: The true recalibration intercept: a number, or (K,).
        slope: The true slope: a number, a diagonal (K,) or an invertible matrix (K, K). Below 1, the predictions
            are too extreme.
        spread: The standard deviation of the true log odds.
        censored: The expected share censored before the horizon.
        dependence: The log hazard ratio of censoring for the first covariate, which also drives the risks.
        correlation: That within clusters, on a latent normal scale.

    Returns:
        A `Scenario`, for the generators of `rx.functional`. Those of `rx.simulate` take these arguments directly.

    Example:
        >>> scenario([0.2, 0.1], slope=0.8).slope.tolist()
        [[0.8, 0.0], [0.0, 0.8]]
    """
    typical = np.atleast_1d(np.asarray(risks, np.float64))
    if typical.ndim != 1 or not ((typical > 0).all() and typical.sum() < 1):
        raise InputError(f"{argument('risks')} must be positive and sum to less than 1, not {risks!r}.")
    count = len(typical)
    matrix = np.asarray(slope, np.float64)
    if np.shape(intercept) not in ((), (count,)) or matrix.shape not in ((), (count,), (count, count)):
        raise InputError(
            f"With {count} destinations, {argument('intercept')} must be a number or {count} of them, "
            f"and {argument('slope')} the same or a square matrix."
        )
    matrix = matrix if matrix.ndim == 2 else np.eye(count) * matrix
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < count or not np.isfinite(intercept).all():
        raise InputError(
            f"{argument('slope')} must be invertible and {argument('intercept')} finite, "
            "since the predictions are made by undoing them."
        )
    zero = -1e-300  # the bounds are strict, and 0 itself is allowed
    return Scenario(
        typical,
        np.zeros(count) + intercept,
        matrix,
        check_between("spread", spread, 0, 100),
        check_between("censored", censored, zero, 0.95),
        check_between("dependence", dependence, -5, 5),
        check_between("correlation", correlation, zero, 1),
    )


@in_float64()
def competing_risks(
    n: int,
    risks: float | Sequence[float] = RISK,
    *,
    covariates: int = 1,
    cluster_size: int = 1,
    seed: int = 0,
    **settings: Any,
) -> SimulatedCohort:
    """Draw a cohort of first transitions to the destinations 1..K, or to "none", by a horizon of 1.

    Args:
        n: The number of subjects.
        risks: Each destination's risk for a typical subject: a number, or (K,).
        covariates: How many standard normal covariates to draw. Only the first drives the risks.
        cluster_size: The number of consecutive subjects in each cluster.
        seed: The same arguments and seed give the same cohort.
        **settings: The others of `scenario`, such as the true `slope` and the share `censored`.

    Returns:
        A `SimulatedCohort`. Recalibrating its predictions estimates the `intercept` and `slope` that were set.

    Example:
        >>> cohort = competing_risks(256, [0.2, 0.1], slope=0.8, censored=0.3)
        >>> list(cohort.predictions)
        ['none', 1, 2]
    """
    chosen = scenario(risks, **settings)
    drawn = _draw(_competing_risks, chosen, n, covariates, cluster_size, seed)
    return _labelled(drawn, (NONE, *range(1, len(chosen.risks) + 1)), cluster_size)


@in_float64()
def illness_death(
    n: int,
    risks: Sequence[float] = ILLNESS_RISKS,
    *,
    ill_dropout: float = 1.0,
    covariates: int = 1,
    cluster_size: int = 1,
    seed: int = 0,
    **settings: Any,
) -> SimulatedCohort:
    """Draw a cohort that starts "healthy", and is "healthy", "ill" or "dead" at a horizon of 1.

    Each subject's hazards are constant, and illness doubles a typical subject's hazard of death.

    Args:
        n: The number of subjects.
        risks: A typical subject's chances of leaving health for illness and for death.
        ill_dropout: How many times as fast the ill drop out as the healthy.
        covariates: How many standard normal covariates to draw. Only the first drives the risks.
        cluster_size: The number of consecutive subjects in each cluster.
        seed: The same arguments and seed give the same cohort.
        **settings: The others of `scenario`. Here `spread` is that of the log hazards, and 0.6 by default.

    Returns:
        A `SimulatedCohort` with a `history`, whose predictions are of the state occupied.

    Example:
        >>> cohort = illness_death(256, censored=0.3, ill_dropout=2)
        >>> list(cohort.predictions)
        ['healthy', 'ill', 'dead']
    """
    chosen, ill_dropout = illness_death_settings(risks, ill_dropout=ill_dropout, **settings)
    drawn = _draw(_illness_death, chosen, n, covariates, cluster_size, seed, ill_dropout=ill_dropout)
    onset = np.asarray(drawn.onset)
    everyone = np.arange(n)
    ill = np.flatnonzero(np.isfinite(onset))
    healthy_state, ill_state, dead_state = STATES
    entered = [
        np.full(n, healthy_state),
        np.full(len(ill), ill_state),
        np.where(drawn.event > 0, dead_state, "censored"),
    ]
    history = History(
        np.concatenate([everyone, ill, everyone]),
        np.concatenate([np.zeros(n), onset[ill], drawn.time]),
        np.concatenate(entered).astype(object),
        absorbing=dead_state,
    )
    return _labelled(drawn, STATES, cluster_size, history)


def illness_death_settings(
    risks: float | Sequence[float], *, ill_dropout: float = 1.0, spread: float = 0.6, **settings: Any
) -> tuple[Scenario, float]:
    chosen = scenario(risks, spread=spread, **settings)
    if len(chosen.risks) != 2:
        raise InputError(f"{argument('risks')} must be two numbers, for illness and for death, not {risks!r}.")
    return chosen, check_between("ill_dropout", ill_dropout, 0, np.inf)


def _draw(
    generator: Any, chosen: Scenario, n: int, covariates: int, cluster_size: int, seed: int, **extra: float
) -> Any:
    n = check_count("n", n, 1, MAX_ROWS)
    sizes = {
        "covariates": check_count("covariates", covariates, 1, 1000),
        "cluster_size": check_count("cluster_size", cluster_size, 1, n),
    }
    drawn = generator(jax.random.key(check_count("seed", seed, 0, MAX_SEED)), chosen, padded_size(n), **sizes, **extra)
    return jax.tree.map(lambda column: np.array(np.asarray(column)[:n]), drawn)


def _labelled(
    drawn: Any, labels: Sequence[Label], cluster_size: int, history: History | None = None
) -> SimulatedCohort:
    predictions, truth = (dict(zip(labels, matrix.T, strict=True)) for matrix in (drawn.predictions, drawn.truth))
    category = np.array(labels, object)[drawn.category]
    return SimulatedCohort(
        predictions,
        truth,
        category,
        drawn.time,
        drawn.event,
        drawn.covariates,
        drawn.cluster if cluster_size > 1 else None,
        history,
    )
