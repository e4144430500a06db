"""The packaged cohorts against values computed in R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import recalibrax as rx

ANALYSES = json.loads((Path(__file__).parents[1] / "data" / "r_values.json").read_text())


def build(analysis):
    model, horizon, landmark = analysis["censoring"], analysis["horizon"], analysis["landmark"]
    cohort = (
        rx.datasets.colon(landmark) if analysis["cohort"] == "colon" else getattr(rx.datasets, analysis["cohort"])()
    )
    shared = {"strata": cohort[model["strata"]] if model["strata"] else None, "by_state": model["by_state"]}
    censoring = rx.Cox(cohort[model["covariates"]], **shared) if model["model"] == "cox" else rx.KaplanMeier(**shared)
    risks = {name[2:]: cohort[name] for name in cohort if name.startswith("p_")}
    if analysis["cohort"] != "colon":
        return risks, rx.first_transition(cohort.time, cohort.event, horizon=horizon, censoring=censoring)
    rows = rx.datasets.colon_history()
    history = rx.History(rows.id, rows.time, rows.state, absorbing="death")
    assert history.at_risk("event_free", landmark).tolist() == sorted(cohort.id)
    return risks, history.state_occupied(
        cohort.id, origin="event_free", horizon=horizon, landmark=landmark, censoring=censoring
    )


@pytest.mark.parametrize("analysis", ANALYSES, ids=lambda analysis: analysis["name"])
def test_measures_and_fits(analysis):
    risks, outcome = build(analysis)
    assert outcome.n_unknown == analysis["n_unknown"]
    assessments = rx.assess(risks, outcome)
    for label, expected in analysis["binary"].items():
        found = assessments[label]
        assert_allclose([found["intercept"].se, found["slope"].se], expected["se"], atol=2e-6)
        for name in set(expected) - {"se"}:
            assert found[name].value == pytest.approx(expected[name], abs=1e-7), (label, name)
    for form, expected in (
        analysis["multinomial"].items() if analysis["name"] in ("mgus2-cox", "colon-day0_by_state") else ()
    ):
        fit = rx.recalibrate(risks, outcome, form=form)
        assert_allclose(np.c_[fit.intercept, fit.slope], np.c_[expected["alpha"], expected["B"]], atol=1e-7)
        assert_allclose(np.c_[fit.intercept_se, fit.slope_se], np.c_[expected["se_alpha"], expected["se_B"]], atol=2e-6)
        assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-7)
    for label, expected in (analysis["aalen_johansen"] or {}).items():
        assert assessments[label].pseudo_values.mean() == pytest.approx(expected, abs=1e-12)
