"""Scoring updates, comparing assessments, and drawing them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from oracles import codes, line, two_groups
from scipy import special

import recalibrax as rx
from recalibrax.host.update import folds


def simulated(seed, **settings):
    return rx.simulate.competing_risks(1000, [0.3, 0.2], **{"censored": 0.25, "seed": seed} | settings)


@pytest.fixture(scope="module")
def cohort():
    return simulated(0, slope=0.5, intercept=-0.4)


@pytest.fixture(scope="module")
def fit(cohort):
    return rx.recalibrate(cohort.predictions, cohort.outcome(time_unit="years"), form="diagonal")


def log_loss(predictions, labels, weights):
    known = np.flatnonzero(weights)
    return -np.average([np.log(predictions[labels[row]][row]) for row in known], weights=weights[known])


def test_evaluate_scores_before_and_after(fit):
    new = simulated(1, slope=0.5, intercept=-0.4)
    result, updated = fit.evaluate(new.predictions, new.outcome()), fit.predict(new.predictions)
    before, after = (log_loss(each, new.outcome().category, result.weights) for each in (new.predictions, updated))
    assert_allclose([each.value for each in result.log_loss.values()], [before, after, after - before])
    same_groups = new.outcome(rx.KaplanMeier(result.before[2].risk_groups))
    assert_allclose(result.after[2]["slope"], rx.assess(updated[2], same_groups, event=2)["slope"])
    assert "helped" in result.verdict()
    assert result.log_loss["change"].upper < 0
    assert set(result.to_frame().stage) == {"before", "after"}


def test_the_paired_error_without_censoring_is_that_of_a_mean():
    fit, (p, y) = rx.recalibrate(*two_groups()), two_groups(events=(12, 18))
    change = (fit.predict(p) - y) ** 2 - (p - y) ** 2
    assert_allclose(fit.evaluate(p, y).brier["change"][:2], [change.mean(), change.std() / np.sqrt(200)])


@pytest.mark.parametrize("options", [{"horizon": 0.5}, {"time_unit": "days"}])
def test_another_target_is_refused(cohort, fit, options):
    with pytest.raises(rx.InputError, match="targets differ"):
        fit.evaluate(cohort.predictions, cohort.outcome(**options))


def test_the_fitting_data_are_not_called_performance(cohort, fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    result = rx.load(tmp_path / "fit.json").evaluate(cohort.predictions, cohort.outcome())
    assert "fitting_data" in codes(result)
    assert str(result).startswith("Apparent fit, not performance")


@pytest.fixture(params=["as one batch", "one at a time"])
def either_way(request, monkeypatch):
    if request.param == "one at a time":
        monkeypatch.setattr(folds, "_CELLS_AT_ONCE", 0)


def test_held_out_predictions_come_from_the_other_folds(cohort, either_way):
    cluster, p = np.arange(1000) // 10, cohort.predictions[1]
    outcome = cohort.outcome(cluster=cluster)
    result, expected = rx.cross_validate(p, outcome, event=1), np.empty(1000)
    assert (result.fold.reshape(100, 10) == result.fold[::10, None]).all()
    for held in result.fold == np.arange(10)[:, None]:
        intercept, slope = line(p, cohort.event == 1, result.weights * ~held)
        expected[held] = special.expit(intercept + slope * special.logit(p[held]))
    assert_allclose(result.held_out["full"].probabilities[1], expected, atol=1e-9)
    assert result.brier["full"].value == pytest.approx(
        np.average((expected - (cohort.event == 1)) ** 2, weights=result.weights)
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "none"),
        ({"intercept": [-0.8, 0.6]}, "intercept"),
        ({"slope": 0.4}, "common"),
        ({"slope": [[1, -1], [0.8, 1]], "spread": 1.5}, "shrunk"),
        ({"slope": [[1, -1], [0.8, 1]], "spread": 1.5, "form": "intercept"}, "full"),
    ],
)
def test_an_unshrunken_form_is_recommended_only_if_it_is_clearly_better(settings, expected):
    settings = dict(settings)
    form = settings.pop("form", "full")
    cohort = simulated(2, **settings)
    result = rx.cross_validate(cohort.predictions, cohort.outcome(), form=form)
    assert result.recommended == expected
    loss = {name: estimate.value for name, estimate in result.log_loss.items() if name != "separate"}
    safe = min("none", "shrunk", key=loss.get)
    best = min(loss, key=loss.get)
    assert expected == (best if result.difference(best, safe).upper < 0 else safe)


def test_separate_fits_are_renormalised_and_their_sums_reported(cohort):
    result = rx.cross_validate(cohort.predictions, cohort.outcome())
    low, high, _ = result.separate_sums
    assert low < 0.99 < 1.01 < high
    assert_allclose(result.held_out["separate"].probabilities.sum(0), 1)
    assert result.calibration["none"][1]["slope"].upper < 0.8 < result.calibration["common"][1]["slope"].value
    assert "approximate" in str(result)
    frame = result.to_frame()
    candidates = {"none", "shrunk", "intercept", "common", "diagonal", "full", "separate"}
    assert set(frame["update"]) == candidates
    for name in candidates:
        values = frame[frame["update"] == name].groupby("measure")["value"].agg(list)
        assert values["log_loss"] == [result.log_loss[name].value]
        assert values["slope"] == [each["slope"].value for each in result.calibration[name].values()]


def test_a_form_that_fails_in_a_fold_is_not_recommended(either_way):
    result = rx.cross_validate(*two_groups(events=(1, 70)))
    assert list(result.failed) == ["full"]
    assert "full" not in result.log_loss
    assert result.recommended == "shrunk"
    assert "failed_in_fold" in codes(result)


def test_two_models_are_paired(cohort):
    p = cohort.predictions[1]
    result = rx.compare({"old": p, "shifted": special.expit(special.logit(p) - 0.3)}, cohort.outcome(), event=1)
    change = result.difference("shifted")
    assert_allclose(
        [change["calibration_in_the_large"][:2], change["slope"][:2], change["auc"][:2]],
        [[0.3, 0], [0, 0], [0, 0]],
        atol=1e-9,
    )
    frame = result.differences().set_index("measure")
    assert len(change) == 7
    assert list(frame.index) == list(change)
    assert_allclose(frame[["value", "se", "lower", "upper"]], list(change.values()))


def test_horizons_are_paired(cohort):
    p = cohort.predictions[1]
    result = rx.compare(
        {0.9: 0.9 * p, 1: p}, {horizon: cohort.outcome(horizon=horizon) for horizon in (0.9, 1)}, event=1
    )
    assert result[0.9]["slope"] == rx.assess(0.9 * p, cohort.outcome(horizon=0.9), event=1)["slope"]
    assert result.difference(1)["slope"].se < result[1]["slope"].se * 0.7


def test_subgroups_keep_a_declared_order(cohort):
    age, order = np.tile(["old", "young"], 500), ["young", "unused", "old"]
    plain, ordered = (
        rx.compare(cohort.predictions[1], cohort.outcome(), event=1, by=by) for by in (age, pd.Categorical(age, order))
    )
    assert (list(plain), list(ordered)) == (["old", "young"], ["young", "old"])
    assert ordered.difference("old")["slope"].value == pytest.approx(-plain.difference("young")["slope"].value)


def test_subgroups_by_categorical_dates_are_all_kept(cohort):
    entry = pd.Series(pd.to_datetime(np.tile(["2021-01-01", "2020-01-01"], 500))).astype("category")
    result = rx.compare(cohort.predictions[1], cohort.outcome(), event=1, by=entry)
    assert [name[:4] for name in result] == ["2020", "2021"]


def test_subgroups_refit_the_censoring_model():
    sites = [
        rx.simulate.competing_risks(500, 0.3, censored=share, seed=seed) for seed, share in enumerate((0.08, 0.55))
    ]
    p, time, event = (
        np.concatenate(columns)
        for columns in zip(*[(site.predictions[1], site.time, site.event) for site in sites], strict=True)
    )
    result = rx.compare(p, rx.first_transition(time, event, horizon=1), by=np.repeat(["a", "b"], 500))
    for name, site in zip("ab", sites, strict=True):
        alone = rx.assess(site.predictions[1], site.outcome())
        assert_allclose(
            [each.value for each in result[name].values()], [each.value for each in alone.values()], atol=1e-9
        )
        assert_allclose(result[name]["slope"], alone["slope"])
    assert result.difference("b")["slope"].se == pytest.approx(
        np.hypot(result["a"]["slope"].se, result["b"]["slope"].se)
    )


def test_a_subgroup_that_is_one_cluster_keeps_its_uncertainty(cohort):
    site = np.arange(1000) % 2
    results = [
        rx.compare(cohort.predictions[1], cohort.outcome(cluster=each), by=site, event=1) for each in (None, site)
    ]
    assert_allclose(*(result.difference(1)["slope"] for result in results))


def test_plots_draw_the_estimates_on_the_given_axes(cohort, fit):
    assessments, (figure, axs) = rx.assess(cohort.predictions, cohort.outcome(), level=0.8), pyplot.subplots(2, 3)
    rx.plots.panel(assessments, axs=axs[0])
    x, y = axs[0, 1].lines[1].get_data()
    assert_allclose(y, assessments[1].curve(x).value)
    assert "80% pointwise band" in axs[0, 0].get_legend_handles_labels()[1]
    x, y = rx.plots.decision_curve(assessments[1], ax=axs[1, 0]).lines[0].get_data()
    assert_allclose(y, assessments[1].net_benefit(x).model.value)
    assert (
        sum(bar.get_height() for bar in rx.plots.weights(cohort.outcome(), ax=axs[1, 1]).patches)
        == 1000 - cohort.outcome().n_unknown
    )
    points = rx.plots.scatter(fit, cohort.predictions, ax=axs[1, 2]).collections[2].get_offsets()
    assert_allclose(points, np.c_[cohort.predictions[2], fit.predict(cohort.predictions)[2]])
    pyplot.close(figure)


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_plot_draws_the_band_of_the_bootstrap_that_it_is_given(cohort, simultaneous):
    assessment = rx.assess(cohort.predictions[1], cohort.outcome(), event=1)
    boot = assessment.bootstrap(200, measures=["curve"])
    ax = rx.plots.calibration(assessment, bootstrap=boot, simultaneous=simultaneous)
    risks = ax.lines[1].get_xdata()
    x, y = ax.collections[0].get_paths()[0].vertices.T
    drawn = np.transpose([(y[x == risk].min(), y[x == risk].max()) for risk in risks])
    assert_allclose(drawn, boot.band(risks, simultaneous=simultaneous))
    assert np.abs(drawn - assessment.curve(risks, simultaneous=simultaneous)[2:]).max() > 1e-3
    pyplot.close(ax.figure)


def test_labels_stay_text_in_a_plot_without_a_curve():
    (p, y), label = two_groups(), r"_$\frac$"
    ax = rx.plots.calibration(rx.assess(p, np.where(y, label, "none"), event=label))
    ax.figure.canvas.draw()
    assert ax.get_xlabel().replace("\\$", "$").endswith(label)
    pyplot.close(ax.figure)
