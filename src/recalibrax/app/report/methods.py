"""A methods paragraph for a paper, which states only what this analysis did."""

from collections.abc import Iterator

from recalibrax.app.analysis import Analysis
from recalibrax.app.config import as_list
from recalibrax.app.naming import category
from recalibrax.app.report.words import in_a_series
from recalibrax.core.forms import FORMS
from recalibrax.host.base.display import percent
from recalibrax.host.base.errors import plural
from recalibrax.version import __version__

_INTERVALS = {"percentile": "percentile", "bca": "BCa"}
_SCHEMES = {"multinomial": "bootstrap", "poisson": "Poisson bootstrap", "bayesian": "Bayesian bootstrap"}


def methods(analysis: Analysis) -> str:
    parts = (_cohort, _measures, _uncertainty, _update, _performance)
    return " ".join(
        [*(sentence for part in parts for sentence in part(analysis)), f"We used recalibrax {__version__}."]
    )


def _sentence(*clauses: tuple[str, object]) -> str:
    """The clauses whose condition holds."""
    return "".join(text for text, applies in clauses if applies) + "."


def _cohort(analysis: Analysis) -> Iterator[str]:
    sample = analysis.sample
    outcome = analysis.sample.outcome
    coding = analysis.coded.coding
    outcomes = in_a_series([*map(category, analysis.transitions)])
    subjects = plural(outcome.n_subjects, "subject")
    yield f"We assessed predictions of {outcomes} ({outcome.target}) in {subjects}."
    if sample.left_out:
        yield f"We left out {in_a_series([f'{rows:,} ({reason})' for reason, rows in sample.left_out])}."
    if outcome.target.kind == "first_transition" and len(outcome.categories) > 2:
        yield "For each transition, a competing one counted as a non-event."
    if outcome.n_unknown:
        yield (
            f"To allow for the {outcome.n_unknown:,} censored before the horizon, the others were weighted by the "
            f"inverse of their probability of remaining uncensored ({outcome.censoring_method}). "
            f"{outcome.censoring_assumption}"
        )
    if analysis.config.data.sampling_weights:
        yield "All estimates used the sampling weights."
    if coding.floor:
        yield f"Predictions below {coding.floor:g} were raised to it."


def _measures(analysis: Analysis) -> Iterator[str]:
    yield (
        "We estimated the calibration intercept and slope by logistic regression on the logit of the prediction, "
        "calibration-in-the-large with the slope fixed at 1, the ratio of observed to expected risk, the Brier score "
        "and the AUC."
    )
    if any(each.has_curve for each in analysis.transitions.values()):
        yield (
            "Calibration curves used a restricted cubic spline with four knots. Their distances from the diagonal "
            "(ICI, E50, E90 and Emax) are biased upward, so the lower limits inverted a simulated test."
        )
    yield _sentence(
        ("We tested the level, the spread and the shape of each curve in turn, by likelihood ratios", True),
        (", scaled for the weights or clusters,", not analysis.outcome.is_plain),
        (f" with Bonferroni's correction for a {percent(1 - analysis.config.level)} chance of any false alarm", True),
    )
    outcome = analysis.sample.outcome
    if analysis.subgroups:
        yield _sentence(
            (f"We repeated the assessment by {in_a_series(list(analysis.subgroups))}", True),
            (", refitting the censoring model in each subgroup", outcome.censoring_is_estimated),
        )
    if analysis.horizons:
        horizons = [outcome.target.time(other.horizon) for other in analysis.config.horizons]
        yield f"We also assessed the predictions for {in_a_series(horizons)}."


def _uncertainty(analysis: Analysis) -> Iterator[str]:
    plan = analysis.config.bootstrap
    outcome = analysis.sample.outcome
    refitted = outcome.censoring_is_estimated
    clusters = outcome.n_clusters or 0
    yield _sentence(
        (f"Standard errors and {percent(analysis.config.level)} intervals came from the infinitesimal jackknife", True),
        (f" over {clusters:,} clusters", clusters),
        (", including the estimation of the censoring weights", refitted),
        ("; with so few clusters, intervals used leave-one-out errors and Student's t", outcome.few_clusters),
    )
    across_strata = any(note.code == "strata_follow_outcome" for _, note in analysis.notes())
    if any(note.code == "widened_intervals" for _, note in analysis.notes()):
        yield "Where events were few, intervals were no narrower than the fitted model expects."
    if analysis.bootstraps or analysis.fit_bootstrap:
        yield _sentence(
            (f"We also give {_INTERVALS[plan.interval]} intervals", True),
            (" for the coefficients", not analysis.bootstraps),
            (f" from {plan.replicates:,} {_SCHEMES[plan.scheme]} replicates", True),
            (" of whole clusters", clusters),
            (f" within {' and '.join(as_list(plan.strata))}", plan.strata and not across_strata),
            (", refitting the censoring model in each", refitted),
            (", widened for the small number of clusters", outcome.few_clusters),
        )


def _model(analysis: Analysis) -> str:
    reference, *destinations = analysis.coded.coding.categories
    form = FORMS[analysis.config.update.form]
    if len(destinations) > 1:
        return (
            f"multinomial logistic regression on the log-ratios of the predictions to that of {category(reference)}, "
            f"with {form.description}"
        )
    if not form.is_linear:
        return f"logistic regression on the logit of the prediction, with {form.description}"
    return f"logistic recalibration of the {'intercept and slope' if form.has_slope else 'intercept'}"


def _update(analysis: Analysis) -> Iterator[str]:
    model = _model(analysis)
    drawn = analysis.posterior
    if analysis.shrunk:
        yield _sentence(
            (f"We updated the predictions by {model}", True),
            (", shrinking the coefficients toward no change by empirical Bayes", True),
            (f", partially pooled over {len(analysis.shrunk.groups or ())} sites", analysis.shrunk.groups),
        )
    if analysis.fit:
        yield _sentence(
            (f"We updated the predictions by {model}", not analysis.shrunk),
            ("For inference we also fitted that model without shrinkage", analysis.shrunk),
            (", using Firth's penalty", analysis.fit.record.firth),
            (" and profile intervals", analysis.fit.record.interval_method == "profile"),
        )
    if drawn:
        chains, draws, _ = drawn.record.values.shape
        yield _sentence(
            (f"We fitted a Bayesian {'version of this model' if analysis.fit else model}", True),
            (f", partially pooled over {len(drawn.groups or ())} sites", drawn.groups),
            (", with the likelihood adjusted for the weights or clusters", set(drawn.record.adjustment) != {"none"}),
        )
        yield f"The prior was {drawn.record.prior}. Inference used {chains * draws:,} draws ({drawn.diagnostics})."


def _performance(analysis: Analysis) -> Iterator[str]:
    outcome = analysis.sample.outcome
    if validation := analysis.cross_validation:
        yield _sentence(
            (
                "We compared the shrunken update and each unshrunken form with no update by log loss and Brier score",
                True,
            ),
            (f" in {validation.fold.max() + 1}-fold cross-validation", True),
            (", keeping clusters together", outcome.n_clusters),
            (", with the censoring weights of the whole cohort", outcome.n_unknown),
        )
    if analysis.by_site:
        yield "We cross-validated the Bayesian update within sites, and by leaving out each site in turn."
    if analysis.evaluation:
        yield f"We scored the update in a holdout of {plural(analysis.evaluation.outcome.n_subjects, 'subject')}."
