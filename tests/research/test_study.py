"""The batched study runner against single fits."""

import numpy as np
import pytest
from oracles import codes

import recalibrax as rx

SETTINGS = {"slope": 0.8, "intercept": -0.2, "censored": 0.3}


@pytest.fixture(scope="module")
def study():
    return rx.study(250, 2000, risks=0.3, **SETTINGS)


def assert_same(study, row, fit):
    record = fit.record
    assert study.parameters == fit.parameters
    mine = study.estimates[row], study.se[row], study.lower[row], study.upper[row]
    np.testing.assert_allclose(mine, [record.values, record.uncertainty.se, *record.bounds], rtol=1e-7, atol=1e-9)
    assert study.events[row] == min(record.cohort.counts[1:])


def test_each_cohort_is_an_ordinary_fit(study):
    for row in (0, 1, 1999):
        cohort = rx.simulate.competing_risks(250, 0.3, seed=study.seeds[row], **SETTINGS)
        assert_same(study, row, rx.recalibrate(cohort.predictions[1], cohort.outcome()))


def test_so_it_is_with_states_a_cox_model_and_few_clusters():
    settings = {"censored": 0.3, "ill_dropout": 2.0, "dependence": 0.5, "cluster_size": 25, "intercept": 0.2}
    study = rx.study(250, 2, generator="illness_death", censoring="cox", form="intercept", level=0.9, **settings)
    cohort = rx.simulate.illness_death(250, seed=study.seeds[1], **settings)
    outcome = cohort.outcome(rx.Cox(cohort.covariates))
    assert_same(study, 1, rx.recalibrate(cohort.predictions, outcome, form="intercept", level=0.9))


DESIGNS = {
    "several destinations": ("competing_risks", {"risks": [0.3, 0.2], "censored": 0.3, "dependence": 0.5}),
    "by state": ("illness_death", {"censored": 0.3, "ill_dropout": 2.0, "dependence": 0.5}),
    "few events": ("competing_risks", {"risks": 0.04, "censored": 0.3}),
    "few events in one of several": ("competing_risks", {"risks": [0.3, 0.04], "censored": 0.3}),
    "few clusters": ("competing_risks", {"risks": 0.3, "censored": 0.3, "cluster_size": 30}),
    "few clusters and few events": ("competing_risks", {"risks": 0.04, "censored": 0.3, "cluster_size": 30}),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_so_it_is_under_the_default_weights(design):
    generator, settings = DESIGNS[design]
    study = rx.study(250, 8, generator=generator, **settings)
    assert study.ok.all()
    for row, seed in enumerate(study.seeds):
        cohort = getattr(rx.simulate, generator)(250, seed=seed, **settings)
        predictions = cohort.predictions if len(cohort.predictions) > 2 else cohort.predictions[1]
        fit = rx.recalibrate(predictions, cohort.outcome())
        assert_same(study, row, fit)
        assert np.abs(fit.weights - cohort.outcome().weights).max() > 0.01  # one curve would not do
        assert "few events" not in design or "widened_intervals" in codes(fit)
        assert ("few clusters" in design) == ("few_clusters" in codes(fit))


def test_wald_intervals_cover_and_errors_are_honest(study):
    table = study.to_frame()
    assert table["truth"].tolist() == [-0.2, 0.8]
    assert (abs(table["coverage"] - 0.95) < 3 * table["coverage_mcse"]).all()
    np.testing.assert_allclose(table["reported_se"], table["empirical_se"], rtol=0.06)
    np.testing.assert_allclose(table["empirical_se"], study.estimates.std(0, ddof=1))
    np.testing.assert_allclose(table["bias_mcse"], table["empirical_se"] / 2000**0.5)
    np.testing.assert_allclose(table["empirical_se_mcse"], table["empirical_se"] / 4000**0.5, rtol=0.2)
    assert f"{table['coverage'][1]:.4f}" in str(study)


def test_a_cohort_does_not_depend_on_how_many_there_are_and_nothing_recompiles(study, compilations):
    np.testing.assert_array_equal(rx.study(250, 7, risks=0.3, **SETTINGS).estimates, study.estimates[:7])
    assert not np.isin(rx.study(240, 7, risks=0.4, censored=0.1, seed=1).seeds, study.seeds).any()
    assert not compilations


def test_failed_cohorts_are_counted():
    study = rx.study(20, 200, risks=0.05, censored=0.2)
    assert ((study.status == rx.Status.EMPTY_CATEGORY) == (study.events == 0)).all()
    assert (np.isnan(study.estimates).all(1) == ~study.ok).all()
    assert codes(study) == {"failed_cohorts"}
    assert study.to_frame()["cohorts"][0] == study.ok.sum() < 180
    assert f"{(study.events == 0).sum()} because a category was never observed" in str(study.notes[0])


def test_a_form_that_cannot_hold_the_truth_is_refused():
    with pytest.raises(rx.InputError, match="cannot express the true"):
        rx.study(100, form="intercept", slope=0.8)
