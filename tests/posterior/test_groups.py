"""Partial pooling."""

import jax
import numpy as np
import pytest
from oracles import codes
from scipy import special

import recalibrax as rx
from recalibrax.host.model.design import build_design
from recalibrax.host.update.adjustment import adjust_by_jackknife


def test_sites_and_their_spread_are_recovered(sites, site_posterior):
    shifts, found = sites[3], site_posterior.by_group("intercept", 0.99)
    assert site_posterior.notes == ()
    assert ((found.lower < shifts) & (shifts < found.upper)).all()
    assert site_posterior.spread("intercept").value == pytest.approx(shifts.std(ddof=1), abs=0.2)
    assert site_posterior.spread("slope").value < 0.15


def test_a_new_site_has_the_overall_variance_plus_the_spread(site_posterior):
    record = site_posterior.record
    expected = record.values.var((0, 1)) + (record.groups.spread**2).mean((0, 1))
    assert record.groups.new.var((0, 1)) == pytest.approx(expected, rel=0.2)


def test_each_row_takes_its_own_sites_update(site_posterior):
    draws = site_posterior.record.groups
    chosen = [draws.values[:, :, 11], draws.new, draws.values[:, :, 0], draws.values[:, :, 11]]
    risks = [0.2, 0.3, 0.4, 0.5]
    expected = [special.expit(part @ [1, special.logit(p)]).mean() for part, p in zip(chosen, risks, strict=True)]
    assert site_posterior.predict(risks, ["L", "Z", "A", "L"], new_group=True) == pytest.approx(expected, abs=1e-12)
    assert site_posterior.predict([0.3], new_group=True) == pytest.approx(expected[1], abs=1e-12)
    assert site_posterior.predict([0.4], "A") == pytest.approx(expected[2], abs=1e-12)


def test_groups_must_be_given_and_known(site_posterior, binary_posterior):
    with pytest.raises(rx.InputError, match="Give each row's group"):
        site_posterior.predict([0.2])
    with pytest.raises(rx.InputError, match=r"'Ax' in row 1.*Did you mean 'A'.*new_group=True"):
        site_posterior.predict([0.2, 0.2], ["B", "Ax"])
    assert site_posterior.predict([0.2], ["a"]) == site_posterior.predict([0.2], ["A"])
    with pytest.raises(rx.InputError, match="without groups"):
        binary_posterior.predict([0.2], ["A"])


def test_a_cluster_that_is_the_group_is_not_counted_again(sites, site_posterior):
    risk, events, site, _ = sites
    clustered = rx.posterior(risk, rx.observed(events, cluster=site), groups=site, draws=500)
    assert np.array_equal(clustered.record.groups.values, site_posterior.record.groups.values)


def test_calibrated_sites_with_unequal_censoring_get_no_update():
    shares = np.linspace(0.05, 0.6, 12)
    cohorts = [rx.simulate.competing_risks(1000, 0.25, censored=share, seed=i) for i, share in enumerate(shares)]
    time, event, risk = np.concatenate([[c.time, c.event, c.predictions[1]] for c in cohorts], axis=1)
    site = np.repeat(np.arange(12), 1000)
    post = rx.posterior(risk, rx.first_transition(time, event, horizon=1), groups=site, method="laplace")
    assert post.record.adjustment == ("curvature",) * 12
    assert np.abs(post.predict(risk, site) - risk).reshape(12, -1).mean(1).max() < 0.015

    # The last site's likelihood has the width of a fit to that site alone.
    alone = rx.recalibrate(cohorts[-1].predictions[1], cohorts[-1].outcome())
    data = post.data
    with jax.enable_x64(True):
        design = build_design(data.coded, data.outcome, "full")
        [last] = adjust_by_jackknife(data.coded, design, data.outcome, [np.flatnonzero(site == 11)])
    stretch = data.report.matrix @ last.stretch @ np.linalg.inv(data.report.matrix)
    information = -last.power * stretch.T @ alone.hessian @ stretch
    assert np.linalg.inv(information) == pytest.approx(alone.covariance, rel=1e-6)


def test_few_sites_are_noted(sites):
    risk, events, site, _ = sites
    four, five = (
        rx.posterior(risk, events, groups=np.where(site < last, site, last), method="laplace") for last in "DE"
    )
    assert codes(four) - codes(five) == {"few_groups"}


def test_performance_separates_known_sites_from_new_ones(sites, site_posterior):
    risk, events, *_ = sites
    found = site_posterior.performance(3)
    assert found.log_loss["no_update"] == pytest.approx(-np.log(np.abs(1 - events - risk)).mean())
    assert found.brier["no_update"] == pytest.approx(((events - risk) ** 2).mean())
    assert found.change["within_site"].value < -0.015
    assert -0.003 < found.change["new_site"].value < 0.015
    assert "at a new site" in found.summary()


def test_folds_never_see_their_held_out_outcomes(binary):
    risk, events = binary
    found = rx.cross_validate(risk, events, folds=2, posterior=True)
    held = found.fold == 0
    flipped = rx.cross_validate(risk, np.where(held, 1 - events, events), folds=2, posterior=True)
    first, second = (each.held_out["posterior"].probabilities[1] for each in (found, flipped))
    assert second[held] == pytest.approx(first[held], abs=1e-12)
    assert np.abs(second - first)[~held].max() > 0.1
    alone = rx.posterior(risk[~held], events[~held], method="laplace", draws=256)
    assert first[held] == pytest.approx(alone.predict(risk[held]), abs=1e-6)
    assert found.log_loss["posterior"].value == pytest.approx(-np.log(np.abs(1 - events - first)).mean())


@pytest.mark.filterwarnings("ignore::recalibrax.ExtrapolationWarning")
@pytest.mark.parametrize("prior", [rx.priors.Normal(0.1, 0.05), rx.priors.Adaptive(0.15, 0.1, shape=2)], ids=repr)
def test_a_prior_adds_its_posterior_to_the_cross_validation(binary, prior):
    risk, events = binary
    assert "posterior" not in rx.cross_validate(risk, events, folds=2).held_out
    found = rx.cross_validate(risk, events, folds=2, prior=prior)
    held = found.fold == 0
    alone = rx.posterior(risk[~held], events[~held], prior=prior, method="laplace", draws=256)
    assert found.held_out["posterior"].probabilities[1, held] == pytest.approx(alone.predict(risk[held]), abs=1e-6)


def test_forest_plot_draws_the_intervals(site_posterior):
    ax = rx.plots.forest(site_posterior, "intercept", level=0.8)
    ends = np.array([segment[:, 0] for lines in ax.collections for segment in lines.get_segments()])
    assert pytest.approx(np.array(site_posterior.by_group("intercept", 0.8)[2:])) == ends[:12].T
    assert ends[13] == pytest.approx(site_posterior.new_group("intercept", 0.8)[2:])
    assert ax.get_yticklabels()[0].get_text() == "A (n = 200)"
    assert "80%" in ax.get_xlabel()
