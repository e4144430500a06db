"""The labels in a file's outcome column, as the configuration declares them."""

import difflib
from collections import Counter

import numpy as np
import pandas as pd

from recalibrax.app.config import Config, as_list, labelled
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.doubts import looks_censored, looks_event_free, looks_missing
from recalibrax.host.base.errors import InputError, plural
from recalibrax.host.base.labels import Label, meaning
from recalibrax.host.base.statuses import removing_rows
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import setting


def declared(config: Config, key: str) -> list[Label]:
    """The labels under a key of [outcome]."""
    return [config.label(label) for label in as_list(getattr(config.outcome, key))]


def outcome_labels(config: Config, table: FileTable) -> np.ndarray:
    """Each row's label, spelt as the configuration spells it."""
    assert config.outcome is not None
    stated = [label for key in ("censored", "competing", "missing") for label in declared(config, key)]
    return table.labels(config.outcome.column, [NONE, *stated, *labelled(config.predictions)])


def declared_missing(config: Config, table: FileTable) -> np.ndarray:
    """The rows whose outcome is one of `outcome.missing`."""
    codes = set(declared(config, "missing"))
    if not codes:
        return np.zeros(len(table), bool)
    return np.array([label in codes for label in outcome_labels(config, table)])


def checked_labels(config: Config, table: FileTable) -> pd.Series:
    """The labels under the column's name, which may itself put their coding in doubt."""
    assert config.outcome is not None
    labels = outcome_labels(config, table)
    column = config.outcome.column
    counts = Counter(labels)
    _note_similar(table, column, counts)
    _check_value_labels(config, table, set(counts))
    return pd.Series(labels, dtype=object, name=None if config.outcome.complete else column)


def _check_value_labels(config: Config, table: FileTable, codes: set[Label]) -> None:
    """A code that the file itself calls unknown or lost must not pass for an event."""
    section = config.outcome
    assert section is not None
    censored = [0] if section.censored is None else declared(config, "censored")
    settled = set(map(meaning, [*censored, *declared(config, "competing")]))
    for code, name in table.value_labels.get(table.position(section.column), {}).items():
        no_event = looks_censored(name) or (section.time and censored and looks_event_free(name))
        if code in codes and code not in settled and (no_event or looks_missing(name)):
            censor = ""
            if section.time:
                censor = f"If follow-up ended there, set {setting('censored', [*censored, code])}. "
            raise InputError(
                f"In column {section.column!r}, {code!r} is labelled {name!r}, but would count as an event. {censor}"
                f"If the outcome is not known, {removing_rows([code])}. If it is an event, set "
                f"{setting('competing', [code])}."
            )


def _note_similar(table: FileTable, column: str, every: Counter[Label]) -> None:
    """A mistyped outcome would count as a competing event."""
    counts = {label: count for label, count in every.most_common(100) if isinstance(label, str)}
    for label, count in counts.items():
        common = [other for other in counts if counts[other] >= 10 * count]
        for close in difflib.get_close_matches(label, common, n=1, cutoff=0.75):
            message = (
                f"Column {column!r} has {label!r} in {plural(count, table.noun)}, counted as an outcome of its own."
            )
            table.note("similar_labels", f"{message} If it means {close!r}, correct it.")
