"""The keys of a configuration. `config_file` reads one, and `config_rules` checks that its keys agree."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, field

from recalibrax.app.files.cells import MISSING
from recalibrax.core.form_name import FormName
from recalibrax.host.base.errors import InputError, listing
from recalibrax.host.base.labels import Label, meaning, spelt_as, to_code, unify
from recalibrax.host.base.limits import MAX_CATEGORIES, MAX_REPLICATES, MAX_SEED
from recalibrax.host.base.target import NONE, TargetKind

Labels = Label | list[Label]
Names = str | list[str]
Positive = Annotated[float, Meta(gt=0, lt=1e300)]
Risks = Annotated[dict[str, str], Meta(min_length=1, max_length=MAX_CATEGORIES)]  # label to column


class ConfigSection(msgspec.Struct, forbid_unknown_fields=True):
    """A table of the file. docs/configuration.md explains each key."""


class DataSection(ConfigSection):
    file: str
    sheet: str | None = None
    missing: Literal["error", "drop"] = "error"
    na: list[str] = field(default_factory=lambda: list(MISSING))
    id: str | None = None
    cluster: str | None = None
    sampling_weights: str | None = None
    ignore: Names = []


class TargetSection(ConfigSection):
    kind: TargetKind | None = None
    horizon: Positive | None = None
    origin: Label | None = None
    landmark: float = 0.0
    time_unit: str | None = None


class OutcomeSection(ConfigSection):
    column: str
    time: str | None = None
    complete: bool = False
    censored: Labels | None = None
    competing: Labels = []
    missing: Labels = []


class HistorySection(ConfigSection):
    file: str
    sheet: str | None = None
    layout: Literal["states", "start_stop", "mstate"] = "states"
    id: str = "id"
    time: str = "time"
    state: str = "state"
    start: str = "start"
    stop: str = "stop"
    initial: Label | None = None
    states: list[Label] | None = None
    absorbing: Labels | None = None
    censored: Labels = "censored"
    competing: Labels = []


class CensoringSection(ConfigSection):
    model: Literal["by_risk", "kaplan_meier", "cox", "known"] = "by_risk"
    strata: Names = []
    covariates: Names = []
    categorical: Names = []
    weights: str | None = None
    by_state: bool = True


class UpdateSection(ConfigSection):
    method: Literal["shrunk", "maximum_likelihood"] | None = None
    groups: str | None = None
    form: FormName = "full"
    reference: Label | None = None
    structural: Labels = []
    floor: Annotated[float, Meta(gt=0, lt=0.5)] | None = None
    firth: bool = False

    def __post_init__(self) -> None:
        self.method = self.method or ("maximum_likelihood" if self.firth else "shrunk")


class BootstrapSection(ConfigSection):
    replicates: Annotated[int, Meta(ge=0, le=MAX_REPLICATES)] = 2000
    scheme: Literal["multinomial", "poisson", "bayesian"] = "multinomial"
    interval: Literal["percentile", "bca"] = "percentile"
    measures: Names | None = None
    strata: Names = []


class CrossValidationSection(ConfigSection):
    folds: Annotated[int, Meta(ge=0, le=100)] = 10


class HoldoutSection(ConfigSection):
    file: str
    sheet: str | None = None
    history: str | None = None


class SubgroupsSection(ConfigSection):
    columns: Names = []


class HorizonSection(ConfigSection):
    horizon: Positive
    predictions: Risks


class PriorSection(ConfigSection):
    intercept: Positive = 1.0
    slope: Positive = 0.5
    cross: Positive = 0.25


class PosteriorSection(ConfigSection):
    groups: str | None = None
    prior: PriorSection | None = None
    method: Literal["nuts", "laplace", "variational"] = "nuts"
    draws: Annotated[int, Meta(ge=50, le=10_000_000)] = 1000
    chains: Annotated[int, Meta(ge=1, le=1024)] = 4


class Config(ConfigSection):
    """The whole file."""

    data: DataSection
    predictions: Risks
    title: str | None = None
    seed: Annotated[int, Meta(ge=0, le=MAX_SEED)] = 0
    level: Annotated[float, Meta(gt=0, lt=1)] = 0.95
    target: TargetSection = field(default_factory=TargetSection)
    outcome: OutcomeSection | None = None
    history: HistorySection | None = None
    censoring: CensoringSection = field(default_factory=CensoringSection)
    update: UpdateSection = field(default_factory=UpdateSection)
    bootstrap: BootstrapSection = field(default_factory=BootstrapSection)
    cross_validation: CrossValidationSection = field(default_factory=CrossValidationSection)
    holdout: HoldoutSection | None = None
    subgroups: SubgroupsSection = field(default_factory=SubgroupsSection)
    horizons: list[HorizonSection] = []
    posterior: PosteriorSection | None = None

    @property
    def kind(self) -> str | None:
        """The kind of target, which only a history leaves open."""
        if self.outcome is None:
            return self.target.kind
        return "first_transition" if self.outcome.time else "observed"

    def label(self, value: object) -> Label:
        """A label from another key, spelt as [predictions] or the origin spells it."""
        predicted = list(labelled(self.predictions))
        origins = [spelt_as(to_code(origin), predicted) for origin in as_list(self.target.origin)]
        return spelt_as(to_code(value), [*predicted, *origins])

    @property
    def sites(self) -> str | None:
        """The column of sites, if the update that is saved has any."""
        return self.posterior.groups if self.posterior else self.update.groups

    @property
    def files(self) -> list[str]:
        """Every file that is read, as it is written."""
        files = [self.data.file]
        if self.history:
            files.append(self.history.file)
        if self.holdout:
            files += [self.holdout.file, *as_list(self.holdout.history)]
        return files


def as_list(value: Any) -> list[Any]:
    """A key that takes one value or several."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def labelled(columns: Mapping[str, str]) -> dict[Label, str]:
    """TOML's keys are always text, but a label may be a number."""
    by_label = {NONE if meaning(key) == NONE else to_code(key): column for key, column in columns.items()}
    if len(set(unify(list(columns), np.ones(len(columns))).labels)) < len(columns):
        raise InputError(f"[predictions] gives one label twice: {listing(columns)}.")
    return by_label
