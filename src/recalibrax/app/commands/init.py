"""recalibrax init: a commented configuration, guessed from a file's columns."""

import json
import os
import re
from argparse import Namespace
from pathlib import Path

import jinja2
import numpy as np

from recalibrax.app.files.cells import clean, folded
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import Table
from recalibrax.host.columns import Label
from recalibrax.host.errors import InputError, check_between
from recalibrax.host.limits import MAX_CATEGORIES
from recalibrax.host.storage import write_atomically

_OUTCOME_NAME = r"event|status|outcome|cause|dead|died|death|observed|label|^y$|^d$"
_TIME_NAME = r"time|follow|days|months|years|duration|^t$"
_RISK_NAME = r"risk|prob|pred|^p( |\d|$)"


def execute(arguments: Namespace) -> None:
    out = arguments.out or Path(arguments.file.name).with_suffix(".toml")
    if out.exists():
        raise InputError(f"{out} already exists, and is left as it is. Choose another --out.")
    if arguments.horizon is not None:
        check_between("--horizon", arguments.horizon, 0, np.inf)
    table = read_table(arguments.file, sheet=arguments.sheet)
    write_atomically({out: draft(table, out.parent, arguments.horizon).encode(errors="surrogateescape")})
    print(
        f"Wrote {out}. Check its guesses, fill in any line marked TO DO, and then: recalibrax run {out} --out results"
    )


def draft(table: Table, folder: Path, horizon: float | None) -> str:
    names = [name for name in map(clean, table.names) if name and len(table.matching(name)) == 1]
    present = {name: rows for name in names if len(rows := table.rows(~table.missing(name)))}
    numbers = {name: values for name, rows in present.items() if (values := _numbers(rows, name)) is not None}
    risks = [name for name, values in numbers.items() if 0 <= values.min() <= values.max() <= 1 and (values % 1).any()]
    risks = _named(risks, _RISK_NAME) or risks
    labels = {name: _levels(rows, name) for name, rows in present.items() if name not in risks}
    labels = {name: levels for name, levels in labels.items() if 2 <= len(levels) <= MAX_CATEGORIES}
    times = _named(
        [name for name, values in numbers.items() if name not in risks and values.min() >= 0 and values.max() > 1],
        _TIME_NAME,
    )
    outcome = max(
        (name for name in labels if name not in times),
        key=lambda name: (bool(_named([name], _OUTCOME_NAME)), len(_paired(labels[name], risks))),
        default=None,
    )
    levels = labels.get(outcome or "", [])
    predictions = _paired([*["none"] * bool(times), *levels], risks)
    if not predictions and len(risks) == 1 and set(levels) == {0, 1}:
        predictions = {1: risks[0]}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recalibrax.app"), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.get_template("init.toml.jinja").render(
        file=Path(os.path.relpath(table.path.resolve(), folder.resolve())).as_posix(),
        sheet=table.sheet,
        names=names,
        outcome=outcome,
        levels=levels,
        time=times[0] if times else None,
        horizon=horizon,
        censoring_is_clear=any(folded(level) in (0, "censored") for level in levels),
        predictions={str(label): column for label, column in predictions.items()},
        unpaired=[name for name in risks if name not in predictions.values()],
    )


def _numbers(table: Table, name: str) -> np.ndarray | None:
    try:
        return table.numbers(name) if table.holds_numbers(name) else None
    except InputError:
        return None


def _levels(table: Table, name: str) -> list[Label]:
    many = table.cells[table.position(name)].astype(str).head(1000).nunique() > 4 * MAX_CATEGORIES
    return [] if many else sorted(set(table.labels(name)), key=str)


def _named(names: list[str], pattern: str) -> list[str]:
    return [name for name in names if re.search(pattern, str(folded(name)))]


def _paired(labels: list[Label], risks: list[str]) -> dict[Label, str]:
    """Each label with the one column whose name holds it. A longer label chooses first: "cv death" before "death"."""
    pairs: dict[Label, str] = {}
    for label in sorted(labels, key=lambda label: -len(str(label))):
        word = re.escape(str(folded(str(label))))
        free = [name for name in risks if name not in pairs.values()]
        if len(found := _named(free, rf"(\b|^p){word}\b")) == 1:
            pairs[label] = found[0]
    return dict(sorted(pairs.items(), key=lambda pair: risks.index(pair[1])))
