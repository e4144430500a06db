"""recalibrax init: a commented configuration, with what a file's columns make sure and questions about the rest."""

import os
from argparse import Namespace
from pathlib import Path

import jinja2
import numpy as np

from recalibrax.app.config_file import to_do_lines
from recalibrax.app.draft import ConfigDraft
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import FileTable
from recalibrax.app.wording import AssessWording, toml
from recalibrax.host.base.checks import check_between
from recalibrax.host.base.errors import InputError, plural
from recalibrax.host.base.storage import write_atomically


def execute(arguments: Namespace) -> None:
    out = arguments.out or Path(arguments.file.name.removesuffix(".gz")).with_suffix(".toml")
    if out.exists():
        raise InputError(f"{out} already exists, and is left as it is. Choose another --out.")
    if arguments.horizon is not None:
        check_between("--horizon", arguments.horizon, 0, np.inf)
    with AssessWording().in_errors():  # the options that init has are spelt as those of assess
        table = read_table(arguments.file, sheet=arguments.sheet)
    text = configuration(table, out.parent, arguments.horizon)
    write_atomically({out: text.encode(errors="surrogateescape")})
    questions = len(to_do_lines(text))
    step = f"Settle the {plural(questions, 'line')} marked TO DO" if questions else "Read it through"
    print(f"Wrote {out}. {step}, and then: recalibrax run {out} --out results")


def configuration(table: FileTable, folder: Path, horizon: float | None) -> str:
    """The text of a configuration that is to be saved in `folder`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recalibrax.app"), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["toml"] = toml
    return environment.get_template("init.toml.jinja").render(
        file=Path(os.path.relpath(table.path.resolve(), folder.resolve())).as_posix(),
        sheet=table.sheet,
        draft=ConfigDraft(table, horizon),
    )
