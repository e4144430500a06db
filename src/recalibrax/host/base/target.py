"""What a prediction is about."""

from dataclasses import dataclass, fields
from typing import Literal

from recalibrax.host.base.errors import InputError
from recalibrax.host.base.labels import Label, spelt_as

NONE = "none"  # the category of no transition

TargetKind = Literal["observed", "first_transition", "state_occupied"]


@dataclass(frozen=True)
class Target:
    """What a prediction is about. Every outcome has one, and an update refuses an outcome with another.

    Attributes:
        kind: "observed" for labels that are known for everyone, "first_transition" for the first event by the horizon,
            or "state_occupied" for the state at the horizon.
        horizon: The time that is predicted, on the data's own clock. Here and below, None means not stated.
        origin: The state that subjects are in when the prediction is made.
        landmark: The time at which it is made.
        time_unit: A label for the times, such as "months". Nothing is converted.

    Example:
        >>> print(Target("state_occupied", horizon=60, origin="well", landmark=12, time_unit="months"))
        state occupied at 60 months, from well, with the landmark at 12 months
    """

    kind: TargetKind
    horizon: float | None = None
    origin: Label | None = None
    landmark: float | None = None
    time_unit: str | None = None

    def __str__(self) -> str:
        what, when = {
            "observed": ("observed outcome", "at"),
            "first_transition": ("first transition", "by"),
            "state_occupied": ("state occupied", "at"),
        }[self.kind]
        parts = [what + ("" if self.horizon is None else f" {when} {self.time(self.horizon)}")]
        if self.origin is not None:
            parts.append(f"from {self.origin}")
        if self.landmark:
            parts.append(f"with the landmark at {self.time(self.landmark)}")
        return ", ".join(parts)

    def time(self, value: float) -> str:
        """A time in words, with the unit if there is one."""
        return f"{value:.12g} {self.time_unit}" if self.time_unit else f"time {value:.12g}"

    def require_same(self, other: "Target") -> None:
        """Refuse a target that contradicts this one. Fully observed labels may stand for either kind."""
        for field in fields(self):
            mine = getattr(self, field.name)
            theirs = getattr(other, field.name)
            if field.name == "landmark" and "observed" not in (self.kind, other.kind):
                mine, theirs = mine or 0, theirs or 0
            if field.name == "origin" and mine is not None and theirs is not None:
                theirs = spelt_as(theirs, [mine])
            unstated = (None, "observed") if field.name == "kind" else (None,)
            if mine != theirs and mine not in unstated and theirs not in unstated:
                raise InputError(
                    f"The targets differ in their {field.name.replace('_', ' ')}: the update is for the {self}, "
                    f"but this outcome is the {other}. Build the outcome for the same target."
                )
