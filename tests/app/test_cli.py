"""Starting up, the compilation cache, and `init`."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from recalibrax.app import cache
from recalibrax.app.config_file import load_config
from recalibrax.app.datasets import FOLDER


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "recalibrax", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert "recalibrax.app.cli" in imported
    assert not imported & {"jax", "numpy", "pandas"}


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_the_cache_is_used_only_while_it_is_private(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: folder)

    def chosen(**environment):
        monkeypatch.setattr(os, "environ", environment)
        cache.use_compilation_cache()
        return environment.get("JAX_COMPILATION_CACHE_DIR")

    assert chosen() == str(folder)
    assert folder.stat().st_mode & 0o777 == 0o700
    assert chosen(JAX_COMPILATION_CACHE_DIR="") == ""
    folder.chmod(0o777)
    assert chosen() is None


def test_init_pairs_labels_with_columns(cli, refusal, tmp_path):
    out = tmp_path / "a.toml"
    assert cli("init", FOLDER / "mgus2.csv", "--horizon", 120, "--out", out).status == 0
    config = load_config(out)
    assert (out.parent / config.data.file).samefile(FOLDER / "mgus2.csv")
    assert (config.outcome.column, config.outcome.time, config.target.horizon) == ("event", "time", 120)
    assert config.predictions == {"none": "p_none", "progression": "p_progression", "death": "p_death"}
    out.write_text("mine")
    assert "already exists" in refusal("init", FOLDER / "mgus2.csv", "--out", out)
    assert out.read_text() == "mine"


def test_init_on_a_binary_outcome_with_awkward_names(cli, tmp_path):
    (tmp_path / "a.csv").write_text('sex;"Died ""early""";Risk\\1\n1;0;0,2\n0;1;0,4\n')
    cli("init", tmp_path / "a.csv", "--out", tmp_path / "a.toml")
    config = load_config(tmp_path / "a.toml")
    assert (config.kind, config.outcome.column, config.predictions) == ("observed", 'Died "early"', {"1": "Risk\\1"})


def test_init_keeps_the_sheet_that_is_named(cli, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"event": [0, 1], "prob": [0.2, 0.4]}).to_excel(book, sheet_name="First", index=False)
        pd.DataFrame({"died": [0, 1], "risk": [0.2, 0.4]}).to_excel(book, sheet_name="Second", index=False)
    assert cli("init", tmp_path / "a.xlsx", "--sheet", "Second", "--out", tmp_path / "a.toml").status == 0
    config = load_config(tmp_path / "a.toml")
    assert (config.data.sheet, config.outcome.column, config.predictions) == ("Second", "died", {"1": "risk"})


def test_init_does_not_invent_a_horizon(cli, refusal, tmp_path):
    cli("init", FOLDER / "gbsg.csv", "--out", tmp_path / "a.toml")
    assert "TO DO: with a time, by when" in refusal("run", tmp_path / "a.toml", "--out", tmp_path)


def test_a_file_that_is_not_there(refusal, tmp_path):
    assert "nowhere.toml: No such file" in refusal("run", tmp_path / "nowhere.toml", "--out", tmp_path)
