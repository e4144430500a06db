"""The library's messages name Python arguments. These are the same messages for someone who has none."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from recalibrax.app.config import Config, labelled
from recalibrax.host.columns import Label
from recalibrax.host.errors import InputError, Note, NotEstimableError

IN_A_CONFIGURATION = {
    "`censored=None`": "`outcome.censored = []`",
    "`censored=`": "`outcome.censored`",
    "`censored=": "`outcome.censored = ",
    "pass `floor=`": "set `update.floor`",
    "`floor=`": "`update.floor`",
    "`structural=`": "`update.structural`",
    "`reference=`": "`update.reference`",
    "with `event=`": "as its key in [predictions]",
    "`event` is 1,": "The event is 1,",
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
    "`censored=": "`--censored ",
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


@dataclass(frozen=True)
class Vocabulary:
    """`phrases` replace the library's, and `columns` maps each of its arguments to the user's column."""

    phrases: Mapping[str, str]
    columns: Mapping[str, str | None]

    def __call__(self, message: object) -> str:
        named = {f"`{argument}`": f"column {column!r}" for argument, column in self.columns.items() if column}
        labels = {"`event` is '": "The event is '"}  # there it is the label, not the column
        table = {**named, **labels, **self.phrases}
        text = re.sub(
            "|".join(map(re.escape, sorted(table, key=len, reverse=True))), lambda found: table[found[0]], str(message)
        )
        return re.sub(r"^column ", "Column ", text)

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


def vocabulary_of(config: Config, phrases: Mapping[str, str] = IN_A_CONFIGURATION) -> Vocabulary:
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
    return Vocabulary(phrases, {**columns, **risk_arguments(labelled(config.predictions))})
