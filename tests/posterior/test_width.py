"""The likelihood's adjustment under weights and clusters."""

import numpy as np
import pytest
from scipy import linalg, optimize, special

import recalibrax as rx

WIDE = {"prior": rx.priors.Normal(10, 10, 10), "method": "laplace"}


def spread(post):
    return np.array([post["intercept"].se, post["slope"].se])


@pytest.mark.parametrize("design", [{"censored": 0.55}, {"cluster_size": 10, "correlation": 0.6}])
def test_width_is_the_jackknifes(design):
    cohort = rx.simulate.competing_risks(1000, 0.3, slope=0.8, **design)
    risk, outcome = cohort.predictions[1], cohort.outcome()
    post, fit = rx.posterior(risk, outcome, **WIDE), rx.recalibrate(risk, outcome)
    assert post.record.adjustment == ("curvature",)
    assert np.cov(post.record.values.reshape(-1, 2).T) == pytest.approx(fit.covariance, rel=0.12, abs=3e-4)
    assert post.slope == pytest.approx(fit.slope, abs=0.15 * fit.slope_se)
    assert (spread(post) / np.sqrt(np.diag(np.linalg.inv(-fit.hessian)))).max() > 1.15
    assert "jackknife covariance" in post.summary()


def test_the_prior_is_not_rescaled():
    cohort = rx.simulate.competing_risks(1000, 0.3, slope=0.8, censored=0.55)
    post = rx.posterior(cohort.predictions[1], cohort.outcome(), prior=rx.priors.Normal(1e-3, 2e-3), method="laplace")
    assert spread(post) == pytest.approx([1e-3, 2e-3], rel=0.05)


def test_few_events_match_the_likelihood_to_the_variance_of_its_score(binary):
    risk, events = (column[:40] for column in binary)
    weights = np.tile([0.4, 1.6], 20)
    logits = special.logit(risk)
    centre = np.average(logits, weights=weights)
    x = np.array([np.ones(40), logits - centre])

    def log_likelihood(theta):
        log_odds = logits + theta @ x
        return weights @ (events * log_odds - np.logaddexp(0, log_odds))

    # The lightly penalised fit, in which the subjects of neither category count for less than they number.
    counts_for = [np.average(weights[events == label], weights=weights[events == label]) for label in (0, 1)]
    penalty = min(counts_for) / 2**2
    mode = optimize.root(
        lambda theta: x @ (weights * (events - special.expit(logits + theta @ x))) - penalty * theta, [0, 0]
    ).x
    q = special.expit(logits + mode @ x)
    information = x * weights * q * (1 - q) @ x.T + penalty * np.eye(2)

    scores = x * (events - q)
    scores = weights * (scores - np.average(scores, 1, weights)[:, None])
    observed = scores @ scores.T + penalty * min(counts_for) * np.eye(2)
    expected = x * weights * q * (1 - q) * (counts_for[1] * (1 - q) + counts_for[0] * q) @ x.T
    ratios, axes = linalg.eigh(observed, expected)
    variance = expected @ axes * np.maximum(ratios, 1) @ axes.T @ expected

    excess = np.linalg.solve(information, variance)
    power = np.linalg.det(excess) ** -0.5
    stretch = np.linalg.inv(linalg.sqrtm(power * excess))

    post = rx.posterior(risk, rx.observed(events, sampling_weights=weights), **WIDE)
    intercept, slope = post.draws["intercept"][0, 0], post.draws["slope"][0, 0]
    theta = np.array([intercept + (slope - 1) * centre, slope - 1])
    assert post.record.adjustment == ("effective_size",)
    assert post.data.log_likelihood[0, 0] == pytest.approx(power * log_likelihood(mode + stretch @ (theta - mode)))


def test_copies_within_few_clusters_add_no_information(binary):
    risk, events = (column[:60] for column in binary)
    cluster = np.arange(60) % 15
    once = rx.posterior(risk, rx.observed(events, cluster=cluster), **WIDE)
    copied = rx.posterior(np.tile(risk, 4), rx.observed(np.tile(events, 4), cluster=np.tile(cluster, 4)), **WIDE)
    assert copied.record.adjustment == ("effective_size",)
    assert spread(copied) == pytest.approx(spread(once), rel=0.2)


def test_scale_of_the_weights_and_rows_left_out_change_nothing(binary):
    risk, events = binary
    weights = np.linspace(1, 3, 240)
    first = rx.posterior(risk, rx.observed(events, sampling_weights=weights), method="laplace")
    padded = rx.observed([*events, 1, 1], sampling_weights=[*(100 * weights), 0, 0])
    assert rx.posterior([*risk, 0.5, 0], padded, method="laplace").slope == pytest.approx(first.slope, abs=1e-6)
