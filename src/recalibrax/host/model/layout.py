"""Between the vector of free parameters and the named, shaped coefficients that users see."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from recalibrax.core import forms
from recalibrax.core.forms import Form, Parameter, Settings
from recalibrax.host.base.checks import check_choice
from recalibrax.host.data.predictions import Coding

NAMES = ("intercept", "slope")  # the parts that every form has
BEND = "bend"  # the coefficients of any features after the log-ratios


@dataclass(frozen=True)
class Layout:
    """A form, by its name, for the categories of a `coding` and with the `settings` that it learned."""

    form: str
    coding: Coding
    settings: Settings | None = field(default=None, compare=False)

    @property
    def definition(self) -> Form:
        return forms.FORMS[self.form]

    @property
    def destinations(self) -> int:
        return len(self.coding.categories) - 1

    @property
    def canonical(self) -> Form:
        """The form that stands for all those that are this same model."""
        return forms.canonical(self.definition, self.destinations)

    @property
    def title(self) -> str:
        """What a report calls the model, such as "intercept and slope" or "diagonal form"."""
        return self.canonical.title(self.destinations)

    @property
    def is_usual(self) -> bool:
        """Whether this is one column with an intercept and a slope, a model that needs no naming."""
        return self.coding.single and self.definition.is_linear and self.definition.has_slope

    @cached_property
    def basis(self) -> np.ndarray:
        """(K, F, P): where each parameter sits among the coefficients."""
        return self.definition.basis(self.destinations)

    @cached_property
    def ideal_matrix(self) -> np.ndarray:
        """The coefficients (K, F) that change nothing."""
        destinations, features, _ = self.basis.shape
        return np.eye(destinations, features, 1)

    @cached_property
    def ideal(self) -> np.ndarray:
        """The parameters (P,) that change nothing."""
        return self.vector(self.ideal_matrix)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the free parameters."""
        return tuple(map(self._name, self.definition.parameters(self.destinations)))

    @property
    def parts(self) -> tuple[str, ...]:
        """The names that `positions` and `arrange` take."""
        return NAMES if self.definition.is_linear else (*NAMES, BEND)

    @property
    def sole_slope(self) -> int | None:
        """The position of the slope, if one number says how extreme the predictions are."""
        slopes = self.positions("slope")
        return int(slopes[0]) if len(slopes) == 1 and self.definition.is_linear else None

    @property
    def main_positions(self) -> np.ndarray:
        """Those of the intercepts and of the slope's diagonal."""
        return np.union1d(self.positions("intercept"), np.flatnonzero(self.ideal))

    def positions(self, name: str) -> np.ndarray:
        """Where the free entries of one of the `parts` are in the vector."""
        return np.flatnonzero(self.basis[:, self.columns(name)].any((0, 1)))

    def columns(self, name: str) -> slice:
        """Where one of the `parts` is among the features."""
        check_choice("name", name, self.parts)
        first_bend = 1 + self.destinations
        return {"intercept": slice(0, 1), "slope": slice(1, first_bend), BEND: slice(first_bend, None)}[name]

    def features(self, log_ratios: np.ndarray) -> np.ndarray:
        """(F, n) from (K, n): what the `matrices` multiply."""
        return self.definition.features(log_ratios, self.settings)

    def vector(self, matrix: np.ndarray) -> np.ndarray:
        """The parameters (P,) nearest to the coefficients (K, F)."""
        return np.einsum("kf,kfp->p", matrix, self.basis) / self.basis.sum((0, 1))

    def matrices(self, vector: np.ndarray, *, spread: bool = False) -> np.ndarray:
        """(..., K, F) from (..., P). Fixed entries hold their values, or 0 for a `spread`."""
        return self._entries(vector, slice(None), spread)

    def arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        """One of the `parts`, from (..., P).

        The intercept is (..., K), the slope (..., K, K) and the bend (..., K, bends). One column has no axes for K.
        """
        part = self._entries(vector, self.columns(name), spread)
        if not self.coding.single:
            return part[..., 0] if name == "intercept" else part
        return part[..., 0, :] if name == BEND else part[..., 0, 0][()]

    def _entries(self, vector: np.ndarray, columns: slice, spread: bool) -> np.ndarray:
        basis = self.basis[:, columns]
        fixed = 0.0 if spread else self.ideal_matrix[:, columns]
        return np.where(basis.any(2), vector[..., basis.argmax(2)], fixed)

    def _name(self, parameter: Parameter) -> str:
        if self.coding.single or not parameter.about:
            return parameter.stem
        labels = ", ".join(str(self.coding.categories[1 + destination]) for destination in parameter.about)
        return f"{parameter.stem}[{labels}]"
