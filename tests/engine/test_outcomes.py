import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from oracles import codes, kaplan_meier_weights
from statsmodels.duration.hazard_regression import PHReg

import recalibrax as rx


def risk(outcome, label):
    return outcome.weights[outcome.category == label].sum() / outcome.weights.sum()


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(240, [0.3, 0.2], censored=0.3, dependence=0.5, covariates=2, seed=1)


def test_a_transition_precedes_a_tied_censoring():
    outcome = rx.first_transition([1, 1, 2, 3], [1, 0, 2, 0], horizon=2.5)
    assert_allclose(outcome.weights, [1, 0, 1.5, 1.5])
    assert outcome.category.tolist() == [1, None, 2, "none"]
    assert_allclose([risk(outcome, 1), risk(outcome, 2)], [0.25, 0.375])
    assert (outcome.n, outcome.n_unknown) == (4, 1)


def test_someone_censored_at_the_horizon_is_known():
    outcome = rx.first_transition([1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4], [1, 1, 1, 0, 0, 0, 1, 1, 0, 0, 1], horizon=4)
    assert_allclose([risk(outcome, 1), outcome.weights.sum(), outcome.weights[9]], [43 / 55, 11, 2.4])


def test_cutting_follow_up_at_the_horizon_changes_nothing(cohort):
    cut = rx.first_transition(np.minimum(cohort.time, 1), cohort.event * (cohort.time <= 1), horizon=1)
    assert_allclose(cut.weights, cohort.outcome().weights, rtol=1e-14)
    assert cut.category.tolist() == cohort.outcome().category.tolist()


@pytest.mark.parametrize("time", [[0.1, 0.1 + 0.2, 0.3, 0.7 - 0.4], np.float32([0.1, 0.3, 0.3, 0.3])])
def test_times_that_differ_from_the_horizon_by_rounding_are_tied_with_it(time):
    assert rx.first_transition(time, [0, 1, 0, 0], horizon=0.3).category.tolist() == [None, 1, "none", "none"]


@pytest.mark.parametrize("seed", range(5))
def test_stratified_and_sampled_weights_with_ties_match_the_definition(seed):
    rng = np.random.default_rng(seed)
    time, event, site = rng.integers(1, 12, 200), rng.integers(0, 3, 200), rng.integers(0, 3, 200)
    sampling = rng.uniform(0.2, 3, 200)
    outcome = rx.first_transition(time, event, horizon=7, censoring=rx.KaplanMeier(site), sampling_weights=sampling)
    for here in site == np.arange(3)[:, None]:
        assert_allclose(outcome.weights[here], kaplan_meier_weights(time[here], event[here], 7, sampling[here]))
        assert_allclose(outcome.weights[here] @ sampling[here], sampling[here].sum())


def test_cox_weights_match_statsmodels(cohort):
    time, lost = np.minimum(cohort.time, 1), (cohort.event == 0) & (cohort.time < 1)
    relative = np.exp(cohort.covariates @ PHReg(time, cohort.covariates, lost, ties="breslow").fit().params)
    hazard = np.array([sum(1 / relative[time >= t].sum() for t in time[lost & (time < own)]) for own in time])
    assert_allclose(cohort.outcome(rx.Cox(cohort.covariates)).weights, ~lost * np.exp(relative * hazard), rtol=1e-7)


def test_an_aliased_cox_covariate_changes_nothing(cohort):
    x = cohort.covariates[:, 0]
    twice, constant = (cohort.outcome(rx.Cox({"x": x, "other": other})).weights for other in (2 * x + 1, 0 * x))
    assert_allclose(twice, constant, rtol=1e-9)
    assert twice.max() > 1.5


@pytest.mark.parametrize("safe", ["a", "z"])
def test_a_level_with_no_censorings_has_weight_one(cohort, safe):
    known = cohort.outcome().weights > 0
    level = np.where(known & (np.arange(240) % 3 == 0), safe, "m")
    weights = cohort.outcome(rx.Cox({"level": level, "x": cohort.covariates[:, 0]})).weights
    rest = level == "m"
    alone = rx.Cox({"x": cohort.covariates[rest, 0], "constant": np.zeros(rest.sum())})
    assert_allclose(weights[~rest], 1, atol=1e-8)
    assert_allclose(
        weights[rest],
        rx.first_transition(cohort.time[rest], cohort.event[rest], horizon=1, censoring=alone).weights,
        rtol=1e-7,
    )


def test_a_left_out_row_does_not_reach_the_cox_model(cohort):
    sampling, x = np.arange(240) > 0, cohort.covariates[:, 0]
    weights = [cohort.outcome(rx.Cox(np.r_[first, x[1:]]), sampling_weights=sampling).weights for first in (0, 99999)]
    assert_allclose(*weights)


def test_a_cox_level_that_is_not_followed_to_the_horizon_is_noted(cohort):
    short = np.arange(240) % 2
    time = np.where(short, np.minimum(cohort.time, 0.5), cohort.time)
    outcome = rx.first_transition(time, cohort.event * (time == cohort.time), horizon=1, censoring=rx.Cox(short))
    assert codes(outcome) - codes(cohort.outcome(rx.Cox(short))) == {"unbalanced_weights"}


def test_follow_up_that_ends_before_the_horizon_is_refused():
    time = np.concatenate([np.linspace(0.001, 2.9, 500), np.linspace(2.95, 3, 500)])
    with pytest.raises(rx.InputError, match=r"longest usable horizon is 3\. "):
        rx.first_transition(time, np.repeat([1, 0], 500), horizon=5)
    assert rx.first_transition(time, np.repeat([1, 0], 500), horizon=3).max_weight == pytest.approx(500)


def test_lost_mass_is_weighed_and_not_counted():
    # One subject of 40 empties the stratum's risk set, but stands for the 19 censored before.
    time, event = [*range(1, 41), 50, 50], [1] * 20 + [0] * 20 + [0, 0]
    with pytest.raises(rx.InputError, match=r"'a' at time 40, so 50\.0% .* horizon is 40\. "):
        rx.first_transition(time, event, horizon=45, censoring=rx.KaplanMeier(["a"] * 40 + ["b"] * 2))
    small = rx.first_transition(time, [1] * 39 + [0] * 3, horizon=45, censoring=rx.KaplanMeier(["a"] * 40 + ["b"] * 2))
    assert "2.38%" in str(next(note for note in small.notes if note.code == "lost_mass"))


def test_survival_coding_needs_the_censoring_label():
    with pytest.raises(rx.InputError, match=r"labels found are 1, 2.*censored="):
        rx.first_transition([1, 2, 3], [1, 2, 2], horizon=2.5)
    assert rx.first_transition([1, 2, 3], [1, 2, 2], horizon=2.5, censored=1).category.tolist() == [None, 2, "none"]
    assert rx.first_transition([1, 2, 3], [1, 2, 2], horizon=2.5, censored=None).n_unknown == 0


@pytest.mark.parametrize(
    "event", [["CENSORED", "a", "a"], [False, True, True], [0.0, 1.0, 1.0], pd.Categorical(["Censored", "a", "a"])]
)
def test_the_default_censoring_labels(event):
    assert_allclose(rx.first_transition([1, 2, 3], event, horizon=2.5).weights, [0, 1.5, 1.5])


def test_supplied_weights_never_count_the_unknown():
    outcome = rx.first_transition([1, 2, 3], [0, 1, 1], horizon=2.5, censoring=rx.KnownWeights([4, 2, 1]))
    assert outcome.weights.tolist() == [0, 2, 1]
    assert "weights_of_unknown" in codes(outcome)


def test_large_weights_are_noted_and_not_capped():
    outcome = rx.first_transition([*range(1, 30), 40], [0] * 30, horizon=35)
    assert (outcome.max_weight, outcome.effective_n) == pytest.approx((30, 1))
    assert "large_weights" in codes(outcome)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [1, -2, 3]}, "`time` is negative in row 1"),
        ({"time": [1, None, 3]}, "`time` is missing in row 1"),
        ({"time": np.ma.array([1, 2, 3], mask=[0, 0, 1])}, "`time` is missing in row 2"),
        ({"time": [1, np.inf, 3]}, "`time` is infinite"),
        ({"time": ["1", "2", "x"]}, "must hold numbers"),
        ({"time": pd.to_timedelta([1, 2, 3], "D")}, "dates or durations"),
        ({"time": []}, "0 rows"),
        ({"event": [0, 1]}, "`event` has 2 rows, but `time` has 3"),
        ({"event": ["censored", np.nan, "a"]}, "`event` is missing in row 1"),
        ({"event": pd.array([0, 1, None], "Int64")}, "`event` is missing in row 2"),
        ({"event": ["censored", "none", "a"]}, "'none' before the horizon in row 1"),
        ({"event": ["cens", "a", "a"], "censored": "cns"}, "Did you mean 'cens'"),
        ({"censored": 2}, "matches no value"),
        ({"event": ["censored", "lost", "a"], "censored": "lost"}, "'censored' would count as a transition"),
        ({"event": ["Alive", "lost", "a"], "censored": ["lost", "alife"]}, "Did you mean 'Alive'"),
        ({"event": pa.chunked_array([pa.array(["censored", None, "a"]).dictionary_encode()])}, "missing in row 1"),
        ({"event": pd.Series([[0], [1], [1, 2]])}, "one label in each row"),
        ({"event": [0, 0, 0], "horizon": 5, "censoring": rx.KaplanMeier([1, 1, 2])}, r"usable horizon is 2\. "),
        ({"horizon": 0}, "`horizon` must be"),
        ({"sampling_weights": [1, -1, 1]}, "`sampling_weights` is negative in row 1"),
        ({"sampling_weights": [0, 0, 0]}, "0 in every row"),
        ({"cluster": ["a", "a", "a"]}, "single value"),
        ({"censoring": "cox"}, "`censoring` must be"),
        ({"censoring": rx.KnownWeights([1, np.nan, 1])}, "missing or 0 in row 1"),
        ({"time": pd.Series([1, 2, 3]), "cluster": pd.Series([1, 2, 3], [2, 1, 0])}, "indexes"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(rx.InputError, match=message):
        rx.first_transition(**{"time": [1, 2, 3], "event": [0, 1, 1], "horizon": 2.5} | change)


def test_a_censored_label_is_not_an_observed_non_event():
    with pytest.raises(rx.InputError, match="first_transition"):
        rx.recalibrate([0.2, 0.3, 0.4], ["death", "censored", "none"], event="death")
