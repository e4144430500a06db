"""Fitting a recalibration model with a prior."""

from collections.abc import Sequence
from typing import Any

from recalibrax.core.forms import FORMS, FormName
from recalibrax.host.base.checks import check_choice, check_count, check_level
from recalibrax.host.base.columns import Column, Factor, Label, Table
from recalibrax.host.base.limits import MAX_SEED
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.sites import weigh_for_sites
from recalibrax.host.posterior.inference import infer
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.posterior.sampling import METHODS, Method, Sampler
from recalibrax.host.update.priors import Prior, as_prior


def posterior(
    predictions: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    form: FormName = "full",
    prior: Any = None,
    groups: Column = None,
    method: Method = "nuts",
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
    level: float = 0.95,
) -> Posterior:
    """The posterior of the model that `recalibrate` fits, under a prior centred on no update.

    Use it for intervals around a shrunken update, for updated risks or for the differences between sites. Under weights
    or clusters the likelihood is adjusted so that the intervals keep their coverage. A posterior exists under
    separation, and with a category that was never observed.

    Args:
        predictions: One column (n,), a mapping or frame of category to column, or a matrix (n, K + 1).
        outcome: An `Outcome`, or a column (n,) of labels that are all known.
        event: The label that a single column is the risk of. It may be left out if the only event is 1 or True.
        form: The richest slope that the update may take: "intercept", "common", "diagonal" or "full".
        prior: One of `rx.priors`, or a NumPyro model. None learns the amount of shrinkage from the data.
        groups: Each row's site (n,). Every site then has a partially pooled update and its own censoring model.
        method: "nuts"; "laplace", which is quicker, is corrected by importance sampling, and gives way to NUTS if
            that fails its check; or "variational", which gives a note instead.
        draws: The number of draws in each chain.
        chains: The number of chains.
        seed: The draws depend only on the data, the arguments and this.
        categories: The labels of a matrix's columns.
        reference: The category that log-ratios are taken against.
        structural: The categories that may be exactly 0 in some rows, and stay so.
        floor: Smaller predictions are raised to this.
        level: The probability of the equal-tailed credible intervals.

    Returns:
        A `Posterior`. Its `notes` say if the draws cannot be trusted. Shrinkage flatters the predictions, so judge
        them with `assess`.

    References:
        Hoffman and Gelman (2014). The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo.
            Journal of Machine Learning Research 15, 1593-1623.
        Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. Journal of Machine
            Learning Research 25(72), 1-58.

    Example:
        The intercept lies between that of maximum likelihood, -0.72, and the 0 of no update.

        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> post = rx.posterior(risk, died, method="laplace")
        >>> print(-0.72 < post.intercept < 0)
        True
    """
    check_choice("form", form, FORMS)
    check_choice("method", method, METHODS)
    draws = check_count("draws", draws, 50, 10**7)
    chains = check_count("chains", chains, 1, 1024)
    seed = check_count("seed", seed, 0, MAX_SEED)
    level = check_level(level)
    outcome = as_outcome(outcome)
    prior = as_prior(prior)
    coded = read_predictions(
        predictions,
        outcome,
        event=event,
        categories=categories,
        reference=reference,
        structural=structural,
        floor=floor,
    )
    outcome, sites = weigh_for_sites(outcome, coded, groups)
    return sample_coded(
        coded, outcome, sites, form=form, prior=prior, method=method, seed=seed, draws=draws, chains=chains, level=level
    )


def sample_coded(
    coded: Predictions,
    outcome: Outcome,
    groups: Factor | None,
    *,
    form: str,
    prior: Prior,
    method: Method,
    seed: int,
    draws: int,
    chains: int = 4,
    level: float = 0.95,
) -> Posterior:
    """`outcome` already has its censoring model within the groups."""
    sampler = Sampler(method, draws, chains, seed)
    return Posterior(*infer(coded, outcome, groups, form, prior, sampler, level))
