"""Running seeded simulation studies from the command line, and printing their tables as Markdown."""

import argparse
import json
import sys
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import recalibrax as rx

OUT_OF_TIME = 3


class Study(NamedTuple):
    repeat: Callable  # from a cell's settings and a seed to a row of numbers
    tabulate: Callable  # from each cell's rows to a header and the table's rows
    cells: list[tuple]
    repetitions: int


def percentages(runs):
    """The share in each column, among the repetitions that have a value."""
    return [f"{np.nanmean(column):.1%}" if np.isfinite(column).any() else "none given" for column in runs.T]


def markdown(header, rows):
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])


def run_cell(study, cell, key, runs, repetitions, deadline):
    """Add to `runs` the repetitions that it lacks. A cohort that is refused, as for short follow-up, has no row."""
    while len(runs) < repetitions:
        if time.monotonic() > deadline:
            sys.exit(OUT_OF_TIME)
        try:
            runs.append([float(value) for value in study.repeat(*cell, zlib.crc32(key.encode()) + len(runs))])
        except (rx.InputError, rx.NotEstimableError):
            runs.append(None)
    return np.array([row for row in runs[:repetitions] if row is not None])


def main(studies, description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=list(studies), help=", ".join(studies))
    parser.add_argument("--share", type=float, default=1.0, help="of the full number of repetitions")
    parser.add_argument("--resume", type=Path, help="a file that keeps the finished repetitions")
    parser.add_argument("--seconds", type=float, default=np.inf, help=f"stop then, with status {OUT_OF_TIME}")
    options = parser.parse_args()
    for category in (rx.ExtrapolationWarning, rx.UnreliableIntervalWarning):
        warnings.simplefilter("ignore", category)
    done = json.loads(options.resume.read_text()) if options.resume and options.resume.exists() else {}
    deadline = time.monotonic() + options.seconds
    try:
        for name in options.studies:
            study, results = studies[name], {}
            repetitions = max(2, round(study.repetitions * options.share))
            for cell in study.cells:
                key = f"{name} {cell}"
                results[cell] = run_cell(study, cell, key, done.setdefault(key, []), repetitions, deadline)
            print(markdown(*study.tabulate(results)), flush=True)
    finally:
        if options.resume:
            options.resume.write_text(json.dumps(done))
