from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import aalen_johansen, codes, influence
from scipy import optimize, special

import recalibrax as rx

# (subject, time, state): subject 3 falls ill at the time of a censoring, and 5 is censored as it falls ill.
ROWS = [
    *[(1, 0, "well"), (1, 2, "censored")],
    *[(2, 0, "well"), (2, 1, "ill"), (2, 2, "censored")],
    *[(3, 0, "well"), (3, 2, "ill"), (3, 4, "dead")],
    *[(4, 0, "well"), (4, 9, "censored")],
    *[(5, 0, "well"), (5, 3, "ill"), (5, 3, "censored")],
    *[(6, 0, "well"), (6, 1, "ill"), (6, 9, "dead")],
]
IDS = [1, 2, 3, 4, 5, 6]


@pytest.fixture(scope="module")
def history():
    return rx.History(*zip(*ROWS, strict=True), absorbing="dead")


def test_weights_by_state_by_hand(history):
    # Well: 1 of 3 is censored at 2. Ill: 1 of 3 at 2, and 1 of 3 at 3.
    outcome = history.state_occupied(IDS[::-1], origin="well", horizon=5)
    assert_allclose(outcome.weights[::-1], [0, 0, 2.25, 1.5, 0, 2.25])
    assert outcome.category[::-1].tolist() == [None, None, "dead", "well", None, "ill"]
    pooled = history.state_occupied(IDS, origin="well", horizon=5, censoring=rx.KaplanMeier(by_state=False))
    assert_allclose(pooled.weights, [0, 0, 2, 2, 0, 2])


def test_landmarks_and_first_transitions(history):
    assert history.at_risk("ill", 2).tolist() == [3, 6]
    assert history.at_risk("well", 2).tolist() == [4, 5]
    outcome = history.first_transition([6, 2], origin="ill", landmark=1, horizon=9, time_unit="years")
    assert outcome.category.tolist() == ["dead", None]
    assert_allclose(outcome.weights, [2, 0])
    assert str(outcome.target) == "first transition by 9 years, from ill, with the landmark at 1 years"
    assert history.first_transition(IDS, origin="well", horizon=5).category.tolist() == [
        None,
        "ill",
        "ill",
        "none",
        "ill",
        "ill",
    ]


@pytest.mark.parametrize(
    ("subjects", "message"),
    [([3, 4], "id 4 is outside the cohort"), ([3, 3], "more than once"), (["3"], "not in the history")],
)
def test_subjects_must_be_in_the_cohort(history, subjects, message):
    with pytest.raises(rx.InputError, match=message):
        history.state_occupied(subjects, origin="ill", landmark=2, horizon=5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, "well"), (3, "ill"), (2, "dead")], "time runs backwards"),
        ([(0, "well"), (1, "dead"), (2, "censored")], "after absorption"),
        ([(0, "well"), (1, "ill"), (1, "dead")], "two states at one time"),
        ([(0, "well"), (1, "censored"), (2, "dead")], "after the censoring"),
        ([(0, "well"), (1, "well"), (2, "dead")], "twice in a row"),
        ([(0, "well"), (1, "ill")], "no end"),
    ],
)
def test_impossible_histories_name_the_subject(rows, message):
    with pytest.raises(rx.InputError, match=f"subject 7, .*{message}"):
        rx.History(*zip(*ROWS, *[(7, *row) for row in rows], strict=True), absorbing="dead")


def test_the_layouts_of_survival_and_mstate(history):
    stays = [(i, a, start, stop, b) for (i, start, a), (j, stop, b) in pairwise(ROWS) if i == j]
    split = [(4, "well", 0, 5, "censored"), (4, "well", 5, 9, "censored"), *(stay for stay in stays if stay[0] != 4)]
    ids, current, start, stop, event = zip(*split[::-1], strict=True)
    number = {"well": 1, "ill": 2, "dead": 3}
    long = [
        (i, number[a], goal, t0, t1, int(number.get(b) == goal))
        for i, a, t0, t1, b in stays
        for goal in range(number[a] + 1, 4)
    ]
    for other in (
        rx.History.from_start_stop(ids, start, stop, event, initial="well", absorbing="dead"),
        rx.History.from_start_stop(ids, start, stop, event, initial=current, absorbing="dead"),
        rx.History.from_mstate(*zip(*long, strict=True), states=list(number)),
    ):
        assert str(other) == str(history)
        assert_allclose(other.state_occupied(IDS, origin="well", horizon=5).weights, [0, 0, 2.25, 1.5, 0, 2.25])
    with pytest.raises(rx.InputError, match=r"subject 1, .* gap"):
        rx.History.from_start_stop([1, 1], [0, 3], [2, 4], ["ill", "dead"], initial="well", absorbing="dead")


def test_intervals_keep_the_rules_for_letter_case_and_float32():
    stop = np.float32([0.2, 0.7, 0.7])
    history = rx.History.from_start_stop(
        [1, 1, 2], np.float32([0, 0.2, 0]), stop, ["Censored", "dead", "CENSORED"], initial="well", absorbing="dead"
    )
    assert history.first_transition([1, 2], origin="well", horizon=0.7).category.tolist() == ["dead", "none"]


def test_another_landmark_is_another_target():
    with pytest.raises(rx.InputError, match="landmark"):
        rx.Target("first_transition", 5, landmark=2).require_same(rx.Target("first_transition", 5))


def test_pseudo_values_are_derivatives_of_the_product_integral(history):
    code = {"well": 0, "ill": 1, "dead": 2}
    stays = [(i - 1, code[a], start, stop, code.get(b)) for (i, start, a), (j, stop, b) in pairwise(ROWS) if i == j]
    expected = aalen_johansen(stays, 3, 5, np.ones(6))[:, None] + 6 * influence(
        lambda case: aalen_johansen(stays, 3, 5, case), 6, slice(6)
    )
    outcome = history.state_occupied(IDS, origin="well", horizon=5)
    for state, row in zip(code, expected, strict=True):
        assert_allclose(rx.assess(np.linspace(0.2, 0.5, 6), outcome, event=state).pseudo_values, row, atol=1e-8)


def test_weighting_by_state_removes_the_bias_of_pooling():
    cohort = rx.simulate.illness_death(30_000, censored=0.4, ill_dropout=3)
    default = rx.assess(cohort.predictions["ill"], cohort.outcome(), event="ill")
    for name in ("observed_expected", "slope"):
        assert abs(default[name].value - 1) < 3 * default[name].se < 0.13
    pooled = cohort.outcome(rx.KaplanMeier(by_state=False))
    assert pooled.weights[pooled.category == "ill"].sum() / cohort.predictions["ill"].sum() < 0.9


def test_a_replicate_by_state_is_a_fit_to_the_repeated_subjects():
    rows, cohort = rx.datasets.colon_history(), rx.datasets.colon().head(250)
    rng = np.random.default_rng(0)
    rows = rows.assign(
        time=np.where(
            rows.state == "censored",
            np.maximum(rows.time.shift(), rows.time * rng.uniform(0.3, 1.3, len(rows))),
            rows.time,
        )
    )

    def fit(picked):
        sample = cohort.iloc[picked].assign(copy=np.arange(250))
        long = sample.merge(rows, on="id")
        history = rx.History(long["copy"], long.time, long.state, absorbing="death")
        return rx.recalibrate(
            sample.p_death,
            history.state_occupied(sample["copy"], origin="event_free", horizon=1826, censoring=rx.Cox(sample.age)),
            event="death",
        )

    picks = rng.integers(0, 250, (3, 250))
    draws = fit(np.arange(250)).bootstrap(counts=[np.bincount(picked, minlength=250) for picked in picks]).draws
    assert_allclose(draws["slope"], [fit(picked).slope for picked in picks], atol=1e-6)


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(250, [0.3, 0.2], censored=0.25, seed=7)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_the_pseudo_value_fit_is_least_squares(cohort, link):
    p, site = cohort.predictions[1], np.arange(250) % 2
    found = rx.assess(p, cohort.outcome(rx.KaplanMeier(site)), event=1, estimator="pseudo", link=link)
    one_site = rx.first_transition(cohort.time[1::2], cohort.event[1::2], horizon=1, censoring=rx.KaplanMeier())
    alone = rx.assess(p[1::2], one_site, event=1)
    assert_allclose(found.pseudo_values[1::2], alone.pseudo_values, atol=1e-12)
    x, mean = (
        (special.logit(p), special.expit)
        if link == "logit"
        else (np.log(-np.log1p(-p)), lambda eta: 1 - np.exp(-np.exp(eta)))
    )
    pseudo = found.pseudo_values
    theirs = optimize.least_squares(
        lambda b: mean(b[0] + b[1] * x) - pseudo, [0, 1], "3-point", ftol=None, xtol=1e-14, gtol=None
    )
    assert_allclose([found["intercept"].value, found["slope"].value], theirs.x, atol=1e-6)
    assert found.curve([0.3]).lower < 0.3 < found.curve([0.3]).upper


def test_pseudo_value_errors_differentiate_the_pseudo_values_too(cohort):
    def assessed(case):
        return rx.assess(cohort.predictions[1], cohort.outcome(sampling_weights=case), event=1, estimator="pseudo")

    numeric = influence(lambda case: assessed(case)["slope"].value, 250, slice(4), 1e-4)
    assert_allclose(assessed(np.ones(250)).measured.jackknife.influence[1, :4], numeric, atol=1e-7)


@pytest.mark.parametrize(
    ("dependence", "censoring", "disagree"),
    [(0, rx.KaplanMeier(), False), (1.5, rx.KaplanMeier(), True), (1.5, None, False)],
)
def test_the_estimators_disagree_when_one_curve_ignores_that_censoring_depends_on_risk(dependence, censoring, disagree):
    cohort = rx.simulate.competing_risks(4000, 0.3, censored=0.45, dependence=dependence)
    found = rx.assess(cohort.predictions[1], cohort.outcome(censoring), estimator="pseudo")
    assert ("estimators_disagree" in codes(found)) == disagree


def test_default_pseudo_values_are_those_within_the_groups_of_risk(cohort):
    default = rx.assess(cohort.predictions[1], cohort.outcome(), event=1)
    stratified = rx.assess(cohort.predictions[1], cohort.outcome(rx.KaplanMeier(default.risk_groups)), event=1)
    assert default.risk_groups.max() > 1
    assert_allclose(default.pseudo_values, stratified.pseudo_values, atol=1e-12)


def test_pseudo_values_say_that_they_ignore_a_cox_model(cohort):
    cox, one_curve = (
        rx.assess(cohort.predictions[1], cohort.outcome(model), event=1, estimator="pseudo")
        for model in (rx.Cox(cohort.covariates), rx.KaplanMeier())
    )
    assert codes(cox) - codes(one_curve) == {"pseudo_ignores_censoring_model"}
    assert_allclose(cox["slope"], one_curve["slope"])
