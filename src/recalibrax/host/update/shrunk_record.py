"""The numbers that make up a shrunken update, and their summary in words."""

from dataclasses import dataclass

import numpy as np
from msgspec import UNSET

from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import note_lines, paragraph, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.equation import equation_caption, equation_lines
from recalibrax.host.update.record import (
    MOST_COLUMNS_SHOWN,
    MOST_SITES_SHOWN,
    CoefficientTable,
    Record,
    SavedSettings,
    Shapes,
    require_complete,
)


@dataclass(frozen=True, eq=False)
class SiteUpdates:
    labels: tuple[Label, ...]
    sizes: tuple[int, ...]  # 0 for a site with no figures of its own, whose values are those of the average site
    values: np.ndarray  # (G, P)


@dataclass(frozen=True, eq=False)
class UpdateRecord(Record):
    """Everything about a shrunken update but its subjects. These fields are the saved format: see docs/format.md."""

    form: str
    coding: Coding
    values: np.ndarray  # the free parameters; with groups, those of the average site
    groups: SiteUpdates | None
    scales: dict[str, float]
    adjusted: bool
    cohort: CohortSummary
    notes: tuple[Note, ...]
    settings: SavedSettings = UNSET

    def __post_init__(self) -> None:
        self._check_model()
        count = len(self.layout.ideal)
        arrays: Shapes = {"values": (self.values, (count,))}
        if (groups := self.groups) is not None:
            arrays["groups.values"] = groups.values, (len(set(groups.labels)), count)
            arrays["sizes"] = np.array(groups.sizes), (len(groups.labels),)
        require_complete(arrays, "a coefficient")

    def coefficient_table(self) -> CoefficientTable:
        return CoefficientTable(self.layout.names, self.values, self.layout.ideal)

    def site_table(self) -> tuple[list[str], list[list[str]]]:
        """The header and a row for each site with figures. Where all parameters do not fit, the cross terms go."""
        assert self.groups is not None
        count = len(self.layout.ideal)
        shown = self.layout.main_positions if count > MOST_COLUMNS_SHOWN else np.arange(count)
        return self._site_table(self.groups.labels, self.groups.sizes, self.groups.values, shown)

    def summary(self) -> str:
        reference, *destinations = self.coding.categories
        what = f"the risk of {destinations[0]}" if self.coding.single else f"all risks, against {reference!r}"
        caption = equation_caption(self.layout)
        if self.groups is not None:
            caption += " This is the update of the average site, and of a new one."
        caption += " The coefficients are shrunk toward no change, so judge the predictions with rx.assess instead."
        lines = [f"Shrunken update of {what} ({self.form} form)", *self.cohort.lines(self.coding), ""]
        lines += [f"  {line}" for line in equation_lines(self.layout, self.values)]
        lines += ["", paragraph(caption)]
        if self.groups is not None:
            header, rows = self.site_table()
            lines += ["", text_table(header, rows[:MOST_SITES_SHOWN])]
            if len(rows) > MOST_SITES_SHOWN:
                lines.append(f"  and {len(rows) - MOST_SITES_SHOWN:,} more")
        return "\n".join([*lines, *note_lines(self.notes)])
