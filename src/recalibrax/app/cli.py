"""The command line. It imports a command only to run it, so `--help` needs neither JAX nor pandas."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from recalibrax.version import __version__

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0, or 2 for bad input."""
    arguments = parser().parse_args(argv)
    if argv is None:
        _set_up_process(arguments.command)
    from recalibrax.host.base.errors import InputError, NotEstimableError

    try:
        importlib.import_module(f"recalibrax.app.commands.{arguments.command}").execute(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, NotEstimableError, OSError) as error:
        message = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        print(f"recalibrax: {message}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    return 0


def _set_up_process(command: str) -> None:
    """Global settings, which are ours to change only when we are the program and not a call from another."""
    from recalibrax.app.cache import use_compilation_cache

    use_compilation_cache()
    if command == "demo":  # on so small a cohort, optimising a program takes longer than running it
        os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    # Importing and tracing make many objects that live to the end, and searching them for cycles only costs time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        "recalibrax",
        description="Check and update predicted risks against censored and competing outcomes.",
        epilog="Start with: recalibrax demo --out demo. A FILE may be CSV, TSV, Parquet, xlsx, Stata, SAS, SPSS or R.",
    )
    root.add_argument("--version", action="version", version=f"recalibrax {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    demo = command("demo", "validate and update a model on a real cohort that ships in the package")
    init = command("init", "write a commented configuration from a file's columns")
    run = command("run", "do what a configuration says, and write a report, the results and the update")
    assess = command("assess", "print the calibration of one column of risks")
    apply = command("apply", "add updated risks to a file")

    run.add_argument("config", type=Path, metavar="CONFIG.toml")
    for writer in (demo, run):
        writer.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    apply.add_argument("model", type=Path, metavar="recalibration.json", help="written by run, or by save() in Python")
    for reader in (init, assess, apply):
        reader.add_argument("file", type=Path, metavar="FILE", help="a row for each subject")
        reader.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the first that has the columns)")

    init.add_argument("--out", type=Path, metavar="CONFIG.toml", help="default: FILE's name with .toml, in this folder")
    for timed in (init, assess):
        timed.add_argument("--horizon", type=float, metavar="T", help="the time by which the risks are predicted")

    assess.add_argument("--risk", required=True, metavar="COLUMN", help="predicted risks, from 0 to 1")
    assess.add_argument("--outcome", required=True, metavar="COLUMN", help="what happened to each subject")
    assess.add_argument("--event", metavar="LABEL", help="the outcome that the risks are for (default: 1 or TRUE)")
    assess.add_argument("--time", metavar="COLUMN", help="time to the event or the censoring; needs --horizon")
    assess.add_argument(
        "--censored",
        nargs="*",
        action="extend",
        metavar="LABEL",
        help="default: 0, FALSE or censored; with no LABEL, nobody is",
    )
    assess.add_argument("--complete", action="store_true", help="state that every outcome is known, with no --time")
    for option, metavar, purpose in (
        ("--competing", "LABEL", "outcomes that look missing or censored, such as 99, but compete with the event"),
        ("--missing", "LABEL", "outcomes that mean a missing value, such as -9"),
        ("--ignore", "COLUMN", "columns that only look like repeated ids, imputations or entry times"),
    ):
        assess.add_argument(option, nargs="+", action="extend", default=[], metavar=metavar, help=purpose)
    assess.add_argument(
        "--censoring-model",
        choices=("by_risk", "kaplan_meier"),
        help="a censoring curve for each group of predicted risk (the default), or one for all",
    )
    assess.add_argument("--cluster", metavar="COLUMN", help="rows that are not independent share a value")
    assess.add_argument("--sampling-weights", metavar="COLUMN")
    assess.add_argument("--floor", type=float, metavar="P", help="keep the risks this far from 0 and 1")
    assess.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    assess.add_argument("--drop-missing", action="store_true", help="leave out rows with a missing value")
    assess.add_argument("--json", action="store_true", help="print each measure's value, se, lower and upper as JSON")

    apply.add_argument("--out", type=Path, required=True, metavar="FILE", help="its extension gives the format")
    apply.add_argument("--group", metavar="COLUMN", help="each row's site, for an update with sites")
    apply.add_argument("--new-group", action="store_true", help="allow sites that the update has not seen")
    apply.add_argument(
        "--risk", action="append", default=[], metavar="LABEL=COLUMN", help="where a category's risks are; repeatable"
    )
    apply.add_argument("--prefix", default="recalibrated_", help="of the new columns (default: recalibrated_)")
    apply.add_argument(
        "--keep-missing", action="store_true", help="leave the new columns blank where a value is missing"
    )
    return root
