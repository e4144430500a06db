"""How much a posterior depends on its prior."""

from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.display import Readable, note_lines, number, text_table
from recalibrax.host.base.errors import Note, listing
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.inference import infer
from recalibrax.host.posterior.record import PosteriorRecord, estimate
from recalibrax.host.posterior.sampling import Sampler
from recalibrax.host.update.priors import NumPyro

SENSITIVE = 0.05  # ArviZ's threshold for power-scaling sensitivity
_FACTOR = 3
_REFIT = Sampler("laplace", draws=512)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Readable):
    """How much a posterior depends on its prior, from `Posterior.prior_sensitivity`.

    Power-scaling measures how far a parameter's posterior moves when the prior or the likelihood is raised to a power
    near 1. Above 0.05 for both, the two conflict; for the prior alone, the data say little. It hardly moves the
    adaptive prior, so the posterior is also refitted, and a shift of over half a standard deviation gets a note.

    Attributes:
        parameters: The names of the P free parameters.
        prior: Their sensitivity (P,) to power-scaling the prior.
        likelihood: That to power-scaling the likelihood (P,).
        mean: The posterior means (P,) as fitted.
        sd: The posterior standard deviations (P,).
        tighter: The means (P,) when every scale of the prior is divided by 3; NaN for a NumPyro prior.
        wider: The same when every scale is multiplied by 3.

    References:
        Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood sensitivity
            with power-scaling. Statistics and Computing 34, 57.

    Example:
        A wider prior lets the intercept move further from 0.

        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> post = rx.posterior(risk, died, method="laplace")
        >>> found = post.prior_sensitivity()
        >>> print(found.parameters[0], found.wider[0] < found.tighter[0] < 0)
        intercept True
    """

    parameters: tuple[str, ...]
    prior: np.ndarray
    likelihood: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    tighter: np.ndarray
    wider: np.ndarray

    @property
    def notes(self) -> tuple[Note, ...]:
        """Which parameters the prior moves, and which it determines more than the data do."""
        names = np.array(self.parameters, object)
        sensitive = self.prior > SENSITIVE
        conflict = sensitive & (self.likelihood > SENSITIVE)
        weak = sensitive & (self.likelihood <= SENSITIVE)
        moved = np.maximum(np.abs(self.tighter - self.mean), np.abs(self.wider - self.mean)) > self.sd / 2
        conflict |= moved & ~weak
        notes = [
            Note(
                "prior_matters",
                f"Both the prior and the data move {listing(names[conflict])}. Compare with a wider prior.",
            ),
            Note("weak_likelihood", f"The prior, more than the data, determines {listing(names[weak])}."),
        ]
        return tuple(note for note, flagged in zip(notes, (conflict, weak), strict=True) if flagged.any())

    def summary(self) -> str:
        """A row for each parameter, as the text that printing shows."""
        columns = self.prior, self.likelihood, self.tighter, self.mean, self.wider
        rows = zip(self.parameters, *(map(number, column) for column in columns), strict=True)
        header = ["", "to prior", "to likelihood", f"prior / {_FACTOR}", "as fitted", f"prior * {_FACTOR}"]
        title = f"Power-scaling sensitivity (above {SENSITIVE} matters), and posterior means under other prior scales"
        return "\n".join([title, text_table(header, rows), *note_lines(self.notes)])


def sensitivity(record: PosteriorRecord, data: PosteriorData) -> Sensitivity:
    import arviz_base
    import arviz_stats

    tree = arviz_base.from_dict(
        {
            "posterior": {"values": record.values},
            "log_prior": {"prior": data.log_prior},
            "log_likelihood": {"outcome": data.log_likelihood},
        },
        sample_dims=["chain", "draw"],
    )
    found = (arviz_stats.psense(tree, group=group, sample_dims=["chain", "draw"]) for group in ("prior", "likelihood"))
    to_prior, to_likelihood = (part["values"].to_numpy() for part in found)
    mean, sd, *_ = estimate(record.values, record.level)
    tighter, wider = (_mean_when_scaled(record, data, factor) for factor in (1 / _FACTOR, _FACTOR))
    return Sensitivity(record.layout.names, to_prior, to_likelihood, mean, sd, tighter, wider)


def _mean_when_scaled(record: PosteriorRecord, data: PosteriorData, factor: float) -> np.ndarray:
    """Power-scaling hardly moves the adaptive prior, which is nearly flat in its log scales, so refit as well."""
    if isinstance(data.prior, NumPyro):
        return np.full(len(record.layout.ideal), np.nan)
    refit, _ = infer(data.coded, data.outcome, data.groups, record.form, data.prior.scaled(factor), _REFIT)
    return refit.values.mean((0, 1))
