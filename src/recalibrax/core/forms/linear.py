"""The four forms that are linear in the log-ratios, from the simplest."""

from itertools import product

import numpy as np

from recalibrax.core.forms.base import Form, Parameter, PriorPart, contrasts


class Intercept(Form):
    name = "intercept"
    description = "an intercept for each outcome and the slopes fixed at 1"

    def slopes(self, destinations: int) -> list[Parameter]:
        return []

    def slope_shape(self, destinations: int) -> None:
        return None

    def title(self, destinations: int) -> str:
        return "intercept only" if destinations == 1 else "intercepts only"


class Common(Form):
    name = "common"
    description = "an intercept for each outcome and one common slope"

    def slopes(self, destinations: int) -> list[Parameter]:
        diagonal = tuple((j, 1 + j) for j in range(destinations))
        return [Parameter("slope", (), diagonal)]

    def slope_shape(self, destinations: int) -> tuple[int, ...]:
        return ()


class Diagonal(Form):
    name = "diagonal"
    description = "an intercept and a slope for each outcome"

    def slopes(self, destinations: int) -> list[Parameter]:
        return [Parameter("slope", (j,), ((j, 1 + j),)) for j in range(destinations)]

    def slope_shape(self, destinations: int) -> tuple[int, ...]:
        return (destinations,)

    def prior_parts(self, destinations: int) -> dict[str, PriorPart]:
        parts = super().prior_parts(destinations)
        if destinations > 1:
            each_alone = np.eye(destinations)[:, :, None] * parts["slope"].directions
            parts["category"] = PriorPart(each_alone, "category")
        return parts


class Full(Form):
    name = "full"
    description = "an intercept for each outcome and a slope for each pair of outcomes"
    simpler = ("diagonal", "common", "intercept")

    def slopes(self, destinations: int) -> list[Parameter]:
        return [Parameter("slope", (j, k), ((j, 1 + k),)) for j, k in product(range(destinations), repeat=2)]

    def slope_shape(self, destinations: int) -> tuple[int, ...]:
        return (destinations, destinations)

    def prior_parts(self, destinations: int) -> dict[str, PriorPart]:
        """The parts act on all K + 1 log probabilities, each less the row's mean. Only then are they turned into
        contrasts with the reference, so its choice changes nothing.
        """
        parts = super().prior_parts(destinations)
        if destinations > 1:
            shares = contrasts(destinations)
            centred = np.eye(destinations + 1) - 1 / (destinations + 1)  # each log probability in terms of the features
            centred[:, 0] = 0
            pairs = np.einsum("jk,lf->jlkf", shares, centred).reshape(-1, destinations, destinations + 1)
            parts["category"] = PriorPart(shares[:, :, None] * centred[:, None, :], "category")
            parts["cross"] = PriorPart(pairs, "cross")
        return parts

    def title(self, destinations: int) -> str:
        return "intercept and slope" if destinations == 1 else super().title(destinations)

    def own_slopes(self, slope: np.ndarray) -> np.ndarray:
        # One entry of a full matrix can be negative through collinearity alone; its trace cannot.
        return np.full(len(slope), np.trace(slope))
