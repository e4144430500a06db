"""Everything that a configuration asks for, computed. A part that has no estimate does not cost the others."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recalibrax.app.config import Config, as_list, labelled
from recalibrax.app.sample import Sample, read_holdout, read_sample
from recalibrax.app.vocabulary import Vocabulary, risk_arguments, vocabulary_of
from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.bootstrap import AssessmentBootstrap
from recalibrax.host.assessment.result import Assessments
from recalibrax.host.assessment.weighted import MEASURES
from recalibrax.host.bootstrap.result import Bootstrap, FitBootstrap
from recalibrax.host.columns import Label
from recalibrax.host.compare import Comparison, compare
from recalibrax.host.cross_validate import CrossValidation, cross_validate
from recalibrax.host.errors import (
    ExtrapolationWarning,
    InputError,
    Note,
    NotEstimableError,
    UnreliableIntervalWarning,
    check_choice,
    listing,
)
from recalibrax.host.evaluate import Evaluation
from recalibrax.host.fit import Fit
from recalibrax.host.posterior.fit import posterior
from recalibrax.host.posterior.performance import GroupPerformance
from recalibrax.host.posterior.priors import Normal
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.predictions import Predictions, code_predictions, read_predictions
from recalibrax.host.recalibrate import fit_coded
from recalibrax.host.target import NONE

UPDATE, CROSS_VALIDATION, POSTERIOR, HOLDOUT = "Update", "Cross-validation", "Posterior", "Holdout"


@dataclass(eq=False)
class Analysis:
    """A part is None if it was not asked for, or if `failures` says why it has no estimate."""

    sample: Sample
    coded: Predictions
    transitions: Assessments
    bootstraps: dict[Label, AssessmentBootstrap] = field(default_factory=dict)
    fit: Fit | None = None
    fit_bootstrap: FitBootstrap | None = None
    cross_validation: CrossValidation | None = None
    posterior: Posterior | None = None
    by_site: GroupPerformance | None = None
    holdout: Sample | None = None
    evaluation: Evaluation | None = None
    subgroups: dict[str, dict[Label, Comparison]] = field(default_factory=dict)  # by column, then by category
    horizons: dict[Label, Comparison] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return self.sample.config

    @property
    def model(self) -> Fit | Posterior | None:
        """The update that is saved, and scored on the holdout."""
        return self.fit if self.config.posterior is None else self.posterior

    @property
    def samples(self) -> list[Sample]:
        return [self.sample, *([self.holdout] if self.holdout else [])]

    def interval(self, bootstrap: Bootstrap, name: str) -> tuple[Any, Any]:
        with warnings.catch_warnings(action="ignore", category=UnreliableIntervalWarning):  # its notes say so
            return bootstrap.interval(name, method=self.config.bootstrap.interval)

    def notes(self) -> list[tuple[str, Note]]:
        """Every note once, under the first part that has it."""
        parts: list[tuple[str, Any]] = [("Data", self.sample), ("Data", self.sample.outcome), ("Data", self.coded)]
        parts += [(str(label), each) for label, each in [*self.transitions.items(), *self.bootstraps.items()]]
        parts += [(UPDATE, self.fit), (UPDATE, self.fit_bootstrap), (CROSS_VALIDATION, self.cross_validation)]
        parts += [(POSTERIOR, self.posterior), (HOLDOUT, self.holdout), (HOLDOUT, self.evaluation)]
        for name, comparisons in [*self.subgroups.items(), ("horizon", self.horizons)]:
            parts += [(f"{label} by {name}", each) for label, each in comparisons.items()]
        found = [(title, Note("not_estimable", reason)) for title, reason in self.failures.items()]
        found += [(title, note) for title, part in parts if part is not None for note in part.notes]
        # Most notes do not name their category, so only those about the data as a whole are merged across parts.
        shared, once = {*self.sample.outcome.notes, *self.coded.notes}, dict[object, tuple[str, Note]]()
        for title, note in found:
            once.setdefault(
                note if note in shared or note.code in ("few_events", "few_clusters") else (title, note), (title, note)
            )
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
                code_predictions(coded.coding, holdout.risks, holdout.outcome)
        with sample.table.naming_lines():
            analysis = Analysis(sample, coded, _transitions(sample, coded), holdout=holdout)
            for step in (_horizons, _subgroups, _update, _posterior, _holdout, _cross_validate, _bootstrap):
                step(analysis)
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
        return read_predictions(sample.risks, sample.outcome, **_options(sample))


def _transitions(sample: Sample, coded: Predictions) -> Assessments:
    """No transition is not one, and of two categories the second only mirrors the first."""
    reference, *destinations = coded.coding.categories
    passed_over = reference if len(destinations) == 1 else NONE
    every = assess_coded(coded, sample.outcome, sample.config.level)
    return Assessments({label: each for label, each in every.items() if label != passed_over})


def _compare(analysis: Analysis, label: Label, predictions: Any, outcome: Any, by: Any = None) -> Comparison:
    coding = analysis.coded.coding
    structural = [label] if label in coding.structural else []
    return compare(
        predictions, outcome, by=by, event=label, level=analysis.config.level, floor=coding.floor, structural=structural
    )


def _horizons(analysis: Analysis) -> None:
    sample, config = analysis.sample, analysis.config
    risks, outcomes = {config.target.horizon: sample.risks}, {config.target.horizon: sample.outcome}
    for other in config.horizons:
        columns = {config.label(label): column for label, column in labelled(other.predictions).items()}
        with Vocabulary({}, risk_arguments(columns)).in_errors(), sample.table.naming_lines():
            risks[other.horizon] = {label: sample.table.numbers(column) for label, column in columns.items()}
            outcomes[other.horizon] = sample.outcome_at(other.horizon)
            read_predictions(risks[other.horizon], outcomes[other.horizon], **_options(sample))
    for label in analysis.transitions if config.horizons else []:
        with analysis.attempt(f"{label} by horizon", InputError):
            analysis.horizons[label] = _compare(
                analysis, label, {at: each[label] for at, each in risks.items()}, outcomes
            )


def _subgroups(analysis: Analysis) -> None:
    sample = analysis.sample
    for column, groups in (sample.factors(analysis.config.subgroups.columns) or {}).items():
        for label in analysis.transitions:
            with analysis.attempt(f"{label} by {column}", InputError):  # such as follow-up that ends early in one
                found = _compare(analysis, label, sample.risks[label], sample.outcome, groups)
                analysis.subgroups.setdefault(column, {})[label] = found


def _update(analysis: Analysis) -> None:
    section = analysis.config.update
    with analysis.attempt(UPDATE):
        analysis.fit = fit_coded(
            analysis.coded, analysis.sample.outcome, section.form, firth=section.firth, level=analysis.config.level
        )


def _prior(config: Config) -> Normal | None:
    prior = config.posterior.prior if config.posterior else None
    return None if prior is None else Normal(prior.intercept, prior.slope, prior.cross)


def _posterior(analysis: Analysis) -> None:
    sample, config, section = analysis.sample, analysis.config, analysis.config.posterior
    if section is None:
        return
    with analysis.attempt(POSTERIOR):
        analysis.posterior = posterior(
            sample.risks,
            sample.outcome,
            form=config.update.form,
            prior=_prior(config),
            groups=sample.table.labels(section.groups) if section.groups else None,
            method=section.method,
            draws=section.draws,
            chains=section.chains,
            seed=config.seed,
            level=config.level,
            **_options(sample),
        )


def _holdout(analysis: Analysis) -> None:
    holdout, model, options = analysis.holdout, analysis.model, dict[str, Any]()
    if holdout is None or model is None:
        return
    if isinstance(model, Posterior) and model.groups and analysis.config.posterior:
        sites = holdout.table.labels(str(analysis.config.posterior.groups), model.groups)
        options = {"groups": sites, "new_group": True}
        if unseen := sorted(set(sites) - set(model.groups), key=str):
            holdout.table.note(
                "new_groups", f"The fit has not seen {listing(unseen)}, so each is predicted as a new site."
            )
    with analysis.attempt(HOLDOUT), holdout.table.naming_lines(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExtrapolationWarning)
        analysis.evaluation = model.evaluate(holdout.risks, holdout.outcome, **options)
    if any(warning.category is ExtrapolationWarning for warning in caught):
        holdout.table.note("extrapolation", "Some predictions lie far outside those that the update was fitted on.")


def _cross_validate(analysis: Analysis) -> None:
    sample, config, drawn = analysis.sample, analysis.config, analysis.posterior
    if not (folds := config.cross_validation.folds):
        return
    # The folds' posterior is of the full form and has no groups, so it stands only for one like it.
    full = config.update.form == "full" or (
        len(analysis.coded.coding.categories) == 2 and config.update.form != "intercept"
    )
    bayes: dict[str, Any] = {"posterior": True, "prior": _prior(config)} if drawn and full and not drawn.groups else {}
    with analysis.attempt(CROSS_VALIDATION, InputError):  # such as too few clusters
        analysis.cross_validation = cross_validate(
            sample.risks, sample.outcome, folds=folds, seed=config.seed, level=config.level, **bayes, **_options(sample)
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
