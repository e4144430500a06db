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
from recalibrax.host.posterior.held_out import fold_predictions as fold_predictions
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
    """The posterior of the model that `recalibrate` fits, shrunk towards no update.

    `prior=None` learns the amount of shrinkage from the data; see `rx.priors` for the others. `groups` gives each
    row's site: every site then has its own update, partially pooled, and its own censoring model. Under weights or
    clusters the likelihood is adjusted so that the intervals keep their coverage. A posterior exists under
    separation, and with a category that was never observed.

    `method` is "nuts", "laplace" (checked and corrected by importance sampling, and replaced by NUTS if the check
    fails) or "variational". Each gives `chains` times `draws` draws, which depend only on the data and the `seed`.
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
