"""results.json: an analysis as plain data. docs/cli.md describes its keys."""

import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import numpy as np

from recalibrax.app.analysis import Analysis, SubgroupComparisons
from recalibrax.app.report.verdict import verdicts
from recalibrax.app.sample import Sample
from recalibrax.host.assessment.bootstrap import AssessmentBootstrap
from recalibrax.host.assessment.compare import Comparison
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.columns import Label
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.tools.cross_validate import CrossValidation
from recalibrax.host.update.evaluate import Evaluation
from recalibrax.host.update.fit import Fit
from recalibrax.host.update.fit_bootstrap import FitBootstrap
from recalibrax.host.update.scoring import LOSSES
from recalibrax.host.update.shrunk import Update
from recalibrax.version import __version__

FORMAT = "recalibrax-results"
FORMAT_VERSION = 1
Plain = dict[str, Any]


def results(analysis: Analysis) -> Plain:
    fit = analysis.fit
    drawn = analysis.posterior
    validation = analysis.cross_validation
    evaluation = analysis.evaluation
    return plain(
        {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "target": analysis.sample.outcome.target,
            "level": analysis.config.level,
            "seed": analysis.config.seed,
            "cohort": _cohort(analysis.sample, analysis.outcome),
            "transitions": {label: _transition(analysis, each) for label, each in analysis.transitions.items()},
            "verdict": dict(verdicts(analysis)),
            "saved": analysis.model and analysis.model.kind,
            "shrunk": analysis.shrunk and _shrunk(analysis.shrunk),
            "update": fit and _update(analysis, fit),
            "cross_validation": validation and _cross_validation(validation),
            "posterior": drawn and _posterior(analysis, drawn),
            "holdout": analysis.holdout and evaluation and _holdout(analysis.holdout, evaluation),
            "subgroups": {column: _subgroups(each) for column, each in analysis.subgroups.items()},
            "subgroup_tests": {column: _subgroup_tests(each) for column, each in analysis.subgroups.items()},
            "horizons": _comparisons(analysis.horizons),
            "notes": [{"part": part, "code": note.code, "message": note.message} for part, note in analysis.notes()],
            "inputs": checksums(analysis),
            "versions": versions(analysis),
            "configuration": analysis.config,
        }
    )


def plain(value: Any) -> Any:
    """Estimates as objects with named parts, and labels as keys of text."""
    if isinstance(value, Estimate):
        return value._asdict()
    return {str(key): plain(inner) for key, inner in value.items()} if isinstance(value, Mapping) else value


def checksums(analysis: Analysis) -> list[dict[str, str]]:
    files = dict.fromkeys((table.path.name, table.sha256) for sample in analysis.samples for table in sample.tables)
    return [{"file": name, "sha256": digest} for name, digest in files]


def versions(analysis: Analysis) -> dict[str, str]:
    packages = ["jax", "jaxlib", "numpy", "scipy", *(["numpyro"] if analysis.posterior else [])]
    return {"recalibrax": __version__, "python": platform.python_version()} | {
        name: metadata.version(name) for name in packages
    }


def _cohort(sample: Sample, outcome: Outcome) -> Plain:
    return {
        "rows_read": sample.rows_read,
        "left_out": dict(sample.left_out),
        "subjects": outcome.n_subjects,
        "unknown": outcome.n_unknown,
        "counts": outcome.counts,
        "clusters": outcome.n_clusters,
        "censoring": outcome.censoring_method,
        "assumption": outcome.censoring_assumption,
        "max_weight": outcome.max_weight,
        "effective_n": outcome.effective_n,
    }


def _bootstrap(analysis: Analysis, bootstrap: AssessmentBootstrap | FitBootstrap | None) -> Plain | None:
    if bootstrap is None:
        return None
    return {
        "replicates": bootstrap.replicates,
        "scheme": bootstrap.scheme,
        "method": analysis.config.bootstrap.interval,
        "failures": bootstrap.failures,
        "intervals": {
            name: dict(zip(("lower", "upper"), analysis.interval(bootstrap, name), strict=True))
            for name in bootstrap.draws
        },
    }


def _transition(analysis: Analysis, assessment: Assessment) -> Plain:
    groups = assessment.groups()
    return {
        "verdict": assessment.verdict(),
        "faults": assessment.faults,
        "events": assessment.n_events,
        "observed": assessment.observed_risk,
        "mean_predicted": assessment.mean_predicted,
        "measures": assessment,
        "test": assessment.test,
        "curvature_test": assessment.curvature_test,
        "bootstrap": _bootstrap(analysis, analysis.bootstraps.get(assessment.event)),
        "groups": {
            "subjects": groups.subjects,
            "predicted": groups.predicted,
            "observed": groups.observed,
            "curve": assessment.curve(groups.predicted),
        },
    }


def _form(model: Fit | Update | Posterior) -> Plain:
    return {"form": model.form, "reference": model.reference, "destinations": model.destinations}


def _coefficients(model: Fit | Posterior) -> Plain:
    return _form(model) | {name: model[name] for name in model.record.layout.parts}


def _shrunk(update: Update) -> Plain:
    layout = update.record.layout
    found = _form(update) | {name: layout.arrange(name, update.coefficients) for name in layout.parts}
    found |= {"equation": update.equation(), "groups": None}
    if (sites := update.record.groups) is not None:
        own = np.flatnonzero(sites.sizes)
        found["groups"] = [sites.labels[code] for code in own]
        found["by_group"] = {name: update.by_group(name)[own] for name in layout.parts}
    return found


def _update(analysis: Analysis, fit: Fit) -> Plain:
    return _coefficients(fit) | {
        "verdict": fit.verdict(),
        "parameters": fit.parameters,
        "covariance": fit.covariance,
        "wald_test": fit.wald_test,
        "lr_test": fit.lr_test,
        "bootstrap": _bootstrap(analysis, analysis.fit_bootstrap),
    }


def _cross_validation(validation: CrossValidation) -> Plain:
    candidates = {
        name: {loss: validation.losses.of(name, loss) for loss in LOSSES}
        | {f"{loss}_change": validation.difference(name, loss=loss) for loss in LOSSES}
        | {"calibration": calibration}
        for name, calibration in validation.calibration.items()
    }
    return {
        "recommended": validation.recommended,
        "best": validation.best,
        "folds": validation.fold.max() + 1,
        "candidates": candidates,
        "failed": validation.failed,
        "separate_sums": validation.separate_sums,
    }


def _posterior(analysis: Analysis, drawn: Posterior) -> Plain:
    record = drawn.record
    layout = record.layout
    scores = analysis.by_site
    found = _coefficients(drawn) | {
        "probability_slope_below_1": drawn.probability_slope_below() if layout.definition.has_slope else None,
        "prior": record.prior,
        "pull": record.pull,
        "adjustment": record.adjustment,
        "diagnostics": drawn.diagnostics,
        "groups": None,
    }
    if (sites := record.groups) is not None:
        own = np.flatnonzero(sites.sizes)
        found["groups"] = [sites.labels[code] for code in own]
        found["by_group"] = {name: Estimate(*(part[own] for part in drawn.by_group(name))) for name in layout.parts}
        found["new_group"] = {name: drawn.new_group(name) for name in layout.parts}
        found["spread"] = {name: drawn.spread(name) for name in layout.parts}
        found["performance"] = scores and {
            "log_loss": scores.log_loss,
            "brier": scores.brier,
            "log_loss_change": scores.change,
            "recommended": scores.recommended,
        }
    return found


def _holdout(holdout: Sample, evaluation: Evaluation) -> Plain:
    parts = {name: getattr(evaluation, name) for name in (*LOSSES, "before", "after")}
    return {"verdict": evaluation.verdict(), "cohort": _cohort(holdout, evaluation.outcome), **parts}


def _subgroups(subgroups: SubgroupComparisons) -> dict[Label, Any]:
    found = _comparisons(subgroups.before)
    for label, by_level in found.items():
        for name, entry in by_level.items():
            entry["faults"] = subgroups.before[label][name].faults
            entry["after_update"] = subgroups.after[label][name] if subgroups.after else None
    return found


def _subgroup_tests(subgroups: SubgroupComparisons) -> dict[Label, Plain]:
    stages = {"before": subgroups.before, "after_update": subgroups.after}
    return {
        label: {
            stage: {"differs": each[label].differs, **each[label].heterogeneity} if each else None
            for stage, each in stages.items()
        }
        for label in subgroups.before
    }


def _comparisons(comparisons: Mapping[Label, Comparison]) -> dict[Label, Any]:
    return {
        label: {
            name: {
                "subjects": each.n,
                "events": each.n_events,
                "measures": each,
                "minus_first": comparison.difference(name) if index else None,
            }
            for index, (name, each) in enumerate(comparison.items())
        }
        for label, comparison in comparisons.items()
    }
