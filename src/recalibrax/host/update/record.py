"""What the saved records of a fit, a shrunken update and a posterior have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import UNSET, UnsetType

from recalibrax.core.forms import FORMS, Settings
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import data_frame, number, span
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.file_format import require_shapes
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

MOST_SITES_SHOWN = 30
MOST_COLUMNS_SHOWN = 6

SavedSettings = Settings | UnsetType  # a form that learns nothing leaves the field out of the file
Shapes = dict[str, tuple[np.ndarray, tuple[int, ...]]]  # arrays by name, each with the shape that it must have


@dataclass(frozen=True, eq=False)
class CoefficientTable:
    """The P free parameters of an update beside their ideal values, from its `coefficient_table`.

    Attributes:
        names: The parameters' names.
        values: Their values (P,).
        ideal: The values (P,) that would change no prediction.
        estimate: The values with their errors and intervals; None for a shrunken update, which has none.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> table = rx.recalibrate(risk, died).coefficient_table()
        >>> table.names, table.ideal.tolist()
        (('intercept', 'slope'), [0.0, 1.0])
    """

    names: tuple[str, ...]
    values: np.ndarray
    ideal: np.ndarray
    estimate: Estimate | None = None

    def columns(self, *headings: str) -> dict[str, list[str]]:
        """As text, under the `headings` of the name, value and ideal, and of the error and interval if any."""
        cells = [list(self.names), [*map(number, self.values)], [f"{value:g}" for value in self.ideal]]
        if self.estimate is not None:
            cells.append([*map(number, self.estimate.se)])
            cells.append([*map(span, self.estimate.lower, self.estimate.upper)])
        return dict(zip(headings, cells, strict=True))

    def to_frame(self) -> "pd.DataFrame":
        """As a pandas frame with a row for each parameter."""
        if self.estimate is None:
            return data_frame({"measure": self.names, "value": self.values, "ideal": self.ideal})
        return data_frame({"measure": self.names, **self.estimate._asdict()})


class Record:
    """Each dataclass below this lists these fields among its own, in the order of its file."""

    form: str
    coding: Coding
    cohort: CohortSummary
    settings: SavedSettings

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.form, self.coding, None if self.settings is UNSET else self.settings)

    def _check_model(self) -> None:
        """For `__post_init__`, where msgspec reports a ValueError as a fault in the file."""
        check_choice("form", self.form, FORMS)
        self.cohort.require_categories(len(self.coding.categories))
        settings = self.layout.settings or {}
        shapes = self.layout.definition.settings_shapes(self.layout.destinations)
        if settings.keys() != shapes.keys():
            raise ValueError(f"the {self.form} form has the settings {list(shapes)}, not {list(settings)}")
        require_complete({name: (settings[name], shape) for name, shape in shapes.items()}, "a setting")

    def _site_table(
        self, labels: Sequence[Label], sizes: Sequence[int], values: np.ndarray, shown: np.ndarray
    ) -> tuple[list[str], list[list[str]]]:
        """The header, and a row of the `shown` columns of `values` (G, P) for each site that has figures."""
        sites = zip(labels, sizes, values[:, shown], strict=True)
        rows = [[str(label), f"{size:,}", *map(number, row)] for label, size, row in sites if size]
        return ["group", "subjects", *(self.layout.names[position] for position in shown)], rows


def saved_settings(layout: Layout) -> SavedSettings:
    return UNSET if layout.settings is None else layout.settings


def require_complete(arrays: Shapes, what: str) -> None:
    """Every array has its shape and only finite values."""
    require_shapes(**arrays)
    if not all(np.isfinite(array).all() for array, _ in arrays.values()):
        raise ValueError(f"{what} is missing")
