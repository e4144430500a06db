"""Choosing and preparing the shortcut for a fit's replicates."""

import numpy as np

from recalibrax.core import anchor
from recalibrax.core.statistics import FromAnchor, OnNodes, Parameters, Shortcut
from recalibrax.host.base.runtime import compiled, padded_part, put
from recalibrax.host.bootstrap.panels import Probe, lay_out, plan_panels
from recalibrax.host.data.outcome import Outcome

_MOST_CURVATURE_COLUMNS = 320
_MOST_CURVATURE_BYTES = 2**27

_build_anchor = compiled(anchor.build, static_argnames="curved")


def shortcut_for(
    parameters: Parameters, outcome: Outcome, information: np.ndarray, covariance: np.ndarray
) -> Shortcut | None:
    """None under Firth's penalty, whose interpolation error has no cheap bound."""
    model, category, penalty, theta, report = parameters
    if penalty is not None:
        return None
    destinations, features = model.offset.shape
    if destinations == 1:
        probe = Probe.of(parameters, information, covariance)
        plan = plan_panels(model, category, outcome, lambda x: np.stack([np.ones_like(x), x]), [probe])
        [(panels, at_nodes)] = lay_out([plan], outcome.size)
        return OnNodes(panels, model._replace(features=at_nodes, possible=None), theta, report)
    rows = np.flatnonzero(outcome.total_weights > 0).astype(np.int32)
    size, columns = (
        padded_part(len(rows), outcome.size),
        destinations * (destinations + 1) * features * (features + 1) // 4,
    )
    curved = columns <= _MOST_CURVATURE_COLUMNS and 8 * columns * size <= _MOST_CURVATURE_BYTES
    filled = put(np.ones(len(rows), bool), size)
    return FromAnchor(
        _build_anchor(model, category, outcome.row_weights.known, theta, put(rows, size), filled, curved), report
    )
