"""Intervals with few events and unequal clusters, and the solver's status beside a huge logit."""

import jax
import numpy as np
import pytest
from oracles import codes
from scipy import stats
from scipy.special import expit

import recalibrax as rx
from recalibrax import functional as rxf


def rare(seed, events):
    rng = np.random.default_rng(seed)
    p = expit(np.log(events / 250) - 0.32 + 0.8 * rng.standard_normal(250))
    return p, (rng.random(250) < p).astype(int)


@pytest.mark.parametrize("events", [2, 5, 12])
def test_slope_intervals_hold_with_few_events(events):
    missed = []
    for seed in range(300):
        try:
            lower, upper = rx.recalibrate(*rare(seed, events)).interval("slope")
        except rx.NotEstimableError:
            continue
        missed.append(not lower <= 1 <= upper)
    assert len(missed) > 240
    assert np.mean(missed) <= 0.07


def test_the_floor_is_the_inverse_information_and_se_is_untouched():
    p, y = np.linspace(0.005, 0.05, 250), np.isin(np.arange(250), [180, 181]).astype(int)
    fit, assessment = rx.recalibrate(p, y), rx.assess(p, y)
    assert fit.slope_se == pytest.approx(np.linalg.norm(rx.influence(fit)["slope"]))
    assert fit.slope_se < fit.model_se[1] / 2
    assert fit["slope"].upper - fit.slope >= 1.959 * fit.model_se[1]
    assert assessment["slope"] == pytest.approx(fit["slope"])
    assert assessment["auc"].upper - assessment["auc"].lower > 0.4
    assert "widened_intervals" in codes(fit) & codes(assessment)


def test_a_bootstrap_interval_holds_the_wald_one_with_few_events():
    fit = rx.recalibrate(*rare(3, 10))
    lower, upper = fit.bootstrap(500).interval("slope")
    assert lower <= fit["slope"].lower
    assert upper >= fit["slope"].upper


def test_one_large_cluster_counts_for_few():
    rng = np.random.default_rng(0)
    cluster, p = np.maximum(np.arange(250) - 99, 0), np.full(250, 0.3)
    y = (rng.random(250) < np.where(cluster == 0, 0.45, 0.3)).astype(int)
    fit = rx.recalibrate(p, rx.observed(y, cluster=cluster), form="intercept")
    risk = y.mean()
    changes = np.array([(y[cluster != code].mean() - risk) / (risk * (1 - risk)) for code in range(151)])
    margin = stats.t.ppf(0.975, 250**2 / (100**2 + 150) - 1) * np.sqrt(150 / 151 * changes @ changes)
    assert fit["intercept"].upper - fit.intercept == pytest.approx(margin, rel=2e-3)
    assert "count as 6.2" in str(fit)


def test_strata_that_are_the_outcome_do_not_fix_the_level():
    rng = np.random.default_rng(0)
    p = expit(rng.normal(-1.5, 0.5, 250))
    y = (rng.random(250) < p).astype(int)
    fit = rx.recalibrate(p, y, form="intercept")
    by_outcome, by_design = fit.bootstrap(strata=y), fit.bootstrap(strata=np.arange(250) % 5)
    assert by_outcome.draws["intercept"].std() == pytest.approx(fit.intercept_se, rel=0.1)
    assert codes(by_outcome) - codes(by_design) == {"strata_follow_outcome"}


@pytest.mark.parametrize(
    ("x64", "huge", "reached"),
    [(False, 1e4, True), (False, 1e9, False), (True, 1e8, True), (True, 1e9, False), (True, 1e20, False)],
)
def test_one_huge_logit_gives_the_maximum_or_says_not(x64, huge, reached):
    rng = np.random.default_rng(0)
    z = 2 * rng.standard_normal(1000)
    y = np.r_[1, rng.random(999) < expit(z[1:] / 2)].astype(int)
    with jax.enable_x64(x64):
        right, fit = (rxf.recalibrate(np.r_[first, z[1:]], y, logits=True) for first in (60, huge))
        assert fit.ok or not reached
        assert not fit.ok or float(fit.slope) == pytest.approx(float(right.slope), abs=1e-3)


@pytest.mark.parametrize("x64", [False, True])
def test_a_masked_class_gives_the_maximum_or_says_not(x64):
    rng = np.random.default_rng(0)
    logits, masked = 2 * rng.standard_normal((1000, 3)), (np.arange(1000) < 300)[:, None] & (np.arange(3) == 2)
    y = (np.where(masked, -np.inf, logits / 2) + rng.gumbel(size=logits.shape)).argmax(1)
    with jax.enable_x64(x64):
        right, fit = (
            rxf.recalibrate(np.where(masked, low, logits), y, form="common", logits=True) for low in (-60, -1e9)
        )
        assert right.ok
        assert not fit.ok or float(fit.slope[0, 0]) == pytest.approx(float(right.slope[0, 0]), abs=1e-3)
