"""What a fit and a posterior have in common."""

from typing import Any

from recalibrax.host.columns import Label
from recalibrax.host.display import Readable
from recalibrax.host.errors import Note
from recalibrax.host.target import Target


class Recorded(Readable):
    """An update, whose `record` holds all that is saved."""

    record: Any

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the free parameters: the intercepts, then the slopes by row."""
        return self.record.layout.names

    @property
    def reference(self) -> Label:
        return self.record.coding.categories[0]

    @property
    def destinations(self) -> tuple[Label, ...]:
        return self.record.coding.categories[1:]

    @property
    def form(self) -> str:
        return self.record.form

    @property
    def level(self) -> float:
        return self.record.level

    @property
    def floor(self) -> float | None:
        return self.record.coding.floor

    @property
    def target(self) -> Target:
        return self.record.cohort.target

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.record.notes
