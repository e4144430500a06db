"""The shrunken update, and cross-validation."""

import json
from pathlib import Path

import numpy as np
import pytest
from oracles import codes
from scipy import optimize, stats
from scipy.special import expit, logit, rel_entr, softmax
from worlds import at_horizon, world

import recalibrax as rx


def excess(truth, risks):
    return sum(rel_entr(truth[label], risks[label]).mean() for label in truth)


def overconfident(risks, factor):
    return dict(zip(risks, softmax(factor * np.log(list(risks.values())), 0), strict=True))


def test_an_intercept_is_the_mode_under_the_scale_that_the_evidence_prefers():
    events, n = 95, 250
    found = rx.update(np.full(n, 0.3), np.arange(n) < events, form="intercept")
    risk = expit(logit(0.3) + found.intercept)
    information = n * risk * (1 - risk)
    working = found.intercept + (events - n * risk) / information

    def scale(latent):
        return stats.fatiguelife(2, scale=0.3).ppf(stats.norm.cdf(latent))

    best = optimize.minimize_scalar(
        lambda latent: latent**2 / 2 - stats.norm.logpdf(working, 0, np.hypot(scale(latent), information**-0.5)),
        (-1, 1),
    )
    assert events - n * risk == pytest.approx(found.intercept / scale(best.x) ** 2, rel=1e-4)


@pytest.mark.filterwarnings("ignore::recalibrax.ExtrapolationWarning")
@pytest.mark.parametrize(("factor", "most"), [(1, 0.003), (1.3, 0.007), (2.5, 0.01)])
def test_it_beats_the_full_form_and_costs_a_perfect_model_little(factor, most):
    truth, losses = world(1000, destinations=2, seed=99)[0], []
    new = overconfident(truth, factor)
    for seed in range(25):
        risks, time, event = world(400, destinations=2, seed=seed, rate=0.4)
        data = overconfident(risks, factor), at_horizon(time, event)
        losses.append([excess(truth, fit(*data).predict(new)) for fit in (rx.update, rx.recalibrate)])
    shrunk, full = np.mean(losses, 0)
    assert shrunk < min(full, most)


def test_it_has_an_answer_under_separation_and_without_events():
    p = np.linspace(0.1, 0.9, 100)
    assert 1.5 < rx.update(p, p > 0.5).slope < 100
    nobody = rx.update(p, np.zeros(100, int))
    assert nobody.predict(p).mean() < 0.02
    assert "never_observed" in codes(nobody)


def test_the_reference_does_not_matter(joint):
    first, second = (rx.update(*joint, reference=label).predict(joint[0]) for label in ("none", 2))
    assert first[1] == pytest.approx(second[1], abs=1e-5)


def test_it_prints_its_equation_and_saves_whole(binary, tmp_path):
    found = rx.update(*binary)
    assert f"logit(q) = {found.intercept:.4f} + {found.slope:.4f} logit(p)" in str(found)
    assert found.predict([0.2]) == pytest.approx(expit(found.intercept + found.slope * logit(0.2)))
    found.save(tmp_path / "update.json")
    loaded = rx.load(tmp_path / "update.json")
    assert (str(loaded), loaded.predict([0.2]), loaded.weights) == (str(found), found.predict([0.2]), None)
    assert (tmp_path / "update.json").stat().st_size < 3000


@pytest.mark.parametrize("kind", ["fit", "update", "posterior"])
def test_files_of_format_2_open(kind):
    path = Path(__file__).parents[1] / "data" / f"{kind}_format_2.json"
    values = np.array(json.loads(path.read_text())["model"]["values"]).reshape(-1, 2)
    model = rx.load(path)
    assert model.kind == kind
    assert [model.intercept, model.slope] == pytest.approx(values.mean(0))
    assert "risk of 1" in str(model)


def test_sites_are_partially_pooled(sites, site_posterior):
    p, y, site, shifts = sites
    found = rx.update(p, y, groups=site)
    at_mean = found.by_group("intercept") + (found.by_group("slope") - 1) * logit(p).mean()
    alone = np.array(
        [rx.recalibrate(p[site == name], y[site == name], form="intercept").intercept for name in np.unique(site)]
    )
    assert np.abs(at_mean - shifts).mean() < np.abs(alone - shifts).mean()
    assert 0.85 < at_mean.std() / alone.std() < 0.98
    assert found.predict(p, groups=site) == pytest.approx(site_posterior.predict(p, groups=site), abs=0.02)
    intercept, slope = (found.by_group(name)[3] for name in ("intercept", "slope"))
    expected = expit([intercept + slope * logit(0.2), found.intercept + found.slope * logit(0.2)])
    assert found.predict([0.2, 0.2], groups=["D", "elsewhere"], new_group=True) == pytest.approx(expected)
    assert rx.cross_validate(p, y, groups=site, folds=3).difference("shrunk", "full").upper < 0


@pytest.mark.parametrize("fit", [rx.update, lambda *data, groups: rx.posterior(*data, groups=groups, method="laplace")])
def test_a_tiny_site_borrows_its_censoring_curve_and_gets_no_figures(fit):
    risks, time, event = world(1000)
    site = np.repeat(["a", "b", "c", "tiny"], [396, 300, 300, 4])
    time[-4:], event[-4:] = [0.1, 0.2, 0.3, 0.4], [1, 0, 1, 0]
    found = fit(risks[1], at_horizon(time, event), groups=site)
    assert {"borrowed_censoring", "small_sites"} <= codes(found)
    assert found.weights.sum() == pytest.approx(1000)
    assert found.record.groups.sizes == (396, 300, 300, 0)
    assert found.predict([0.2], groups="tiny") == pytest.approx(found.predict([0.2], new_group=True))


def test_thirteen_sampled_cases_count_as_thirteen():
    rng = np.random.default_rng(0)
    p, y = expit(rng.normal(-6, 0.5, 250)), np.arange(250) < 13
    outcome = rx.observed(y, sampling_weights=np.where(y, 1, 8))
    drawn = rx.posterior(p, outcome, form="intercept", prior=rx.priors.Normal(10), method="laplace")
    assert drawn["intercept"].se == pytest.approx(np.sqrt(1 / 13 + 1 / 237), rel=0.12)
    assert rx.update(p, outcome).predict(p).mean() == pytest.approx(13 / (13 + 8 * 237), rel=0.2)


def test_folds_ignore_the_outcomes_and_so_do_their_predictions(binary):
    p, y = binary
    first = rx.cross_validate(p, y)
    inside = first.fold == 0
    second = rx.cross_validate(p, np.where(inside, 1 - y, y))
    assert (first.fold == second.fold).all()
    for name in ("shrunk", "full"):
        before, after = (each.held_out[name].probabilities[1, inside] for each in (first, second))
        assert before == pytest.approx(after, abs=1e-6)


def test_each_fold_is_fitted_with_the_censoring_weights():
    risks, time, event = world(1000, rate=1.5)
    found = rx.cross_validate(risks[1], at_horizon(time, event), folds=3, posterior=True)
    for name in ("shrunk", "posterior"):
        assert found.held_out[name].probabilities[1].mean() == pytest.approx(risks[1].mean(), abs=0.03)


def test_a_slope_of_seven_tenths_is_advised_an_update():
    advised = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal(1000)
        advised.append(rx.cross_validate(expit(x - 1), rng.random(1000) < expit(0.7 * x - 1)).recommended != "none")
    assert sum(advised) >= 13
