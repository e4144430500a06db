"""Time `fit.bootstrap` beside its peers, on fresh cohorts, and print a Markdown table.

python benchmarks/bootstrap.py [--seed N] [--seconds S] [CASE ...]
"""

import argparse
import platform
import secrets
import warnings
from dataclasses import replace

import jax
import numpy as np
import peers
import sklearn
from fresh import print_header, print_row, timed
from threadpoolctl import threadpool_limits

import recalibrax as rx
from recalibrax.host.base.runtime import core_count
from recalibrax.host.bootstrap.dispatch import choose_batching, dispatch
from recalibrax.host.bootstrap.schemes import build_scheme, sampling_frame

THREE = [0.2, 0.15, 0.1]
# name: title, subjects, censoring model, settings of the cohort
CASES = {
    "small": ("one transition", 1_000, None, {}),
    "binary": ("one transition", 10_000, None, {}),
    "million": ("one transition", 1_000_000, None, {}),
    "km": ("Kaplan-Meier refitted", 10_000, "km", {}),
    "by-risk": ("the default weights refitted", 10_000, "by_risk", {}),
    "cox": ("Cox refitted, 4 covariates", 10_000, "cox", {"covariates": 4, "dependence": 0.3}),
    "three": ("three destinations, full", 10_000, None, {"risks": THREE}),
    "three-km": ("the same, Kaplan-Meier", 10_000, "km", {"risks": THREE}),
    "rare": ("rare events (0.5%)", 10_000, None, {"risks": 0.003}),
    "three-rare": ("three, one rare (0.5%)", 10_000, None, {"risks": [0.2, 0.15, 0.004]}),
    "ties": ("Kaplan-Meier, 12 distinct times", 10_000, "km", {}),
    "clusters": ("Kaplan-Meier, clusters of 20", 10_000, "km", {"cluster_size": 20}),
    "wide": ("logits out to 30", 10_000, None, {"spread": 6.5}),
}
WITH_PLAIN_VMAP = ("small", "binary", "million", "three")
CORES = core_count()


def make_case(name, seed):
    _, n, censoring, settings = CASES[name]
    censored = 0.3 if censoring else 0.0
    cohort = rx.simulate.competing_risks(n, intercept=-0.2, slope=0.8, censored=censored, seed=seed, **settings)
    if name == "ties":
        cohort = replace(cohort, time=np.ceil(cohort.time * 12) / 12)
    models = {"km": rx.KaplanMeier(), "cox": rx.Cox(cohort.covariates)}
    fit = rx.recalibrate(cohort.predictions, cohort.outcome(models.get(censoring)))
    return fit, peers.Problem(cohort, censoring, fit.risk_groups)


def rate(run, seconds, count=1):
    """The median of three rates, in units a second; `run(count)` does `count` units, sized to take about `seconds`."""
    run(count)
    while (spent := timed(run, count)[0]) < seconds / 4:
        count *= 4
    count *= max(1, round(seconds / spent))
    return count / np.median([timed(run, count)[0] for _ in range(3)])


def loop_rate(fit, problem, seconds):
    """A peer's loop is timed on one thread and credited with every core."""
    rng = np.random.default_rng(0)
    with threadpool_limits(1):
        return CORES * rate(lambda count: [fit(problem.counts(rng)) for _ in range(count)], seconds / 2)


def only_draw(weighting, statistic, case):
    total = case[-1][:, None]
    return total, total < 0


def floor_rate(fit, seconds):
    """Drawing the resamples and nothing else, through the same dispatcher."""
    outcome = fit.data.outcome
    with jax.enable_x64(True):
        arguments = build_scheme("multinomial", 0, sampling_frame(outcome, None), outcome.size), None, None
        batching = choose_batching(outcome.size, 1)
        return rate(
            lambda count: dispatch(only_draw, arguments, np.arange(count), np.asarray, batching, False, ""),
            seconds,
            256,
        )


def disagreement(fit, problem):
    """One replicate both ways, so that the loop is known to solve the same problem."""
    counts = problem.counts(np.random.default_rng(1))
    draws = fit.bootstrap(counts=counts[np.argsort(problem.order)][None]).draws
    model = peers.scikit_learn(problem, tol=1e-12)(counts)
    theirs = np.column_stack([model.intercept_, model.coef_])
    theirs = theirs if len(theirs) == 1 else theirs[1:] - theirs[0]
    return np.abs(np.column_stack([draws["intercept"][0], draws["slope"][0]]) - theirs).max()


def measure(name, seed, seconds):
    title, n, *_ = CASES[name]
    fit, problem = make_case(name, seed)
    jax.clear_caches()
    first = timed(fit.bootstrap, 2000 if n < 100_000 else 100)[0]
    seeds = iter(range(10**6))
    ours = rate(lambda count: fit.bootstrap(count, seed=next(seeds), progress=False), seconds, 256)
    library, by_hand = (loop_rate(peer(problem), problem, seconds) for peer in (peers.scikit_learn, peers.numpy_newton))
    obvious = "-"
    if name in WITH_PLAIN_VMAP:
        batch = max(2, 100_000 // (n * problem.z.shape[1] ** 2))
        run = peers.plain_vmap(problem, batch)
        obvious = f"{batch * rate(lambda count: [run(seed) for seed in range(count)], seconds / 2) / library:.1f}"
    floor, gap = floor_rate(fit, seconds / 2), disagreement(fit, problem)
    if gap > 1e-5:
        raise SystemExit(f"{name}: the loop and recalibrax differ by {gap:.1e}")
    cells = [
        title,
        f"{n:,}",
        f"{ours:,.0f}",
        f"{library:,.1f}",
        f"**{ours / library:.0f}**",
        f"{by_hand / library:.1f}",
    ]
    return [*cells, obvious, f"{floor / library:.0f}", f"{first:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    print(
        f"Seed {options.seed}; {CORES} cores, {jax.devices()[0].device_kind}; Python {platform.python_version()}, ",
        end="",
    )
    print(f"JAX {jax.__version__}, scikit-learn {sklearn.__version__}\n")
    header = [
        "case",
        "subjects",
        "replicates/s",
        "loop's",
        "ratio",
        "NumPy",
        "plain vmap",
        "floor",
        "first call, s",
    ]
    print_header(*header)
    for name in options.cases or CASES:
        print_row(*measure(name, options.seed, options.seconds))


if __name__ == "__main__":
    main()
