"""recalibrax apply: a saved update, on the predictions in a file."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from recalibrax.app.config import as_list
from recalibrax.app.files.cells import folded, to_label
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import FileTable
from recalibrax.app.files.write import check_output, extended, new_column_name, protect_inputs
from recalibrax.app.model_file import saved_columns
from recalibrax.app.wording import ApplyWording
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import ExtrapolationWarning, InputError, listing, plural, suggestion
from recalibrax.host.base.storage import write_atomically
from recalibrax.host.base.target import NONE
from recalibrax.host.data.predictions import Coding
from recalibrax.host.tools.load import load


def execute(arguments: Namespace) -> None:
    protect_inputs([arguments.out], [arguments.file, arguments.model])
    check_output(arguments.out)
    model: Any = load(arguments.model)
    sites = getattr(model, "groups", None)
    if sites and not arguments.group:
        raise InputError(f"{arguments.model} is an update with sites. Name the column of sites with --group.")
    if arguments.group and not sites:
        raise InputError(f"{arguments.model} has one update for everyone, so --group does not apply.")

    with ApplyWording().in_errors():
        table, columns = _read(arguments, model.record.coding)
    complete = _complete_rows(table, [*columns.values(), *as_list(arguments.group or None)], arguments.keep_missing)
    used = table.rows(complete)
    options = {"groups": used.labels(arguments.group, sites), "new_group": arguments.new_group} if sites else {}
    with ApplyWording({"groups": arguments.group}).with_risks(columns).in_errors():
        updated = _predict(model, used, columns, options)
    added = _new_columns(updated, complete, arguments.prefix, arguments.out)
    write_atomically({arguments.out: extended(table, added, arguments.out)})

    blank = "" if complete.all() else f", blank in {plural(int((~complete).sum()), 'row')}"
    print(f"Wrote {plural(len(table), 'row')} to {arguments.out}, with the new columns {listing(added, 40)}{blank}.")
    print(f"The risks were read from {listing(columns.values(), 40)}. Their target is the {model.target}.")
    for note in table.notes:
        print(f"Note: {note}")


def _read(arguments: Namespace, coding: Coding) -> tuple[FileTable, dict[Label, str]]:
    """The file, and the column of each category's risks."""
    stated = _stated(arguments.risk, coding)
    candidates = _usual(coding, saved_columns(arguments.model)) | {label: [name] for label, name in stated.items()}
    table = read_table(arguments.file, [name for names in candidates.values() for name in names], arguments.sheet)
    optional = set(coding.dropped)
    if coding.implied_none:
        optional.add(NONE)
    return table, _find(table, candidates, optional - set(stated))


def _complete_rows(table: FileTable, needed: list[str], keep_missing: bool) -> np.ndarray:
    if not keep_missing:
        table.require(needed, "Fill in the values, or pass --keep-missing to leave the updated risks blank there.")
    complete = ~np.any([table.missing(name) for name in needed], axis=0)
    if not complete.any():
        raise InputError(f"Every row of {table.path} misses a value in {listing(needed)}.")
    return complete


def _new_columns(
    updated: dict[Label, np.ndarray], complete: np.ndarray, prefix: str, out: Path
) -> dict[str, np.ndarray]:
    added = {}
    for label, values in updated.items():
        name = new_column_name(f"{prefix}{label}", out)
        if name in added:
            raise InputError(f"Two new columns would be named {name!r} in {out}. Choose another format.")
        added[name] = np.full(len(complete), np.nan)
        added[name][complete] = values
    return added


def _predict(
    model: Any, table: FileTable, columns: dict[Label, str], options: dict[str, Any]
) -> dict[Label, np.ndarray]:
    risks = {label: table.numbers(name) for label, name in columns.items()}
    with table.naming_lines(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExtrapolationWarning)
        updated = model.predict(risks, **options)
    for warning in caught:
        if isinstance(warning.message, ExtrapolationWarning):
            rows = warning.message.rows
            first = f"{table.noun} {table.cells.index[rows[0]]}"
            print(f"recalibrax: warning: {ExtrapolationWarning.about(rows, first)}", file=sys.stderr)
        else:
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
    return {next(iter(risks)): updated} if model.record.coding.single else updated


def _usual(coding: Coding, saved: dict[Label, str]) -> dict[Label, list[str]]:
    """The column that a run used, if it used one. For a model saved from Python, the label itself, bare or after p_."""
    labels = coding.categories[1:] if coding.single else coding.categories + coding.dropped
    if saved:
        return {label: [saved[label]] if label in saved else [] for label in labels}
    return {label: [f"p_{label}", str(label)] for label in labels}


def _stated(pairs: list[str], coding: Coding) -> dict[Label, str]:
    labels = {folded(label): label for label in _usual(coding, {})}
    stated = {}
    for pair in pairs:
        text, equals, column = pair.partition("=")
        if not equals and not coding.single:
            raise InputError(f"--risk needs LABEL=COLUMN, where the labels are {listing(labels.values())}.")
        label = labels.get(folded(to_label(text)), text) if equals else coding.categories[1]
        check_choice("--risk", label, labels.values())
        stated[label] = column if equals else text
    return stated


def _find(table: FileTable, candidates: dict[Label, list[str]], optional: set[Label]) -> dict[Label, str]:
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
