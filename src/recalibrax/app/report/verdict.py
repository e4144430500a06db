"""The opening of the report: what the data show, and whether to use the update, in plain words."""

from recalibrax.app.analysis import POSTERIOR, UPDATE, Analysis
from recalibrax.app.report.blocks import Items, Section
from recalibrax.app.report.words import candidate, in_a_series, risk_of, scored_as
from recalibrax.host.cross_validate import NO_UPDATE, CrossValidation
from recalibrax.host.display import share
from recalibrax.host.errors import plural
from recalibrax.host.inference import Estimate


def verdict(analysis: Analysis) -> Section:
    pairs = []
    for each in analysis.transitions.values():
        cohort, sentence = each.laid_out.cohort, each.verdict()
        means = f"On average {share(cohort.mean_predicted[1])} was predicted and {share(cohort.observed[1])} observed"
        means += f" ({plural(cohort.counts[1], 'event')})."
        pairs.append((risk_of(each), sentence if "the observed risk" in sentence else f"{means} {sentence}"))
    if advice := _advice(analysis):
        pairs.append(("Whether to update", advice))
    if analysis.evaluation:
        pairs.append(("In the holdout", analysis.evaluation.verdict()))
    pairs.append(("The saved update", _saved(analysis)))
    if notes := analysis.notes():
        pairs.append(("Before you publish", str(notes[0][1]) if len(notes) == 1 else f"Read the {len(notes)} notes."))
    return Section("Verdict", [Items(pairs)])


def _advice(analysis: Analysis) -> str:
    validation, count = analysis.cross_validation, len(analysis.coded.coding.categories) - 1
    if analysis.by_site:
        within, new = map(_effect, analysis.by_site.change.values())
        if within == new:
            return f"For held-out subjects, at the same sites and at a site left out, the posterior {within}."
        return (
            f"For held-out subjects at the same sites, the posterior {within}. At a site left out of the fit, it {new}."
        )
    if validation is None:
        return "" if analysis.evaluation else "That was not measured. It takes cross-validation or a holdout."
    if len(validation.held_out) == 1:
        return "Cross-validation cannot tell, since no update could be fitted in every fold."
    unscored = [candidate(name, count) for name in validation.failed]
    caveat = f" It could not score {in_a_series(unscored)}, for want of an estimate in some fold." if unscored else ""
    if validation.recommended == NO_UPDATE:
        best = f"the best update ({candidate(validation.best, count)}) gained no more than chance could explain"
        reason = "none of the updates did better" if validation.best == NO_UPDATE else best
        return f"Cross-validation recommends leaving the predictions as they are: {reason}.{caveat}"
    return f"Cross-validation recommends an update: {candidate(validation.recommended, count)}.{caveat}"


def _effect(change: Estimate) -> str:
    return (
        "predicted better than no update"
        if change.upper < 0
        else "predicted worse than no update"
        if change.lower > 0
        else "was not clearly better or worse than no update"
    )


def _saved(analysis: Analysis) -> str:
    model, count = analysis.model, len(analysis.coded.coding.categories) - 1
    if model is None:
        return f"There is none. {analysis.failures[POSTERIOR if analysis.config.posterior else UPDATE]}"
    form = scored_as(model.form, count)
    if analysis.posterior:
        sites = f", for each of {len(analysis.posterior.groups)} sites" if analysis.posterior.groups else ""
        text, form = f"recalibration.json holds the posterior ({candidate(form, count)}){sites}.", "posterior"
    else:
        text = f"recalibration.json holds the update that the configuration asks for: {candidate(form, count)}."
    return text + _standing(analysis.cross_validation, form, analysis.config.update.firth)


def _standing(validation: CrossValidation | None, name: str, firth: bool) -> str:
    if validation is None or (firth and name != "posterior"):
        return "" if validation is None else " Cross-validation scored the fits without Firth's penalty."
    if name in validation.failed:
        return " It could not be fitted in every fold, so it is fragile."
    if name not in validation.held_out:
        return ""
    text = f" For held-out subjects, it {_effect(validation.difference(name))}."
    if name != "posterior" and validation.recommended not in (name, NO_UPDATE):
        text += f" To follow the recommendation, set `update.form` to {validation.recommended!r}."
    return text
