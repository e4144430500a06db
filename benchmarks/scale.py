"""Time and peak memory of large bootstraps, and print a Markdown table.

python benchmarks/scale.py          # growth with subjects and replicates, on a CPU
python benchmarks/scale.py --gpu    # on a GPU, checking its replicates against the CPU's
"""

import argparse
import secrets

import jax
import numpy as np
from fresh import in_new_process, peak_gib, print_header, print_row, timed

import recalibrax as rx

COHORTS = {
    "one transition": {},
    "Kaplan-Meier": {"censored": 0.3},
    "Cox, 4 covariates": {"censored": 0.3, "covariates": 4},
    "three destinations": {"risks": [0.2, 0.15, 0.1]},
    "twenty categories, full": {"risks": [0.045] * 19},
}
CPU = [
    ("Kaplan-Meier", 10_000, 10_000),
    ("Kaplan-Meier", 10_000, 100_000),
    ("Kaplan-Meier", 100_000, 1_000),
    ("Kaplan-Meier", 1_000_000, 1_000),
    ("Kaplan-Meier", 10_000_000, 32),
    ("twenty categories, full", 20_000, 256),
]
GPU = [
    ("one transition", 10_000, 100_000),
    ("one transition", 1_000_000, 10_000),
    ("Kaplan-Meier", 10_000, 100_000),
    ("Kaplan-Meier", 1_000_000, 10_000),
    ("Cox, 4 covariates", 10_000, 100_000),
    ("three destinations", 10_000, 100_000),
]
COMPARED = 32


def measure(name, n, replicates, seed, platform):
    jax.config.update("jax_platforms", platform)
    cohort = rx.simulate.competing_risks(n, slope=0.8, seed=seed, **COHORTS[name])
    fit = rx.recalibrate(
        cohort.predictions, cohort.outcome(rx.Cox(cohort.covariates) if "Cox" in name else rx.KaplanMeier())
    )
    del cohort
    first, boot = timed(fit.bootstrap, COMPARED, progress=False)
    later = timed(fit.bootstrap, replicates, seed=1, progress=False)[0] if replicates else None
    return first, later, peak_gib(), boot.draws["slope"], jax.devices()[0].device_kind


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    last = "largest difference from the CPU" if options.gpu else "peak GiB"
    print_header(
        "case", "subjects", "replicates", "seconds", "ns a subject a replicate", f"first call ({COMPARED}), s", last
    )
    for name, n, replicates in GPU if options.gpu else CPU:
        first, later, peak, draws, device = in_new_process(
            measure, name, n, replicates, options.seed, "cuda" if options.gpu else "cpu"
        )
        last = f"{peak:.2f}"
        if options.gpu:
            last = f"{np.abs(draws - in_new_process(measure, name, n, 0, options.seed, 'cpu')[3]).max():.0e}"
        print_row(
            name,
            f"{n:,}",
            f"{replicates:,}",
            f"{later:.3g}",
            f"{later / n / replicates * 1e9:,.1f}",
            f"{first:.1f}",
            last,
        )
    print(f"\nSeed {options.seed}; {device}; JAX {jax.__version__}")


if __name__ == "__main__":
    main()
