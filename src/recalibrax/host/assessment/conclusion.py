"""What one assessment shows, in plain words."""

from collections.abc import Sequence

from recalibrax.core.pseudo import Link
from recalibrax.core.status import Status
from recalibrax.host.assessment.explain import all_alike
from recalibrax.host.assessment.measured import Measured
from recalibrax.host.assessment.transition import EVENT, PreparedTransition
from recalibrax.host.model.design import Layout
from recalibrax.host.model.verdict import Fault, FaultName, conclusion, shift_bound

# The measure that shows each fault, and its ideal value.
SHOWN_BY: dict[FaultName, tuple[str, float]] = {"level": ("calibration_in_the_large", 0), "spread": ("slope", 1)}


def conclude(
    prepared: PreparedTransition, measured: Measured, faults: Sequence[Fault], link: Link, level: float
) -> str:
    sentences = [fault.sentence for fault in faults]
    if obstacle := _obstacle(prepared, measured):
        return " ".join([*sentences, obstacle])

    names = [fault.name for fault in faults]
    level_only = "line" in measured.failures
    if link == "logit":
        bound = None if "shape" in names else _shift_bound(prepared, measured, level, level_only)
        text = conclusion(sentences, level, bound, level_only=level_only)
    else:
        # How close the predictions are to ideal is judged in odds, which no other link estimates.
        text = " ".join(sentences) or "These data show no fault. The logit link can tell how large one might still be."
    return text + _near_misses(measured, names, level)


def _obstacle(prepared: PreparedTransition, measured: Measured) -> str | None:
    """Why no more than the faults can be said."""
    if prepared.rarest == 0:
        return (
            f"No calibration can be estimated, since {all_alike(prepared)}; the mean predicted risk is "
            f"{prepared.cohort.mean_predicted[EVENT]:.1%}."
        )
    if measured.failures.get("line") == Status.SEPARATED or "large" in measured.failures:
        return "The predictions separate the outcomes, so these data give no slope."
    return None


def _shift_bound(prepared: PreparedTransition, measured: Measured, level: float, level_only: bool) -> float | None:
    layout = Layout("intercept" if level_only else "full", prepared.predictions.coding)
    coefficients, uncertainty = measured.part("large" if level_only else "line")
    return shift_bound(layout, coefficients, uncertainty, level, prepared.x[None], prepared.outcome)


def _near_misses(measured: Measured, found: Sequence[FaultName], level: float) -> str:
    """A reader who sees an interval miss its ideal should learn why that is not called a fault."""
    missed = []
    for fault, (name, ideal) in SHOWN_BY.items():
        estimate = measured.estimate(name, level)
        if fault not in found and (estimate.lower > ideal or estimate.upper < ideal):
            missed.append(name.replace("_", "-"))
    if not missed:
        return ""
    names = " and of the ".join(missed)
    return f" The interval of the {names} misses its ideal, but among so many checks chance can do that."
