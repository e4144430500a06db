"""What `run` says and saves when no setting is changed."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import recalibrax as rx
from recalibrax.app.datasets import FOLDER

CONFIG = '[data]\nfile = "cohort.csv"\n[outcome]\ncolumn = "y"\n[predictions]\n1 = "p"\n[bootstrap]\nreplicates = 0\n'


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"p": expit(rng.normal(-1.2, 0.6, 4000)), "sex": ["F", "M"] * 2000})
    return frame.assign(y=(rng.random(4000) < frame["p"] * np.where(frame["sex"] == "F", 0.6, 1.05)).astype(int))


@pytest.fixture
def run(cli, tmp_path):
    def run(frame, more="", config=CONFIG):
        frame.to_csv(tmp_path / "cohort.csv", index=False)
        (tmp_path / "run.toml").write_text(config + more)
        status, _, err = cli("run", tmp_path / "run.toml", "--out", tmp_path / "out")
        assert status == 0, err
        return json.loads((tmp_path / "out" / "results.json").read_text())

    return run


def test_the_shrunken_update_is_saved_unless_another_is_asked_for(run, cohort, tmp_path):
    for more, fit in (("", rx.update), ('[update]\nmethod = "maximum_likelihood"', rx.recalibrate)):
        results, expected = run(cohort, more), fit(cohort["p"], cohort["y"])
        assert results["saved"] == expected.kind
        assert rx.load(tmp_path / "out" / "recalibration.json").coefficients == pytest.approx(expected.coefficients)


def test_the_verdict_covers_subgroups_before_and_after_the_update(run, cohort, cli, tmp_path):
    subgroups = '[subgroups]\ncolumns = "sex"\n'
    results = run(cohort, subgroups)
    verdict, men = results["verdict"], results["subgroups"]["sex"]["1"]["M"]
    before, after = (men[stage]["observed_expected"]["value"] for stage in ("measures", "after_update"))
    assert "The level differs between subgroups" in verdict["Risk of outcome 1, by sex"]
    assert f"worse in M (O/E from {before:.2f} to {after:.2f})" in verdict["Risk of outcome 1, by sex"]
    assert "`update.groups = 'sex'`" in verdict["Whether to update"]

    followed = run(cohort, subgroups + '[update]\ngroups = "sex"')
    assert followed["verdict"]["Whether to update"] == "Cross-validation recommends the shrunken update."
    model, applied = tmp_path / "out" / "recalibration.json", tmp_path / "applied.csv"
    assert cli("apply", model, tmp_path / "cohort.csv", "--out", applied, "--group", "sex").status == 0
    means = pd.read_csv(applied).groupby("sex")[["y", "recalibrated_1"]].mean()
    assert means["recalibrated_1"].to_numpy() == pytest.approx(means["y"].to_numpy(), abs=0.01)


def test_a_missing_subgroup_leaves_only_its_table_and_a_tiny_one_gets_no_figures(run, cohort):
    cohort["sex"] = [None] * 500 + ["X"] + cohort["sex"].tolist()[501:]
    results = run(cohort.fillna({"sex": ""}), '[subgroups]\ncolumns = "sex"')
    assert results["cohort"]["subjects"] == 4000
    assert {name: each["subjects"] for name, each in results["subgroups"]["sex"]["1"].items()} == {"F": 1749, "M": 1750}
    assert {"missing_subgroup", "small_subgroups"} <= {note["code"] for note in results["notes"]}
    assert run(cohort.assign(sex=cohort["sex"].fillna("F")), '[update]\ngroups = "sex"')["shrunk"]["groups"] == [
        "F",
        "M",
    ]


def test_separate_risks_are_each_assessed_and_have_no_joint_update(run, tmp_path):
    cohort = rx.datasets.mgus2()[["time", "event", "p_progression", "p_death"]]
    cohort.loc[:4, ["p_progression", "p_death"]] = 0.3, 0.8
    config = '[data]\nfile = "cohort.csv"\n[outcome]\ncolumn = "event"\ntime = "time"\n[target]\nhorizon = 120\n'
    results = run(
        cohort, '[predictions]\nprogression = "p_progression"\ndeath = "p_death"\n[bootstrap]\nreplicates = 0', config
    )
    assert results["transitions"]["death"]["mean_predicted"] == pytest.approx(cohort["p_death"].mean())
    assert "sum to 1 or more in 5 rows" in results["verdict"]["The saved update"]
    assert not (tmp_path / "out" / "recalibration.json").exists()


def test_the_verdict_claims_no_likeness_that_was_not_tested(run, cohort):
    results = run(cohort.assign(sex=["X"] + ["F"] * 3999), '[subgroups]\ncolumns = "sex"')
    verdict = results["verdict"]["Risk of outcome 1, by sex"]
    assert "beyond what the whole cohort has, and allow no test of a difference" in verdict


def test_a_subgroup_keeps_its_own_notes_and_repeats_none_of_the_cohorts(run, cohort):
    cohort["w"] = [30, 1, 0, 0] + [1] * 3996
    cohort.loc[4, "p"] = 0
    config = CONFIG.replace("[outcome]", 'sampling_weights = "w"\n[outcome]')
    notes = run(cohort, '[subgroups]\ncolumns = "sex"\n[update]\nfloor = 0.001', config)["notes"]
    cohorts, womens = (note for note in notes if note["code"] == "large_weights")
    assert cohorts["part"] == "Data"
    assert womens["message"].startswith("Subgroup F: The largest weight")
    assert {"left_out", "floor"} <= {note["code"] for note in notes if note["part"] == "Data"}
    assert {"left_out", "floor"}.isdisjoint(note["code"] for note in notes if note["part"] != "Data")


def test_the_page_shows_a_setting_as_code_and_escapes_the_rest(run, cohort, tmp_path):
    run(cohort.replace({"sex": {"F": "<i>"}}), '[subgroups]\ncolumns = "sex"')
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.startswith("<!DOCTYPE html>")
    assert "<code>update.groups = &#39;sex&#39;</code>" in page
    assert "<i>" not in page


@pytest.mark.parametrize(("option", "model"), [([], None), (["--censoring-model", "kaplan_meier"], rx.KaplanMeier())])
def test_assess_uses_the_default_weights_unless_one_curve_is_named(cli, option, model):
    columns = ["--risk", "p_death", "--outcome", "event", "--event", "death", "--time", "time", "--horizon", 120]
    printed = json.loads(cli("assess", FOLDER / "mgus2.csv", *columns, "--json", *option).out)
    cohort = rx.datasets.mgus2()
    outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censoring=model)
    assert printed["slope"]["value"] == pytest.approx(rx.recalibrate(cohort["p_death"], outcome, event="death").slope)
