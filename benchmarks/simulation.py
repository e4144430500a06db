"""A simulation study in one batch, against a statsmodels loop that is credited with every core.

    python benchmarks/simulation.py

The loop does the same cohorts one at a time: Kaplan-Meier weights, a weighted logistic fit and sandwich errors. Its
errors hold the weights fixed, which is less work than the jackknife through the censoring model that the batch does.
"""

import argparse
import platform
import time

import jax
import numpy as np
import statsmodels
import statsmodels.api as sm
from scipy.special import logit
from threadpoolctl import threadpool_limits

import recalibrax as rx
from recalibrax.host.base.runtime import core_count

SETTINGS = {"risks": 0.2, "intercept": -0.2, "slope": 0.8, "censored": 0.3}


def fit_with_statsmodels(cohort):
    stop, lost = np.minimum(cohort.time, 1), (cohort.event == 0) & (cohort.time < 1)
    curve = sm.SurvfuncRight(stop, lost)
    weights = 1 / np.append(1, curve.surv_prob)[np.searchsorted(curve.surv_times, stop[~lost])]
    design = np.column_stack([np.ones(len(weights)), logit(cohort.predictions[1][~lost])])
    fit = sm.GLM(cohort.event[~lost], design, sm.families.Binomial(), var_weights=weights).fit(cov_type="HC0")
    return fit.params, fit.bse


def fastest(work, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cohorts", type=int, default=10_000)
    parser.add_argument("--subjects", type=int, default=1000)
    parser.add_argument("--looped", type=int, default=500, help="cohorts that the loop is timed on, then scaled up")
    options = parser.parse_args()
    cores = core_count()

    def batch(censoring="kaplan_meier"):
        return rx.study(options.subjects, options.cohorts, censoring=censoring, **SETTINGS)

    first, study = fastest(batch, 1)
    compiled, _ = fastest(batch, 5)
    by_risk, _ = fastest(lambda: batch("by_risk"), 2)
    seeds = study.seeds[: options.looped]
    with threadpool_limits(1):
        drawing, cohorts = fastest(
            lambda: [rx.simulate.competing_risks(options.subjects, seed=seed, **SETTINGS) for seed in seeds], 3
        )
        fitting, fits = fastest(lambda: [fit_with_statsmodels(cohort) for cohort in cohorts], 3)
    difference = np.abs(np.array(fits)[:, 0] - study.estimates[: len(seeds)]).max()
    assert difference < 1e-6, f"the estimates differ by {difference}"

    whole, fits_only = (seconds * options.cohorts / len(seeds) / cores for seconds in (drawing + fitting, fitting))
    print(f"{options.cohorts:,} cohorts of {options.subjects:,} subjects, 30% censored. Seconds:\n")
    print("| rx.study | its time | statsmodels loop / cores | ratio | loop given its cohorts free | ratio |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, seconds in (("once compiled", compiled), ("first call, with imports and compilation", first)):
        loops = " | ".join(f"{loop:.1f} | {loop / seconds:.1f}" for loop in (whole, fits_only))
        print(f"| {name} | {seconds:.2f} | {loops} |")
    print(f"\nWith the default weights by predicted risk, once compiled: {by_risk:.2f}")
    print(
        f"\n{cores} cores ({platform.machine()}), {jax.default_backend()}, JAX {jax.__version__}, statsmodels "
        f"{statsmodels.__version__}. The loop is timed on {len(seeds):,} cohorts; estimates agree to {difference:.0e}."
    )


if __name__ == "__main__":
    main()
