import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import codes, influence, line, logistic, two_groups, weights_by_group
from scipy import optimize, special, stats

import recalibrax as rx


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(250, 0.35, slope=0.8, censored=0.3, seed=2)


@pytest.fixture(scope="module")
def plain(cohort):
    return cohort.predictions[1], (cohort.category == 1).astype(int)


@pytest.mark.parametrize(
    ("high", "events", "expected"), [(0.3, (8, 20), (-0.7235, 0.7823)), (0.2, (5, 25), (2.0568, 2.2762))]
)
def test_two_groups_are_fitted_exactly(high, events, expected):
    fit = rx.recalibrate(*two_groups(0.1, high, events))
    assert_allclose([fit.intercept, fit.slope], expected, atol=1e-4)
    assert_allclose(fit.predict([0.1, high]), np.array(events) / 100, rtol=1e-12)


def test_the_anchored_intercept():
    assert rx.anchored_intercept(0.4952, predicted=0.1, observed=0.15) == pytest.approx(-0.6465, abs=5e-5)


def test_plain_data_match_statsmodels(plain):
    p, y = plain
    fit, theirs = rx.recalibrate(p, y), logistic(special.logit(p), y)
    assert_allclose([fit.intercept, fit.slope, fit.loglik], [*theirs.params, theirs.llf], rtol=1e-10)
    assert_allclose(fit.model_se, theirs.bse, rtol=1e-6)
    assert_allclose(fit.hessian, theirs.model.hessian(theirs.params), rtol=1e-9)
    assert_allclose(fit.covariance, theirs.model.fit(cov_type="HC0", tol=1e-13).cov_params(), rtol=1e-6)
    statistic = 2 * (theirs.llf - stats.bernoulli.logpmf(y, p).sum())
    assert_allclose([fit.lr_test.statistic, fit.lr_test.p_value], [statistic, stats.chi2.sf(statistic, 2)])
    departure = theirs.params - [0, 1]
    assert_allclose(fit.wald_test.statistic, departure @ np.linalg.solve(fit.covariance, departure))


def test_the_multinomial_fit_matches_statsmodels():
    cohort = rx.simulate.competing_risks(250, [0.3, 0.25], slope=0.7, seed=3)
    p = np.column_stack(list(cohort.predictions.values()))
    theirs = sm.MNLogit(cohort.event, sm.add_constant(np.log(p[:, 1:] / p[:, :1]))).fit(disp=0, cov_type="HC0")
    fit = rx.recalibrate(cohort.predictions, cohort.category)
    assert_allclose(np.c_[fit.intercept, fit.slope], theirs.params.T, atol=1e-9)
    assert_allclose(np.c_[fit.intercept_se, fit.slope_se], theirs.bse.T, rtol=1e-7)
    common = rx.recalibrate(cohort.predictions, cohort.category, form="common")
    assert_allclose(common.slope, common.slope[0, 0] * np.eye(2))
    assert common.slope_se[0, 1] == 0 < common.slope_se[0, 0] == common.slope_se[1, 1]


def test_the_profile_interval_ends_where_the_deviance_is_critical(plain):
    p, y = plain
    fit = rx.recalibrate(p, y)
    for slope in fit.interval("slope", 0.9, "profile"):
        held = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=slope * special.logit(p)).fit(tol=1e-13)
        assert 2 * (fit.loglik - held.llf) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-6)


def test_weighted_data_get_no_likelihood_inference(cohort):
    fit = rx.recalibrate(cohort.predictions[1], cohort.outcome())
    assert (fit.lr_test, fit.model_se) == (None, None)
    with pytest.raises(rx.InputError, match="without weights"):
        fit.interval("slope", method="profile")


@pytest.mark.parametrize("censoring", [None, rx.KaplanMeier()], ids=["default", "one curve"])
def test_standard_errors_differentiate_the_censoring_model(cohort, censoring):
    p, y = cohort.predictions[1], cohort.event == 1
    fit = rx.recalibrate(p, cohort.outcome(censoring))
    groups = np.zeros(250) if censoring else fit.risk_groups
    numeric = influence(
        lambda case: line(p, y, case * weights_by_group(cohort.time, cohort.event, 1, groups, case)), 250, slice(12)
    )
    assert_allclose(rx.influence(fit).values[:12].T, numeric, atol=1e-7)
    held = rx.recalibrate(p, cohort.outcome(rx.KnownWeights(fit.weights)))
    assert held.slope == pytest.approx(fit.slope)
    assert held.intercept_se > fit.intercept_se


def test_few_clusters_use_one_step_errors_and_students_t(plain):
    (p, y), cluster = plain, np.arange(250) % 8
    fit = rx.recalibrate(p, rx.observed(y, cluster=cluster), level=0.8)
    x = sm.add_constant(special.logit(p))
    q = special.expit(x @ [fit.intercept, fit.slope])
    totals = np.array([x[cluster == g].T @ (y - q)[cluster == g] for g in range(8)])
    steps = np.array([np.linalg.solve((x.T * (q * (1 - q) * (cluster != g))) @ x, totals[g]) for g in range(8)])
    assert fit.slope_se == pytest.approx(np.linalg.norm((totals @ np.linalg.inv(fit.hessian))[:, 1]))
    effective_clusters = 250**2 / (np.bincount(cluster) ** 2).sum()
    margin = stats.t.ppf(0.9, effective_clusters - 1) * np.sqrt(7 / 8 * (steps[:, 1] ** 2).sum())
    assert_allclose(fit.interval("slope"), [fit.slope - margin, fit.slope + margin])
    assert "few_clusters" in codes(fit)
    assert "80%" in str(fit)
    assert "95%" not in str(fit)


@pytest.mark.parametrize(
    ("p", "y", "message"),
    [
        ([0.1, 0.2, 0.3, 0.4], [0, 0, 1, 1], r"separated.*rx\.update.*Firth"),
        ([0.1, 0.2, 0.2, 0.4], [0, 0, 1, 1], "separated"),
        ([0.5, 0.5, 0.7, 0.7], [0, 1, 1, 1], "separated"),
        ([0.3] * 4, [0, 1, 0, 1], "rank deficient"),
        ([0.3, 0.1 + 0.2, 0.3, 0.1 + 0.2], [0, 1, 1, 0], "rank deficient"),
        ([0.1, 0.2, 0.3, 0.4], [0, 0, 0, 0], "never observed"),
        ([0.1, 0.2, 0.3, 0.4], [1, 1, 1, 1], "never observed"),
    ],
)
def test_no_estimate_is_an_error(p, y, message):
    with pytest.raises(rx.NotEstimableError, match=message):
        rx.recalibrate(p, y)


def test_size_alone_is_not_separation():
    p, y = two_groups(0.1, 0.10001)
    assert_allclose(rx.recalibrate(p, y).predict([0.1, 0.10001]), [0.08, 0.2], rtol=1e-9)
    x = np.r_[-40, np.linspace(-3, 3, 98), 30]
    y = (x + np.random.default_rng(0).logistic(size=100) / 3 > 0).astype(int)
    fit = rx.recalibrate(special.expit(x), y)
    assert_allclose([fit.intercept, fit.slope], logistic(x[1:-1], y[1:-1]).params, rtol=1e-8)


def test_an_intercept_is_found_from_a_saturated_start():
    y = np.r_[np.arange(100) < 30, np.ones(100, bool)]
    fit = rx.recalibrate(np.repeat([0, 1], 100), y, floor=1e-14, form="intercept")
    assert fit.predict([0])[0] == pytest.approx(0.3)


def test_firth_adds_half_an_event_to_each_group_and_profiles_its_penalty():
    p, y = two_groups(events=(0, 20))
    fit = rx.recalibrate(p, y, firth=True)
    assert_allclose(fit.predict([0.1, 0.3]), [0.5 / 101, 20.5 / 101], rtol=1e-9)
    assert "firth" in codes(fit)

    def deviance(intercept, slope):
        q = special.expit(intercept + slope * special.logit([0.1, 0.3]))
        return -2 * ([0.5, 20.5] @ np.log(q) + [100.5, 80.5] @ np.log1p(-q))

    for slope in fit.interval("slope"):
        rise = optimize.minimize_scalar(deviance, args=(slope,)).fun - deviance(fit.intercept, fit.slope)
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


def test_zero_sampling_weights_and_their_scale_change_nothing(cohort):
    sampling = np.random.default_rng(0).uniform(0.5, 2, 250)
    fit = rx.recalibrate(cohort.predictions[1], cohort.outcome(sampling_weights=sampling))
    padded = rx.first_transition(
        np.r_[0.1, 9, cohort.time], np.r_[0, 1, cohort.event], horizon=1, sampling_weights=np.r_[0, 0, 100 * sampling]
    )
    other = rx.recalibrate(np.r_[0, 1, cohort.predictions[1]], padded)
    assert_allclose(
        [*other["slope"], *other["intercept"], other.loglik], [*fit["slope"], *fit["intercept"], fit.loglik], rtol=1e-11
    )
    assert codes(other) - codes(fit) == {"left_out"}
    assert_allclose(other.bootstrap(20).draws["slope"], fit.bootstrap(20).draws["slope"], rtol=1e-8)


def test_the_notes(plain):
    p, y = plain
    assert "backwards" in next(str(note) for note in rx.recalibrate(1 - p, y).notes if note.code == "negative_slope")
    assert codes(rx.recalibrate(*two_groups())) == {"few_events", "few_distinct_predictions"}
    narrow = codes(rx.recalibrate(*two_groups(0.1, 0.11)))
    assert {"narrow_range", "extreme_coefficients"} <= narrow
    assert "few_events_per_parameter" in codes(rx.recalibrate(*two_groups(events=(3, 9))))


@pytest.mark.parametrize(
    ("events", "copies", "phrase"),
    [
        ((8, 20), 5, "too high on average, with 20.0% predicted and 14.0% observed"),
        ((12, 26), 1, "cannot tell"),
        ((15, 25), 5, "too extreme"),
        ((5, 40), 5, "too compressed"),
        ((30, 10), 1, "run backwards"),
        ((10, 30), 1, "cannot tell"),
        ((10, 30), 10, "close to ideal"),
    ],
)
def test_the_verdict_claims_what_the_intervals_show(events, copies, phrase):
    fit = rx.recalibrate(*(np.tile(column, copies) for column in two_groups(events=events)))
    assert phrase in fit.record.verdict()


def test_float64_without_changing_the_flag():
    p, y = two_groups(1 - 1e-7, 1 - 1e-8)
    fit = rx.recalibrate(p, y)
    assert fit.slope == pytest.approx(
        np.diff(special.logit([0.08, 0.2]))[0] / np.diff(special.logit(p[[0, -1]]))[0], rel=1e-10
    )
    assert type(fit.slope) is np.float64
    assert not jax.config.jax_enable_x64


def test_similar_sizes_share_compilations(compilations):
    cohort = rx.simulate.competing_risks(1049, censored=0.3)
    compiling = 0
    for n in range(1000, 1050):
        before = len(compilations)
        rx.recalibrate(cohort.predictions[1][:n], rx.first_transition(cohort.time[:n], cohort.event[:n], horizon=1))
        compiling += len(compilations) > before
    assert compiling <= 3


def test_a_million_distinct_times():
    cohort = rx.simulate.competing_risks(1_000_000, slope=0.8, censored=0.3)
    fit = rx.recalibrate(cohort.predictions[1], cohort.outcome())
    assert abs(fit.slope - 0.8) < 4 * fit.slope_se < 0.015
