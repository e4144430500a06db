"""Effective draws a second of `rx.posterior`, beside a plain NumPyro model with the same normal prior.

    python benchmarks/posterior.py [binary] [multinomial] [--only recalibrax|numpyro]

Each fit runs in a fresh process in float64, with 4 chains of 1,000 draws, and its time includes compilation but not
imports. The plain model has 500 warm-up steps, and a device for each chain so that it uses every core.
"""

import argparse
import importlib
import multiprocessing
import time

import numpy as np

CASES = {"binary": (300_000, [0.2]), "multinomial": (10_000, [0.2, 0.15, 0.1])}
CHAINS = 4


def cohort(case, seed):
    """In NumPy, so that nothing is compiled before the clock starts."""
    n, risks = CASES[case]
    n, rng = n - 37 * seed, np.random.default_rng(seed)
    noise = rng.standard_normal((n, 1)) + rng.standard_normal((n, len(risks)))
    log_ratios = np.log(risks) - np.log(1 - sum(risks)) + noise / 2**0.5
    true_log_odds = np.column_stack([np.zeros(n), 0.8 * log_ratios - 0.1])
    return log_ratios, (true_log_odds + rng.gumbel(size=true_log_odds.shape)).argmax(1)


def plain_numpyro(log_ratios, category):
    import jax
    import numpyro
    from numpyro import distributions as dist

    count = log_ratios.shape[1]

    def model(z, y):
        intercept = numpyro.sample("intercept", dist.Normal(np.zeros(count), 1.0))
        slope = numpyro.sample("slope", dist.Normal(np.eye(count), 0.25 + 0.25 * np.eye(count)))
        if count == 1:
            numpyro.sample("y", dist.Bernoulli(logits=intercept[0] + slope[0, 0] * z[:, 0]), obs=y)
        else:
            numpyro.sample(
                "y", dist.Categorical(logits=jax.numpy.pad(intercept + z @ slope.T, ((0, 0), (1, 0)))), obs=y
            )

    kernel = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, num_chains=CHAINS, progress_bar=False)
    mcmc.run(jax.random.key(0), log_ratios, category)
    return jax.device_get(mcmc.get_samples(group_by_chain=True))


def recalibrax(log_ratios, category):
    import recalibrax as rx

    odds = np.exp(np.pad(log_ratios, ((0, 0), (1, 0))))
    risks = dict(enumerate((odds / odds.sum(1, keepdims=True)).T))
    return rx.posterior(risks, category, prior=rx.priors.Normal(), chains=CHAINS).draws


def measure(case, program):
    """For each call: the seconds, the smallest bulk effective sample size, and the number of compilations."""
    import jax
    import numpyro
    from arviz_stats.base import array_stats

    importlib.import_module("recalibrax.host.posterior.fit")

    numpyro.enable_x64()
    jax.config.update("jax_enable_compilation_cache", False)
    if program == "numpyro":
        numpyro.set_host_device_count(CHAINS)
    events, calls = [], []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    fit, seeds = (plain_numpyro, [0]) if program == "numpyro" else (recalibrax, [0, 1])
    for seed in seeds:
        data = cohort(case, seed)
        events.clear()
        start = time.perf_counter()
        draws = fit(*data)
        seconds = time.perf_counter() - start
        ess = min(array_stats.ess(part, chain_axis=0, draw_axis=1).min() for part in draws.values())
        calls.append((seconds, ess, events.count("/jax/core/compile/backend_compile_duration")))
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--only", choices=["numpyro", "recalibrax"])
    options = parser.parse_args()
    print("| case | program | seconds | compilations | effective draws | a second | against NumPyro |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for case in options.cases:
        baseline, (n, risks) = None, CASES[case]
        for program in [options.only] if options.only else ["numpyro", "recalibrax"]:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                calls = pool.apply(measure, (case, program))
            names = ["plain NumPyro"] if program == "numpyro" else ["rx.posterior", "rx.posterior, new data"]
            for name, (seconds, ess, compilations) in zip(names, calls, strict=True):
                baseline = ess / seconds if program == "numpyro" else baseline
                ratio = f"{ess / seconds / baseline:.1f}x" if baseline else ""
                cells = [f"K = {len(risks)}, n = {n:,}", name, f"{seconds:.1f}", compilations, f"{ess:,.0f}"]
                print("|", " | ".join(map(str, [*cells, f"{ess / seconds:,.0f}", ratio])), "|", flush=True)


if __name__ == "__main__":
    main()
