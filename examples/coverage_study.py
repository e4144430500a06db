"""Bias and coverage of the default intervals and bands, in cohorts whose true calibration is known.

    python examples/coverage_study.py --out coverage

Each cohort has its own seed and is saved as soon as it is done, so running the command again resumes the study.
It prints the full tables, and then the summary of docs/validation.md.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.special import expit, logit

import recalibrax as rx

TRUTH = {"intercept": -0.2, "slope": 0.8}
DESIGNS = {
    "no censoring": {},
    "independent": {"censored": 0.3},
    "covariate-dependent": {"censored": 0.3, "dependence": 0.5},
    "state-dependent": {"censored": 0.3, "ill_dropout": 3.0},
    "clusters of 10": {"censored": 0.3, "cluster_size": 10},
}
WRONG_MODELS = {"covariate-dependent": {"censoring": "kaplan_meier"}, "state-dependent": {"by_state": False}}
SIZES = (200, 1000, 5000)
COHORTS = {
    "intervals": {200: 1000, 1000: 600, 5000: 300},
    "bands": {200: 400, 1000: 200, 5000: 100},
    "joint": {200: 4000, 1000: 2000, 5000: 1000},
    "wrong": {200: 1000, 1000: 2000, 5000: 1000},
}


def draw(design, n, seed):
    """One column of predictions, the outcome under a correct censoring model, and the event."""
    settings = DESIGNS[design]
    if "ill_dropout" in settings:
        cohort, event = rx.simulate.illness_death(n, (0.55, 0.1), seed=seed, **settings), "ill"
    else:
        cohort, event = rx.simulate.competing_risks(n, (0.3, 0.1), seed=seed, **settings), 1
    p = expit((logit(cohort.truth[event]) - TRUTH["intercept"]) / TRUTH["slope"])
    return p, cohort.outcome(rx.Cox(cohort.covariates) if "dependence" in settings else None), event


def covers(ends, truth):
    """Whether the ends hold the truth at each point; NaN if no interval was given."""
    lower, upper = ends
    return np.where(np.isnan(lower + upper), np.nan, (lower <= truth) & (truth <= upper))


def intervals(p, outcome, event, seed):
    fit = rx.recalibrate(p, outcome, event=event)
    boot, row = fit.bootstrap(seed=seed, progress=False), {}
    for name, truth in TRUTH.items():
        row[f"{name}: bias"] = fit[name].value - truth
        row[f"{name}: Wald"] = covers(fit.interval(name), truth)
        row[f"{name}: percentile"] = covers(boot.interval(name), truth)
        row[f"{name}: BCa"] = covers(boot.interval(name, method="bca"), truth)
    return row


def bands(p, outcome, event, seed):
    def true_curve(at):
        return expit(TRUTH["intercept"] + TRUTH["slope"] * logit(at))

    assessment = rx.assess(p, outcome, event=event)
    boot = assessment.bootstrap(measures=["curve"], seed=seed, progress=False)
    points, grid = np.quantile(p, [0.1, 0.5, 0.9]), expit(np.linspace(*logit([p.min(), p.max()]), 100))
    curve, row = assessment.curve(points), {}
    wald, resampled = covers(curve[2:], true_curve(points)), covers(boot.band(points), true_curve(points))
    for i, place in enumerate(("low risk", "median risk", "high risk")):
        row[f"{place}: bias"] = curve.value[i] - true_curve(points[i])
        row[f"{place}: Wald"], row[f"{place}: bootstrap"] = wald[i], resampled[i]
    row["whole curve: Wald"] = covers(assessment.curve(grid, simultaneous=True)[2:], true_curve(grid)).min()
    row["whole curve: bootstrap"] = covers(boot.band(grid, simultaneous=True), true_curve(grid)).min()
    return row


def one_at_a_time(analyse, design, n, numbers, seed):
    """What a user would run, on each cohort in turn. A cohort that is refused gives an empty row."""
    for number in numbers:
        own = np.random.SeedSequence([*seed, number]).generate_state(2).tolist()
        try:
            p, outcome, event = draw(design, n, own[0])
            yield {"events": outcome.counts.get(event, 0)} | analyse(p, outcome, event, own[1])
        except (rx.InputError, rx.NotEstimableError):
            yield {}


def in_one_batch(wrong, design, n, numbers, seed):
    """The full update of two destinations. Coverage is averaged over its two intercepts, and over its four slopes."""
    settings = DESIGNS[design] | TRUTH | {"risks": (0.3, 0.25)}
    if "ill_dropout" in settings:
        settings |= {"generator": "illness_death", "risks": (0.55, 0.1)}
    if "dependence" in settings:
        settings |= {"censoring": "cox"}
    own = np.random.SeedSequence(seed).generate_state(1)[0]
    study = rx.study(n, numbers.stop, seed=own, **settings | (WRONG_MODELS[design] if wrong else {}))
    covered, errors = covers((study.lower, study.upper), study.truth), study.estimates - study.truth
    for number in numbers:
        yield {
            "events": study.events[number],
            "intercepts: bias of the first": errors[number, 0],
            "intercepts: Wald": covered[number, :2].mean(),
            "slopes: bias of the first": errors[number, 2],
            "slopes: Wald": covered[number, 2:].mean(),
        }


PARTS = {
    "intervals": partial(one_at_a_time, intervals),
    "bands": partial(one_at_a_time, bands),
    "joint": partial(in_one_batch, False),
    "wrong": partial(in_one_batch, True),
}


def run_cell(part, design, n, options, deadline):
    """A row for each of the cell's cohorts, computing those that its file lacks."""
    path = options.out / f"{part}-{design.replace(' ', '-')}-{n}-seed{options.seed}.jsonl"
    cohorts = max(2, round(options.scale * COHORTS[part][n]))
    missing = range(len(path.read_text().splitlines()) if path.exists() else 0, cohorts)
    if missing:
        jax.clear_caches()  # thousands of compiled programs would exhaust a process's memory maps
        with path.open("a", buffering=1) as file:
            for row in PARTS[part](design, n, missing, [options.seed, list(DESIGNS).index(design), n]):
                file.write(json.dumps({name: float(value) for name, value in row.items()}) + "\n")
                if time.monotonic() > deadline and part in ("intervals", "bands"):
                    break
        if time.monotonic() > deadline:
            raise SystemExit(f"Out of time at {path.name}. Run the command again to resume.")
    return pd.read_json(path, lines=True, nrows=cohorts)


def tables(cells):
    """Markdown, a table for each quantity. Monte Carlo errors are in brackets."""
    columns = [name.split(": ") for name in pd.concat(cells.values()).columns if ": " in name]
    for quantity in dict.fromkeys(name for name, _ in columns):
        measures = [measure for name, measure in columns if name == quantity]
        lines = [
            f"| {quantity} | n | events | cohorts | {' | '.join(measures)} |",
            "|---" + "|---:" * (len(measures) + 3) + "|",
        ]
        for (design, n), cell in cells.items():
            given = cell.reindex(columns=[f"{quantity}: {measure}" for measure in measures])
            figures = [
                f"{column.mean():.3f} ({column.sem():.3f})"
                if "bias" in name
                else f"{100 * column.mean():.1f} ({100 * column.sem():.1f})"
                for name, column in given.items()
            ]
            used = f"{given.count().min()}" + (f" of {len(cell)}" if given.count().min() < len(cell) else "")
            lines.append(f"| {design} | {n} | {cell['events'].mean():.0f} | {used} | {' | '.join(figures)} |")
        yield "\n".join([*lines, ""])


def extremes(results):
    """Markdown: for each design and kind of interval, the lowest and highest coverage over sizes and quantities."""
    parts = {"intervals": "intercept and slope", "bands": "bands of the curve", "joint": "two destinations"}
    parts = {part: title for part, title in parts.items() if results.get(part)}
    lines = [f"| design | {' | '.join(parts.values())} |", "|---" + "|--:" * len(parts) + "|"]
    for design in dict.fromkeys(design for part in parts for design, _ in results[part]):
        cells = []
        for part in parts:
            own = [
                cell.filter(regex="Wald|percentile|BCa|bootstrap")
                for key, cell in results[part].items()
                if key[0] == design
            ]
            shares = 100 * pd.concat([cell.mean() for cell in own])
            cells.append(f"{shares.min():.1f} to {shares.max():.1f}")
        lines.append(f"| {design} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True, help="the folder that holds each cell's cohorts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of cohorts in every cell")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=list(DESIGNS))
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after about this long, with exit status 1")
    options = parser.parse_args(arguments)
    deadline, results = time.monotonic() + options.seconds, {}
    options.out.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        designs = [design for design in options.designs if part != "wrong" or design in WRONG_MODELS]
        # A missing interval is counted in the tables instead.
        with warnings.catch_warnings(action="ignore", category=rx.UnreliableIntervalWarning):
            results[part] = {(d, n): run_cell(part, d, n, options, deadline) for d in designs for n in options.sizes}
        if results[part]:
            print(f"## {part}\n", *tables(results[part]), sep="\n")
    print("## summary\n", extremes(results), sep="\n")
    return results


if __name__ == "__main__":
    main()
