"""What a configuration's analysis found: each part, or why it has no estimate, and the notes of them all."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from recalibrax.app.config import Config
from recalibrax.app.sample import Sample
from recalibrax.app.wording import ConfigWording, wording_of
from recalibrax.host.assessment.bootstrap import AssessmentBootstrap
from recalibrax.host.assessment.compare import Comparison
from recalibrax.host.assessment.result import Assessments
from recalibrax.host.base.columns import Factor, Label
from recalibrax.host.base.errors import (
    ExplainedError,
    Note,
    NotEstimableError,
    UnreliableIntervalWarning,
)
from recalibrax.host.bootstrap.result import Bootstrap
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.data.sites import weigh_for_sites
from recalibrax.host.posterior.performance import GroupPerformance
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.tools.cross_validate import CrossValidation
from recalibrax.host.update.base import UpdateBase
from recalibrax.host.update.evaluate import Evaluation
from recalibrax.host.update.fit import Fit
from recalibrax.host.update.fit_bootstrap import FitBootstrap
from recalibrax.host.update.shrunk import Update

DATA = "Data"
UPDATE = "Update"
FIT = "Maximum likelihood"
CROSS_VALIDATION = "Cross-validation"
POSTERIOR = "Posterior"
HOLDOUT = "Holdout"

_SAID_ONCE = ("few_events", "few_clusters", "widened_intervals", "borrowed_censoring", "small_sites")


@dataclass(eq=False)
class SubgroupComparisons:
    """One column's comparisons, by category. `after` is under the saved update, on the data that it was fitted to."""

    before: dict[Label, Comparison]
    after: dict[Label, Comparison] = field(default_factory=dict)


@dataclass(eq=False)
class Analysis:
    """A part is None if it was not asked for, or if `failures` says why it has no estimate."""

    sample: Sample
    coded: Predictions
    outcome: Outcome  # with the censoring weights for these predictions
    transitions: Assessments
    bootstraps: dict[Label, AssessmentBootstrap] = field(default_factory=dict)
    shrunk: Update | None = None
    fit: Fit | None = None
    fit_bootstrap: FitBootstrap | None = None
    cross_validation: CrossValidation | None = None
    posterior: Posterior | None = None
    by_site: GroupPerformance | None = None
    holdout: Sample | None = None
    evaluation: Evaluation | None = None
    subgroups: dict[str, SubgroupComparisons] = field(default_factory=dict)  # by column
    horizons: dict[Label, Comparison] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.sample.config

    @cached_property
    def wording(self) -> ConfigWording:
        return wording_of(self.config)

    @property
    def model(self) -> UpdateBase | None:
        """The update that is saved, and scored on the holdout."""
        return {POSTERIOR: self.posterior, UPDATE: self.shrunk, FIT: self.fit}[self.saved_part]

    @property
    def saved_part(self) -> str:
        if self.config.posterior is not None:
            return POSTERIOR
        return UPDATE if self.config.update.method == "shrunk" else FIT

    @cached_property
    def at_sites(self) -> tuple[Outcome, Factor | None]:
        """The outcome that the saved update is fitted to, and its sites."""
        if self.config.sites is None:
            return self.outcome, None
        return weigh_for_sites(self.sample.outcome, self.coded, self.sample.table.labels(self.config.sites))

    @property
    def samples(self) -> list[Sample]:
        return [self.sample, *([self.holdout] if self.holdout else [])]

    def interval(self, bootstrap: Bootstrap, name: str) -> tuple[Any, Any]:
        with warnings.catch_warnings(action="ignore", category=UnreliableIntervalWarning):  # its notes say so
            return bootstrap.interval(name, method=self.config.bootstrap.interval)

    def notes(self) -> list[tuple[str, Note]]:
        """Every note once, under the first part that has it, in the configuration's words."""
        # Most notes do not name their category, so only those about the data as a whole are merged across parts.
        shared = {*self.outcome.notes, *self.coded.notes}
        found = [(title, Note("not_estimable", reason)) for title, reason in self.failures.items()]
        found += [(title, note) for title, part in self._parts() if part is not None for note in part.notes]
        found += [(title, note) for title, each in self._comparisons() for note in each.notes_beyond(shared)]
        once: dict[object, tuple[str, Note]] = {}
        for title, note in found:
            key = note if note in shared or note.code in _SAID_ONCE else (title, note)
            once.setdefault(key, (title, note))
        return [(title, self.wording.note(note)) for title, note in once.values()]

    def _parts(self) -> list[tuple[str, Any]]:
        return [
            (DATA, self.sample),
            (DATA, self.outcome),
            (DATA, self.coded),
            *((str(label), each) for label, each in self.transitions.items()),
            *((str(label), each) for label, each in self.bootstraps.items()),
            (UPDATE, self.shrunk),
            (FIT, self.fit),
            (FIT, self.fit_bootstrap),
            (CROSS_VALIDATION, self.cross_validation),
            (POSTERIOR, self.posterior),
            (HOLDOUT, self.holdout),
            (HOLDOUT, self.evaluation),
        ]

    def _comparisons(self) -> Iterator[tuple[str, Comparison]]:
        for column, subgroups in self.subgroups.items():
            for label, comparison in subgroups.before.items():
                yield f"{label} by {column}", comparison
        for label, comparison in self.horizons.items():
            yield f"{label} by horizon", comparison

    @contextmanager
    def attempt(self, part: str, also: type[ExplainedError] = NotEstimableError) -> Iterator[None]:
        """Record why the `part` has no estimate, if it has none, and carry on."""
        try:
            yield
        except (NotEstimableError, also) as error:
            self.failures[part] = self.wording.text(error.template)
