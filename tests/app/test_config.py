"""Mistakes in a configuration are named before any data are read."""

import pytest

from recalibrax.app.config_file import load_config
from recalibrax.host.base.errors import InputError

BASE = """
[data]
file = "a.csv"
[predictions]
death = "p"
[target]
horizon = 5
[outcome]
column = "event"
time = "time"
"""

MISTAKES = [
    (BASE + "[bootsrap]", "`bootsrap` is not a key. Did you mean 'bootstrap'"),
    (BASE + "[bootstrap]\nreplicats = 5", "`bootstrap.replicats` is not a key. Did you mean 'replicates'"),
    (BASE + "horizon = 3", r"`outcome.horizon` is not a key. It belongs under \[target\]"),
    (BASE + "seed = 3", "belongs at the top"),
    (BASE + "[update]\nform = 'diagonl'", "`update.form` must be one of .* Did you mean 'diagonal'"),
    (BASE + "[bootstrap]\nreplicates = 1_000_000_000", "`bootstrap.replicates`: Expected `int` <= 100000000"),
    (BASE + "[[horizons]]\nhorizon = 2", "`horizons.predictions` is needed"),
    (BASE + "[censoring]\ncovariates = ['age']", "go together"),
    (BASE + "[history]\nfile = 'h.csv'", "not both"),
    (BASE.replace("horizon = 5", ""), "`target.horizon` is needed"),
    (BASE.replace("horizon = 5", "horizon = '5'"), "`target.horizon`: Expected `float`, got `str`"),
    (BASE.replace("horizon = 5", "horizon = 5\nlandmark = 1"), "needs a .history"),
    (BASE.replace('time = "time"', "[censoring]\nstrata = 'sex'"), "need `outcome.time`"),
    (BASE.replace('death = "p"', 'death = "p"\nDeath = "q"'), "one label twice"),
    (BASE.replace("a.csv", r"C:\data\a.csv"), "not valid TOML.*line 3.*Windows path"),
    (BASE.replace("horizon = 5", "horizon =\xa05"), r"not valid TOML.*'horizon =.xa05'"),
    (BASE.replace("death =", "410.10 ="), 'needs quotation marks: "410.10"'),
    (BASE + "complete = true", "give it or `outcome.time`"),
    (BASE + "[censoring]\nmodel = 'known'", "`censoring.weights` and .* go together"),
    (BASE + "[censoring]\ncategorical = 'sex'", "may list only"),
    (BASE + "[update]\nmethod = 'shrunk'\nfirth = true", "`update.firth` is for"),
    (BASE + "[update]\ngroups = 'site'\n[posterior]", "set `posterior.groups`"),
    (BASE + "[cross_validation]\nfolds = 1", "2 or more"),
    (BASE + "[holdout]\nfile = 'b.csv'\nhistory = 'h.csv'", "`holdout.history` needs"),
    (BASE + "[[horizons]]\nhorizon = 2\npredictions = { ill = 'q' }", "needs the labels"),
    (BASE + "[[horizons]]\nhorizon = 5\npredictions = { death = 'q' }", "a `horizon` of its own"),
    ("level = 95" + BASE, "`level`: Expected `float` < 1"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_mistakes(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "a.toml")


def test_a_file_from_notepad(tmp_path):
    (tmp_path / "a.toml").write_text(BASE, "utf-8-sig", newline="\r\n")
    config = load_config(tmp_path / "a.toml")
    assert (config.kind, config.target.horizon, config.predictions) == ("first_transition", 5, {"death": "p"})


def test_a_code_keeps_its_digits(tmp_path):
    (tmp_path / "a.toml").write_text(BASE + "censored = [0, 410.1, 410.10]")
    config = load_config(tmp_path / "a.toml")
    assert [config.label(label) for label in config.outcome.censored] == [0, 410.1, "410.10"]
