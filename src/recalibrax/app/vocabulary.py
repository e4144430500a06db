"""The library's messages name Python arguments. These are the same messages for someone who has none."""

import ast
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from recalibrax.app.config import Config, as_list, labelled
from recalibrax.host.base.errors import InputError, Note, NotEstimableError
from recalibrax.host.base.labels import Label

IN_A_CONFIGURATION = {
    "`censored=None`": "`outcome.censored = []`",
    "`censored=`": "`outcome.censored`",
    "`competing=`": "`outcome.competing`",
    "`time=`": "`outcome.time`",
    "pass `floor=`": "set `update.floor`",
    "`floor=`": "`update.floor`",
    "`structural=`": "`update.structural`",
    "`reference=`": "`update.reference`",
    "with `event=`": "as its key in [predictions]",
    "naming it with `event=`": "with only its line in [predictions]",
    "rename the column": "set `complete = true` under [outcome]",
    "firth=True": "`update.firth = true`",
    "form='intercept'": "`update.form = 'intercept'`",
    "form='diagonal'": "`update.form = 'diagonal'`",
    "(rx.posterior)": "(a [posterior] section)",
    "rx.posterior": "[posterior]",
    "(rx.update)": "(the default `update.method`)",
    "the default, rx.ByRisk()": "the default, `censoring.model = 'by_risk'`",
    "rx.cross_validate": "[cross_validation]",
    "rx.recalibrate with firth=True": "`update.firth = true`",
    "Use rx.Cox with": "Use a Cox model in [censoring], with",
    "by `groups` instead": "in groups of predicted risk instead",
    "method='nuts'": "`posterior.method = 'nuts'`",
    "`draws`": "`posterior.draws`",
    "`folds`": "`cross_validation.folds`",
    "See `prior_sensitivity()`": "Try another `posterior.prior`",
    "rx.KaplanMeier with strata": "`censoring.strata` alone",
    "rx.first_transition(time, event, horizon=...)": "`outcome.time` and `target.horizon`",
    "`observed` is for": "an outcome with no time is for",
    "name each column after its label": "give each label a column in [predictions]",
    "`predictions` must sum": "The predictions must sum",
}
ON_THE_COMMAND_LINE = {
    "`censored=None`": "--censored with no label",
    "`censored=`": "--censored",
    "`competing=`": "--competing",
    "`time=`": "--time",
    "`observed` is for": "an outcome with no time is for",
    "rename the column": "pass --complete",
    "`floor=`": "--floor",
    "`floor`": "--floor",
    "`event=`": "--event",
    "`level`": "--level",
    "`horizon`": "--horizon",
    "; if a category is impossible there, declare it with `structural=`": "",
    "rx.first_transition(time, event, horizon=...)": "--time and --horizon",
    "`data.missing = 'drop'`": "--drop-missing",
    "rx.recalibrate with firth=True": "recalibrax run, with `update.firth = true`",
    "Use rx.Cox with": "Use recalibrax run and a Cox model in [censoring], with",
    "by `groups` instead": "in groups of predicted risk instead",
    "form='intercept'": "calibration-in-the-large alone",
    "rx.posterior": "[posterior], with recalibrax run",
    "(rx.update)": "(which recalibrax run saves)",
}
_WITH_A_HISTORY = {"`censored=`": "`history.censored`", "`competing=`": "`history.competing`"}

_SETTING = re.compile(r"`(censored|competing|absorbing|event|time|complete|cluster|ignore)=(?!None`)([^`]+)`")
_REMOVAL = re.compile(r"remove the rows that hold (\[.*?\])(?=\. )")


def as_line(key: str, value: object, section: str = "outcome") -> str:
    """The line of a configuration that does what a Python argument does.

    >>> as_line("censored", [0, "lost"])
    '`censored = [0, "lost"]` under [outcome]'
    """
    written = json.dumps(value, ensure_ascii=False)
    if key == "event":
        return f"the key {written} in [predictions]"
    return f"`{key} = {written}` under [{'data' if key in ('cluster', 'ignore') else section}]"


def as_option(key: str, value: object) -> str:
    """The same for the command line.

    >>> as_option("censored", [0, "lost to follow-up"])
    "--censored 0 'lost to follow-up'"
    """
    return f"--{key}" if key == "complete" else shlex.join([f"--{key}", *map(str, as_list(value))])


@dataclass(frozen=True)
class Vocabulary:
    """`phrases` replace the library's, and `columns` maps each of its arguments to the user's column.

    `setting` words an argument that comes with its value. `drop` is how rows with a missing value are left out.
    """

    phrases: Mapping[str, str]
    columns: Mapping[str, str | None]
    setting: Callable[[str, object], str] = as_line
    drop: str | None = None

    def __call__(self, message: object) -> str:
        named = {f"`{argument}`": f"column {column!r}" for argument, column in self.columns.items() if column}
        table = {**named, **self.phrases}
        text = _SETTING.sub(self._worded_setting, str(message))
        text = _REMOVAL.sub(self._worded_removal, text)
        if table:
            text = re.sub("|".join(map(re.escape, sorted(table, key=len, reverse=True))), lambda at: table[at[0]], text)
        return re.sub(r"^column ", "Column ", text)

    def _worded_setting(self, found: re.Match[str]) -> str:
        try:
            return self.setting(found[1], ast.literal_eval(found[2]))
        except (ValueError, SyntaxError):  # a label with a backtick in it
            return found[0]

    def _worded_removal(self, found: re.Match[str]) -> str:
        if self.drop is None:
            return found[0]
        return f"set {self.setting('missing', ast.literal_eval(found[1]))} and {self.drop}"

    def note(self, note: Note) -> Note:
        return Note(note.code, self(note))

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        try:
            yield
        except (InputError, NotEstimableError) as error:
            raise (InputError if isinstance(error, InputError) else NotEstimableError)(self(error)) from None


def risk_arguments(columns: Mapping[Label, str]) -> dict[str, str]:
    """The names under which the library speaks of prediction columns."""
    only = {"predictions": next(iter(columns.values()))} if len(columns) == 1 else {}
    return {f"predictions[{label!r}]": column for label, column in columns.items()} | only


def vocabulary_of(config: Config, *, command_line: bool = False) -> Vocabulary:
    outcome, data = config.outcome, config.data
    columns = {
        "time": outcome.time if outcome else None,
        "event": outcome.column if outcome else None,
        "outcome": outcome.column if outcome else None,
        "cluster": data.cluster,
        "sampling_weights": data.sampling_weights,
        "subjects": data.id,
        "KnownWeights": config.censoring.weights,
        "groups": config.sites,
    }
    columns |= risk_arguments(labelled(config.predictions))
    if command_line:
        return Vocabulary(ON_THE_COMMAND_LINE, columns, as_option, "--drop-missing")
    if config.history:
        return Vocabulary(IN_A_CONFIGURATION | _WITH_A_HISTORY, columns, partial(as_line, section="history"))
    return Vocabulary(IN_A_CONFIGURATION, columns, as_line, '`missing = "drop"` under [data]')
