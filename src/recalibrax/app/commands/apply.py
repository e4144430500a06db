"""recalibrax apply: a saved update, on the predictions in a file."""

import re
import sys
import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from recalibrax.app.files.cells import folded, to_label
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import Table
from recalibrax.app.files.write import check_output, extended, new_column_name, protect_inputs
from recalibrax.app.model_file import saved_columns
from recalibrax.app.vocabulary import IN_A_CONFIGURATION, Vocabulary, risk_arguments
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import ExtrapolationWarning, InputError, listing, plural, suggestion
from recalibrax.host.base.storage import write_atomically
from recalibrax.host.base.target import NONE
from recalibrax.host.data.predictions import Coding
from recalibrax.host.tools.load import load

_PHRASES = IN_A_CONFIGURATION | {"`new_group=True`": "--new-group", "pass `floor=`": "fit again with `update.floor`"}


def execute(arguments: Namespace) -> None:
    protect_inputs([arguments.out], [arguments.file, arguments.model])
    check_output(arguments.out)
    model: Any = load(arguments.model)
    coding, sites = model.record.coding, getattr(model, "groups", None)
    if bool(sites) != bool(arguments.group):
        raise InputError(
            f"{arguments.model} is an update with sites. Name the column of sites with --group."
            if sites
            else f"{arguments.model} has one update for everyone, so --group does not apply."
        )
    stated = _stated(arguments.risk, coding)
    candidates = {
        label: [stated[label]] if label in stated else names
        for label, names in _usual(coding, saved_columns(arguments.model)).items()
    }
    table = read_table(arguments.file, [name for names in candidates.values() for name in names], arguments.sheet)
    columns = _find(table, candidates, optional={*coding.dropped, *[NONE] * coding.implied_none} - set(stated))
    needed = [*columns.values(), *([arguments.group] if sites else [])]
    if not arguments.keep_missing:
        table.require(needed, "Fill in the values, or pass --keep-missing to leave the updated risks blank there.")
    complete = ~np.any([table.missing(name) for name in needed], axis=0)
    if not complete.any():
        raise InputError(f"Every row of {table.path} misses a value in {listing(needed)}.")
    used = table.rows(complete)
    options = {"groups": used.labels(arguments.group, sites), "new_group": arguments.new_group} if sites else {}
    with Vocabulary(_PHRASES, risk_arguments(columns) | {"groups": arguments.group}).in_errors():
        updated = _predict(model, used, columns, options)
    added = {}
    for label, values in updated.items():
        name = new_column_name(f"{arguments.prefix}{label}", arguments.out)
        if name in added:
            raise InputError(f"Two new columns would be named {name!r} in {arguments.out}. Choose another format.")
        added[name] = np.full(len(table), np.nan)
        added[name][complete] = values
    write_atomically({arguments.out: extended(table, added, arguments.out)})
    blank = f", blank in {plural(int((~complete).sum()), 'row')}" * (not complete.all())
    print(f"Wrote {plural(len(table), 'row')} to {arguments.out}, with the new columns {listing(added, 40)}{blank}.")
    print(f"The risks were read from {listing(columns.values(), 40)}. Their target is the {model.target}.")
    for note in table.notes:
        print(f"Note: {note}")


def _predict(model: Any, table: Table, columns: dict[Label, str], options: dict[str, Any]) -> dict[Label, np.ndarray]:
    risks = {label: table.numbers(name) for label, name in columns.items()}
    with table.naming_lines(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExtrapolationWarning)
        updated = model.predict(risks, **options)
    for warning in caught:
        if not issubclass(warning.category, ExtrapolationWarning):
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
            continue
        message = re.sub(
            r"row (\d+), counting from 0",
            lambda row: f"{table.noun} {table.cells.index[int(row[1])]}",
            str(warning.message),
        )
        print(f"recalibrax: warning: {message}", file=sys.stderr)
    return {next(iter(risks)): updated} if model.record.coding.single else updated


def _usual(coding: Coding, saved: dict[Label, str]) -> dict[Label, list[str]]:
    """The column that a run used, if it used one. For a model saved from Python, the label itself, bare or after p_."""
    labels = coding.categories[1:] if coding.single else coding.categories + coding.dropped
    if saved:
        return {label: [saved[label]] if label in saved else [] for label in labels}
    return {label: [f"p_{label}", str(label)] for label in labels}


def _stated(pairs: list[str], coding: Coding) -> dict[Label, str]:
    labels, stated = {folded(label): label for label in _usual(coding, {})}, {}
    for pair in pairs:
        text, equals, column = pair.partition("=")
        if not equals and not coding.single:
            raise InputError(f"--risk needs LABEL=COLUMN, where the labels are {listing(labels.values())}.")
        label = labels.get(folded(to_label(text)), text) if equals else coding.categories[1]
        check_choice("--risk", label, labels.values())
        stated[label] = column if equals else text
    return stated


def _find(table: Table, candidates: dict[Label, list[str]], optional: set[Label]) -> dict[Label, str]:
    columns = {}
    for label, names in candidates.items():
        if present := [name for name in names if table.matching(name)]:
            columns[label] = present[0]
        elif label not in optional:
            raise InputError(
                f"{table.path} has no column {' or '.join(map(repr, names))} for the risk of {label!r}."
                f"{suggestion(names[0], table.names)} Name the column with --risk {label}=COLUMN."
            )
    return columns
