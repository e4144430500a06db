"""`apply`, on a model that was saved from Python."""

import json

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
