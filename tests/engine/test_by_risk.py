"""The default censoring model."""

import numpy as np
import pytest
from oracles import codes, line, weights_by_group
from scipy.special import logit
from worlds import at_horizon, world

import recalibrax as rx

DEPENDS = "censoring_depends_on_prediction"


def test_two_groups_solved_by_hand():
    # Of 50 at low risk 10 are censored, and of 50 at high risk 25; the rest outlast the horizon or fail at 0.9.
    time = np.repeat([0.5, 0.9, 2, 0.5, 0.9, 2], [10, 8, 32, 25, 15, 10])
    event = np.repeat([0, 1, 0, 0, 1, 0], [10, 8, 32, 25, 15, 10])
    outcome = at_horizon(time, event)
    fit = rx.recalibrate(np.repeat([0.2, 0.6], 50), outcome)
    assert fit.weights == pytest.approx(np.repeat([0, 50 / 40, 0, 50 / 25], [10, 40, 25, 25]))
    assert (fit.intercept, fit.slope) == pytest.approx((0, 1), abs=1e-9)
    assert outcome.weights.max() == pytest.approx(100 / 65)


@pytest.mark.parametrize(
    ("censoring", "destinations"), [("rises", 1), ("falls", 1), ("U-shaped", 1), ("U-shaped", 2), ("contrast", 2)]
)
def test_a_perfect_model_looks_perfect(censoring, destinations):
    risks, time, event = world(130_000, censoring, destinations)
    fit, plain = (rx.recalibrate(risks, at_horizon(time, event, censoring=model)) for model in (None, rx.KaplanMeier()))
    assert fit.wald_test.p_value > 0.01
    assert plain.wald_test.p_value < 1e-4
    assert (fit.weights * (event == 1) * (time <= 1)).mean() / risks[1].mean() == pytest.approx(1, abs=0.015)
    assert DEPENDS in codes(plain) - codes(fit)


def test_weights_errors_and_replicates_are_those_of_the_groups_as_strata():
    risks, time, event = world(1000, "rises")
    fit = rx.recalibrate(risks[1], at_horizon(time, event))
    groups, counts = fit.risk_groups, np.random.default_rng(1).poisson(1, 1000).astype(float)
    assert groups.max() >= 7
    assert (np.diff(groups[np.argsort(risks[1])]) >= 0).all()
    assert fit.weights == pytest.approx(weights_by_group(time, event, 1, groups))
    draws = fit.bootstrap(counts=counts[None]).draws
    literal = line(risks[1], (event == 1) & (time <= 1), counts * weights_by_group(time, event, 1, groups, counts))
    assert [draws["intercept"][0], draws["slope"][0]] == pytest.approx(literal, abs=1e-6)
    stratified = rx.recalibrate(risks[1], at_horizon(time, event, censoring=rx.KaplanMeier(groups)))
    assert fit.covariance == pytest.approx(stratified.covariance)


@pytest.mark.parametrize("seed", range(12))
def test_no_mass_is_lost_that_one_curve_keeps(seed):
    risks, time, event = world(1000, "rises", seed=seed, rate=2 + seed / 6)
    time = np.ceil(time * 20) / 20 if seed % 2 else time
    outcome = at_horizon(time, event)
    assert rx.recalibrate(risks[1], outcome).weights.sum() == pytest.approx(outcome.weights.sum())


def test_the_order_of_rows_and_columns_and_the_reference_do_not_matter():
    risks, time, event = world(1000, "contrast", 2)
    weights = rx.recalibrate(risks, at_horizon(time, event)).weights
    order = np.random.default_rng(0).permutation(1000)
    shuffled = {label: risks[label][order] for label in (2, "none", 1)}
    assert rx.recalibrate(shuffled, at_horizon(time[order], event[order]), reference=2).weights == pytest.approx(
        weights[order]
    )


def test_every_result_uses_the_same_weights_and_each_warns_of_a_named_model():
    risks, time, event = world(1000, "rises")
    p, halves = risks[1], np.arange(1000) % 2

    def results(outcome):
        fit = rx.recalibrate(p, outcome)
        return [
            fit,
            rx.assess(p, outcome),
            rx.update(p, outcome),
            rx.cross_validate(p, outcome),
            fit.evaluate(p, outcome),
            rx.compare({"a": p, "b": p}, outcome),
        ]

    default = results(at_horizon(time, event))
    for result in default:
        assert result.weights == pytest.approx(default[0].weights)
        assert DEPENDS not in codes(result)

    outcome = at_horizon(time, event, censoring=rx.KaplanMeier())
    named = [*results(outcome), rx.compare(p, outcome, by=halves)]
    for result in named:
        assert DEPENDS in codes(result)
        assert isinstance(result, rx.Update) or "may be biased" in result.verdict()
    assert DEPENDS in codes(named[0].bootstrap(10)) & codes(rx.influence(named[0]))
    assert DEPENDS not in codes(rx.recalibrate(p, at_horizon(time, event, censoring=rx.Cox(logit(p)))))


def test_groups_nest_within_strata_and_subgroups():
    risks, time, event = world(1000, "rises")
    half = np.arange(1000) < 500
    alone = rx.recalibrate(risks[1][half], at_horizon(time[half], event[half])).weights
    assert rx.recalibrate(risks[1], at_horizon(time, event, censoring=rx.ByRisk(half))).weights[half] == pytest.approx(
        alone
    )
    assert rx.compare(risks[1], at_horizon(time, event), by=half).weights[half] == pytest.approx(alone)


def test_states_have_groups_of_their_own():
    cohort = rx.simulate.illness_death(40_000, censored=0.5, dependence=0.6, ill_dropout=2.0)
    assert rx.recalibrate(cohort.predictions, cohort.outcome()).wald_test.p_value > 0.01
    assert rx.recalibrate(cohort.predictions, cohort.outcome(rx.KaplanMeier())).wald_test.p_value < 1e-4
