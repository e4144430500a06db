"""Cohorts in which a measure, an interval or a test does not exist. All have 240 rows, and so share compilations."""

import numpy as np
import pytest
from scipy.special import expit

import recalibrax as rx

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N = 240
RNG = np.random.default_rng(0)
RISKS = expit(RNG.normal(-0.7, 1, N))
EVENTS = (RNG.random(N) < RISKS).astype(int)
NO_EVENTS = np.zeros(N, int)
THIRD = np.arange(N) % 3
HALF = np.arange(N) // 120


def codes(result):
    return {note.code for note in result.notes}


@pytest.mark.parametrize("risks", [RISKS, np.where(HALF, 0.2, 0.4)], ids=["spread", "one risk in each cluster"])
def test_pseudo_values_in_two_clusters_give_wide_intervals_and_no_joint_test(risks):
    rng = np.random.default_rng(1)
    time = np.where(EVENTS, rng.uniform(0, 1, N), 2)
    censoring = rng.uniform(0, 4, N)
    outcome = rx.first_transition(np.minimum(time, censoring), EVENTS * (time <= censoring), horizon=1, cluster=HALF)
    assessment = rx.assess(risks, outcome, event=1, estimator="pseudo")
    level = assessment["calibration_in_the_large"]
    assert level.upper - level.value > 12 * level.se > 0  # Student's t on one degree of freedom is 12.7
    assert assessment.curvature_test is None
    assert assessment.faults == ()
    assert "few_clusters" in codes(assessment)
    assert "cannot tell" in assessment.summary()


def test_a_subgroup_of_structural_zeros_does_not_stop_the_others():
    possible = THIRD > 0
    comparison = rx.compare(RISKS * possible, EVENTS * possible, by=THIRD, structural=[1], event=1)
    assert list(comparison) == [1, 2]
    assert "certain_subgroups" in codes(comparison)
    alone = rx.assess(RISKS[THIRD == 1], EVENTS[THIRD == 1])
    assert comparison[1]["slope"] == pytest.approx(alone["slope"])
    assert comparison.heterogeneity["level"] is not None


@pytest.mark.parametrize(
    ("risks", "events", "by"),
    [(RISKS, EVENTS, np.arange(N) < 5), (RISKS / 50, NO_EVENTS, THIRD)],
    ids=["one subgroup is large enough", "none has an event"],
)
def test_subgroups_that_allow_no_test_are_not_called_alike(risks, events, by):
    comparison = rx.compare(risks, events, by=by, event=1)
    assert comparison.heterogeneity == {"level": None, "spread": None}
    assert comparison.verdict().endswith("allow no test of a difference between subgroups.")


def test_subgroups_without_slopes_are_called_alike_only_in_level():
    shares = np.array([EVENTS[third == THIRD].mean() for third in range(3)])
    verdict = rx.compare(shares[THIRD], EVENTS, by=THIRD).verdict()
    assert verdict.endswith("no difference in level between them. They allow no test of a difference in spread.")


def test_no_events_leave_the_brier_score_and_a_fault_in_the_level():
    assessment = rx.assess(RISKS, NO_EVENTS, event=1)
    assert assessment["brier"].value == pytest.approx(np.mean(RISKS**2))
    assert assessment["observed_expected"].value == 0
    assert np.isnan(assessment["observed_expected"].upper)
    assert np.isnan([assessment[name] for name in ("slope", "calibration_in_the_large", "auc", "ipa", "ici")]).all()
    assert not assessment.has_curve
    assert assessment.faults == ("level",)
    assert {"no_slope", "no_curve", "no_interval"} <= codes(assessment)
    assert "Note (" in assessment.summary()
    assert "Note (" not in assessment.summary(notes=False)


def test_no_events_give_no_bootstrap_interval_of_width_zero():
    assessment = rx.assess(RISKS, NO_EVENTS, event=1)
    bootstrap = assessment.bootstrap(200, measures=["observed_expected", "brier"])
    lower, upper = bootstrap.interval("brier")
    assert lower < assessment["brier"].value < upper
    assert np.isnan(bootstrap.interval("observed_expected")).all()


def test_a_difference_from_an_auc_of_one_has_no_interval():
    separating = np.where(EVENTS, 0.6 + RISKS / 3, RISKS / 3)
    comparison = rx.compare({"usual": RISKS, "separating": separating}, EVENTS)
    difference = comparison.difference("separating")
    assert difference["auc"].value == pytest.approx(1 - comparison["usual"]["auc"].value)
    assert np.isnan([difference["auc"].lower, difference["auc"].upper]).all()
    assert np.isnan(difference["slope"]).all()
    assert difference["brier"].upper < 0
