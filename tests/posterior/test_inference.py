"""The draws against quadrature, simulation-based calibration, and maximum likelihood."""

import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from scipy import special, stats

import recalibrax as rx
from recalibrax.host.posterior import convergence


def quadrature(risk, events, log_prior, intercepts, slopes):
    """Means and standard deviations of (intercept, slope), and the mean update of a risk of 0.2."""
    a, b = (grid.ravel() for grid in np.meshgrid(intercepts, slopes))
    log_odds = a[:, None] + b[:, None] * special.logit(risk)
    weights = special.softmax((events * log_odds - np.logaddexp(0, log_odds)).sum(1) + log_prior(a, b))
    mean = np.array([a, b]) @ weights
    return mean, np.sqrt(np.array([a, b]) ** 2 @ weights - mean**2), special.expit(a + b * special.logit(0.2)) @ weights


def normal_prior(a, b):
    return -(a**2 + ((b - 1) / 0.5) ** 2) / 2


def assert_agrees(post, expected):
    """Within four Monte Carlo errors of 2,000 effective draws."""
    mean, sd, risk = expected
    assert np.all(np.abs([post.intercept, post.slope] - mean) < 0.09 * sd)
    assert [post["intercept"].se, post["slope"].se] == pytest.approx(sd, rel=0.07)
    assert post.predict([0.2])[0] == pytest.approx(risk, rel=0.03)


@pytest.mark.parametrize("method", ["nuts", "laplace", "variational"])
def test_normal_prior_agrees_with_quadrature(binary, method):
    risk, events = (column[:60] for column in binary)
    post = rx.posterior(risk, events, prior=rx.priors.Normal(), method=method)
    assert (post.diagnostics.method, post.notes) == (method, ())
    assert_agrees(post, quadrature(risk, events, normal_prior, np.linspace(-3, 3, 121), np.linspace(-1, 3, 121)))


@pytest.mark.parametrize("method", ["nuts", "laplace"])
@pytest.mark.parametrize(
    ("prior", "level", "slope", "shape"),
    [(None, 0.5, 0.5, 1), (rx.priors.Adaptive(0.15, 0.1, shape=2), 0.15, 0.1, 2)],
    ids=["default", "a user's"],
)
def test_adaptive_prior_agrees_with_quadrature(binary, method, prior, level, slope, shape):
    def mixture(x, median):
        scales = stats.fatiguelife(shape, scale=median).ppf((np.arange(400) + 0.5) / 400)
        return np.log(stats.norm.pdf(x[:, None] / scales) @ (1 / scales))

    def log_prior(a, b):
        return mixture(a + (b - 1) * special.logit(binary[0]).mean(), level) + mixture(b - 1, slope)

    expected = quadrature(*binary, log_prior, np.linspace(-1.3, 0.7, 190), np.linspace(0, 1.4, 150))
    post = rx.posterior(*binary, prior=prior, method=method, draws=2000)
    assert_agrees(post, expected)
    assert ("intercept=0.15" in post.summary()) == (prior is not None)


def test_separated_outcomes_agree_with_quadrature():
    risk = np.linspace(0.1, 0.6, 30)
    events = (risk > 0.35).astype(int)
    post = rx.posterior(risk, events, prior=rx.priors.Normal())
    assert_agrees(post, quadrature(risk, events, normal_prior, np.linspace(-3, 4, 121), np.linspace(-1, 5, 121)))
    assert [note.code for note in post.notes] == ["prior_dominates"]
    assert post.record.pull.share is None


def test_numpyro_prior_agrees_with_quadrature(binary):
    def positive_slope(intercept, slope):
        return numpyro.sample("a", dist.Normal(intercept, 0.3)), numpyro.sample("b", dist.Gamma(20, 20 / slope))

    post = rx.posterior(*binary, prior=positive_slope)
    grids = np.linspace(-1.5, 1, 101), np.linspace(0.1, 1.6, 101)
    assert_agrees(post, quadrature(*binary, lambda a, b: -((a / 0.3) ** 2) / 2 + 19 * np.log(b) - 20 * b, *grids))
    assert "positive_slope" in post.summary()
    with pytest.raises(rx.InputError, match="shapes"):
        rx.posterior(*binary, prior=lambda intercept, slope: numpyro.sample("a", dist.Normal()))


def test_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []
    for seed in range(150):
        logs = rng.standard_normal((3, 40))
        intercept, slope = rng.standard_normal(2), rng.normal(np.eye(2), [[0.5, 0.25], [0.25, 0.5]])
        log_odds = np.pad(intercept[:, None] + slope @ (logs[1:] - logs[0]), ((1, 0), (0, 0)))
        category = (log_odds + rng.gumbel(size=(3, 40))).argmax(0)
        risks = dict(enumerate(special.softmax(logs, 0)))
        draws = rx.posterior(risks, category, prior=rx.priors.Normal(), chains=1, draws=98, seed=seed).draws
        ranks.append([*(draws["intercept"][0, ::2] < intercept).sum(0), *(draws["slope"][0, ::2] < slope).sum(0).flat])
    for column in [*np.transpose(ranks), np.ravel(ranks)]:
        assert stats.chisquare(np.bincount(column // 10, minlength=5)).pvalue > 0.001


def test_default_does_not_depend_on_the_reference(joint, joint_posterior):
    here, there = joint_posterior.predict(joint[0]), rx.posterior(*joint, reference=2).predict(joint[0])
    assert max(np.abs(here[label] - there[label]).max() for label in here) < 0.01
    assert np.abs(here[1] - joint[0][1]).max() > 0.1


def test_default_lets_go():
    cohort = rx.simulate.competing_risks(30_000, 0.3, intercept=2.5, slope=-0.7, seed=4)
    risk, outcome = cohort.predictions[1], cohort.outcome()
    post, fit = rx.posterior(risk, outcome), rx.recalibrate(risk, outcome)
    for name in ("intercept", "slope"):
        assert post[name].value == pytest.approx(fit[name].value, abs=0.15 * fit[name].se)
        assert post[name].se == pytest.approx(fit[name].se, rel=0.07)
    assert post.record.pull.unpenalised == pytest.approx([fit.intercept, fit.slope], abs=1e-7)
    assert post.record.pull.share < 0.01
    assert [note.code for note in post.notes] == ["negative_slope"]


def test_a_category_never_observed_keeps_a_small_probability(joint):
    risks, category = joint
    post = rx.posterior(risks, np.where(category == 2, "none", category))
    assert post.predict(risks)[2].min() > 0
    assert post.predict(risks)[2].mean() < 0.02
    assert [note.code for note in post.notes] == ["never_observed"]


def test_draws_depend_only_on_the_seed(binary, binary_posterior):
    assert np.array_equal(rx.posterior(*binary).draws["slope"], binary_posterior.draws["slope"])
    assert not np.array_equal(rx.posterior(*binary, seed=1).draws["slope"], binary_posterior.draws["slope"])


def test_new_data_of_similar_size_compile_nothing(joint, joint_posterior, compilations):
    rx.posterior({label: risk[:225] for label, risk in joint[0].items()}, joint[1][:225], draws=120, chains=3)
    assert compilations == []


def test_a_failed_laplace_approximation_gives_way_to_nuts(binary, monkeypatch):
    monkeypatch.setattr(convergence, "MAX_PARETO_K", -10)
    post = rx.posterior(*binary, method="laplace")
    assert (post.diagnostics.method, [note.code for note in post.notes]) == ("nuts", ["laplace_replaced"])


def test_a_failed_variational_approximation_says_so(binary, monkeypatch):
    monkeypatch.setattr(convergence, "MAX_PARETO_K", -10)
    post = rx.posterior(*(column[:60] for column in binary), prior=rx.priors.Normal(), method="variational")
    assert (post.diagnostics.method, [note.code for note in post.notes]) == ("variational", ["pareto_k"])


@pytest.mark.parametrize("shape", [0.2, 1.2])
def test_pareto_k_recovers_the_tail_of_the_ratios(shape):
    weights, diagnostics = convergence.smooth("laplace", -shape * np.log((np.arange(20_000) + 0.5) / 20_000))
    assert diagnostics.pareto_k == pytest.approx(shape, abs=0.05)
    assert weights[0] > weights[-1]


def test_poor_chains_become_notes(binary):
    bad = convergence.Diagnostics("nuts", ess=900, tail_ess=80, rhat=1.2, divergences=3)
    assert [note.code for note in bad.notes()] == ["divergences", "rhat", "low_ess"]
    assert "low_ess" in [note.code for note in rx.posterior(*binary, draws=50).notes]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "hmc"}, "`method` must be one of"),
        ({"draws": 3}, "`draws` must be"),
        ({"chains": 0}, "`chains` must be"),
        ({"prior": "wide"}, "`prior` must be"),
        ({"prior": rx.priors.Normal}, "`prior` must be"),
        ({"groups": ["a"] * 240}, "Leave it out"),
        ({"groups": np.arange(240)}, "not its subject"),
        ({"groups": [1, 2]}, "lengths differ"),
        ({"groups": [1, 2] * 120, "prior": lambda a, b: (a, b)}, "cannot be combined"),
        ({"draws": 10**7, "chains": 1024}, "memory"),
    ],
)
def test_bad_requests(binary, options, message):
    with pytest.raises(rx.InputError, match=message):
        rx.posterior(*binary, **options)
