"""The TOML configuration: its keys, and the checks that need no data."""

import re
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, field
from msgspec import inspect as types

from recalibrax.app.files.cells import MISSING
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.errors import InputError, listing, suggestion
from recalibrax.host.base.labels import Label, meaning, spelt_as, to_code, unify
from recalibrax.host.base.limits import MAX_CATEGORIES, MAX_REPLICATES, MAX_SEED

Labels = Label | list[Label]
Names = str | list[str]
Positive = Annotated[float, Meta(gt=0, lt=1e300)]
Risks = Annotated[dict[str, str], Meta(min_length=1, max_length=MAX_CATEGORIES)]  # label to column

_LABEL_KEYS = (
    "censored",
    "competing",
    "missing",
    "origin",
    "initial",
    "absorbing",
    "states",
    "reference",
    "structural",
)
_TO_DO = re.compile(r"""(?:[^#"']|"(?:[^"\\]|\\.)*"|'[^']*')*#.*\bTO DO\b""")  # in a comment, not in a value


class Section(msgspec.Struct, forbid_unknown_fields=True):
    """A table of the file. docs/configuration.md explains each key."""


class Data(Section):
    file: str
    sheet: str | None = None
    missing: Literal["error", "drop"] = "error"
    na: list[str] = field(default_factory=lambda: list(MISSING))
    id: str | None = None
    cluster: str | None = None
    sampling_weights: str | None = None
    ignore: Names = []


class Target(Section):
    kind: Literal["observed", "first_transition", "state_occupied"] | None = None
    horizon: Positive | None = None
    origin: Label | None = None
    landmark: float = 0.0
    time_unit: str | None = None


class Outcome(Section):
    column: str
    time: str | None = None
    complete: bool = False
    censored: Labels | None = None
    competing: Labels = []
    missing: Labels = []


class History(Section):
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


class Censoring(Section):
    model: Literal["by_risk", "kaplan_meier", "cox", "known"] = "by_risk"
    strata: Names = []
    covariates: Names = []
    categorical: Names = []
    weights: str | None = None
    by_state: bool = True


class Update(Section):
    method: Literal["shrunk", "maximum_likelihood"] | None = None
    groups: str | None = None
    form: Literal["intercept", "common", "diagonal", "full"] = "full"
    reference: Label | None = None
    structural: Labels = []
    floor: Annotated[float, Meta(gt=0, lt=0.5)] | None = None
    firth: bool = False

    def __post_init__(self) -> None:
        self.method = self.method or ("maximum_likelihood" if self.firth else "shrunk")


class Bootstrap(Section):
    replicates: Annotated[int, Meta(ge=0, le=MAX_REPLICATES)] = 2000
    scheme: Literal["multinomial", "poisson", "bayesian"] = "multinomial"
    interval: Literal["percentile", "bca"] = "percentile"
    measures: Names | None = None
    strata: Names = []


class CrossValidation(Section):
    folds: Annotated[int, Meta(ge=0, le=100)] = 10


class Holdout(Section):
    file: str
    sheet: str | None = None
    history: str | None = None


class Subgroups(Section):
    columns: Names = []


class Horizon(Section):
    horizon: Positive
    predictions: Risks


class Prior(Section):
    intercept: Positive = 1.0
    slope: Positive = 0.5
    cross: Positive = 0.25


class Posterior(Section):
    groups: str | None = None
    prior: Prior | None = None
    method: Literal["nuts", "laplace", "variational"] = "nuts"
    draws: Annotated[int, Meta(ge=50, le=10_000_000)] = 1000
    chains: Annotated[int, Meta(ge=1, le=1024)] = 4


class Config(Section):
    data: Data
    predictions: Risks
    title: str | None = None
    seed: Annotated[int, Meta(ge=0, le=MAX_SEED)] = 0
    level: Annotated[float, Meta(gt=0, lt=1)] = 0.95
    target: Target = field(default_factory=Target)
    outcome: Outcome | None = None
    history: History | None = None
    censoring: Censoring = field(default_factory=Censoring)
    update: Update = field(default_factory=Update)
    bootstrap: Bootstrap = field(default_factory=Bootstrap)
    cross_validation: CrossValidation = field(default_factory=CrossValidation)
    holdout: Holdout | None = None
    subgroups: Subgroups = field(default_factory=Subgroups)
    horizons: list[Horizon] = []
    posterior: Posterior | None = None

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
        history, holdout = self.history, self.holdout
        files = [self.data.file, history and history.file, holdout and holdout.file, holdout and holdout.history]
        return [file for file in files if isinstance(file, str)]


def as_list(value: Any) -> list[Any]:
    """A key that takes one value or several."""
    return [] if value is None else value if isinstance(value, list) else [value]


def labelled(columns: Mapping[str, str]) -> dict[Label, str]:
    """TOML's keys are always text, but a label may be a number."""
    by_label = {"none" if meaning(key) == "none" else to_code(key): column for key, column in columns.items()}
    if len(set(unify(list(columns), np.ones(len(columns))).labels)) < len(columns):
        raise InputError(f"[predictions] gives one label twice: {listing(columns)}.")
    return by_label


def to_do_lines(text: str) -> dict[int, str]:
    """The lines whose comment says TO DO, by number."""
    return {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if _TO_DO.match(line)}


def load_config(path: Path) -> Config:
    try:
        text = path.read_text("utf-8-sig")
        _refuse_to_do(text)
        raw = _parsed(text)
        _check_keys(raw, types.type_info(Config), "")
        config = msgspec.convert(raw, Config)
        _check_together(config)
        labelled(config.predictions)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8, as TOML must be. Save it in that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        line = f" The line is {lines[int(place[1]) - 1]!r:.80}." if place else ""
        hint = "Text needs straight quotation marks, and a Windows path single ones or forward slashes."
        raise InputError(f"{path} is not valid TOML: {error}.{line} {hint}") from None
    except (msgspec.ValidationError, InputError) as error:
        message = re.sub(r"^(.*) - at `\$\.(.*)`$", r"`\2`: \1.", str(error)).replace(" | null", "")
        raise InputError(f"In {path}, {message.replace('`object`', 'a table')}") from None
    return config


def _parsed(text: str) -> dict[str, Any]:
    """Labels keep their digits as written: TOML would read the code 410.10 as 410.1, and as a key, as a table."""
    raw, as_written = tomllib.loads(text), tomllib.loads(text, parse_float=str)
    for name, section in raw.items():
        if isinstance(section, dict):
            section |= {key: as_written[name][key] for key in section if key in _LABEL_KEYS}
    predictions = raw.get("predictions")
    for key, value in predictions.items() if isinstance(predictions, dict) else ():
        if isinstance(value, dict) and value:
            raise InputError(f'a label with a point in it needs quotation marks: "{key}.{next(iter(value))}" = ...')
    return raw


def _refuse_to_do(text: str) -> None:
    if left := to_do_lines(text):
        first, *others = left
        more = f" There are more in the lines {listing(others)}." if others else ""
        raise InputError(
            f"line {first} is still to be settled: {left[first]!r}. Answer it, and delete the TO DO.{more}"
        )


def _check_keys(value: Any, kind: types.Type, path: str) -> None:
    """Unknown keys and choices, with the nearest valid one. msgspec checks the rest."""
    for option in kind.types if isinstance(kind, types.UnionType) else [kind]:
        if isinstance(option, types.LiteralType):
            check_choice(path, value if isinstance(value, str) else repr(value), option.values)
        elif isinstance(option, types.ListType) and isinstance(value, list):
            for item in value:
                _check_keys(item, option.item_type, path)
        elif isinstance(option, types.StructType) and isinstance(value, dict):
            fields, prefix = {entry.name: entry for entry in option.fields}, f"{path}." if path else ""
            for key, inner in value.items():
                if key not in fields:
                    hint = _belongs(key) or suggestion(key, fields)
                    raise InputError(f"`{prefix}{key}` is not a key.{hint} The keys there are {listing(fields, 20)}.")
                _check_keys(inner, fields[key].type, prefix + key)
            for key, entry in fields.items():
                if entry.required and key not in value:
                    raise InputError(f"`{prefix}{key}` is needed.")


def _belongs(key: str) -> str:
    if key in ("title", "seed", "level"):
        return " It belongs at the top, above every section."
    homes = [
        f"[{name}]"
        for name, hint in typing.get_type_hints(Config).items()
        if any(key in getattr(kind, "__struct_fields__", ()) for kind in (hint, *typing.get_args(hint)))
    ]
    return f" It belongs under {' or '.join(homes)}." if homes else ""


def _check_together(config: Config) -> None:
    """A key that would have no effect is refused, since its author expected one."""
    target, censoring, history, kind = config.target, config.censoring, config.history, config.kind
    timed = kind != "observed"
    rules = {
        "give either [outcome] or [history], and not both.": (config.outcome is None) == (history is None),
        "with [history], `target.kind` must be 'first_transition' or 'state_occupied'.": history
        and kind in (None, "observed"),
        "with [history], `target.origin` must name the state that the predictions start from.": history
        and target.origin is None,
        "with [history], `data.id` must name the column that links the two files.": history and not config.data.id,
        f"[outcome] makes `target.kind` {kind!r}. Another kind needs a time, or a [history].": target.kind
        not in (None, kind),
        "`target.horizon` is needed: the time by which the risks are predicted.": timed and target.horizon is None,
        "`outcome.complete` states that no time is needed, so give it or `outcome.time`.": config.outcome
        and config.outcome.complete
        and timed,
        "`target.landmark` needs a [history].": target.landmark and not history,
        "[censoring], [[horizons]] and `outcome.censored` need `outcome.time`.": not timed
        and (censoring != Censoring() or config.horizons or (config.outcome and config.outcome.censored is not None)),
        "`censoring.covariates` and `censoring.model = 'cox'` go together.": bool(censoring.covariates)
        != (censoring.model == "cox"),
        "`censoring.weights` and `censoring.model = 'known'` go together.": bool(censoring.weights)
        != (censoring.model == "known"),
        "known censoring weights take no `censoring.strata`, and hold for one horizon only.": censoring.weights
        and (censoring.strata or config.horizons),
        "`censoring.categorical` may list only `censoring.covariates`.": set(as_list(censoring.categorical))
        - set(as_list(censoring.covariates)),
        "`history.initial` and `history.layout = 'start_stop'` go together.": history
        and (history.initial is not None) != (history.layout == "start_stop"),
        "`history.states` is for `history.layout = 'mstate'`.": history
        and history.states
        and history.layout != "mstate",
        "`update.firth` is for `update.method = 'maximum_likelihood'`.": config.update.firth
        and config.update.method == "shrunk",
        "`update.groups` is for the shrunken update. With [posterior], set `posterior.groups`.": config.update.groups
        and (config.update.method != "shrunk" or config.posterior),
        "`holdout.history` needs a [history].": config.holdout and config.holdout.history and not history,
        "`cross_validation.folds` must be 2 or more, or 0 to skip it.": config.cross_validation.folds == 1,
        "each of [[horizons]] needs the labels of [predictions].": any(
            set(map(config.label, other.predictions)) != set(labelled(config.predictions)) for other in config.horizons
        ),
        "each of [[horizons]] needs a `horizon` of its own.": len(
            {target.horizon, *(other.horizon for other in config.horizons)}
        )
        <= len(config.horizons),
    }
    for message, broken in rules.items():
        if broken:
            raise InputError(message)
