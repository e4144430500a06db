"""The numbers that make up a shrunken update, and their summary in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recalibrax.core.forms import FORMS
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import note_lines, number, paragraph, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.file_format import require_shapes
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.design import Layout
from recalibrax.host.model.equation import equation_caption, equation_lines

_MOST_SITES_SHOWN = 30
_MOST_COLUMNS_SHOWN = 6


@dataclass(frozen=True, eq=False)
class SiteUpdates:
    labels: tuple[Label, ...]
    sizes: tuple[int, ...]  # 0 for a site with no figures of its own, whose values are those of the average site
    values: np.ndarray  # (G, P)


@dataclass(frozen=True, eq=False)
class UpdateRecord:
    """Everything about a shrunken update but its subjects. These fields are the saved format: see docs/format.md."""

    form: str
    coding: Coding
    values: np.ndarray  # the free parameters; with groups, those of the average site
    groups: SiteUpdates | None
    scales: dict[str, float]
    adjusted: bool
    cohort: CohortSummary
    notes: tuple[Note, ...]

    def __post_init__(self) -> None:
        check_choice("form", self.form, FORMS)
        self.cohort.require_categories(len(self.coding.categories))
        count = len(self.layout.ideal)
        arrays: dict[str, tuple[np.ndarray, tuple[int, ...]]] = {"values": (self.values, (count,))}
        if (groups := self.groups) is not None:
            arrays["groups.values"] = groups.values, (len(set(groups.labels)), count)
            arrays["sizes"] = np.array(groups.sizes), (len(groups.labels),)
        require_shapes(**arrays)
        if not all(np.isfinite(array).all() for array, _ in arrays.values()):
            raise ValueError("a coefficient is missing")

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.form, self.coding)

    def site_table(self) -> tuple[list[str], list[list[str]]]:
        """The header and a row for each site with figures. Where all parameters do not fit, the cross terms go."""
        assert self.groups is not None
        layout = self.layout
        shown = np.arange(len(layout.ideal))
        if len(shown) > _MOST_COLUMNS_SHOWN:
            shown = np.union1d(layout.positions("intercept"), np.flatnonzero(layout.ideal))
        sites = zip(self.groups.labels, self.groups.sizes, self.groups.values[:, shown], strict=True)
        rows = [[str(label), f"{size:,}", *map(number, values)] for label, size, values in sites if size]
        return ["group", "subjects", *(layout.names[index] for index in shown)], rows

    def summary(self) -> str:
        reference, *destinations = self.coding.categories
        what = f"the risk of {destinations[0]}" if self.coding.single else f"all risks, against {reference!r}"
        caption = equation_caption(self.layout)
        caption += "" if self.groups is None else " This is the update of the average site, and of a new one."
        caption += " The coefficients are shrunk toward no change, so judge the predictions with rx.assess instead."
        lines = [f"Shrunken update of {what} ({self.form} form)", *self.cohort.lines(self.coding), ""]
        lines += [f"  {line}" for line in equation_lines(self.layout, self.values)]
        lines += ["", paragraph(caption)]
        if self.groups is not None:
            header, rows = self.site_table()
            lines += ["", text_table(header, rows[:_MOST_SITES_SHOWN])]
            lines += [f"  and {len(rows) - _MOST_SITES_SHOWN:,} more"] * (len(rows) > _MOST_SITES_SHOWN)
        return "\n".join([*lines, *note_lines(self.notes)])
