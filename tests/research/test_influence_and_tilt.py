"""Influence values and the sensitivity to informative censoring, with their plots."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from oracles import codes
from scipy import special

import recalibrax as rx
from recalibrax import plots

N = 250


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(N, [0.3, 0.2], censored=0.35, seed=2)


@pytest.fixture(scope="module")
def fit(cohort):
    return rx.recalibrate(cohort.predictions[1], cohort.outcome(), event=1)


@pytest.fixture(scope="module")
def sensitivity(fit):
    return rx.censoring_sensitivity(fit)


def refit(cohort, case, censoring=None):
    return rx.recalibrate(cohort.predictions[1], cohort.outcome(censoring, sampling_weights=case), event=1)


def test_default_influence_holds_the_groups_of_risk_fixed(cohort, fit):
    stratified = refit(cohort, None, rx.KaplanMeier(fit.risk_groups))
    np.testing.assert_allclose(rx.influence(fit).values, rx.influence(stratified).values, atol=1e-12)


def test_influence_agrees_with_leaving_each_subject_out(cohort):
    fit = refit(cohort, None, rx.KaplanMeier())
    values = rx.influence(fit).values
    left_out = [refit(cohort, np.arange(N) != row, rx.KaplanMeier()) for row in range(N)]
    changes = np.array([[fit.intercept - other.intercept, fit.slope - other.slope] for other in left_out])
    assert (np.linalg.norm(changes - values, axis=0) / np.linalg.norm(values, axis=0) < 0.06).all()
    censored = cohort.outcome().weights == 0
    assert np.corrcoef(changes[censored, 0], values[censored, 0])[0, 1] > 0.99
    np.testing.assert_allclose(values.T @ values, fit.covariance, rtol=1e-12)


def test_clusters_are_summed_and_named(cohort):
    sites = np.array([f"$site_{row % 50}$" for row in range(N)])
    clustered = rx.recalibrate(cohort.predictions[1], cohort.outcome(cluster=sites), event=1)
    result, subjects = rx.influence(clustered), rx.influence(clustered, by_cluster=False)
    assert np.linalg.norm(result["slope"]) == pytest.approx(clustered.slope_se, rel=1e-12)
    table = result.to_frame().query("parameter == 'slope'").set_index("cluster")["influence"]
    np.testing.assert_allclose(table, pd.Series(subjects["slope"]).groupby(sites).sum()[table.index], atol=1e-15)
    ax = plots.influence(result, 3, parameters="slope")
    assert ax.get_yticklabels()[0].get_text() == table.abs().idxmax().replace("$", r"\$")
    assert ax.lines[1].get_xdata()[0] == pytest.approx(-table[table.abs().idxmax()] / clustered.slope_se)
    pyplot.close(ax.figure)


def test_a_planted_error_is_found_under_its_pandas_label(cohort):
    frame = pd.DataFrame({"p": cohort.predictions[1], "time": cohort.time, "event": cohort.event}).add_prefix(
        "id", axis=0
    )
    wrong = frame.query("event == 1").index[3]
    frame.loc[wrong, "p"] = 1e-9
    result = rx.influence(
        rx.recalibrate(frame["p"], rx.first_transition(frame["time"], frame["event"], horizon=1), event=1)
    )
    assert result.ids[result.most(1)].tolist() == [wrong]
    assert [note.code for note in result.notes] == ["dominant_unit"]
    assert f"subject {wrong} accounts" in str(result)
    assert result.share.sum() == pytest.approx(1)


def assert_factor_one_is_the_fit(result, fit):
    for name in ("intercept", "slope"):
        at_one = [part[result.factors == 1][0] for part in result[name]]
        np.testing.assert_allclose(at_one, list(fit[name]), rtol=1e-8, atol=1e-10)


def test_factor_one_is_the_fit(sensitivity, fit):
    assert_factor_one_is_the_fit(sensitivity, fit)


def test_a_joint_fit_to_few_clusters_gives_the_other_categories_the_rest():
    cohort = rx.simulate.illness_death(N, censored=0.3, ill_dropout=2.0, cluster_size=25, seed=1)
    flat = {state: np.full(N, risk) for state, risk in zip(cohort.truth, (0.5, 0.25, 0.25), strict=True)}
    outcome = cohort.outcome()
    fit = rx.recalibrate(flat, outcome, form="intercept")
    result = rx.censoring_sensitivity(fit, [1.1], event="dead")
    assert_factor_one_is_the_fit(result, fit)
    seen, censored = (
        np.array([w[outcome.category == state].sum() for state in flat]) for w in (np.ones(N), outcome.weights - 1)
    )
    tilted = np.append(censored[:2] * (1 - 0.1 * censored[2] / censored[:2].sum()), 1.1 * censored[2]) + seen
    expected = dict(zip(("ill", "dead"), np.log(2 * tilted[1:] / tilted[0]), strict=True))
    np.testing.assert_allclose(result["intercept"].value[1], [expected[state] for state in fit.destinations], atol=1e-6)
    with pytest.raises(rx.InputError, match="`event` must be one of"):
        rx.censoring_sensitivity(fit)


@pytest.mark.parametrize(
    ("scale", "factor", "risks"),
    [("risk", 2, [0.2, 0.8]), ("risk", 4, [0.4, 1]), ("odds", 3, [0.25, 2 / 3]), ("odds", 1e-9, [0, 0])],
)
def test_two_risk_groups_by_hand(scale, factor, risks):
    """In each group of 100, half are censored at once. Of the others 10% and 40% have the event."""
    time = np.repeat([0.1, 0.5, 2] * 2, [50, 5, 45, 50, 20, 30])
    fit = rx.recalibrate(np.repeat([0.1, 0.3], 100), rx.first_transition(time, time == 0.5, horizon=1))
    result = rx.censoring_sensitivity(fit, [factor], scale=scale)
    row = result.factors.tolist().index(factor)
    log_odds = result["intercept"].value[row] + result["slope"].value[row] * special.logit([0.1, 0.3])
    np.testing.assert_allclose(special.expit(log_odds), (np.array([0.1, 0.4]) + risks) / 2, atol=1e-6)


def test_a_tilted_standard_error_is_the_derivative_of_the_whole_pipeline(cohort, fit):
    def slope(row, step):
        return rx.censoring_sensitivity(refit(cohort, 1 + step * (np.arange(N) == row)), [2], level=1e-6)[
            "slope"
        ].value[1]

    centre = slope(0, 0)
    derivatives = [(slope(row, 1e-5) - centre) / 1e-5 for row in range(N)]
    assert np.linalg.norm(derivatives) == pytest.approx(rx.censoring_sensitivity(fit, [2])["slope"].se[1], rel=1e-4)


def test_the_right_factor_recovers_the_fit_to_the_hidden_outcomes():
    cohort = rx.simulate.competing_risks(100_000, [0.2, 0.1], spread=0.8, censored=0.4)
    p, lost = cohort.predictions[1], (cohort.event == 0) & (cohort.time < 1)
    # Among the censored the risk is what remains of it, as event times are uniform; make it 1.5 times that.
    remaining = p * (1 - cohort.time) / (1 - (1 - cohort.truth["none"]) * cohort.time)
    hidden = np.where(lost, np.random.default_rng(0).random(len(p)) < 1.5 * remaining, cohort.category == 1)
    truth = sm.Logit(hidden, sm.add_constant(special.logit(p))).fit(disp=False).params
    result = rx.censoring_sensitivity(rx.recalibrate(p, cohort.outcome(), event=1), [1.5])
    for name, value in zip(("intercept", "slope"), truth, strict=True):
        assert abs(result[name].value[1] - value) < 2 * result[name].se[1]
    assert abs(result["intercept"].value[0] - truth[0]) > 8 * result["intercept"].se[0]


def test_a_conclusion_changes_at_each_tipping_point(fit, sensitivity):
    # The end need not equal the ideal there: the standard error jumps whenever a subject's risk reaches certainty.
    assert [point.parameter for point in sensitivity.tipping_points] == ["slope", "intercept"]
    for point in sensitivity.tipping_points:
        around = rx.censoring_sensitivity(fit, [point.factor * (1 - 1e-5), point.factor * (1 + 1e-5)]).to_frame()
        assert around[around["parameter"] == point.parameter]["conclusion"].tolist()[1:] == [point.before, point.after]


def test_at_a_tipping_point_an_end_of_the_interval_is_the_ideal(cohort):
    fit = refit(cohort, None, rx.KaplanMeier())
    sensitivity = rx.censoring_sensitivity(fit)
    point = next(point for point in sensitivity.tipping_points if point.after == "above ideal")
    assert (point.parameter, point.before) == ("intercept", "compatible with ideal")
    assert rx.censoring_sensitivity(fit, [point.factor])["intercept"].lower[1] == pytest.approx(0, abs=1e-5)
    table = sensitivity.to_frame().query("parameter == 'intercept'")
    assert ((table["conclusion"] == "above ideal") == (table["factor"] > point.factor)).all()
    assert f"{point.factor:.3g}" in str(sensitivity)
    ax = plots.censoring_sensitivity(sensitivity, parameters="intercept")
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), table["value"])
    assert f"{point.factor:.2f}" in [text.get_text() for text in ax.texts]
    pyplot.close(ax.figure)


def test_few_events_among_those_who_stand_in_for_the_censored_are_noted(sensitivity):
    """In each group all but one of the events come before anyone is censored."""
    time = np.repeat([0.05, 0.1, 0.5, 2] * 2, [10, 50, 1, 64, 30, 50, 1, 44])
    outcome = rx.first_transition(time, np.isin(time, [0.05, 0.5]), horizon=1)
    result = rx.censoring_sensitivity(rx.recalibrate(np.repeat([0.1, 0.3], 125), outcome))
    assert codes(result) - codes(sensitivity) == {"few_stand_ins"}
    assert "Only 2 of the subjects" in str(result)


def test_factors_that_give_no_interval_are_noted():
    """Everyone at low risk is in one cluster, so nothing can be estimated without it."""
    time = np.repeat([0.1, 0.5, 2] * 2, [50, 15, 60, 50, 30, 45])
    cluster = np.where(np.arange(N) < 125, -1, np.arange(N) % 10)
    outcome = rx.first_transition(time, time == 0.5, horizon=1, cluster=cluster)
    result = rx.censoring_sensitivity(rx.recalibrate(np.repeat([0.1, 0.3], 125), outcome), [2])
    assert np.isnan(result["slope"].lower).all()
    assert (codes(result), result.tipping_points) == ({"failed_factors"}, ())


def test_what_cannot_be_tilted_is_refused(cohort, fit, tmp_path):
    p, weights = cohort.predictions[1], cohort.outcome().weights
    fit.save(tmp_path / "fit.json")
    for bad, factors, message in [
        (fit, [0, 2], "`factors` must be"),
        (rx.load(tmp_path / "fit.json"), None, "subjects' data"),
        (rx.recalibrate(p, cohort.category == 1), None, "No censored subject"),
        (rx.recalibrate(p, cohort.outcome(rx.KnownWeights(weights / 2)), event=1), None, "below 1"),
    ]:
        with pytest.raises(rx.InputError, match=message):
            rx.censoring_sensitivity(bad, factors)
