"""Everything that a configuration asks for, computed. A part that has no estimate does not cost the others."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from recalibrax.app.analysis import CROSS_VALIDATION, FIT, HOLDOUT, POSTERIOR, UPDATE, Analysis, SubgroupComparisons
from recalibrax.app.config import Config, as_list, labelled
from recalibrax.app.sample import Sample, read_holdout, read_sample
from recalibrax.app.wording import wording_of
from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.compare import compare, compare_subgroups
from recalibrax.host.assessment.measured import MEASURES
from recalibrax.host.assessment.result import Assessments
from recalibrax.host.assessment.subgroups import split_outcome
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.errors import (
    ExtrapolationWarning,
    InputError,
    listing,
    plural,
)
from recalibrax.host.base.target import NONE
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, code_predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.posterior.fit import sample_coded
from recalibrax.host.tools.cross_validate import cross_validate_coded
from recalibrax.host.update.priors import Normal, as_prior
from recalibrax.host.update.recalibrate import fit_coded
from recalibrax.host.update.scoring import with_probabilities
from recalibrax.host.update.shrink import update_coded

_SUBGROUPS_ALARMS = 0.5  # the share of the report's false alarms that its subgroups get


def analyse(config: Config, folder: Path) -> Analysis:
    """Paths in the configuration are relative to `folder`. Every file is checked before the slow work starts."""
    for name in as_list(config.bootstrap.measures):
        check_choice("bootstrap.measures", name, MEASURES)
    with wording_of(config).in_errors():
        sample = read_sample(config, folder)
        coded = _coded(sample)
        holdout = read_holdout(sample, folder)
        if holdout is not None:
            with holdout.table.naming_lines():
                code_predictions(coded.coding, holdout.risks, holdout.outcome, allow_separate=True)
        with sample.table.naming_lines():
            outcome = reweighed(sample.outcome, coded)
            analysis = Analysis(sample, coded, outcome, _transitions(config, coded, outcome), holdout=holdout)
            _horizons(analysis)
            if coded.why_separate:
                analysis.failures[analysis.saved_part] = analysis.wording.text(coded.why_separate)
            else:
                for step in (_update, _posterior, _holdout, _cross_validate):
                    step(analysis)
            _subgroups(analysis)
            _bootstrap(analysis)
    return analysis


def _options(sample: Sample) -> dict[str, Any]:
    """How the predictions are to be read."""
    config = sample.config
    section = config.update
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
    alarm_share = 1 - _SUBGROUPS_ALARMS if config.subgroups.columns else 1.0
    return Assessments(shown, alarm_share)


def _horizons(analysis: Analysis) -> None:
    config = analysis.config
    if not config.horizons:
        return
    sample = analysis.sample
    risks = {config.target.horizon: sample.risks}
    outcomes = {config.target.horizon: sample.outcome}
    for other in config.horizons:
        columns = {config.label(label): column for label, column in labelled(other.predictions).items()}
        with analysis.wording.with_risks(columns).in_errors(), sample.table.naming_lines():
            risks[other.horizon] = {label: sample.table.numbers(column) for label, column in columns.items()}
            outcomes[other.horizon] = sample.outcome_at(other.horizon)
            read_predictions(risks[other.horizon], outcomes[other.horizon], allow_separate=True, **_options(sample))
    coding = analysis.coded.coding
    for label in analysis.transitions:
        analysis.horizons[label] = compare(
            {at: each[label] for at, each in risks.items()},
            outcomes,
            event=label,
            level=config.level,
            floor=coding.floor,
            structural=[label] if label in coding.structural else [],
        )


def _subgroups(analysis: Analysis) -> None:
    sample = analysis.sample
    coded = analysis.coded
    model = analysis.model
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
            found = analysis.subgroups[column] = SubgroupComparisons(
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
    config = analysis.config
    section = config.posterior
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
    holdout = analysis.holdout
    model = analysis.model
    if holdout is None or model is None:
        return
    options: dict[str, Any] = {}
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
    config = analysis.config
    drawn = analysis.posterior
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
