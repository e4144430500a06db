import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import codes
from scipy import special, stats

import recalibrax as rx
from recalibrax.core import arrays
from recalibrax.host.bootstrap import dispatch, intervals, run
from recalibrax.host.bootstrap.schemes import build_scheme, sampling_frame


def coefficients(draws):
    return np.column_stack([draws[name].reshape(len(draws[name]), -1) for name in ("intercept", "slope")])


def resamples(n, count, seed=0):
    return np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), count)


def literal(fit_rows, counts):
    """Fit the repeated rows from scratch; NaN where that raises."""
    results = []
    for row in counts:
        try:
            fit = fit_rows(np.repeat(np.arange(len(row)), row))
            results.append(np.r_[np.ravel(fit.intercept), np.ravel(fit.slope)])
        except rx.NotEstimableError:
            results.append(np.nan)
    return np.array(np.broadcast_arrays(*results))


def draw(outcome, scheme, replicates, strata=None, seed=0):
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
        built = build_scheme(scheme, seed, sampling_frame(outcome, strata), outcome.size)
        return np.asarray(jax.jit(type(built).draw)(built, np.asarray(replicates)), float)[: outcome.n].T


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(250, [0.3, 0.2], slope=0.8, censored=0.25, dependence=0.4, covariates=2, seed=4)


@pytest.fixture(scope="module")
def fit(cohort):
    return rx.recalibrate(cohort.predictions[1], cohort.outcome(), event=1)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("km", {"event": 1}),
        ("default", {"event": 1}),
        ("default", {"form": "full"}),
        ("strata", {"form": "diagonal"}),
        ("cox", {"form": "full"}),
        ("km", {"event": 2, "firth": True}),
    ],
)
def test_a_replicate_is_a_fit_to_the_repeated_rows(cohort, model, options):
    # Only three subjects of the rare level are censored, so some replicates have none.
    lost = cohort.outcome().weights == 0
    level = np.where(np.where(lost, np.cumsum(lost) <= 3, np.arange(250) % 8 == 0), "rare", "usual")

    def fit_rows(rows, risk_groups=None):
        censoring = {
            "default": None if risk_groups is None else rx.KaplanMeier(risk_groups[rows]),
            "km": rx.KaplanMeier(),
            "strata": rx.KaplanMeier(rows % 2),
            "cox": rx.Cox({"x": cohort.covariates[rows, 0], "level": level[rows]}),
        }[model]
        outcome = rx.first_transition(
            cohort.time[rows],
            cohort.event[rows],
            horizon=1,
            censoring=censoring,
            sampling_weights=None if "firth" in options else 1 + rows % 3,
        )
        return rx.recalibrate({key: p[rows] for key, p in cohort.predictions.items()}, outcome, **options)

    counts = resamples(250, 12)
    counts[0, lost & (level == "rare")] = 0
    counts[0, -1] += 250 - counts[0].sum()
    whole = fit_rows(np.arange(250))
    assert_allclose(
        coefficients(whole.bootstrap(counts=counts).draws),
        literal(lambda rows: fit_rows(rows, whole.risk_groups), counts),
        rtol=0,
        atol=1e-6,
    )


def awkward(name):
    rng = np.random.default_rng(5)
    x, slope = {
        "steep": (rng.normal(0, 2, 1000), 12),
        "wide": (rng.uniform(-30, 30, 1000), 0.7),
        "outlier": (np.r_[-200, rng.normal(-1, 1, 999)], 1),
        "ties": (rng.integers(-3, 1, 1000), 1),
        "narrow": (rng.normal(-2, 1e-3, 1000), 1),
        "rare": (rng.normal(-6.5, 1, 1000), 1),
    }[name]
    return special.expit(x), (slope * x + rng.logistic(size=1000) > 0).astype(int)


@pytest.mark.parametrize("name", ["steep", "wide", "outlier", "ties", "narrow", "rare"])
def test_the_nodes_match_the_rows_on_awkward_input(name):
    (p, y), counts = awkward(name), resamples(1000, 30)
    boot = rx.recalibrate(p, y).bootstrap(counts=counts)
    assert_allclose(
        coefficients(boot.draws), literal(lambda rows: rx.recalibrate(p[rows], y[rows]), counts), rtol=0, atol=1e-6
    )
    assert boot._replicates.refitted == 0  # a replicate that fell back on the rows would be compared with itself


@pytest.mark.parametrize(
    ("settings", "most_refitted"),
    [
        ({"spread": 7}, 0),
        ({"slope": 6, "spread": 5}, 0),
        ({"risks": [0.3, 0.003]}, 8),
        ({"outlier": True}, 13),
        ({"plain": True}, 0),
    ],
)
def test_the_anchor_matches_the_rows_on_awkward_input(settings, most_refitted, monkeypatch):
    settings = {"risks": [0.3, 0.2]} | settings
    if settings.pop("plain", False):
        monkeypatch.setattr("recalibrax.host.update.shortcuts._MOST_CURVATURE_COLUMNS", 0)
    outlier = settings.pop("outlier", False)
    cohort, counts = rx.simulate.competing_risks(1000, **settings), resamples(1000, 30)
    p = np.column_stack(list(cohort.predictions.values()))
    if outlier:
        p[cohort.event.argmin()] = 1 - 1e-13, 1e-13, 1e-40

    def fit_rows(rows):
        return rx.recalibrate(p[rows], cohort.event[rows], categories=[0, 1, 2])

    boot = fit_rows(np.arange(1000)).bootstrap(counts=counts)
    assert_allclose(coefficients(boot.draws), literal(fit_rows, counts), rtol=0, atol=1e-6)
    assert boot._replicates.refitted <= most_refitted


def test_no_lucky_step_stops_a_replicate_early():
    cohort = rx.simulate.competing_risks(1000, [0.3, 0.02], seed=4)
    fit = rx.recalibrate(cohort.predictions, cohort.outcome())
    on_rows = run.Job(fit.data.outcome, fit.data.parameters, lambda: None, fit.record.values, 3, 9)
    assert_allclose(
        coefficients(fit.bootstrap(3000).draws), run.run_bootstrap(on_rows, run.Request(3000)).values, rtol=0, atol=1e-6
    )


def test_twenty_categories():
    cohort = rx.simulate.competing_risks(2000, [0.045] * 19, spread=0.7)

    def fit_rows(rows):
        return rx.recalibrate(
            {key: p[rows] for key, p in cohort.predictions.items()}, cohort.category[rows], form="diagonal"
        )

    counts = resamples(2000, 2)
    assert_allclose(
        coefficients(fit_rows(np.arange(2000)).bootstrap(counts=counts).draws),
        literal(fit_rows, counts),
        rtol=0,
        atol=1e-6,
    )


def test_a_replicate_depends_only_on_the_seed_and_its_number(cohort, fit, monkeypatch):
    many = fit.bootstrap(5000, seed=3).draws["slope"]
    assert_allclose(fit.bootstrap(7, seed=3).draws["slope"], many[:7], rtol=1e-13)
    assert len(np.unique(np.r_[many, fit.bootstrap(100, seed=4).draws["slope"]])) == 5100
    chosen = [4999, 0, 77, 5]
    assert_allclose(
        fit.bootstrap(counts=draw(cohort.outcome(), "multinomial", chosen, seed=3)).draws["slope"],
        many[chosen],
        rtol=1e-10,
    )
    monkeypatch.setattr(run, "choose_batching", lambda *_: dispatch.Batching(lanes=2, chunks=3, threads=3))
    assert_allclose(fit.bootstrap(50, seed=3).draws["slope"], many[:50], rtol=1e-10)


@pytest.mark.parametrize("n", [200, 2100])
def test_multinomial_counts_have_the_multinomial_law(n):
    counts = draw(rx.observed(np.arange(n) % 2), "multinomial", np.arange(8000))
    assert (counts.sum(1) == n).all()
    observed = np.bincount(counts.astype(int).clip(max=6).ravel())
    expected = np.diff(np.r_[0, stats.binom.cdf(np.arange(6), n, 1 / n), 1]) * counts.size
    assert stats.chisquare(observed, expected).pvalue > 1e-3
    assert stats.chisquare(counts.sum(0)).pvalue > 1e-3
    assert counts[:, : n // 2].sum(1).var() == pytest.approx(n / 4, rel=4 * np.sqrt(2 / 8000))
    for axis in (0, 1):
        assert abs(((counts - 1) * (np.roll(counts, 1, axis) - 1)).mean() + axis / n) < 4 / np.sqrt(counts.size)


@pytest.mark.parametrize(
    ("scheme", "law"), [("poisson", stats.poisson(1)), ("bayesian", stats.beta(1, 199, scale=200))]
)
def test_the_other_schemes_have_their_laws(scheme, law):
    counts, points = draw(rx.observed(np.arange(200) % 2), scheme, np.arange(2000)), np.array([0.2, 1, 2, 3, 5])
    assert_allclose((counts[..., None] <= points).mean((0, 1)), law.cdf(points), atol=0.003)


@pytest.mark.parametrize("scheme", ["multinomial", "poisson", "bayesian"])
def test_clusters_move_together_and_strata_keep_their_size(scheme):
    cluster = np.arange(240) % 80
    stratum = cluster % 4 == 0
    events = np.arange(240) // 4 % 2  # alike in both strata, or the replicates would be drawn across them
    counts = draw(rx.observed(events, cluster=cluster), scheme, np.arange(400), stratum)
    assert_array_equal(counts, np.tile(counts[:, :80], 3))
    assert_allclose(counts @ np.c_[stratum, ~stratum], np.tile([60, 180], (400, 1)))
    assert counts.var(0).mean() == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("scheme", ["multinomial", "bayesian"])
def test_the_spread_of_replicates_is_the_standard_error(scheme):
    cohort = rx.simulate.competing_risks(2500, 0.3, censored=0.3, cluster_size=5)
    fit = rx.recalibrate(cohort.predictions[1], cohort.outcome())
    boot = fit.bootstrap(3000, scheme=scheme)
    assert_allclose(coefficients(boot.draws).std(0), [fit.intercept_se, fit.slope_se], rtol=0.06)


def test_percentile_and_prediction_intervals(fit):
    boot = fit.bootstrap(999)
    assert_allclose(boot.interval("slope", 0.8), np.quantile(boot.draws["slope"], [0.1, 0.9]))
    new = np.linspace(0.1, 0.6, 5000)
    updated = special.expit(boot.draws["intercept"][:, None] + boot.draws["slope"][:, None] * special.logit(new))
    assert_allclose(boot.predict_interval(new, 0.9), np.quantile(updated, [0.05, 0.95], axis=0))


def test_few_clusters_widen_the_interval_as_they_do_the_wald_interval(cohort):
    fit = rx.recalibrate(cohort.predictions[1], cohort.outcome(cluster=np.arange(250) % 10), event=1)
    boot = fit.bootstrap(500)
    widening = (fit["slope"].upper - fit.slope) / (stats.norm.ppf(0.975) * fit.slope_se)
    assert widening > 1.2
    assert_allclose(
        boot.interval("slope") - fit.slope, widening * (np.quantile(boot.draws["slope"], [0.025, 0.975]) - fit.slope)
    )


def test_a_fit_sent_to_another_process_keeps_its_precision(fit):
    assert_array_equal(pickle.loads(pickle.dumps(fit)).bootstrap(20).draws["slope"], fit.bootstrap(20).draws["slope"])


def test_the_code_path_for_accelerators_gives_the_same_replicates(cohort, monkeypatch):
    def draws():
        outcome = cohort.outcome(rx.KaplanMeier(np.arange(250) % 2))
        return rx.recalibrate(cohort.predictions[1], outcome, event=1).bootstrap(300).draws["slope"]

    expected = draws()
    monkeypatch.setattr(arrays, "_sequential", arrays._parallel)
    monkeypatch.setattr(dispatch, "device_memory", lambda: 2**26)
    assert dispatch.choose_batching(256, 1) == (1024, 1, 2)
    assert_allclose(draws(), expected, rtol=0, atol=1e-8)


def test_bca_matches_scipy_for_a_mean():
    sample = np.random.default_rng(0).exponential(size=40)
    theirs = stats.bootstrap((sample,), np.mean, n_resamples=4000, rng=np.random.default_rng(1))
    ends, _ = intervals.interval(
        theirs.bootstrap_distribution, 0.95, (sample.mean(), intervals.acceleration(sample - sample.mean()))
    )
    assert_allclose(ends, theirs.confidence_interval, rtol=1e-12)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_the_monte_carlo_error_is_the_spread_over_seeds(fit, method):
    boots = [fit.bootstrap(1000, seed=seed) for seed in range(60)]
    spread = np.std([boot.interval("slope", method=method) for boot in boots], axis=0, ddof=1)
    assert_allclose(
        np.mean([boot.monte_carlo_error("slope", method=method) for boot in boots], axis=0), spread, rtol=0.3
    )


def test_two_events_give_counted_failures_and_no_interval():
    p, y = np.linspace(0.005, 0.05, 200), np.isin(np.arange(200), [120, 199]).astype(int)
    counts = resamples(200, 300)
    boot = rx.recalibrate(p, y).bootstrap(counts=counts)
    without = counts[:, 120] == 0
    assert boot.failures == {
        "empty_category": (without & (counts[:, 199] == 0)).sum(),
        "separated": (without & (counts[:, 199] > 0)).sum(),
    }
    assert_array_equal(np.isnan(boot.draws["slope"]), without)
    assert "too_many_failed" in codes(boot)
    with pytest.warns(rx.UnreliableIntervalWarning):
        assert np.isnan(boot.interval("slope")).all()


@pytest.mark.parametrize(("failed", "level", "trusted"), [(5, 0.95, True), (6, 0.95, False), (6, 0.9, True)])
def test_an_interval_is_withheld_once_failures_could_fill_a_tail(fit, failed, level, trusted, recwarn):
    counts = resamples(250, 200)
    counts[:failed] = 0
    boot = fit.bootstrap(counts=counts)
    assert np.isfinite(boot.interval("slope", level)).all() == trusted
    assert any(warning.category is rx.UnreliableIntervalWarning for warning in recwarn) != trusted
    assert (~boot.ok).sum() == failed
    assert codes(boot) & {"failed_replicates", "too_many_failed"} == {
        "failed_replicates" if failed == 5 else "too_many_failed"
    }


def test_too_few_replicates_for_the_level_are_noted(fit):
    assert codes(fit.bootstrap(100)) - codes(fit.bootstrap(2000)) == {"few_replicates"}


def test_a_subject_alone_in_a_design_stratum_is_noted(fit):
    alone, paired = (fit.bootstrap(100, strata=np.arange(250) < size) for size in (1, 2))
    assert codes(alone) - codes(paired) == {"single_unit_strata"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 0}, "`replicates`"),
        ({"replicates": 10**9}, "100,000,000"),
        ({"seed": -1}, "`seed`"),
        ({"scheme": "Poisson"}, "Did you mean 'poisson'"),
        ({"counts": np.ones((250, 3))}, r"shape \(replicates, 250\)"),
        ({"counts": -np.ones((3, 250))}, "negative"),
        ({"counts": np.ones((3, 250)), "scheme": "poisson"}, "already says"),
        ({"strata": np.arange(250)}, "nothing can be resampled"),
    ],
)
def test_bad_requests_name_their_cause(fit, options, message):
    with pytest.raises(rx.InputError, match=message):
        fit.bootstrap(**options)


def test_a_request_that_cannot_fit_is_refused_with_its_size(fit, monkeypatch):
    monkeypatch.setattr("recalibrax.host.base.limits.host_memory", lambda: 2**30)
    with pytest.raises(rx.InputError, match=r"50,000,000 replicates .* 4\.1 GiB .* 1\.0 GiB"):
        fit.bootstrap(50_000_000)


def test_strata_may_not_split_a_cluster(cohort):
    with pytest.raises(rx.InputError, match="splits a cluster"):
        sampling_frame(cohort.outcome(cluster=np.arange(250) // 2), np.arange(250) % 2)


def test_progress_is_shown_on_request_only(fit, capsys):
    fit.bootstrap(300)
    assert capsys.readouterr().err == ""
    fit.bootstrap(300, progress=True)
    assert "300/300" in capsys.readouterr().err


def test_an_interrupt_stops_the_workers(fit, monkeypatch):
    calls, original = [], run._source

    def counted(*arguments):
        count, scheme, inputs = original(*arguments)
        return count, scheme, lambda numbers: calls.append(numbers.size) or inputs(numbers)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "_source", counted)
    monkeypatch.setattr(dispatch, "wait", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.bootstrap(5_000_000)
    assert sum(calls) < 500_000
