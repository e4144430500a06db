"""What a user who changes no setting would conclude, in cohorts from generators that share no code with the package.

    python examples/defaults_study.py [STUDY ...] [--share 0.1]

It prints the tables of docs/validation.md. Repetition r of a cell depends only on the cell and on r.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy import special
from studies import Study, main, percentages

import recalibrax as rx

CENSORING = ("rises with risk", "falls with risk", "U-shaped", "drifting case mix")
MISCALIBRATION = {"none": (0.0, 1.0, 0.0), "mild": (-0.25, 0.8, 0.0), "severe": (-0.8, 0.5, 0.2)}


def hazards(rng, n, causes, rate=0.3):
    """Weibull causes whose log hazards share a skewed score: their relative rates, and that score."""
    score = (rng.gamma(9, size=n) - 9) / 3
    loadings = np.array([0.8, 0.4, 0.6])[:causes, None]
    noise = 0.4 * rng.standard_normal((causes, n)) * (causes > 1)
    return rate / np.arange(1, causes + 1)[:, None] * np.exp(loadings * score + noise), score


def true_risks(rates):
    """By time 1, as (causes + 1, n) with no transition first."""
    total = rates.sum(0)
    staying = np.exp(-np.minimum(total, 25))
    return np.vstack([staying, (1 - staying) * rates / total])


def follow(rng, rates, score, censoring):
    """Times and events. Cause 0 is a censoring, which about half meet before time 1."""
    n = len(score)
    time = (rng.exponential(size=n) / rates.sum(0)) ** (1 / 1.3)
    cause = 1 + (rng.random(n) > np.cumsum(rates / rates.sum(0), 0)[:-1]).sum(0)
    if censoring == "drifting case mix":  # sicker people were enrolled later
        end = 1.8 * special.ndtr(-0.3 * score + np.sqrt(1 - 0.3**2) * rng.standard_normal(n))
    else:
        log_hazard = {
            "none": np.full(n, -30.0),
            "independent": np.zeros(n),
            "rises with risk": np.log(1.5) * score,
            "falls with risk": -np.log(1.5) * score,
            "U-shaped": 0.6 * (np.abs(score) - 0.8),
        }[censoring]
        end = rng.exponential(size=n) / (0.8 * np.exp(log_hazard))
    return np.minimum(time, end), np.where(time <= end, cause, 0)


def cohort(rng, n, causes, censoring, rate=0.3):
    """Perfect predictions (causes + 1, n), and the arguments of `rx.first_transition`."""
    rates, score = hazards(rng, n, causes, rate)
    return true_risks(rates), follow(rng, rates, score, censoring)


def outcome_of(follow_up, **options):
    return rx.first_transition(*follow_up, horizon=1, censored=0 if (follow_up[1] == 0).any() else None, **options)


def columns(risks):
    return dict(zip(["none", *range(1, len(risks))], risks, strict=True))


def distorted(risks, kind):
    """Predictions that need this shift, this common slope and these cross terms."""
    shift, slope, cross = MISCALIBRATION[kind]
    count = len(risks) - 1
    matrix = slope * np.eye(count) + cross * (np.eye(count, k=1) - np.eye(count, k=-1))
    shifts = shift * np.array([1, -0.5, 1])[:count, None]
    ratios = np.linalg.solve(matrix, np.log(risks[1:] / risks[0]) - shifts - (1 - np.diag(matrix)[:, None]) * -1.5)
    return special.softmax(np.vstack([np.zeros(risks.shape[1]), ratios]).clip(-30, 30), 0)


def holds(ends, truth):
    """NaN where no interval was given."""
    return np.nan if np.isnan(ends).any() else ends[0] <= truth <= ends[1]


def under_censoring(censoring, causes, n, seed):
    """For the first cause: the errors of the slope and O/E by default and by one curve, and the default's coverage."""
    risks, follow_up = cohort(np.random.default_rng(seed), n, causes, censoring)
    predictions = risks[1] if causes == 1 else columns(risks)
    found = [rx.assess(predictions, outcome_of(follow_up))]
    found = [found[0] if causes == 1 else found[0][1]]
    found.append(rx.assess(risks[1], outcome_of(follow_up, censoring=rx.KaplanMeier()), event=1))
    return [
        value
        for each in found
        for name in ("slope", "observed_expected")
        for value in (each[name].value - 1, holds(each[name][2:], 1))
    ]


def censoring_table(results):
    header = ["censoring", "causes", "subjects", "cohorts"]
    header += [f"{model}: {name}" for model in ("default", "one curve") for name in ("slope", "O/E")]
    rows = []
    for (censoring, causes, n), runs in results.items():
        pairs = np.nanmean(runs, 0).reshape(-1, 2)
        rows.append([censoring, causes, f"{n:,}", len(runs), *(f"{bias:+.3f}, {share:.0%}" for bias, share in pairs)])
    return header, rows


def efficiency(causes, n, seed):
    """The intercepts and diagonal slopes under independent censoring, by default and by one curve."""
    risks, follow_up = cohort(np.random.default_rng(seed), n, causes, "independent")
    fits = [
        rx.recalibrate(columns(risks), outcome_of(follow_up, censoring=model), form="common")
        for model in (None, rx.KaplanMeier())
    ]
    return [value for fit in fits for value in (fit.intercept[0], fit.slope[0, 0])]


def efficiency_table(results):
    rows = []
    for (causes, n), runs in results.items():
        default, one_curve = np.nanvar(runs, 0).reshape(2, 2)
        rows.append([causes, f"{n:,}", len(runs), *(f"{ratio:.2f}" for ratio in default / one_curve)])
    return ["causes", "subjects", "cohorts", "intercept", "slope"], rows


ALARMS = {
    "one cause, 1,000 subjects": (1000, 1, "none", 0.3),
    "the same, censoring rises with risk": (1000, 1, "rises with risk", 0.3),
    "about 10 events": (500, 1, "none", 0.014),
    "about 10 events, censored": (500, 1, "independent", 0.022),
    "about 40 events, censored": (500, 1, "independent", 0.1),
    "three categories, censored": (1000, 2, "independent", 0.3),
    "20 clusters, censored": (1000, 1, "independent", 0.3),
}


def alarms(design, seed):
    """Whether a perfect model is said to have a fault."""
    n, causes, censoring, rate = ALARMS[design]
    risks, follow_up = cohort(np.random.default_rng(seed), n, causes, censoring, rate)
    outcome = outcome_of(follow_up, cluster=np.arange(n) % 20 if "clusters" in design else None)
    found = rx.assess(risks[1], outcome, event=1) if causes == 1 else rx.assess(columns(risks), outcome)
    return [outcome.counts.get(1, 0), bool(found.faults)]


def alarms_table(results):
    rows = [
        [*cell, len(runs), f"{np.nanmean(runs[:, 0]):.0f}", *percentages(runs[:, 1:])] for cell, runs in results.items()
    ]
    return ["design", "cohorts", "events", "false alarms"], rows


@cache
def true_scores(rate):
    risk = true_risks(hazards(np.random.default_rng(0), 200_000, 1, rate)[0])[1]
    risk.sort()
    below = np.cumsum(1 - risk) - (1 - risk) / 2
    return risk @ below / (risk.sum() * (1 - risk).sum()), risk.var() / (risk.mean() * (1 - risk.mean()))


def few_events(events, censoring, seed):
    """How often each interval that is given excludes the truth."""
    rate = events / 250 / 1.45 * (1 if censoring == "none" else 1.55)
    risks, follow_up = cohort(np.random.default_rng(seed), 250, 1, censoring, rate)
    found = rx.assess(risks[1], outcome_of(follow_up), event=1)
    auc, ipa = true_scores(rate)
    truths = {"slope": 1, "calibration_in_the_large": 0, "observed_expected": 1, "auc": auc, "ipa": ipa}
    boot = found.bootstrap(400, measures=["slope"], seed=seed, progress=False)
    held = [holds(found[name][2:], truth) for name, truth in truths.items()] + [holds(boot.interval("slope"), 1)]
    return [found.outcome.counts.get(1, 0), *(1 - value for value in held)]


def few_events_table(results):
    header = ["censoring", "cohorts", "events", "slope", "in the large", "O/E", "AUC", "IPA", "slope, bootstrap"]
    return header, [
        [censoring, len(runs), f"{np.nanmean(runs[:, 0]):.1f}", *percentages(runs[:, 1:])]
        for (_, censoring), runs in results.items()
    ]


def design(name, seed):
    """Coverage of calibration-in-the-large and the slope, by Wald and percentile intervals."""
    rng, strata = np.random.default_rng(seed), None
    if name == "case-cohort, resampled by outcome":
        risk = true_risks(hazards(rng, 8000, 1, 0.01)[0])[1]
        event = rng.random(8000) < risk
        sampled = event | (rng.random(8000) < 0.1)
        risk, strata = risk[sampled], event[sampled]
        outcome = rx.observed(strata.astype(int), sampling_weights=np.where(strata, 1, 10))
    else:
        others = int(name.split()[-2])
        cluster = np.where(np.arange(1000) < 400, others, np.arange(1000) % others)
        risk = true_risks(hazards(rng, 1000, 1)[0])[1]
        latent = np.sqrt(0.1) * rng.standard_normal(others + 1)[cluster] + np.sqrt(0.9) * rng.standard_normal(1000)
        outcome = rx.observed((special.ndtr(latent) < risk).astype(int), cluster=cluster)
    found, truths = rx.assess(risk, outcome), {"calibration_in_the_large": 0, "slope": 1}
    boot = found.bootstrap(1000, measures=list(truths), strata=strata, seed=seed, progress=False)
    return [holds(ends, truth) for name, truth in truths.items() for ends in (found[name][2:], boot.interval(name))]


def design_table(results):
    header = ["design", "cohorts", "in the large", "its bootstrap", "slope", "its bootstrap"]
    return header, [[*cell, len(runs), *percentages(runs)] for cell, runs in results.items()]


@cache
def new_subjects(causes):
    return true_risks(hazards(np.random.default_rng(1), 4000, causes)[0])


def excess_loss(model, causes, kind):
    """The expected log loss on new subjects, less that of their true risks."""
    truth = new_subjects(causes)
    risks = columns(distorted(truth, kind))
    updated = risks if model is None else model.predict(risks)
    return special.rel_entr(truth, np.array(list(updated.values())).clip(1e-300)).sum(0).mean()


def updates(causes, kind, n, seed):
    risks, follow_up = cohort(np.random.default_rng(seed), n, causes, "independent")
    predictions, outcome = columns(distorted(risks, kind)), outcome_of(follow_up)
    try:
        full = excess_loss(rx.recalibrate(predictions, outcome), causes, kind)
    except rx.NotEstimableError:
        full = np.nan
    return [excess_loss(None, causes, kind), full, excess_loss(rx.update(predictions, outcome), causes, kind)]


def updates_table(results):
    sizes, rows = sorted({n for *_, n in results}), {}
    for (causes, kind, _), runs in results.items():
        none, full, shrunk = 1000 * np.nanmean(runs, 0)
        rows.setdefault((causes, kind), [causes, kind, f"{none:.1f}"]).append(f"{shrunk:.1f} / {full:.1f}")
    return ["causes", "miscalibration", "no update", *(f"{n:,}" for n in sizes)], list(rows.values())


def advice(slope, seed):
    """Whether cross-validation advises an update; and an intercept update's held-out and true change in log loss."""
    rng = np.random.default_rng(seed)
    truth = true_risks(hazards(rng, 1000, 1)[0])[1]
    risk, event = special.expit(-1 + (special.logit(truth) + 1) / slope), (rng.random(1000) < truth).astype(int)
    found = rx.cross_validate(risk, event, seed=seed)
    moved = rx.recalibrate(risk[found.fold > 0], event[found.fold > 0], form="intercept").predict(risk)
    true_change = np.mean(truth * np.log(risk / moved) + (1 - truth) * np.log((1 - risk) / (1 - moved)))
    return [found.recommended != "none", 1000 * found.difference("intercept").value, 1000 * true_change]


def advice_table(results):
    header = ["true slope", "cohorts", "an update is advised", "intercept update: held-out change", "true change"]
    return header, [
        [*cell, len(runs), *percentages(runs[:, :1]), *(f"{mean:+.2f}" for mean in runs[:, 1:].mean(0))]
        for cell, runs in results.items()
    ]


DESIGNS = (
    "40% in one cluster, and 15 others",
    "40% in one cluster, and 100 others",
    "case-cohort, resampled by outcome",
)
STUDIES = {
    "censoring": Study(under_censoring, censoring_table, list(product(CENSORING, (1, 2), [1500])), 500),
    "large": Study(under_censoring, censoring_table, list(product(CENSORING, (1, 2), [50_000])), 30),
    "efficiency": Study(efficiency, efficiency_table, list(product((1, 2), (150, 400, 2000))), 1000),
    "alarms": Study(alarms, alarms_table, list(product(ALARMS)), 1000),
    "events": Study(few_events, few_events_table, list(product((2, 5, 12), ("none", "independent"))), 600),
    "design": Study(design, design_table, list(product(DESIGNS)), 400),
    "update": Study(updates, updates_table, list(product((1, 2, 3), MISCALIBRATION, (100, 400, 2000, 10_000))), 60),
    "advice": Study(advice, advice_table, [(1.0,), (0.7,)], 200),
}

if __name__ == "__main__":
    main(STUDIES, __doc__)
