"""A posterior in the form that ArviZ takes."""

import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.extras import import_extra
from recalibrax.host.base.limits import require_memory
from recalibrax.host.base.storage import write_atomically
from recalibrax.host.base.terms import feature
from recalibrax.host.model.apply import summarise_draws
from recalibrax.host.model.layout import BEND
from recalibrax.host.posterior import checks
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.predict import by_group
from recalibrax.host.posterior.record import PosteriorRecord
from recalibrax.version import __version__

_BINS = 5
_CHECKS: tuple[checks.CheckKind, ...] = ("prior", "posterior")
_LEAST_CHANCE = 1e-300  # keeps a logarithm finite


def to_arviz(
    record: PosteriorRecord, data: PosteriorData | None, *, predictive: bool, log_likelihood: bool, seed: int
) -> Any:
    import arviz_base

    destinations = _coordinate(record.coding.categories[1:])
    coords: dict[str, Any] = {"destination": destinations, "log_ratio": destinations}
    dims = {"proportion": ["category", "bin"], "outcome": ["subject"]}
    if record.coding.single:
        own = {"intercept": [], "slope": [], BEND: ["term"]}
    else:
        own = {"intercept": ["destination"], "slope": ["destination", "log_ratio"], BEND: ["destination", "term"]}

    def variables(values: np.ndarray, prefix: str = "", leading: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
        found = {}
        for name in record.layout.parts:
            dims[prefix + name] = [*leading, *own[name]]
            found[prefix + name] = np.array(record.layout.arrange(name, values, spread=prefix == "spread_"))
        return found

    tree = {
        "posterior": variables(record.values) | {f"scale_{name}": part.copy() for name, part in record.scales.items()}
    }
    if (groups := record.groups) is not None:
        coords["group"] = _coordinate(groups.labels)
        tree["posterior"] |= variables(groups.values, "group_", ("group",))
        tree["posterior"] |= variables(groups.new, "new_group_") | variables(groups.spread, "spread_")
    if data is not None:
        tree["log_prior"] = {"prior": data.log_prior}
        if data.statistics:
            tree["sample_stats"] = data.statistics
        if log_likelihood:
            tree["log_likelihood"] = {"outcome": _pointwise(record, data)}
            coords["subject"] = np.flatnonzero(data.outcome.kept)
        for kind in _CHECKS if predictive else ():
            check = checks.predictive_check(record, data, kind, _BINS, seed)
            tree[f"{kind}_predictive"] = {"proportion": check.replicated[None]}
            tree["observed_data"] = {"proportion": check.observed}
            coords["category"] = _coordinate(check.categories)
        if predictive:
            tree["prior"] = variables(checks.prior_draws(record, data, seed)[0][None])
    about = {"inference_library": "recalibrax", "inference_library_version": __version__}
    about |= {"method": record.diagnostics.method, "prior": record.prior, "target": str(record.cohort.target)}
    about["reference"] = str(record.coding.categories[0])
    datatree = arviz_base.from_dict(
        tree,
        sample_dims=["chain", "draw"],
        coords=coords,
        dims=dims,
        attrs={"posterior": about},
        check_conventions=False,
    )
    return _for_installed_arviz(datatree)


def write_netcdf(exported: Any, path: str | os.PathLike[str]) -> None:
    import arviz_base

    import_extra("netCDF4", "netcdf", "Writing NetCDF")
    datatree = arviz_base.convert_to_datatree(exported)
    write_atomically({Path(path): bytes(datatree.to_netcdf(engine="netcdf4"))})


def _for_installed_arviz(datatree: Any) -> Any:
    """ArviZ 1 takes a DataTree. ArviZ 0, the last for Python 3.11, takes only its own InferenceData."""
    if not any(found.version.startswith("0.") for found in metadata.distributions(name="arviz")):
        return datatree
    import arviz

    return arviz.from_datatree(datatree)


def _coordinate(labels: tuple[Label, ...]) -> list[Any]:
    """NetCDF needs one type along a coordinate."""
    return list(labels) if {type(label) for label in labels} in ({int}, {float}) else [str(label) for label in labels]


def _pointwise(record: PosteriorRecord, data: PosteriorData) -> np.ndarray:
    """(chains, draws, subjects). Leaving one subject out by importance sampling needs a true likelihood."""
    if set(record.adjustment) != {"none"}:
        raise InputError(
            "Pointwise log-likelihoods and LOO hold only without censoring weights, sampling weights and clusters. "
            f"Use {feature('cross_validate')}, or with groups `performance()`."
        )
    kept = data.outcome.kept
    chains, draws, _ = record.values.shape
    what = f"The log-likelihood of {kept.sum():,} subjects under {chains * draws:,} draws"
    require_memory(40 * chains * draws * kept.sum(), what, f"Use {feature('cross_validate')}.")
    codes = None if data.groups is None else data.groups.codes[kept]
    category = data.coded.category[kept]
    probabilities = data.coded.probabilities[:, kept]
    pointwise = np.empty((chains * draws, len(category)))
    for code in np.unique(category):
        rows = category == code
        pointwise[:, rows] = by_group(
            record,
            probabilities[:, rows],
            None if codes is None else codes[rows],
            lambda matrices, part, code=code: summarise_draws(  # type: ignore[misc]
                record.layout, matrices, part, lambda updated: np.log(updated[:, code].clip(_LEAST_CHANCE))
            ),
        )[0]
    return pointwise.reshape(chains, draws, -1)
