"""What a form of the recalibration model must say about itself.

With K destinations, the updated log odds are a matrix of coefficients (K, F) times F features: the constant, the K
log-ratios, and the form's bends, which are any further functions of the log-ratios. Ideal calibration has the identity
on the log-ratios and 0 elsewhere. A form says which coefficients are free, and which move together.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

Settings = dict[str, np.ndarray]  # what a form learns from a cohort's predictions, such as knots


class Parameter(NamedTuple):
    """A free parameter. In a joint model, "slope" about the destinations (0, 1) is named "slope[relapse, death]"."""

    stem: str
    about: tuple[int, ...]
    entries: tuple[tuple[int, int], ...]  # the (destination, feature) of each coefficient that it is


class PriorPart(NamedTuple):
    """One kind of miscalibration in the adaptive prior: independent normals along `directions`, with one scale."""

    directions: np.ndarray  # (D, K, F); features left off the end count as 0
    median: Literal["intercept", "slope", "category", "cross"]  # the setting of the prior that sizes the scale


@dataclass(frozen=True)
class Form(ABC):
    """A form holds no data, so it can be a static argument of `jit`. What it learns travels as `Settings`."""

    name: ClassVar[str]
    description: ClassVar[str]  # completes "multinomial logistic regression, with ..."
    simpler: ClassVar[tuple[str, ...]] = ("intercept",)  # to suggest when there is no estimate, the simplest last

    # Every form has parameters.

    @abstractmethod
    def slopes(self, destinations: int) -> list[Parameter]:
        """The free parameters on the log-ratios, which are features 1 to K."""

    @abstractmethod
    def slope_shape(self, destinations: int) -> tuple[int, ...] | None:
        """The shape in which a user's prior gets those parameters; None if there are none."""

    def prior_parts(self, destinations: int) -> dict[str, PriorPart]:
        """The adaptive prior's parts by name. Together they must reach every parameter."""
        constant = np.eye(destinations + 1)[0]
        parts = {"intercept": PriorPart(contrasts(destinations)[:, :, None] * constant, "intercept")}
        if self.has_slope:
            parts["slope"] = PriorPart(np.eye(destinations, destinations + 1, 1)[None], "slope")
        return parts

    def title(self, destinations: int) -> str:
        """What a report calls it."""
        return f"{self.name} form"

    def own_slopes(self, slope: np.ndarray) -> np.ndarray:
        """From the slope (K, K), a number for each destination that is negative if its predictions run backwards."""
        return np.diag(slope)

    # A form that is not linear in the log-ratios overrides these too.

    def bend_count(self, destinations: int) -> int:
        """The number of features after the log-ratios."""
        return 0

    def bend_parameters(self, destinations: int) -> list[Parameter]:
        """The free parameters on those features, which are numbered from K + 1."""
        return []

    def bends(self, log_ratios: Any, settings: Settings | None) -> Any:
        """(bend_count, n) from log-ratios (K, n), for NumPy and JAX arrays alike.

        They enter the model as they are, so they should be centred, and about as spread out as a log-ratio.
        """
        return log_ratios[:0]

    def bend_names(self, log_ratios: Sequence[str], settings: Settings | None) -> list[str]:
        """How an equation writes each bend, given how it writes the log-ratios."""
        return []

    def learn(self, log_ratios: np.ndarray, weights: np.ndarray) -> Settings | None:
        """The settings for a cohort's log-ratios (K, n) and sampling weights (n,). They are saved with the model.

        Outcomes play no part, so the jackknife, the bootstrap and cross-validation may hold the settings fixed.
        """
        return None

    def settings_shapes(self, destinations: int) -> dict[str, tuple[int, ...]]:
        """What `learn` returns, against which a saved file is checked."""
        return {}

    def breaks(self, settings: Settings | None) -> Sequence[float] | None:
        """With one destination, the log-ratios between which the bends are smooth enough to interpolate.

        The bootstrap then works on a few nodes. None leaves it on the rows.
        """
        return () if self.is_linear else None

    # The rest follows.

    @property
    def has_slope(self) -> bool:
        """Whether any slope is free."""
        return bool(self.slopes(1))

    @property
    def is_linear(self) -> bool:
        """Whether an intercept and a slope say everything."""
        return not self.bend_count(1)

    def parameters(self, destinations: int) -> list[Parameter]:
        """All that are free, in the order of the parameter vector."""
        intercepts = [Parameter("intercept", (j,), ((j, 0),)) for j in range(destinations)]
        return intercepts + self.slopes(destinations) + self.bend_parameters(destinations)

    def basis(self, destinations: int) -> np.ndarray:
        """(K, F, P): 1 where each parameter sits among the coefficients."""
        parameters = self.parameters(destinations)
        basis = np.zeros((destinations, 1 + destinations + self.bend_count(destinations), len(parameters)))
        for position, parameter in enumerate(parameters):
            for destination, feature in parameter.entries:
                basis[destination, feature, position] = 1
        return basis

    def features(self, log_ratios: Any, settings: Settings | None, centre: Any = None) -> Any:
        """(F, n) from log-ratios (K, n). A `centre` (K,) is taken from the log-ratios, and leaves the bends alone."""
        xp = log_ratios.__array_namespace__()
        linear = log_ratios if centre is None else log_ratios - centre[:, None]
        return xp.concatenate([xp.ones_like(log_ratios[:1]), linear, self.bends(log_ratios, settings)])


def contrasts(destinations: int) -> np.ndarray:
    """(K + 1, K): the share of each category's log probability in each log odds."""
    unit = np.eye(destinations + 1)
    return unit[:, 1:] - unit[:, :1]
