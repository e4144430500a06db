"""Choosing and preparing the shortcut for a fit's replicates."""

import numpy as np

from recalibrax.core import anchor
from recalibrax.core.statistics import FromAnchor, OnNodes, Parameters, Shortcut
from recalibrax.host.base.runtime import compiled, padded_part, put
from recalibrax.host.bootstrap.panels import Probe, lay_out, plan_panels
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.layout import Layout

_MOST_CURVATURE_COLUMNS = 320
_MOST_CURVATURE_BYTES = 2**27

_build_anchor = compiled(anchor.build, static_argnames="curved")


def uses_nodes(layout: Layout) -> bool:
    """Whether the model is a smooth function of one number."""
    return layout.destinations == 1 and layout.definition.breaks(layout.settings) is not None


def shortcut_for(
    layout: Layout, parameters: Parameters, outcome: Outcome, information: np.ndarray, covariance: np.ndarray
) -> Shortcut | None:
    """None under Firth's penalty, whose interpolation error has no cheap bound."""
    if parameters.penalty is not None:
        return None
    if uses_nodes(layout):
        return _on_nodes(layout, parameters, outcome, Probe.of(parameters, information, covariance))
    return _from_anchor(parameters, outcome)


def _on_nodes(layout: Layout, parameters: Parameters, outcome: Outcome, probe: Probe) -> OnNodes:
    model = parameters.model
    centre = np.asarray(model.offset)[0, 0]

    def features(centred: np.ndarray) -> np.ndarray:
        bends = layout.definition.bends(centred[None] + centre, layout.settings)
        return np.vstack([np.ones_like(centred), centred, bends])

    breaks = np.asarray(layout.definition.breaks(layout.settings)) - centre
    plan = plan_panels(model, parameters.category, outcome, features, [probe], breaks.tolist())
    [(panels, at_nodes)] = lay_out([plan], outcome.size)
    return OnNodes(panels, model._replace(features=at_nodes, possible=None), parameters.theta, parameters.report)


def _from_anchor(parameters: Parameters, outcome: Outcome) -> FromAnchor:
    model, category, _, theta, report = parameters
    destinations, features = model.offset.shape
    rows = np.flatnonzero(outcome.total_weights > 0).astype(np.int32)
    size = padded_part(len(rows), outcome.size)
    columns = destinations * (destinations + 1) * features * (features + 1) // 4
    curved = columns <= _MOST_CURVATURE_COLUMNS and 8 * columns * size <= _MOST_CURVATURE_BYTES
    filled = put(np.ones(len(rows), bool), size)
    built = _build_anchor(model, category, outcome.row_weights.known, theta, put(rows, size), filled, curved)
    return FromAnchor(built, report)
