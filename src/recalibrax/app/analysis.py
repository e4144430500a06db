"""Everything that a configuration asks for, computed. A part that has no estimate does not cost the others."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from recalibrax.app.config import Config, as_list, labelled
from recalibrax.app.sample import Sample, read_holdout, read_sample
from recalibrax.app.vocabulary import Vocabulary, risk_arguments, vocabulary_of
from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.bootstrap import AssessmentBootstrap
from recalibrax.host.assessment.compare import Comparison, compare, compare_subgroups
from recalibrax.host.assessment.result import Assessments
from recalibrax.host.assessment.subgroups import split_outcome
from recalibrax.host.assessment.weighted import MEASURES
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Factor, Label
from recalibrax.host.base.errors import (
    ExtrapolationWarning,
    InputError,
    Note,
    NotEstimableError,
    UnreliableIntervalWarning,
    listing,
    plural,
)
from recalibrax.host.base.target import NONE
from recalibrax.host.bootstrap.result import Bootstrap
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, code_predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.data.sites import weigh_for_sites
from recalibrax.host.posterior.fit import sample_coded
from recalibrax.host.posterior.performance import GroupPerformance
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.tools.cross_validate import CrossValidation, cross_validate_coded
from recalibrax.host.update.base import UpdateBase
from recalibrax.host.update.evaluate import Evaluation
from recalibrax.host.update.fit import Fit
from recalibrax.host.update.fit_bootstrap import FitBootstrap
from recalibrax.host.update.priors import Normal, as_prior
from recalibrax.host.update.recalibrate import fit_coded
from recalibrax.host.update.scoring import with_probabilities
from recalibrax.host.update.shrink import update_coded
from recalibrax.host.update.shrunk import Update

UPDATE = "Update"
FIT = "Maximum likelihood"
CROSS_VALIDATION = "Cross-validation"
POSTERIOR = "Posterior"
HOLDOUT = "Holdout"

_SAID_ONCE = ("few_events", "few_clusters", "widened_intervals", "borrowed_censoring", "small_sites")
_SUBGROUPS_ALARMS = 0.5  # the share of the report's false alarms that its subgroups get


@dataclass(eq=False)
class Subgroups:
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
    subgroups: dict[str, Subgroups] = field(default_factory=dict)  # by column
    horizons: dict[Label, Comparison] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.sample.config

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
        """Every note once, under the first part that has it."""
        parts: list[tuple[str, Any]] = [("Data", self.sample), ("Data", self.outcome), ("Data", self.coded)]
        parts += [(str(label), each) for label, each in [*self.transitions.items(), *self.bootstraps.items()]]
        parts += [
            (UPDATE, self.shrunk),
            (FIT, self.fit),
            (FIT, self.fit_bootstrap),
            (CROSS_VALIDATION, self.cross_validation),
        ]
        parts += [(POSTERIOR, self.posterior), (HOLDOUT, self.holdout), (HOLDOUT, self.evaluation)]
        for name, comparisons in [
            *((name, each.before) for name, each in self.subgroups.items()),
            ("horizon", self.horizons),
        ]:
            parts += [(f"{label} by {name}", each) for label, each in comparisons.items()]
        found = [(title, Note("not_estimable", reason)) for title, reason in self.failures.items()]
        found += [(title, note) for title, part in parts if part is not None for note in part.notes]
        # Most notes do not name their category, so only those about the data as a whole are merged across parts.
        shared, once = {*self.outcome.notes, *self.coded.notes}, dict[object, tuple[str, Note]]()
        for title, note in found:
            if note not in shared and any(
                note.code == each.code and note.message.endswith(each.message) for each in shared
            ):
                continue  # the same, said again of a subgroup or a horizon
            once.setdefault(note if note in shared or note.code in _SAID_ONCE else (title, note), (title, note))
        return [(title, vocabulary_of(self.config).note(note)) for title, note in once.values()]

    @contextmanager
    def attempt(self, part: str, also: type[Exception] = NotEstimableError) -> Iterator[None]:
        try:
            yield
        except (NotEstimableError, also) as error:
            self.failures[part] = vocabulary_of(self.config)(error)


def analyse(config: Config, folder: Path) -> Analysis:
    """Paths in the configuration are relative to `folder`. Every file is checked before the slow work starts."""
    for name in as_list(config.bootstrap.measures):
        check_choice("bootstrap.measures", name, MEASURES)
    with vocabulary_of(config).in_errors():
        sample = read_sample(config, folder)
        coded, holdout = _coded(sample), read_holdout(sample, folder)
        if holdout is not None:
            with holdout.table.naming_lines():
                code_predictions(coded.coding, holdout.risks, holdout.outcome, allow_separate=True)
        with sample.table.naming_lines():
            outcome = reweighed(sample.outcome, coded)
            analysis = Analysis(sample, coded, outcome, _transitions(config, coded, outcome), holdout=holdout)
            _horizons(analysis)
            if coded.why_separate:
                analysis.failures[analysis.saved_part] = vocabulary_of(config)(coded.why_separate)
            else:
                for step in (_update, _posterior, _holdout, _cross_validate):
                    step(analysis)
            _subgroups(analysis)
            _bootstrap(analysis)
    return analysis


def _options(sample: Sample) -> dict[str, Any]:
    """How the predictions are to be read."""
    config, section = sample.config, sample.config.update
    return {
        "event": sample.event,
        "reference": None if section.reference is None else config.label(section.reference),
        "structural": [config.label(label) for label in as_list(section.structural)],
        "floor": section.floor,
    }


def _coded(sample: Sample) -> Predictions:
    with sample.table.naming_lines():
        return read_predictions(sample.risks, sample.outcome, allow_separate=True, **_options(sample))


def _transitions(config: Config, coded: Predictions, outcome: Outcome) -> Assessments:
    """No transition is not one, and of two categories the second only mirrors the first."""
    reference, *destinations = coded.coding.categories
    passed_over = reference if len(destinations) == 1 else NONE
    every = assess_coded(coded, outcome, config.level)
    shown = {label: each for label, each in every.items() if label != passed_over}
    return Assessments(shown, 1 - _SUBGROUPS_ALARMS * bool(config.subgroups.columns))


def _horizons(analysis: Analysis) -> None:
    sample, config = analysis.sample, analysis.config
    risks, outcomes = {config.target.horizon: sample.risks}, {config.target.horizon: sample.outcome}
    for other in config.horizons:
        columns = {config.label(label): column for label, column in labelled(other.predictions).items()}
        with Vocabulary({}, risk_arguments(columns)).in_errors(), sample.table.naming_lines():
            risks[other.horizon] = {label: sample.table.numbers(column) for label, column in columns.items()}
            outcomes[other.horizon] = sample.outcome_at(other.horizon)
            read_predictions(risks[other.horizon], outcomes[other.horizon], allow_separate=True, **_options(sample))
    coding = analysis.coded.coding
    for label in analysis.transitions if config.horizons else []:
        analysis.horizons[label] = compare(
            {at: each[label] for at, each in risks.items()},
            outcomes,
            event=label,
            level=config.level,
            floor=coding.floor,
            structural=[label] if label in coding.structural else [],
        )


def _subgroups(analysis: Analysis) -> None:
    sample, coded, model = analysis.sample, analysis.coded, analysis.model
    columns = sample.subgroups()
    if not columns:
        return
    options: dict[str, Any] = {"labels": list(analysis.transitions), "alarm_share": _SUBGROUPS_ALARMS / len(columns)}
    updated = None
    if model is not None:
        sites = analysis.at_sites[1]
        updated = with_probabilities(coded, model.apply(coded.probabilities, sites and sites.codes)[0])
    for column, labels in columns.items():
        missing = np.equal(labels, None)  # type: ignore[call-overload]
        if missing.any():
            message = f"{column} is missing for {plural(int(missing.sum()), 'subject')}, who leave only that table."
            sample.table.note("missing_subgroup", message)
        if missing.all():
            continue
        with analysis.attempt(f"Subgroups by {column}", InputError):  # such as none that is large enough
            split = split_outcome(sample.outcome, np.where(missing, labels[missing.argmin()], labels), coded, missing)
            found = analysis.subgroups[column] = Subgroups(
                compare_subgroups(coded, split, analysis.config.level, **options)
            )
            if updated is not None:
                found.after = compare_subgroups(updated, split, analysis.config.level, **options)


def _update(analysis: Analysis) -> None:
    section = analysis.config.update
    if analysis.saved_part == UPDATE:
        analysis.shrunk = update_coded(analysis.coded, *analysis.at_sites, section.form)
    with analysis.attempt(FIT):
        analysis.fit = fit_coded(
            analysis.coded, analysis.outcome, section.form, firth=section.firth, level=analysis.config.level
        )


def _prior(config: Config) -> Normal | None:
    prior = config.posterior.prior if config.posterior else None
    return None if prior is None else Normal(prior.intercept, prior.slope, prior.cross)


def _posterior(analysis: Analysis) -> None:
    config, section = analysis.config, analysis.config.posterior
    if section is None:
        return
    with analysis.attempt(POSTERIOR):
        analysis.posterior = sample_coded(
            analysis.coded,
            *analysis.at_sites,
            form=config.update.form,
            prior=as_prior(_prior(config)),
            method=section.method,
            draws=section.draws,
            chains=section.chains,
            seed=config.seed,
            level=config.level,
        )


def _holdout(analysis: Analysis) -> None:
    holdout, model, options = analysis.holdout, analysis.model, dict[str, Any]()
    if holdout is None or model is None:
        return
    if model.groups:
        sites = holdout.table.labels(str(analysis.config.sites), model.groups)
        options = {"groups": sites, "new_group": True}
        if unseen := sorted(set(sites) - set(model.groups), key=str):
            holdout.table.note(
                "new_groups", f"The fit has not seen {listing(unseen)}, so each is predicted as a new site."
            )
    with analysis.attempt(HOLDOUT), holdout.table.naming_lines(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExtrapolationWarning)
        analysis.evaluation = model.evaluate(holdout.risks, holdout.outcome, level=analysis.config.level, **options)
    if any(warning.category is ExtrapolationWarning for warning in caught):
        holdout.table.note("extrapolation", "Some predictions lie far outside those that the update was fitted on.")


def _cross_validate(analysis: Analysis) -> None:
    config, drawn = analysis.config, analysis.posterior
    if not (folds := config.cross_validation.folds):
        return
    with analysis.attempt(CROSS_VALIDATION, InputError):  # such as too little memory for the full form
        analysis.cross_validation = cross_validate_coded(
            analysis.coded,
            *analysis.at_sites,
            form=config.update.form,
            folds=folds,
            seed=config.seed,
            level=config.level,
            prior=as_prior(_prior(config)) if drawn and not drawn.groups else None,  # with sites, see below
        )
        if drawn and drawn.groups:
            analysis.by_site = drawn.performance(folds, seed=config.seed)


def _bootstrap(analysis: Analysis) -> None:
    plan = analysis.config.bootstrap
    if not plan.replicates:
        return
    options: dict[str, Any] = {
        "seed": analysis.config.seed,
        "scheme": plan.scheme,
        "strata": analysis.sample.factors(plan.strata),
    }
    if plan.measures != []:
        analysis.bootstraps = dict(analysis.transitions.bootstrap(plan.replicates, measures=plan.measures, **options))
    if analysis.fit is not None:
        analysis.fit_bootstrap = analysis.fit.bootstrap(plan.replicates, **options)
