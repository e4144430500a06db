"""Assessing predictions against a cohort."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypedDict, Unpack, get_args, overload

from numpy.typing import ArrayLike

from recalibrax.core.pseudo import LINKS, Link
from recalibrax.host.assessment.pseudo import measure_by_pseudo_values
from recalibrax.host.assessment.result import Assessment, Assessments, Estimator
from recalibrax.host.assessment.transition import EVENT, each_category, lay_out
from recalibrax.host.assessment.weighted import measure
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Column, Label, Table
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import require_memory
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import setting
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed

_BYTES_PER_ROW = 400


class _Frame(Protocol):
    @property
    def columns(self) -> Iterable[Any]: ...


class _Options(TypedDict, total=False):
    """The arguments of `assess` that do not bear on the type of its result."""

    level: float
    floor: float | None
    structural: object
    estimator: Estimator
    link: Link


@overload
def assess(
    p: Table,
    outcome: Outcome | Column,
    *,
    event: Label,
    categories: Sequence[Label] | None = None,
    **options: Unpack[_Options],
) -> Assessment: ...


@overload
def assess(
    p: Table,
    outcome: Outcome | Column,
    *,
    event: None = None,
    categories: Sequence[Label],
    **options: Unpack[_Options],
) -> Assessments: ...


@overload
def assess(
    p: Mapping[Any, Column] | _Frame,
    outcome: Outcome | Column,
    *,
    event: None = None,
    categories: None = None,
    **options: Unpack[_Options],
) -> Assessments: ...


@overload
def assess(
    p: ArrayLike, outcome: Outcome | Column, *, event: None = None, categories: None = None, **options: Unpack[_Options]
) -> Assessment: ...


def assess(
    p: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    level: float = 0.95,
    floor: float | None = None,
    categories: Sequence[Label] | None = None,
    structural: object = (),
    estimator: Estimator = "weights",
    link: Link = "logit",
) -> Assessment | Assessments:
    """Measure how well predicted risks fit what happened in a cohort, allowing for censoring and competing events.

    It estimates the calibration line (Cox 1958), a smooth calibration curve and its distance from the diagonal, the
    Brier score and the AUC. Every interval includes the estimation of the censoring model.

    Args:
        p: The risks of one event (n,); or a mapping or frame of category to column, or a matrix (n, K + 1). Risks
            from separate models, which sum above 1 in some rows, are each assessed as given, and "none" is left out.
        outcome: An `Outcome`, or a column of labels (n,) that are all known.
        event: The label to assess. With one column it may be left out if the only event is 1 or True.
        level: The confidence level of the intervals. The verdict raises a false alarm at most 1 - `level` of the time.
        floor: Smaller predictions are raised to this.
        categories: The labels of a matrix's columns.
        structural: The categories that may be exactly 0 in some rows.
        estimator: "weights" gives subjects of known status the inverse of their chance of staying uncensored.
            "pseudo" regresses Aalen-Johansen pseudo-values (Andersen, Klein and Rosthøj 2003), for the line,
            calibration-in-the-large and the curve only.
        link: The scale of the line and the curve. "cloglog" needs pseudo-values.

    Returns:
        For one column or an `event`, an `Assessment`: print it, read its `verdict()`, or index it by measure for an
        `Estimate`. Otherwise `Assessments`, which maps each category to one.

    Raises:
        InputError: If the input cannot be used. A measure that does not exist is NaN with a note, and no error.

    Example:
        >>> assessment = assess([0.1] * 100 + [0.3] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> print(f"{assessment['calibration_in_the_large'].value:.4f} {assessment['observed_expected'].value:.2f}")
        -0.4534 0.70
    """
    check_choice("estimator", estimator, get_args(Estimator))
    check_choice("link", link, LINKS)
    if estimator == "weights" and link != "logit":
        raise InputError(
            f"The {link} link is for {setting('estimator', 'pseudo')}; the weighted estimator is a logistic model."
        )
    level = check_level(level)
    outcome = as_outcome(outcome)
    coded = read_predictions(
        p, outcome, event=event, categories=categories, structural=structural, floor=floor, allow_separate=True
    )
    assessments = assess_coded(coded, reweighed(outcome, coded), level, estimator, link)
    return assessments[coded.coding.categories[EVENT]] if coded.coding.single else assessments


def assess_coded(
    predictions: Predictions, outcome: Outcome, level: float, estimator: Estimator = "weights", link: Link = "logit"
) -> Assessments:
    """`outcome` already has the censoring model for these predictions."""
    singles = each_category(predictions)
    if predictions.why_separate:
        del singles[NONE]  # one minus the rest is no risk when the rest exceed 1
    require_memory(
        _BYTES_PER_ROW * outcome.size * (len(singles) + 1),
        f"Assessing {len(singles)} categories of {outcome.n:,} subjects",
        f"Assess one at a time with {setting('event')}.",
    )
    assessments = {}
    for label, single in singles.items():
        prepared = lay_out(single, outcome, link, masked=bool(predictions.coding.structural))
        measured = measure_by_pseudo_values(prepared, link) if estimator == "pseudo" else measure(prepared)
        assessments[label] = Assessment(prepared, measured, level, estimator, link)
    mirrored = len(predictions.probabilities) == len(singles) == 2  # then two assessments make one set of checks
    return Assessments(assessments, alarm_share=2.0 if mirrored else 1.0)
