"""Columns of risks: their range, and the rules for zeros and sums."""

from typing import Protocol

import numpy as np

from recalibrax.host.base.columns import Column, ColumnReader
from recalibrax.host.base.errors import InputError, Note, listing, plural, refuse_rows
from recalibrax.host.base.labels import Label
from recalibrax.host.base.rounding import overshoot_allowance, sum_allowance
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import advice, argument

PREDICTIONS = argument("predictions")
_ONE_RISK = advice("one_risk", "naming it with `event=`")
NO_JOINT_UPDATE = (
    "That leaves no chance of no transition, as risks from separate models (Fine-Gray) can, so there is no joint "
    f"update. Update one risk at a time, {_ONE_RISK}, or scale those rows to a sum below 1."
)

_PASS_FLOOR = advice("floor", "pass `floor=`")
_OR_STRUCTURAL = advice("or_structural", "; if a category is impossible there, declare it with `structural=`")

_EVERY_ROW = slice(None)
_NOTED_MISS = 1e-9  # a smaller miss of a sum of 1 is only floating-point or file precision
_NEARLY_CERTAIN = 1 - 1e-6  # above this, 1 - p has lost digits that matter
NO_REMAINDER = 1e-5  # columns whose sum is this near 1 leave nothing for another category


class RiskRules(Protocol):
    """What the rules for zeros and sums need to know of a `Coding`."""

    @property
    def categories(self) -> tuple[Label, ...]: ...

    @property
    def listed(self) -> tuple[Label, ...]: ...

    @property
    def dropped(self) -> tuple[Label, ...]: ...

    @property
    def structural_codes(self) -> tuple[int, ...]: ...

    @property
    def single(self) -> bool: ...

    @property
    def derives_none(self) -> bool: ...

    @property
    def floor(self) -> float | None: ...


def read_risks(rows: ColumnReader, name: str, column: Column) -> np.ndarray:
    risks = rows.numbers(name, column)
    slack = overshoot_allowance(rows.array(name, column).dtype)
    outside = (risks < -slack) | (risks > 1 + slack)
    in_percent = risks.min() >= 0 and risks.max() <= 100
    remedy = "If these are percentages, divide by 100." if in_percent else "Give probabilities, not log odds or scores."
    refuse_rows(
        outside,
        f"{argument(name)} must lie between 0 and 1, but is {risks[outside.argmax()]:g} and the like in <rows>. "
        f"{remedy}",
    )
    return risks.clip(0, 1)


def remainder(risks: dict[Label, np.ndarray]) -> np.ndarray:
    """One minus the rest. A sum above 1 is left for the check on sums to judge."""
    rest = 1 - np.sum(list(risks.values()), axis=0)
    return np.where(rest > 4 * np.finfo(float).eps, rest, 0)


def complement(risk: np.ndarray, others: list[Column]) -> np.ndarray:
    """1 - `risk`. Near certainty that rounds away, so it is the sum of the `others` if they make up the rest."""
    nearly_certain = risk > _NEARLY_CERTAIN
    if not others or not nearly_certain.any():
        return 1 - risk
    try:
        rest = np.sum([read_risks(ColumnReader(len(risk)), "predictions", column) for column in others], axis=0)
    except InputError:  # they need not be risks
        return 1 - risk
    make_up_the_rest = np.abs(risk + rest - 1).max() <= NO_REMAINDER
    return np.where(nearly_certain & make_up_the_rest, rest, 1 - risk)


def allowed_miss(coding: RiskRules, probabilities: np.ndarray) -> float:
    """How far from 1 rounding explains a sum. A risk that is one minus the rest says nothing about rounding."""
    given = [label != NONE or not coding.derives_none for label in coding.categories]
    return sum_allowance(probabilities[given].ravel(), len(probabilities) + len(coding.dropped))


def coherent(
    coding: RiskRules, probabilities: np.ndarray, kept: np.ndarray | slice = _EVERY_ROW
) -> tuple[np.ndarray, list[Note]]:
    """Probabilities (K + 1, n) that sum to 1, and are 0 only where that is structural."""
    notes = []
    miss = np.abs(probabilities.sum(0) - 1)
    if miss.max() > _NOTED_MISS:
        allowed = allowed_miss(coding, probabilities[:, kept])
        total = probabilities[:, (miss > allowed).argmax()].sum()
        if coding.derives_none and total > 1:
            problem = f"The risks of {listing(coding.listed)} sum to {total:.6g} and the like in <rows>."
            refuse_rows(miss > allowed, f"{problem} {NO_JOINT_UPDATE}")
        refuse_rows(
            miss > allowed,
            f"{PREDICTIONS} must sum to 1 in each row, but sum to {total:.6g} and the like in <rows>, which is more "
            f"than rounding explains ({allowed:.2g}). Check that there is one column for each of the mutually "
            "exclusive categories.",
        )
        message = (
            f"{plural(int((miss > _NOTED_MISS).sum()), 'row')} missed a sum of 1 by rounding, by up to "
            f"{miss.max():.2g}, and were renormalised."
        )
        notes.append(Note("renormalised", message))
        probabilities = probabilities / probabilities.sum(0)
    impossible = (probabilities == 0) & np.isin(np.arange(len(probabilities)), coding.structural_codes)[:, None]
    if coding.floor is not None:
        if coding.floor * len(probabilities) >= 1:
            raise InputError(
                f"{argument('floor')} must be below 1 / {len(probabilities)}, one over the number of categories, not "
                f"{coding.floor:g}."
            )
        raised = (probabilities < coding.floor) & ~impossible
        probabilities = np.where(raised, coding.floor, probabilities)
        probabilities /= probabilities.sum(0)
        message = (
            f"Predictions below the floor of {coding.floor:g} were raised to it in "
            f"{plural(int(raised.any(0).sum()), 'row')}. Report the floor."
        )
        notes.append(Note("floor", message))
    for code, zero in enumerate((probabilities == 0) & ~impossible):
        label = coding.categories[code]
        what = f"{PREDICTIONS} is exactly {1 - code}" if coding.single else f"The prediction for {label!r} is exactly 0"
        if label == NONE and coding.derives_none:
            what += (
                f" (it is one minus the columns {listing(coding.listed)}; name the column of no transition {NONE!r})"
            )
        refuse_rows(
            zero,
            f"{what} in <rows>, where log odds do not exist. If that is rounding, {_PASS_FLOOR} (such as 1e-6)"
            f"{_OR_STRUCTURAL}.",
        )
    return probabilities, notes
