"""The faults that a verdict names, how often it is wrong, and what it says of subgroups."""

import numpy as np
import pytest
from oracles import codes
from scipy.special import expit, logit
from worlds import at_horizon, world

import recalibrax as rx


def cohort(truth, n=4000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(n)
    return expit(x - 1), (rng.random(n) < expit(truth(x) - 1)).astype(int)


@pytest.mark.parametrize(
    ("truth", "faults", "words"),
    [
        (lambda x: x, (), "close to ideal"),
        (lambda x: x - 0.5, ("level",), "too high on average"),
        (lambda x: 0.6 * x + 0.12, ("spread",), "too extreme"),
        (lambda x: 0.7 * x + 1, ("level", "spread"), "too low on average"),
        (lambda x: 2.2 * x - 0.2, ("spread", "level"), "too compressed"),
        (lambda x: x + 0.35 * (x**2 - 1) - 0.15 * x, ("shape",), "bends"),
    ],
)
def test_every_fault_is_named_the_largest_first(truth, faults, words):
    assessment = rx.assess(*cohort(truth))
    verdict = assessment.verdict()
    assert assessment.faults == faults
    assert words in verdict
    places = [verdict.index(f"The {fault} is off") for fault in faults]
    assert places == sorted(places)


def test_the_verdict_quotes_the_risks():
    p, y = np.repeat([0.1, 0.5], 2000), np.repeat([1, 0, 1, 0], [400, 1600, 600, 1400])
    for verdict in (rx.assess(p, y).verdict(), rx.recalibrate(p, y).verdict()):
        assert "30.0% predicted and 25.0% observed" in verdict
        assert "Where 10.0% is predicted, about 20.0% is observed; where 50.0%, about 30.0%." in verdict


def test_no_events_where_many_are_expected_is_a_fault():
    assert rx.assess(np.linspace(0.05, 0.15, 250), np.zeros(250, int)).faults == ("level",)
    assert rx.assess(np.linspace(0.001, 0.005, 250), np.zeros(250, int)).faults == ()


@pytest.mark.parametrize(("destinations", "level", "most"), [(1, -1.0, 0.07), (1, -3.3, 0.09), (2, -1.0, 0.07)])
def test_a_perfect_model_is_seldom_accused(destinations, level, most):
    accused = []
    for seed in range(200):
        risks, time, event = world(250, destinations=destinations, seed=seed, rate=0.4, level=level)
        accused.append(bool(rx.assess(risks if destinations > 1 else risks[1], at_horizon(time, event)).faults))
    assert np.mean(accused) <= most


def test_a_gap_between_subgroups_is_named():
    rng, sex = np.random.default_rng(0), np.array(["F", "M"] * 2000)
    p = expit(rng.normal(-1.3, 0.7, 4000))
    gap, none = (
        rx.compare(p, (rng.random(4000) < p * np.where(sex == "F", ratio, 1)).astype(int), by=sex) for ratio in (0.7, 1)
    )
    difference = gap.difference("M")["calibration_in_the_large"]
    assert gap.heterogeneity["level"].statistic == pytest.approx((difference.value / difference.se) ** 2)
    assert (gap.differs, none.differs) == (("level",), ())
    assert f"(O/E {gap['F']['observed_expected'].value:.2f}); in M" in gap.verdict()
    assert "no difference" in none.verdict()


def test_a_small_or_short_lived_subgroup_costs_the_others_nothing():
    risks, time, event = world(1000)
    group = np.repeat(["large", "late", "tiny"], [900, 91, 9])
    cut = (group == "late") & (time > 0.5)
    time, event = np.where(cut, 0.5, time), np.where(cut, 0, event)
    comparison = rx.compare(risks[1], at_horizon(time, event), by=group)
    alone = rx.assess(risks[1][:900], at_horizon(time[:900], event[:900]))
    assert list(comparison) == ["large"]
    assert comparison["large"]["slope"] == pytest.approx(alone["slope"])
    assert {"small_subgroups", "short_follow_up"} <= codes(comparison)


def test_risks_that_fall_with_the_horizon_are_counted_or_refused():
    risks, time, event = world(250)
    outcomes = {at: rx.first_transition(time, event, horizon=at) for at in (1, 0.5)}
    early = np.where(np.arange(250) < 7, expit(logit(risks[1]) + 0.1), risks[1] / 2)
    [note] = (note for note in rx.compare({1: risks[1], 0.5: early}, outcomes).notes if note.code == "risks_fall")
    assert "For 7 of 250" in note.message
    with pytest.raises(rx.InputError, match="swapped"):
        rx.compare({1: early, 0.5: risks[1]}, outcomes)
