"""The likelihood's adjustment under weights and clusters."""

import numpy as np
import pytest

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


def test_few_events_scale_the_weights_to_the_effective_size(binary):
    risk, events = (column[:40] for column in binary)
    weights = np.tile([1.0, 4.0], 20)
    post = rx.posterior(risk, rx.observed(events, sampling_weights=weights), **WIDE)
    updated = 1 / (1 + np.exp(-post.draws["intercept"][0, 0] - post.draws["slope"][0, 0] * np.log(risk / (1 - risk))))
    assert post.record.adjustment == ("effective_size",)
    assert post.data.log_likelihood[0, 0] == pytest.approx(5 / 17 * weights @ np.log(np.abs(1 - events - updated)))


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
