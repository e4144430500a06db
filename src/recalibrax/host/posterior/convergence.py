"""Whether the draws can be trusted, in numbers and in notes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recalibrax.host.base.errors import Note, plural
from recalibrax.host.base.terms import argument, setting

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7
# These stand for infinity, which a saved file cannot hold.
_WORST_RHAT = 1e6
_WORST_PARETO_K = 99.0
_LARGEST_EXPONENT = 700  # beyond it, exp overflows


@dataclass(frozen=True)
class Diagnostics:
    """How far a posterior's draws can be trusted, from `Posterior.diagnostics`.

    Each figure is the worst over all parameters and scales, and None where it does not apply to the method.

    Attributes:
        method: The one that made the draws, which is "nuts" if a Laplace approximation was given up.
        ess: The effective sample size: in the bulk for NUTS, else of the importance weights. It should reach 400.
        tail_ess: That in the 5% tails, where the intervals end. It should reach 400 too.
        rhat: The rank-normalised split R-hat. Above 1.01 the chains disagree.
        divergences: The number of divergent transitions. With any, the draws may miss part of the posterior.
        attempts: How often NUTS ran, with smaller steps each time.
        pareto_k: The tail index of an approximation's importance weights. Above 0.7 they cannot correct it.

    References:
        Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and localization: an
            improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16, 667-718.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> post = rx.posterior(risk, died, method="laplace")
        >>> post.diagnostics.method, post.diagnostics.trusted
        ('laplace', True)
    """

    method: str
    ess: float
    tail_ess: float | None = None
    rhat: float | None = None
    divergences: int | None = None
    attempts: int = 1
    pareto_k: float | None = None

    @property
    def trusted(self) -> bool:
        """Whether an approximation passed its check. It says nothing of NUTS, for which see `notes`."""
        return self.pareto_k is not None and self.pareto_k <= MAX_PARETO_K

    def worth_repeating(self, draws: int) -> bool:
        """Whether a run of this many `draws` diverged or mixed so poorly that smaller steps could help.

        A short run has a noisy R-hat and a small effective size however well it is tuned.
        """
        return bool(self.divergences) or self.ess < draws / 20

    def __str__(self) -> str:
        if self.method == "nuts":
            rhat = "" if self.rhat is None else f"largest R-hat {self.rhat:.3f}, "
            divergences = plural(self.divergences or 0, "divergence")
            return f"NUTS; {rhat}smallest effective sample size {self.ess:,.0f}, {divergences}"
        name = "a Laplace approximation" if self.method == "laplace" else "variational inference"
        if not self.trusted:
            return f"{name}, uncorrected; Pareto k {self.pareto_k:.2f}"
        return f"{name}, importance resampled; Pareto k {self.pareto_k:.2f}, effective sample size {self.ess:,.0f}"

    def notes(self) -> list[Note]:
        """A note for each check that failed. The posterior's own `notes` include them."""
        notes = []
        if self.pareto_k is not None and not self.trusted:
            failed = f"failed its check (Pareto k is {self.pareto_k:.2f}, above {MAX_PARETO_K})"
            if self.method == "nuts":
                notes.append(Note("laplace_replaced", f"The Laplace approximation {failed}, so NUTS made the draws."))
            else:
                message = (
                    f"The approximation {failed}, so its intervals are rough. "
                    f"Confirm them with {setting('method', 'nuts')}."
                )
                return [Note("pareto_k", message)]
        if self.divergences:
            message = (
                f"{plural(self.divergences, 'transition')} diverged even with very small steps, so the draws may miss "
                "part of the posterior. Use a simpler form or a tighter prior."
            )
            notes.append(Note("divergences", message))
        if self.rhat is not None and self.rhat > MAX_RHAT:
            message = (
                f"The chains disagree: the largest R-hat is {self.rhat:.3f}, above {MAX_RHAT}. "
                f"Ask for more {argument('draws')}."
            )
            notes.append(Note("rhat", message))
        if (fewest := min(self.ess, self.tail_ess or np.inf)) < MIN_ESS:
            message = (
                f"The smallest effective sample size is {fewest:,.0f}, below {MIN_ESS}, so the ends of the intervals "
                f"are imprecise. Ask for more {argument('draws')}."
            )
            notes.append(Note("low_ess", message))
        return notes


def chain_diagnostics(found: Any, statistics: dict[str, np.ndarray], attempts: int) -> Diagnostics:
    """Rank-normalised split R-hat, and bulk and tail effective sizes, for a `Point` of chains."""
    from arviz_stats.base import array_stats

    chains, draws, groups, _ = found.theta.shape
    parts = [found.overall, found.latent, *([found.theta.reshape(chains, draws, -1)] if groups > 1 else [])]
    values = np.moveaxis(np.concatenate(parts, 2), 2, 0)
    moving = values[np.ptp(values, axis=(1, 2)) > 0]
    divergences = int(statistics["diverging"].sum())
    if not len(moving):
        return Diagnostics("nuts", 0.0, divergences=divergences, attempts=attempts)
    return Diagnostics(
        "nuts",
        ess=float(array_stats.ess(moving).min()),
        tail_ess=float(array_stats.ess(moving, method="tail", prob=(0.05, 0.95)).min()),
        rhat=float(min(array_stats.rhat(moving).max(), _WORST_RHAT)) if chains > 1 else None,
        divergences=divergences,
        attempts=attempts,
    )


def smooth(method: str, log_ratios: np.ndarray) -> tuple[np.ndarray, Diagnostics]:
    """Pareto-smoothed importance weights that sum to 1."""
    from arviz_stats.base import array_stats

    log_ratios = np.where(np.isfinite(log_ratios), log_ratios, -np.inf)
    # ArviZ expects log-likelihoods, whose negatives are the log ratios of leave-one-out.
    log_weights, shape = array_stats.psislw(np.minimum(log_ratios.max() - log_ratios, _LARGEST_EXPONENT))
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    shape = float(shape) if np.isfinite(shape) else _WORST_PARETO_K
    return weights, Diagnostics(method, float(1 / (weights**2).sum()), pareto_k=shape)
