"""What a prediction is about."""

from dataclasses import dataclass, fields
from typing import Literal

from recalibrax.host.base.errors import InputError
from recalibrax.host.base.labels import Label, spelt_as

NONE = "none"  # the category of no transition


@dataclass(frozen=True)
class Target:
    """The kind of outcome, the origin state, the landmark and the horizon. None means not stated."""

    kind: Literal["observed", "first_transition", "state_occupied"]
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
        return f"{value:.12g} {self.time_unit}" if self.time_unit else f"time {value:.12g}"

    def require_same(self, other: "Target") -> None:
        """Refuse a target that contradicts this one. Fully observed labels may stand for either kind."""
        for field in fields(self):
            mine, theirs = getattr(self, field.name), getattr(other, field.name)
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
