"""Time every public function and command, first call and later, with peak memory, and print a Markdown table.

python benchmarks/interfaces.py [SUBJECTS ...]

A cell is "first / later seconds, peak GiB". The first call follows `jax.clear_caches()`, or for a command an empty
compilation cache. The peak is that of the whole process, which also holds the inputs and earlier results.
"""

import io
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pandas as pd
import psutil
from fresh import in_new_process, print_header, print_row, timed

import recalibrax as rx

CONFIG = """
[data]
file = "cohort.csv"
[outcome]
column = "event"
time = "time"
[target]
horizon = 1
[predictions]
1 = "p_1"
2 = "p_2"
[bootstrap]
replicates = 200
"""
COMMANDS = {
    "`recalibrax init`": "init cohort.csv --out init-{call}.toml",
    "`recalibrax assess`": "assess cohort.csv --risk p_1 --outcome event --event 1 --time time --horizon 1",
    "`recalibrax run`, 200 replicates": "run config.toml --out out",
    "`recalibrax apply`": "apply out/recalibration.json cohort.csv --out updated.csv",
}


def watched(function, process=None):
    """Seconds, and the largest resident memory seen while `function` runs."""
    process, peak, done = process or psutil.Process(), [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            try:
                peak[0] = max(peak[0], process.memory_info().rss)
            except psutil.Error:
                return

    threading.Thread(target=watch).start()
    try:
        seconds, result = timed(function)
    finally:
        done.set()
    return seconds, (peak[0] or psutil.Process().memory_info().rss) / 2**30, result


def cell(first, later):
    seconds = (f"{call[0]:.{3 if call[0] < 0.1 else 2 if call[0] < 1 else 1}f}" for call in (first, later))
    return f"{' / '.join(seconds)}, {max(first[1], later[1]):.1f}"


def simulate(n, seed):
    return rx.simulate.competing_risks(n, [0.25, 0.15], slope=0.8, censored=0.3, covariates=4, seed=seed)


def functions(n, seed):
    matplotlib.use("Agg")
    cells = {}

    def measure(name, function):
        jax.clear_caches()
        first, later = watched(function), watched(function)
        cells[name] = cell(first, later)
        print(f"{n:,}: {name}: {cells[name]}", file=sys.stderr)
        return later[2]

    def printed(function, *arguments, **options):
        """Printing computes whatever a result puts off."""
        return lambda: next(result for result in [function(*arguments, **options)] if str(result))

    cohort = measure("`simulate.competing_risks`", lambda: simulate(n, seed))
    risks, p = cohort.predictions, cohort.predictions[1]
    measure("`observed`", lambda: rx.observed(cohort.event))
    outcome = measure("`first_transition`", cohort.outcome)
    measure("`first_transition`, Cox", lambda: cohort.outcome(rx.Cox(cohort.covariates)))
    multistate = measure(
        "`simulate.illness_death`, with its `History`", lambda: rx.simulate.illness_death(n, censored=0.3, seed=seed)
    )
    measure("`History.state_occupied`", multistate.outcome)
    del multistate
    single = measure("`recalibrate`, one transition", lambda: rx.recalibrate(p, outcome, event=1))
    fit = measure("`recalibrate`, joint", lambda: rx.recalibrate(risks, outcome))
    measure("`update`, joint", lambda: rx.update(risks, outcome))
    measure("`Fit.predict`", lambda: fit.predict(risks))
    with tempfile.TemporaryDirectory() as folder:
        measure("`Fit.save` and `load`", lambda: (fit.save(f"{folder}/fit.json"), rx.load(f"{folder}/fit.json")))
    measure("`Fit.bootstrap(200)`, one transition", printed(single.bootstrap, 200, progress=False))
    measure("`Fit.bootstrap(200)`, joint", printed(fit.bootstrap, 200, progress=False))
    measure("`influence`", printed(rx.influence, fit))
    measure("`censoring_sensitivity`", printed(rx.censoring_sensitivity, single))
    assessment = measure("`assess`", printed(rx.assess, p, outcome, event=1))
    measure(
        "`Assessment.bootstrap(200)`, the curve", lambda: assessment.bootstrap(200, measures=["curve"], progress=False)
    )
    measure("`plots.calibration`", lambda: rx.plots.calibration(assessment).figure.savefig(io.BytesIO()))
    measure("`assess`, pseudo-values", printed(rx.assess, p, outcome, event=1, estimator="pseudo"))
    measure("`compare`, two models", printed(rx.compare, {"a": p, "b": cohort.truth[1]}, outcome, event=1))
    measure("`Fit.evaluate`, one transition", printed(single.evaluate, p, outcome))
    measure("`cross_validate`, one transition", printed(rx.cross_validate, p, outcome, event=1))
    measure("`posterior`, one transition", printed(rx.posterior, p, outcome, event=1))
    post = measure("`posterior`, joint, Laplace", printed(rx.posterior, risks, outcome, method="laplace"))
    measure("`Posterior.predict`, joint", lambda: post.predict(risks))
    with jax.enable_x64(True):
        arguments = np.column_stack(list(risks.values())), cohort.event * (cohort.time <= 1), outcome.weights
        compiled = jax.jit(rx.functional.recalibrate)
        measure("`functional.recalibrate` under `jit`", lambda: jax.block_until_ready(compiled(*arguments)))
    measure("`study`, 10 cohorts", printed(rx.study, n, 10, censored=0.3, seed=seed))
    return cells


def commands(n, seed):
    cohort, cells = simulate(n, seed), {}
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            "time": cohort.time,
            "event": cohort.event,
            "p_1": cohort.predictions[1],
            "p_2": cohort.predictions[2],
        }
        pd.DataFrame(columns).to_csv(Path(folder, "cohort.csv"), index=False)
        Path(folder, "config.toml").write_text(CONFIG)
        for index, (name, command) in enumerate(COMMANDS.items()):
            environment, calls = os.environ | {"XDG_CACHE_HOME": f"{folder}/cache{index}"}, []
            for call in range(2):
                arguments = [sys.executable, "-m", "recalibrax", *command.format(call=call).split()]
                process = psutil.Popen(arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
                calls.append(watched(process.wait, process))
                if calls[-1][2]:
                    raise SystemExit(f"{name} failed")
            cells[name] = cell(*calls)
            print(f"{n:,}: {name}: {cells[name]}", file=sys.stderr)
    return cells


def main():
    sizes, seed = list(map(int, sys.argv[1:])) or [1_000, 100_000, 1_000_000], secrets.randbelow(10**6)
    columns = [in_new_process(functions, n, seed) | in_new_process(commands, n, seed) for n in sizes]
    print_header("", *(f"{n:,}" for n in sizes))
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))
    print(f"\nSeed {seed}")


if __name__ == "__main__":
    main()
