"""Predicting, saving, and ArviZ."""

import json
import subprocess
import sys
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import special

import recalibrax as rx

VERSION_1 = Path(__file__).with_name("posterior_v1.json")


def by_draw(post, risks):
    """(draws, subjects, categories), from the definition of the model."""
    ratios = np.log([risks[1] / risks["none"], risks[2] / risks["none"]])
    log_odds = (post.draws["intercept"][..., None] + post.draws["slope"] @ ratios).reshape(-1, *ratios.shape)
    return special.softmax(np.pad(log_odds, ((0, 0), (1, 0), (0, 0))), 1).mT


def test_predictions_are_means_and_quantiles_over_the_draws(joint, joint_posterior):
    frame, expected = pd.DataFrame(joint[0], index=range(5, 245)), by_draw(joint_posterior, joint[0])
    updated = joint_posterior.predict(frame)
    assert updated.index.equals(frame.index)
    assert updated.to_numpy() == pytest.approx(expected.mean(0), abs=1e-12)
    assert np.abs(updated.sum(axis=1) - 1).max() < 1e-12
    bounds = np.array(joint_posterior.predict_interval(frame, level=0.8))
    assert bounds == pytest.approx(np.quantile(expected, [0.1, 0.9], axis=0), abs=1e-12)


def test_a_large_cohort_gets_the_same_predictions(binary, binary_posterior):
    risk = np.random.default_rng(0).uniform(binary[0].min(), binary[0].max(), 20_000)
    draws = binary_posterior.record.values.reshape(-1, 2)
    expected = special.expit(draws[:, :1] + draws[:, 1:] * special.logit(risk[:200])).mean(0)
    assert binary_posterior.predict(risk)[:200] == pytest.approx(expected, rel=1e-11)


def test_crowded_and_lone_rows_of_a_joint_model_get_the_mean_over_the_draws(joint, joint_posterior):
    rng, fitted = np.random.default_rng(0), np.log(list(joint[0].values()))
    crowds = fitted[:, rng.integers(3, size=6000)] + rng.uniform(-0.2, 0.2, (3, 6000))
    logs = rng.permutation(np.hstack([fitted, crowds]), axis=1)
    risks = pd.DataFrame(special.softmax(logs, 0).T, columns=list(joint[0]))
    expected = by_draw(joint_posterior, risks[:400]).mean(0)
    assert joint_posterior.predict(risks).to_numpy()[:400] == pytest.approx(expected, rel=1e-11)


def test_structural_zeros_stay_zero(joint):
    risks, category = pd.DataFrame(joint[0]), joint[1]
    impossible = (np.arange(240) < 60) & (category != 2)
    risks.loc[impossible, 2] = 0
    risks = risks.div(risks.sum(axis=1), axis=0)
    post = rx.posterior(risks, category, form="diagonal", structural=[2], method="laplace")
    assert np.array_equal(post.predict(risks)[2] == 0, impossible)
    fit = rx.recalibrate(risks, category, form="diagonal", structural=[2])
    assert post.record.pull.unpenalised == pytest.approx(fit.record.values, abs=1e-6)
    assert (post.draws["slope"][..., 0, 1] == 0).all()


def test_probability_that_the_slope_is_below_one(binary_posterior, joint_posterior):
    assert binary_posterior.probability_slope_below() == (binary_posterior.draws["slope"] < 1).mean()
    assert binary_posterior.probability_slope_below(binary_posterior["slope"].upper) == pytest.approx(0.975)
    assert joint_posterior.probability_slope_below()[1] == (joint_posterior.draws["slope"][..., 1, 1] < 1).mean()


def test_summary_says_how_far_the_prior_pulled(binary):
    tight = rx.posterior(*binary, prior=rx.priors.Normal(1e-4, 1e-4), method="laplace")
    wide = rx.posterior(*binary, prior=rx.priors.Normal(100, 100), method="laplace")
    assert "pulled the update 100% of the way" in " ".join(tight.summary().split())
    assert (wide.record.pull.share, wide.record.pull.effective_parameters) == pytest.approx((0, 2), abs=0.15)


def test_saving_keeps_every_draw_and_no_subject(sites, site_posterior, tmp_path):
    risk, _, site, _ = sites
    site_posterior.save(tmp_path / "model.json")
    loaded = rx.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(risk, site), site_posterior.predict(risk, site))
    assert loaded.summary() == site_posterior.summary()
    assert loaded.idata.posterior["group_slope"].equals(site_posterior.idata.posterior["group_slope"])
    text = (tmp_path / "model.json").read_text()
    assert not any(repr(float(value)) in text for value in (risk[0], risk.min(), risk.max()))
    with pytest.raises(rx.InputError, match="subjects' data"):
        loaded.performance()


def test_version_1_opens_and_predicts_without_numpyro_or_arviz():
    script = (
        "import sys, recalibrax as rx; print(rx.load(sys.argv[1]).predict([0.2], ['north'])[0]);"
        "assert not {'numpyro', 'optax', 'arviz_base', 'arviz_stats'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script, VERSION_1], capture_output=True, text=True, check=True)
    north = np.array(json.loads(VERSION_1.read_text())["model"]["groups"]["values"])[0, :, 0]
    assert float(printed.stdout) == pytest.approx(special.expit(north @ [1, special.logit(0.2)]).mean(), abs=1e-12)


def test_version_1_gives_what_the_release_that_wrote_it_gave():
    post = rx.load(VERSION_1)
    updated = post.predict([0.2, 0.3, 0.4], ["north", "south", "new"], new_group=True)
    assert updated == pytest.approx([0.2691570192244835, 0.35004488127519445, 0.4561710695105595], rel=1e-12)
    interval = np.ravel(post.predict_interval([0.2], ["north"]))
    assert interval == pytest.approx([0.19910602779140718, 0.3551306064941218], rel=1e-12)
    assert "0.190 to 1.046" in str(post)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["values"][0].pop(),
        lambda model: model["values"][0][0].__setitem__(0, None),
        lambda model: model["groups"]["labels"].append("west"),
        lambda model: model.update(form="intercept"),
        lambda model: model.update(values=[]),
        lambda model: model.update(adjustment=["none"]),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    envelope = json.loads(VERSION_1.read_text())
    damage(envelope["model"])
    (tmp_path / "model.json").write_text(json.dumps(envelope))
    with pytest.raises(rx.InputError, match="damaged"):
        rx.load(tmp_path / "model.json")


def test_idata_is_labelled_and_survives_netcdf(joint_posterior, tmp_path):
    tree = joint_posterior.idata
    assert tree.posterior["slope"].dims == ("chain", "draw", "destination", "log_ratio")
    assert tree.posterior["slope"].sel(destination=2, log_ratio=1).mean() == pytest.approx(joint_posterior.slope[1, 0])
    assert "log_likelihood" not in tree
    assert not tree.sample_stats["diverging"].any()
    assert arviz_stats.rhat(tree)["slope"].max() < 1.01
    joint_posterior.to_netcdf(tmp_path / "draws.nc", predictive=True)
    with xarray.open_datatree(tmp_path / "draws.nc") as read:
        assert read.posterior["slope"].equals(tree.posterior["slope"])
        assert read.prior["slope"].median(["chain", "draw"]).to_numpy() == pytest.approx(np.eye(2), abs=0.06)


def test_loo_uses_the_pointwise_likelihood(joint, joint_posterior):
    happened = np.array([["none", 1, 2].index(label) for label in joint[1]])
    likelihood = by_draw(joint_posterior, joint[0])[:, np.arange(240), happened]
    assert joint_posterior.loo().elpd == pytest.approx(-np.log((1 / likelihood).mean(0)).sum(), abs=0.05)


def test_loo_is_refused_under_weights(binary):
    post = rx.posterior(binary[0], rx.observed(binary[1], sampling_weights=binary[0]), method="laplace")
    with pytest.raises(rx.InputError, match="cross_validate"):
        post.loo()


def test_predictive_checks_pass_a_good_model_and_flag_a_bad_prior(binary, binary_posterior):
    risk, events = binary
    check = binary_posterior.predictive_check(bins=4)
    by_bin = np.argsort(risk).reshape(4, -1)
    assert check.observed[0] == pytest.approx(events[by_bin].mean(1))
    assert check.replicated.mean(0)[0] == pytest.approx(binary_posterior.predict(risk)[by_bin].mean(1), abs=0.012)
    assert check.notes == ()
    assert rx.plots.predictive_check(check).lines[1].get_ydata() == pytest.approx(check.observed[0])
    stubborn = rx.posterior(1 - risk, events, prior=rx.priors.Normal(0.01, 0.01), method="laplace")
    assert [note.code for note in stubborn.predictive_check("prior").notes] == ["predictive_misfit"]


def test_prior_sensitivity_tells_a_tight_prior_from_a_wide_one(binary):
    wide = rx.posterior(*binary, prior=rx.priors.Normal(10, 10)).prior_sensitivity()
    tight = rx.posterior(*binary, prior=rx.priors.Normal(1, 0.1)).prior_sensitivity()
    assert wide.prior.max() < 0.01
    assert wide.notes == ()
    assert tight.prior[1] > 0.05
    assert tight.wider[1] < tight.mean[1] < tight.tighter[1] < 1
    assert "prior_matters" in [note.code for note in tight.notes]


def test_prior_sensitivity_says_when_the_data_count_for_nothing(binary):
    found = rx.posterior(*binary, prior=rx.priors.Normal(1e-3, 1e-3)).prior_sensitivity()
    assert found.likelihood.max() < 0.05 < found.prior.min()
    assert [note.code for note in found.notes] == ["weak_likelihood"]


def test_evaluate_scores_the_posterior_mean(binary, binary_posterior):
    risk, events = (column[:200] for column in binary)
    expected = -np.log(np.abs(1 - events - binary_posterior.predict(risk))).mean()
    assert binary_posterior.evaluate(risk, events).log_loss["after"].value == pytest.approx(expected)
