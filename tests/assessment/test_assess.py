import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import codes, influence, logistic, two_groups, weights_by_group
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import recalibrax as rx

GAPS = ("ici", "e50", "e90", "emax")


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(250, [0.3, 0.2], slope=0.7, censored=0.25, seed=6)


@pytest.fixture(scope="module")
def assessment(cohort):
    return rx.assess(cohort.predictions[1].round(2).clip(0.01), cohort.outcome(), event=1)


def spline(x, knots):
    """Harrell's truncated power basis."""
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    tail = (np.outer(cubes[:, 2], knots[3] - knots[:2]) - np.outer(cubes[:, 3], knots[2] - knots[:2])) / (
        knots[3] - knots[2]
    )
    return np.c_[x, cubes[:, :2] - tail]


def total_weights(cohort, assessment, case):
    return case * weights_by_group(cohort.time, cohort.event, 1, assessment.risk_groups, case)


def by_definition(cohort, assessment, case, repeated=False):
    """The measures under case weights, with the original knots and groups of risk."""
    p, y = assessment.risks, cohort.event == 1
    w = total_weights(cohort, assessment, case)
    x = special.logit(p)
    basis, known = spline(x, np.quantile(x, [0.05, 0.35, 0.65, 0.95])), w > 0
    fitted = logistic(basis[known], y[known], w[known]).params
    gap, observed, brier = (
        np.abs(special.expit(fitted[0] + basis @ fitted[1:]) - p),
        np.average(y, weights=w),
        np.average((y - p) ** 2, weights=w),
    )
    values = {
        "slope": logistic(x[known], y[known], w[known]).params[1],
        "observed_expected": observed / np.average(p, weights=case),
        "brier": brier,
        "ipa": 1 - brier / (observed * (1 - observed)),
        "auc": roc_auc_score(y, p, sample_weight=w),
        "ici": np.average(gap, weights=case),
    }
    return (
        values | dict(zip(GAPS[1:], np.quantile(np.repeat(gap, case), [0.5, 0.9, 1]), strict=True))
        if repeated
        else values
    )


def test_two_groups_have_a_line_but_no_curve():
    found = rx.assess(*two_groups())
    assert_allclose(
        [found[name].value for name in ("intercept", "slope", "calibration_in_the_large")],
        [-0.7235, 0.7823, -0.4534],
        atol=1e-4,
    )
    assert found["auc"].value == pytest.approx((20 * 92 + (20 * 80 + 8 * 92) / 2) / (28 * 172))
    assert np.isnan([*found["ici"], *np.ravel(found.curve([0.2]))]).all()
    assert "no_curve" in codes(found)


def test_one_prediction_for_everyone_has_no_slope():
    found = rx.assess(np.full(200, 0.2), two_groups()[1])
    expected = [special.logit(0.14) - special.logit(0.2), 0.7, 0.14 * 0.64 + 0.86 * 0.04, 0.5]
    assert_allclose(
        [found[name].value for name in ("calibration_in_the_large", "observed_expected", "brier", "auc")], expected
    )
    assert np.isnan(found["slope"].value)
    assert "same prediction" in next(str(note) for note in found.notes if note.code == "no_slope")
    assert found.bootstrap(50).ok.all()


def test_no_events_and_separation_leave_the_other_measures():
    p = np.linspace(0.05, 0.3, 100)
    empty, separated = rx.assess(p, np.zeros(100)), rx.assess(p, p > 0.25)
    assert (empty["brier"].value, empty["observed_expected"].value) == pytest.approx(((p**2).mean(), 0))
    assert {"no_calibration_in_the_large", "no_slope", "no_interval"} <= codes(empty)
    assert separated["auc"].value == pytest.approx(1)
    assert np.isnan([separated["slope"].value, separated["auc"].lower, empty["auc"].value]).all()
    assert "nobody of known status" in empty.verdict()
    assert "separate the outcomes" in separated.verdict()


def test_the_measures_and_their_influence_match_the_definitions(cohort, assessment):
    for name, value in by_definition(cohort, assessment, np.ones(250, int), repeated=True).items():
        assert assessment[name].value == pytest.approx(value, abs=1e-9), name
    names = list(by_definition(cohort, assessment, np.ones(250)))
    numeric = influence(lambda case: np.array(list(by_definition(cohort, assessment, case).values())), 250, slice(8))
    assert_allclose(
        assessment.measured.jackknife.influence[[list(assessment).index(name) for name in names], :8],
        numeric,
        atol=1e-7,
    )


def test_replicates_match_the_definitions(cohort, assessment):
    counts = np.random.default_rng(0).multinomial(250, np.full(250, 1 / 250), 6)
    draws = assessment.bootstrap(counts=counts).draws
    for replicate, case in enumerate(counts):
        for name, value in by_definition(cohort, assessment, case, repeated=True).items():
            assert draws[name][replicate] == pytest.approx(value, abs=1e-6), name


def test_the_bootstrap_band_is_a_quantile_of_the_refitted_curves_errors(cohort, assessment):
    counts, x = np.random.default_rng(1).multinomial(250, np.full(250, 1 / 250), 20), special.logit(assessment.risks)
    basis = spline(x, np.quantile(x, [0.05, 0.35, 0.65, 0.95]))

    def curve(case):
        w = total_weights(cohort, assessment, case)
        fitted = logistic(basis[w > 0], cohort.event[w > 0] == 1, w[w > 0]).params
        return fitted[0] + basis[:9] @ fitted[1:]

    centre = curve(np.ones(250))
    margin = np.quantile([np.abs(curve(case) - centre) for case in counts], 0.8, axis=0)
    band = assessment.bootstrap(counts=counts).band(assessment.risks[:9], 0.8)
    assert_allclose(band, special.expit([centre - margin, centre + margin]), atol=1e-6)


def test_all_categories_share_replicates_with_single_fits(cohort):
    assessments = rx.assess(cohort.predictions, cohort.outcome())
    boots = assessments.bootstrap(400, measures=["slope", "curve"], seed=2)
    assert list(boots) == ["none", 1, 2]
    shared = cohort.outcome(rx.KaplanMeier(assessments[2].risk_groups))
    single = rx.recalibrate(cohort.predictions[2], shared, event=2)
    assert_allclose(assessments[2]["slope"], single["slope"], rtol=1e-9)
    assert_allclose(boots[2].draws["slope"], single.bootstrap(400, seed=2).draws["slope"], atol=1e-6)
    assert list(boots[2].draws) == ["slope"]
    p = np.quantile(cohort.predictions[1], [0.3, 0.5, 0.7])
    (lower, upper), wide = boots[1].band(p), boots[1].band(p, simultaneous=True)
    assert (wide[0] < lower).all()
    assert (wide[1] > upper).all()


def test_the_frame_has_every_measure_of_every_category(cohort):
    assessments = rx.assess(cohort.predictions, cohort.outcome())
    frame = assessments.to_frame().set_index(["category", "measure"])
    expected = {(label, name): estimate for label, each in assessments.items() for name, estimate in each.items()}
    assert len(expected) == 33
    assert list(frame.index) == list(expected)
    assert_allclose(frame[["value", "se", "lower", "upper"]], list(expected.values()))


def test_the_curve_its_band_and_its_test_match_statsmodels():
    rng = np.random.default_rng(1)
    x = rng.normal(-1, 1, 1000)
    y = (0.4 * (x + 1) ** 2 + x - 0.4 + rng.logistic(size=1000) > 0).astype(int)
    found, knots, new = (
        rx.assess(special.expit(x), y, level=0.8),
        np.quantile(x, [0.05, 0.35, 0.65, 0.95]),
        np.array([-5, -1, 0.2, 3]),
    )
    theirs = logistic(spline(x, knots), y).model.fit(cov_type="HC0", tol=1e-13)
    band = theirs.get_prediction(np.c_[np.ones(4), spline(new, knots)]).summary_frame(alpha=0.2)
    assert_allclose(np.transpose(found.curve(special.expit(new))), band, atol=1e-7)
    assert found.curvature_test.statistic == pytest.approx(2 * (theirs.llf - logistic(x, y).llf))
    assert "curvature" in codes(found)
    together = found.curve([0.3], simultaneous=True)
    alone = found.curve([0.3])
    ratio = np.diff(special.logit([together.value, together.upper]), axis=0) / np.diff(
        special.logit([alone.value, alone.upper]), axis=0
    )
    assert 1.3 < ratio < np.sqrt(stats.chi2.ppf(0.8, 4)) / stats.norm.ppf(0.9)


@pytest.mark.parametrize("slope", [1.0, 0.6])
def test_gap_intervals_cover_and_reach_zero_only_near_good_calibration(slope):
    covered, zero = [], []
    for seed in range(40):
        cohort = rx.simulate.competing_risks(1000, 0.3, slope=slope, seed=seed)
        found, gap = rx.assess(cohort.predictions[1], cohort.event), np.abs(cohort.truth[1] - cohort.predictions[1])
        truths = gap.mean(), *np.quantile(gap, [0.5, 0.9, 1])
        covered += [
            found[name].lower - 1e-12 <= truth <= found[name].upper for name, truth in zip(GAPS, truths, strict=True)
        ]
        zero.append(found["ici"].lower == 0)
    assert np.mean(covered) > 0.92
    assert np.mean(zero) > 0.9 if slope == 1 else np.mean(zero) < 0.1


def test_groups_and_net_benefit_by_hand():
    found = rx.assess(*two_groups())
    groups = found.groups()
    assert_allclose([groups.predicted, groups.subjects, groups.observed.value], [[0.1, 0.3], [100, 100], [0.08, 0.2]])
    wilson = [stats.binomtest(events, 100).proportion_ci(method="wilson") for events in (8, 20)]
    assert_allclose(np.transpose(groups.observed[2:]), wilson)
    benefit, (p, y) = found.net_benefit([0.3, 0.05, 0.5]), two_groups()
    gains = np.array([(p >= t) * (y - (1 - y) * t / (1 - t)) for t in (0.3, 0.05, 0.5)])
    assert_allclose([benefit.model.value, benefit.model.se], [gains.mean(1), gains.std(1) / np.sqrt(200)], atol=1e-14)
    assert_allclose(
        [benefit.treat_all.value[1], benefit.treat_all.se[1]], [benefit.model.value[1], benefit.model.se[1]]
    )


def test_one_group_is_the_aalen_johansen_estimate_with_its_error(assessment):
    pseudo, observed = assessment.pseudo_values, assessment.groups(1).observed
    assert_allclose([observed.value[0], observed.se[0]], [pseudo.mean(), pseudo.std() / np.sqrt(250)])


def test_rows_of_sampling_weight_zero_are_left_out(cohort, assessment):
    outcome = rx.first_transition(
        np.r_[0.2, 2, cohort.time],
        np.r_[1, 0, cohort.event],
        horizon=1,
        sampling_weights=np.r_[0, 0, np.full(250, 100)],
    )
    padded = rx.assess(np.r_[0.999, 0, assessment.risks], outcome, event=1)
    assert_allclose(list(padded.values()), list(assessment.values()), atol=1e-9)


def test_structural_zeros_count_in_the_scores_but_not_in_the_fits():
    p, y = two_groups()
    found = rx.assess(np.r_[p, np.zeros(50)], np.r_[y, np.zeros(50)], structural=1)
    assert (found["slope"].value, found["brier"].value) == pytest.approx(
        (rx.assess(p, y)["slope"].value, ((p - y) ** 2).sum() / 250)
    )


def test_a_category_that_structural_zeros_make_certain_mirrors_its_complement(cohort):
    p = np.where((np.arange(250) % 3 == 0) & (cohort.category != 1), 0, cohort.predictions[1])
    found = rx.assess({0: 1 - p, 1: p}, (cohort.category == 1).astype(int), structural=1)
    for name in ("slope", "brier", "auc", *GAPS):
        assert_allclose(found[0][name][:2], found[1][name][:2], atol=1e-8)


def test_censoring_that_depends_on_the_prediction_is_noted_unless_modelled():
    cohort = rx.simulate.competing_risks(1000, 0.3, censored=0.3, dependence=0.8)
    ignored, default, modelled = (
        rx.assess(cohort.predictions[1], cohort.outcome(model))
        for model in (rx.KaplanMeier(), None, rx.Cox(cohort.covariates))
    )
    assert "censoring_depends_on_prediction" in codes(ignored) - codes(default) - codes(modelled)
