"""The simulations behind docs/posterior.md: coverage, predictive loss, simulation-based calibration and many sites.

    python examples/posterior_study.py [coverage] [loss] [calibration] [sites] [--share 0.1] [--resume FILE]

Repetition r of a cell depends only on the cell and on r. With `--resume`, finished repetitions are kept in a file,
and `--seconds` stops early (with status 3) so that a later run can go on.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy import special, stats
from studies import Study, main

import recalibrax as rx

QUICK = {"method": "laplace", "chains": 1, "draws": 1024}
FORMS = ("intercept", "common", "diagonal", "full")
WIDE = rx.priors.Normal(10, 10, 10)

DESIGNS = {
    "no censoring": {"risks": [0.25]},
    "30% censored": {"risks": [0.25], "censored": 0.3},
    "55% censored": {"risks": [0.25], "censored": 0.55},
    "100 clusters, 30% censored": {"risks": [0.25], "censored": 0.3, "cluster_size": 10, "correlation": 0.3},
    "25 clusters, 30% censored": {"risks": [0.25], "censored": 0.3, "cluster_size": 40, "correlation": 0.3},
    "two destinations, 55% censored": {"risks": [0.25, 0.15], "censored": 0.55},
}
MISCALIBRATION = {
    "none": {},
    "mild": {"intercept": [-0.1, -0.4, -0.3], "slope": 0.8},
    "severe": {"intercept": [0.5, -1.0, 0.4], "slope": [[0.5, 0.2, 0.0], [-0.2, 0.6, 0.1], [0.1, -0.3, 1.4]]},
}
SIZES = (100, 300, 1000, 10_000)
RISKS = [0.25, 0.15, 0.1]


def coverage(design, seed):
    """The share of intercepts, and of slope entries, inside their 95% intervals: under the wide and default priors."""
    cohort = rx.simulate.competing_risks(1000, intercept=-0.5, slope=0.8, seed=seed, **DESIGNS[design])
    outcome, covered = cohort.outcome(), []
    for prior in (WIDE, None):
        post = rx.posterior(cohort.predictions, outcome, prior=prior, seed=seed, **QUICK)
        for name, truth in (("intercept", -0.5), ("slope", 0.8 * np.eye(len(post.destinations)))):
            lower, upper = post.interval(name)
            covered.append(np.mean((lower < truth) & (truth < upper)))
    return covered


def coverage_table(results):
    header = ["design", "repetitions", "wide: intercept", "wide: slope", "default: intercept", "default: slope"]
    return header, [[*cell, len(runs), *(f"{share:.1%}" for share in runs.mean(0))] for cell, runs in results.items()]


@cache
def test_set(kind):
    return rx.simulate.competing_risks(2048, RISKS, seed=1, **MISCALIBRATION[kind])


def loss(kind, n, seed):
    """The expected log loss on a test set, less that of the true risks. NaN where there is no estimate."""
    cohort = rx.simulate.competing_risks(n, RISKS, censored=0.3, seed=seed, **MISCALIBRATION[kind])
    outcome, test = cohort.outcome(), test_set(kind)

    def excess(risks):
        return sum(special.rel_entr(truth, risks[label]).mean() for label, truth in test.truth.items())

    losses = [excess(test.predictions)]
    for form in FORMS:
        try:
            losses.append(excess(rx.recalibrate(cohort.predictions, outcome, form=form).predict(test.predictions)))
        except rx.NotEstimableError:
            losses.append(np.nan)
    return [*losses, excess(rx.posterior(cohort.predictions, outcome, seed=seed, **QUICK).predict(test.predictions))]


def loss_table(results):
    rows = []
    for (kind, n), runs in results.items():
        means, failures = 1000 * np.nanmean(runs, 0), np.isnan(runs).sum(0)
        cells = [
            (f"**{mean:.1f}**" if mean == means.min() else f"{mean:.1f}") + (f" ({failed} failed)" if failed else "")
            for mean, failed in zip(means, failures, strict=True)
        ]
        rows.append([kind, f"{n:,}", len(runs), *cells])
    return ["miscalibration", "subjects", "repetitions", "no update", *FORMS, "default posterior"], rows


def calibration(prior, seed):
    """The rank of each true parameter among 99 thinned NUTS draws, when the truth is a draw from the prior."""
    rng = np.random.default_rng(seed)
    logs = rng.standard_normal((3, 150)) - np.array([[0], [0.5], [1.0]])
    ratios = logs[1:] - logs[0]
    if prior == "Normal":
        intercept, slope = rng.standard_normal(2), rng.normal(np.eye(2), [[0.5, 0.25], [0.25, 0.5]])
    else:
        # The default prior, written out from its definition in the manual.
        scales = stats.fatiguelife([1, 1, 2, 2], scale=[0.5, 0.5, 0.05, 0.04]).rvs(random_state=rng)
        contrast, centring = np.array([[-1, 1, 0], [-1, 0, 1]]), (np.eye(3) - 1 / 3)[:, 1:]
        shift = scales[0] * contrast @ rng.standard_normal(3) / np.sqrt(2)
        change = scales[1] * rng.standard_normal() * np.eye(2)
        change += scales[2] * contrast @ np.diag(rng.standard_normal(3)) @ centring / np.sqrt(5 / 9)
        change += scales[3] * contrast @ rng.standard_normal((3, 3)) @ centring / np.sqrt(4 / 3)
        intercept, slope = shift - change @ ratios.mean(1), np.eye(2) + change
    log_odds = np.pad(intercept[:, None] + slope @ ratios, ((1, 0), (0, 0)))
    category = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(0)
    risks, chosen = dict(enumerate(special.softmax(logs, 0))), rx.priors.Normal() if prior == "Normal" else None
    draws = rx.posterior(risks, category, prior=chosen, chains=1, draws=297, seed=seed).draws
    return [*(draws["intercept"][0, ::3] < intercept).sum(0), *(draws["slope"][0, ::3] < slope).sum(0).ravel()]


def calibration_table(results):
    rows = []
    for cell, ranks in results.items():
        tests = [stats.chisquare(np.bincount(column.astype(int) // 10, minlength=10)).pvalue for column in ranks.T]
        inside = ((ranks >= 5) & (ranks < 95)).mean()
        rows.append([*cell, len(ranks), ", ".join(f"{p:.3f}" for p in tests), f"{inside:.1%}"])
    return ["prior", "repetitions", "p-values of uniform ranks", "inside 90% intervals"], rows


def sites(size, seed):
    """The mean absolute change in risk at twelve perfectly calibrated sites: over all of them, and at the worst."""
    shares, site = np.linspace(0.05, 0.6, 12), np.repeat(np.arange(12), size)
    cohorts = [rx.simulate.competing_risks(size, 0.25, censored=c, seed=12 * seed + i) for i, c in enumerate(shares)]
    times, events, risk = np.concatenate([[c.time, c.event, c.predictions[1]] for c in cohorts], axis=1)
    pooled = rx.posterior(risk, rx.first_transition(times, events, horizon=1), groups=site, seed=seed, **QUICK)
    separate = [rx.recalibrate(c.predictions[1], c.outcome()).predict(c.predictions[1]) for c in cohorts]
    changes = np.abs(np.reshape([pooled.predict(risk, site), np.ravel(separate)] - risk, (2, 12, size))).mean(2)
    return np.ravel([changes.mean(1), changes.max(1)], order="F").tolist()


def sites_table(results):
    header = [
        "subjects a site",
        "repetitions",
        "posterior: all sites",
        "worst site",
        "separate fits: all sites",
        "worst site",
    ]
    return header, [[*cell, len(runs), *(f"{mean:.4f}" for mean in runs.mean(0))] for cell, runs in results.items()]


STUDIES = {
    "loss": Study(loss, loss_table, list(product(MISCALIBRATION, SIZES)), 30),
    "coverage": Study(coverage, coverage_table, list(product(DESIGNS)), 1000),
    "calibration": Study(calibration, calibration_table, [("Normal",), ("default",)], 1600),
    "sites": Study(sites, sites_table, [(250,), (1000,)], 20),
}

if __name__ == "__main__":
    main(STUDIES, __doc__)
