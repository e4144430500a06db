"""Words for the terms in the library's messages, for someone who has a configuration or options, and no Python.

Only the terms are worded, by kind and name; the sentences around them are never read. A term that has no words here
keeps Python's.
"""

import ast
import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from recalibrax.app.config import Config, as_list, labelled
from recalibrax.host.base.errors import InputError, Note, NotEstimableError
from recalibrax.host.base.labels import Label
from recalibrax.host.base.terms import Term, risk_name, worded

# Each argument's key in a configuration.
KEYS = {
    "level": "level",
    "seed": "seed",
    "subjects": "data.id",
    "cluster": "data.cluster",
    "sampling_weights": "data.sampling_weights",
    "ignore": "data.ignore",
    "time": "outcome.time",
    "complete": "outcome.complete",
    "censored": "outcome.censored",
    "competing": "outcome.competing",
    "missing": "outcome.missing",
    "absorbing": "history.absorbing",
    "initial": "history.initial",
    "states": "history.states",
    "horizon": "target.horizon",
    "landmark": "target.landmark",
    "origin": "target.origin",
    "censoring": "censoring.model",
    "covariates": "censoring.covariates",
    "by_state": "censoring.by_state",
    "KnownWeights": "censoring.weights",
    "form": "update.form",
    "groups": "update.groups",
    "reference": "update.reference",
    "structural": "update.structural",
    "floor": "update.floor",
    "firth": "update.firth",
    "replicates": "bootstrap.replicates",
    "scheme": "bootstrap.scheme",
    "measures": "bootstrap.measures",
    "strata": "bootstrap.strata",
    "folds": "cross_validation.folds",
    "by": "subgroups.columns",
    "prior": "posterior.prior",
    "method": "posterior.method",
    "draws": "posterior.draws",
    "chains": "posterior.chains",
}
_HISTORY_KEYS = {"censored": "history.censored", "competing": "history.competing"}
_SECTIONS_OF_LINES = ("data", "outcome", "history")  # where a refusal offers a line to paste

# Each feature, and each piece of advice that needs no value.
PHRASES = {
    "update": "the default `update.method`",
    "recalibrate": "`update.method = 'maximum_likelihood'`",
    "posterior": "a [posterior] section",
    "cross_validate": "[cross_validation]",
    "assess": "the report's Calibration section",
    "prior_sensitivity": "what another `posterior.prior` changes",
    "groups_of_risk": "in groups of predicted risk",
    "first_transition": "`outcome.time` and `target.horizon`",
    "observed": "an outcome with no time",
    "ByRisk": "`censoring.model = 'by_risk'`",
    "KaplanMeier": "`censoring.model = 'kaplan_meier'`",
    "Cox": "`censoring.model = 'cox'`",
    "censoring_strata": "`censoring.strata`",
    "drop_missing": '`missing = "drop"` under [data]',
    "complete": "set `complete = true` under [outcome]",
    "floor": "set `update.floor`",
    "or_structural": "; if a category is impossible there, declare it with `update.structural`",
    "one_risk": "with only its line in [predictions]",
    "label_columns": "give each label a column in [predictions]",
}

# The arguments that have an option, which is their name with hyphens.
ASSESS_OPTIONS = (
    *("sheet", "event", "time", "horizon", "censored", "competing", "missing", "complete", "ignore"),
    *("cluster", "sampling_weights", "floor", "level"),
)
_ASSESS_PHRASES = {
    "update": "recalibrax run",
    "recalibrate": "recalibrax run",
    "posterior": "recalibrax run with a [posterior] section",
    "cross_validate": "recalibrax run",
    "assess": "recalibrax assess",
    "ByRisk": "--censoring-model by_risk",
    "Cox": "recalibrax run and a Cox model in [censoring]",
    "first_transition": "--time and --horizon",
    "drop_missing": "--drop-missing",
    "complete": "pass --complete",
    "floor": "pass --floor",
    "or_structural": "",
}
APPLY_OPTIONS = {"sheet": "--sheet", "groups": "--group", "new_group": "--new-group"}
_APPLY_PHRASES = {"floor": "fit again with `update.floor`", "one_risk": "with only its column"}


@dataclass(frozen=True)
class ConfigWording:
    """Terms as the keys of a configuration, and `columns` for the arguments that were read from one."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=lambda: KEYS)

    def __call__(self, term: Term) -> str:
        if term.kind == "argument":
            words = self.argument(term.name)
        elif term.kind == "setting":
            words = self.setting(term.name, _value(term))
        else:
            words = self.phrase(term.name, _value(term))
        return term.python if words is None else words

    def argument(self, name: str) -> str | None:
        if column := self.columns.get(name):
            return f"column {column!r}"
        return self.setting(name)

    def setting(self, name: str, value: object = ...) -> str | None:
        """The key, or with a value, the line that does what the argument does.

        >>> print(ConfigWording().setting("censored", [0, "lost"]))
        `censored = [0, "lost"]` under [outcome]
        """
        if name == "predictions":
            return "[predictions]"
        if name == "event":
            return "its key in [predictions]" if value is ... else f"the key {toml(value)} in [predictions]"
        if (key := self.keys.get(name)) is None:
            return None
        if value is ...:
            return f"`{key}`"
        if value is None:  # TOML has no null
            return f"`{key} = []`"
        section, _, last = key.rpartition(".")
        if section in _SECTIONS_OF_LINES:
            return f"`{last} = {toml(value)}` under [{section}]"
        return f"`{key} = {repr(value) if isinstance(value, str) else toml(value)}`"

    def phrase(self, name: str, value: object = ...) -> str | None:
        if name == "remove_rows" and "missing" in self.keys:
            return f"set {self.setting('missing', value)} and {self.phrase('drop_missing')}"
        return PHRASES.get(name)

    def with_risks(self, columns: Mapping[Label, str]) -> Self:
        """With the predictions in these columns."""
        named = {risk_name(label): column for label, column in columns.items()}
        if len(columns) == 1:
            named["predictions"] = next(iter(columns.values()))
        return replace(self, columns={**self.columns, **named})

    def text(self, template: str) -> str:
        return worded(template, self)

    def note(self, note: Note) -> Note:
        return Note(note.code, self.text(note.template))

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.text(error.template)) from None
        except NotEstimableError as error:
            raise NotEstimableError(self.text(error.template)) from None


class AssessWording(ConfigWording):
    """Terms as the options of `assess`. What it has no option for is worded for `run`, which can do it."""

    def setting(self, name: str, value: object = ...) -> str | None:
        """The option, with its values if there are any.

        >>> print(AssessWording().setting("censored", [0, "lost to follow-up"]))
        --censored 0 'lost to follow-up'
        """
        if name == "form":  # an assessment suggests a form only as a way to do without the slope
            return "calibration-in-the-large alone"
        if name not in ASSESS_OPTIONS:
            return super().setting(name, value)
        option = f"--{name.replace('_', '-')}"
        if value is ... or name == "complete":
            return option
        if value is None:
            return f"{option} with no label"
        return shlex.join([option, *map(str, as_list(value))])

    def phrase(self, name: str, value: object = ...) -> str | None:
        return _ASSESS_PHRASES.get(name, super().phrase(name, value))


class ApplyWording(ConfigWording):
    """Terms as the options of `apply`. What the saved update fixes is worded for the `run` that would change it."""

    def setting(self, name: str, value: object = ...) -> str | None:
        if name == "predictions":
            return "the predictions"
        return APPLY_OPTIONS.get(name, super().setting(name, value))

    def phrase(self, name: str, value: object = ...) -> str | None:
        return _APPLY_PHRASES.get(name, super().phrase(name, value))


def wording_of(config: Config, kind: type[ConfigWording] = ConfigWording) -> ConfigWording:
    """The wording for this configuration's columns and sections."""
    keys = dict(KEYS)
    if config.history:
        keys |= _HISTORY_KEYS
        del keys["missing"]  # a history has no codes for a missing outcome
    if config.posterior:
        keys["groups"] = "posterior.groups"
    return kind(_columns(config), keys).with_risks(labelled(config.predictions))


def toml(value: object) -> str:
    """Text, numbers, truth values and lists of them, which TOML writes as JSON does."""
    return json.dumps(value, ensure_ascii=False)


def _columns(config: Config) -> dict[str, str | None]:
    columns = {
        "subjects": config.data.id,
        "cluster": config.data.cluster,
        "sampling_weights": config.data.sampling_weights,
        "KnownWeights": config.censoring.weights,
        "groups": config.sites,
    }
    if outcome := config.outcome:
        columns |= {"time": outcome.time, "event": outcome.column, "outcome": outcome.column}
    if history := config.history:
        columns |= {"id": history.id, "time": history.time, "state": history.state, "event": history.state}
        columns |= {"start": history.start, "stop": history.stop, "status": "status"}
    for name in as_list(config.censoring.covariates):
        columns[f"covariates[{name!r}]"] = name
    for name in as_list(config.censoring.strata) + as_list(config.bootstrap.strata):
        columns[f"strata[{name!r}]"] = name
    return columns


def _value(term: Term) -> object:
    return ast.literal_eval(term.value) if term.value else ...
