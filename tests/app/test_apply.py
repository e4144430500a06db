"""`apply`, on a model that was saved from Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import recalibrax as rx


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Saturated, so it maps 0.1 to 0.08 and 0.3 to 0.2."""
    labels = ["death"] * 8 + ["none"] * 92 + ["death"] * 20 + ["none"] * 80
    rx.recalibrate([0.1] * 100 + [0.3] * 100, labels, event="death").save(
        path := tmp_path_factory.mktemp("m") / "m.json"
    )
    return path


@pytest.fixture
def new(tmp_path):
    (path := tmp_path / "new.csv").write_text("id,P_death,note\n001,0.10,a\n002,0.3,\n003,0.2,NA\n")
    return path


def test_rows_and_columns_are_kept(cli, model, new, tmp_path):
    assert cli("apply", model, new, "--out", tmp_path / "out.csv").status == 0
    lines = (tmp_path / "out.csv").read_text().split()
    assert [line.rsplit(",", 1)[0] for line in lines] == new.read_text().split()
    between = expit(np.interp(logit(0.2), logit([0.1, 0.3]), logit([0.08, 0.2])))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["recalibrated_death"], [0.08, 0.2, between])


def test_a_missing_risk_is_an_error_unless_kept(cli, refusal, model, new, tmp_path):
    new.write_text("id,mine\n1,\n2,0.3\n")
    command = ("apply", model, new, "--out", tmp_path / "out.csv")
    assert "--risk death=COLUMN" in refusal(*command)
    assert "missing value in line 2" in refusal(*command, "--risk", "death=mine")
    assert "blank in 1 row" in cli(*command, "--risk", "mine", "--keep-missing").out
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["recalibrated_death"], [np.nan, 0.2])


def test_errors_and_warnings_about_risks(cli, refusal, model, new, tmp_path):
    command = ("apply", model, new, "--out", tmp_path / "out.csv")
    new.write_text("Title\nid,p_death\n1,0.2\n2,30\n")
    assert "Column 'p_death' must lie between 0 and 1, but is 30 and the like in line 4 of" in refusal(*command)
    new.write_text("id,p_death\n1,0.999\n")
    assert "(the first is line 2) lie far outside" in cli(*command).err


def test_the_sheet_that_is_named_is_updated(cli, refusal, model, new, tmp_path):
    with pd.ExcelWriter(tmp_path / "new.xlsx") as book:
        pd.DataFrame({"p_death": [0.1]}).to_excel(book, sheet_name="First", index=False)
        pd.DataFrame({"p_death": [0.3]}).to_excel(book, sheet_name="Second", index=False)
    out = ("--out", tmp_path / "out.csv")
    assert cli("apply", model, tmp_path / "new.xlsx", *out, "--sheet", "Second").status == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["recalibrated_death"], [0.2])
    assert "--sheet must be one of" in refusal("apply", model, tmp_path / "new.xlsx", *out, "--sheet", "Third")
    assert "is not a workbook" in refusal("apply", model, new, *out, "--sheet", "Second")


def test_no_input_is_overwritten(refusal, model, new, tmp_path):
    before = new.read_bytes()
    (tmp_path / "link.csv").symlink_to(new)
    for out in (new, tmp_path / "link.csv", model):
        assert "is an input" in refusal("apply", model, new, "--out", out)
    assert new.read_bytes() == before


def test_a_damaged_or_newer_model_is_refused(refusal, model, new, tmp_path):
    command = ("apply", other := tmp_path / "other.json", new, "--out", tmp_path / "out.csv")
    other.write_text(model.read_text()[:200])
    assert "damaged" in refusal(*command)
    other.write_text(json.dumps(json.loads(model.read_text()) | {"format_version": 99}))
    assert "newer" in refusal(*command)
    assert not (tmp_path / "out.csv").exists()


def test_sites_that_are_the_texts_1_and_2(cli, tmp_path):
    saved = Path(__file__).parents[1] / "posterior" / "posterior_v1.json"
    contents = json.loads(saved.read_text())
    sites = contents["model"]["groups"]["labels"]
    sites[:] = [str(number) for number in range(1, len(sites) + 1)]
    (model := tmp_path / "m.json").write_text(json.dumps(contents))
    (new := tmp_path / "new.csv").write_text("site,p\n2,0.2\n1,0.2\n")
    assert cli("apply", model, new, "--out", tmp_path / "out.csv", "--group", "site", "--risk", "p").status == 0
    expected = rx.load(model).predict([0.2, 0.2], ["2", "1"])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, -1], expected, rtol=1e-12)


def test_new_columns_get_names_that_stata_allows(cli, model, new, tmp_path):
    assert "'new_death'" in cli("apply", model, new, "--out", tmp_path / "out.dta", "--prefix", "new ").out
    np.testing.assert_allclose(pd.read_stata(tmp_path / "out.dta")["new_death"][:2], [0.08, 0.2])
