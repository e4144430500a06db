"""Assessing predictions against a cohort."""

from collections.abc import Sequence
from typing import Any

from recalibrax.core.pseudo import LINKS
from recalibrax.host.assessment.pseudo import measure_by_pseudo_values
from recalibrax.host.assessment.result import Assessment, Assessments
from recalibrax.host.assessment.transition import each_category, lay_out
from recalibrax.host.assessment.weighted import measure
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Column, Label, Table
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import require_memory
from recalibrax.host.base.target import NONE
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed

_BYTES_PER_ROW = 400


def assess(
    p: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    level: float = 0.95,
    floor: float | None = None,
    categories: Sequence[Label] | None = None,
    structural: object = (),
    estimator: str = "weights",
    link: str = "logit",
) -> Any:
    """Measure how well the risks `p` of `event` fit the outcome: an `Assessment`, which maps each measure to an
    estimate.

    Given a column for every category and no `event`, it returns a mapping of category to assessment. Every interval
    includes the estimation of the censoring weights. `estimator="pseudo"` regresses Aalen-Johansen pseudo-values
    instead, with the "logit" or "cloglog" `link`, for the intercept, slope, calibration-in-the-large and curve.
    Risks from separate models, which sum above 1 in some rows, are each assessed as given, and "none" is left out.

    >>> assessment = assess([0.1] * 100 + [0.3] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
    >>> print(f"{assessment['calibration_in_the_large'].value:.4f} {assessment['observed_expected'].value:.2f}")
    -0.4534 0.70
    """
    check_choice("estimator", estimator, ("weights", "pseudo"))
    check_choice("link", link, LINKS)
    if estimator == "weights" and link != "logit":
        raise InputError(f"The {link} link is for estimator='pseudo'; the weighted estimator is a logistic model.")
    level, outcome = check_level(level), as_outcome(outcome)
    coded = read_predictions(
        p, outcome, event=event, categories=categories, structural=structural, floor=floor, allow_separate=True
    )
    assessments = assess_coded(coded, reweighed(outcome, coded), level, link if estimator == "pseudo" else None)
    return assessments[coded.coding.categories[1]] if coded.coding.single else assessments


def assess_coded(predictions: Predictions, outcome: Outcome, level: float, link: str | None = None) -> Assessments:
    split, assessments = each_category(predictions), {}
    if predictions.why_separate:
        del split[NONE]  # one minus the rest is no risk when the rest exceed 1
    require_memory(
        _BYTES_PER_ROW * outcome.size * (len(split) + 1),
        f"Assessing {len(split)} categories of {outcome.n:,} subjects",
        "Assess one at a time with `event=`.",
    )
    for label, single in split.items():
        prepared = lay_out(single, outcome, link or "logit", masked=bool(predictions.coding.structural))
        measured = measure(prepared) if link is None else measure_by_pseudo_values(prepared, link)
        assessments[label] = Assessment(prepared, measured, level, link)
    mirrored = len(predictions.probabilities) == len(split) == 2  # then two assessments make one set of checks
    return Assessments(assessments, alarm_share=2.0 if mirrored else 1.0)
