"""The opening of the report: what the data show, and whether to use the update, in plain words."""

from collections.abc import Iterator

from recalibrax.app.analysis import FIT, POSTERIOR, UPDATE, Analysis, SubgroupComparisons
from recalibrax.app.report.blocks import Items, ReportSection
from recalibrax.app.report.words import candidate, in_a_series, risk_of
from recalibrax.host.assessment.heterogeneity import nothing_found_sentence
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import share
from recalibrax.host.base.errors import plural
from recalibrax.host.model.verdict import held_out_effect, with_caveat
from recalibrax.host.tools.cross_validate import NO_UPDATE, SHRUNK, CrossValidation

_MOST_NAMED = 4


def verdict(analysis: Analysis) -> ReportSection:
    pairs = list(verdicts(analysis))
    if notes := analysis.notes():
        pairs.append(("Before you publish", str(notes[0][1]) if len(notes) == 1 else f"Read the {len(notes)} notes."))
    return ReportSection("Verdict", [Items(pairs)])


def verdicts(analysis: Analysis) -> Iterator[tuple[str, str]]:
    """Each under its heading."""
    for each in analysis.transitions.values():
        yield risk_of(each), _transition(each)
    for column, subgroups in analysis.subgroups.items():
        for label, each in analysis.transitions.items():
            yield f"{risk_of(each)}, by {column}", _subgroups(subgroups, label, each)
    if advice := _advice(analysis):
        yield "Whether to update", advice
    if analysis.evaluation:
        yield "In the holdout", analysis.evaluation.verdict()
    yield "The saved update", _saved(analysis)


def _transition(assessment: Assessment) -> str:
    events = plural(assessment.n_events, "event")
    if "level" in assessment.faults:
        return f"{assessment.verdict()} That rests on {events}."
    predicted = share(assessment.mean_predicted)
    observed = share(assessment.observed_risk)
    return f"On average {predicted} was predicted and {observed} observed ({events}). {assessment.verdict()}"


def _subgroups(subgroups: SubgroupComparisons, label: Label, whole: Assessment) -> str:
    before = subgroups.before[label]
    after = subgroups.after.get(label)
    found = before.findings(whole.faults)
    text = " ".join(found) or nothing_found_sentence(before.heterogeneity, whole.faults)
    if after is None or not (found or whole.faults):
        return with_caveat(text, before.notes)
    # No update repairs a shape, so that would only be said twice.
    remaining = after.findings(["shape"])
    text += " After the saved update, " + (
        f"faults remain. {' '.join(remaining)}" if remaining else "no subgroup's level or spread is clearly off."
    )
    ratios = {name: (each["observed_expected"], after[name]["observed_expected"]) for name, each in before.items()}
    worse = [
        f"{name} (O/E from {old.value:.2f} to {new.value:.2f})"
        for name, (old, new) in ratios.items()
        if abs(new.value - 1) > abs(old.value - 1) and (new.lower > 1 or new.upper < 1)
    ]
    if remaining and worse:
        text += f" The update makes the level worse in {in_a_series(worse[:_MOST_NAMED])}."
    return with_caveat(text, before.notes)


def _advice(analysis: Analysis) -> str:
    advice = _held_out_advice(analysis)
    gaps = [
        column
        for column, subgroups in analysis.subgroups.items()
        if column != analysis.config.sites and any(each.differs for each in subgroups.after.values())
    ]
    if not gaps:
        return advice
    key = "posterior.groups" if analysis.config.posterior else "update.groups"
    method = " with `update.method = 'shrunk'`" if analysis.saved_part == FIT else ""
    overall = f" For the cohort as a whole, {advice[0].lower()}{advice[1:]}" if advice else ""
    return (
        f"Not with the saved update, which leaves the gap by {in_a_series(gaps)}. To give each subgroup an update of "
        f"its own, set `{key} = {gaps[0]!r}`{method}.{overall}"
    )


def _held_out_advice(analysis: Analysis) -> str:
    validation = analysis.cross_validation
    count = len(analysis.coded.coding.categories) - 1
    if analysis.by_site:
        return analysis.by_site.verdict()
    if analysis.coded.why_separate:
        return ""
    if validation is None:
        return "" if analysis.evaluation else "That was not measured. It takes cross-validation or a holdout."
    if validation.recommended == NO_UPDATE:
        return (
            "Cross-validation recommends leaving the predictions as they are: held out, the shrunken update did no "
            "better, and no other clearly better."
        )
    if validation.recommended == SHRUNK:
        return "Cross-validation recommends the shrunken update."
    return f"Cross-validation recommends an unshrunken update: {candidate(validation.recommended, count)}."


def _saved(analysis: Analysis) -> str:
    model = analysis.model
    if model is None:
        return f"There is none. {analysis.failures[analysis.saved_part]}"
    layout = model.record.layout
    what, name = {
        UPDATE: ("the shrunken update", SHRUNK),
        POSTERIOR: ("the posterior", "posterior"),
        FIT: ("the unshrunken fit that the configuration asks for", layout.canonical.name),
    }[analysis.saved_part]
    sites = f", for each of {len(model.groups)} sites" if model.groups else ""
    text = f"recalibration.json holds {what} ({layout.title}){sites}."
    if analysis.cross_validation is None:
        return text
    if analysis.saved_part == FIT and analysis.config.update.firth:
        return f"{text} Cross-validation scored the fits without Firth's penalty."
    return text + _standing(analysis.cross_validation, name)


def _standing(validation: CrossValidation, name: str) -> str:
    if name in validation.failed:
        return " It could not be fitted in every fold, so it is fragile."
    if name not in validation.held_out:
        return ""
    text = f" For held-out subjects, it {held_out_effect(validation.difference(name))}."
    advised = validation.recommended
    if name == "posterior" or advised in (name, NO_UPDATE):
        return text
    if advised == SHRUNK:
        return f"{text} To follow the recommendation, set `update.method = 'shrunk'`."
    keys = f"`update.method = 'maximum_likelihood'` and `update.form = {advised!r}`"
    return f"{text} To follow the recommendation, set {keys}."
