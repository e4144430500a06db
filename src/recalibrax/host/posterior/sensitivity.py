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
    """For each free parameter: ArviZ's power-scaling sensitivities, and its mean under other widths of the prior."""

    parameters: tuple[str, ...]
    prior: np.ndarray
    likelihood: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    tighter: np.ndarray  # the mean when every scale of the prior is divided by 3; NaN for a NumPyro prior
    wider: np.ndarray  # and when it is multiplied by 3

    @property
    def notes(self) -> tuple[Note, ...]:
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
