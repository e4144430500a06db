"""What a file leaves in doubt is refused, and the line that the message gives settles it."""

import re
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import recalibrax as rx
from recalibrax.app.config import Config, labelled
from recalibrax.app.config_file import load_config
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import FileTable
from recalibrax.app.sample import read_sample
from recalibrax.app.wording import wording_of
from recalibrax.host.data.predictions import read_predictions

COHORT = pd.DataFrame({"time": [1, 1, 2, 2, 3, 3], "status": [1, 0, 1, 2, 0, 1], "risk": 0.2})
TIMED = {"outcome": {"column": "status", "time": "time"}, "target": {"horizon": 2.5}, "predictions": {"1": "risk"}}
UNTIMED = TIMED | {"outcome": {"column": "status"}}


@pytest.fixture
def sample_of(tmp_path):
    def read(frame, sections=TIMED, file="a.csv", **more):
        if frame is not None:
            frame.to_csv(tmp_path / file, index=False)
        more["data"] = {"file": file} | more.get("data", {})
        keys = {name: sections.get(name, {}) | more.get(name, {}) for name in sections | more}
        config = msgspec.convert(keys, Config)
        with wording_of(config).in_errors():
            sample = read_sample(config, tmp_path)
            read_predictions(sample.risks, sample.outcome, event=sample.event)
        return sample

    return read


def lines_offered(sample_of, *arguments, **more):
    """Each line that the refusal offers, by its key, as sections of a configuration."""
    with pytest.raises(rx.InputError) as refused:
        sample_of(*arguments, **more)
    offers = re.findall(r"`((\w+) = [^`]*)` under \[(\w+)\]", str(refused.value))
    return {(section, key): {section: tomllib.loads(line)} for line, key, section in offers}


def table_of(**columns):
    cells = pd.DataFrame(dict(enumerate(columns.values())), dtype="string[pyarrow]")
    return FileTable(Path("a.csv"), tuple(columns), cells)


@pytest.mark.parametrize("mark", [".a", ".B", "#VALUE!", "#NUM!", "#NULL!", "<NA>", "na"])
def test_marks_for_a_missing_value_are_missing(sample_of, mark):
    frame = COHORT.assign(status=[1, 0, 1, mark, 0, 1])
    with pytest.raises(rx.InputError, match=f"missing value, written '{mark}', in line 5"):
        sample_of(frame)
    assert sample_of(frame, data={"missing": "drop"}).outcome.counts == {"none": 2, 1: 2}
    assert_allclose(table_of(x=["1.5", mark]).numbers("x"), [1.5, np.nan])


@pytest.mark.parametrize("label", [-9, 99, "Unknown", "lost to follow-up"])
def test_each_line_offered_for_a_doubtful_label_works(sample_of, label):
    frame = COHORT.assign(status=[1, 0, 1, label, 0, 1])
    offers = lines_offered(sample_of, frame)
    assert sample_of(frame, **offers["outcome", "competing"]).outcome.counts == {"none": 2, 1: 2, label: 1}
    assert sample_of(frame, **offers["outcome", "censored"]).outcome.n_unknown == 2
    dropped = sample_of(frame, **offers["outcome", "missing"], **offers["data", "missing"])
    assert (dropped.outcome.n, dropped.exclusions) == (5, (("status is coded as missing", 1),))


def test_a_code_that_stata_labels_as_lost_does_not_compete(sample_of, tmp_path):
    COHORT.to_stata(tmp_path / "a.dta", value_labels={"status": {0: "alive", 1: "dead", 2: "lost to follow-up"}})
    offers = lines_offered(sample_of, None, file="a.dta")
    assert sample_of(None, file="a.dta", **offers["outcome", "censored"]).outcome.n_unknown == 2


def test_stata_codes_that_share_a_label_stay_distinct_as_clusters_and_ids(sample_of, tmp_path):
    labels = {"ward": {1: "General", 2: "general", 3: "4"}, "person": {1: "Smith", 2: "Smith", 3: "Jones"}}
    COHORT.assign(ward=[1, 2, 3, 4, 1, 2], person=range(1, 7)).to_stata(tmp_path / "a.dta", value_labels=labels)
    sample = sample_of(None, file="a.dta", data={"cluster": "ward", "id": "person"})
    assert set(sample.outcome.clusters.levels) == {"General (1)", "general (2)", "4 (3)", 4}
    assert sample.table.ids("person").tolist() == ["Smith (1)", "Smith (2)", "Jones", 4, 5, 6]


def test_codes_stay_distinct_and_known_labels_keep_their_type(sample_of):
    codes = ["410.1", "410.10", "410.0", "410.00", "410", "12E3"]
    assert table_of(x=codes).labels("x").tolist() == [410.1, "410.10", "410.0", "410.00", 410, "12E3"]
    assert table_of(x=["1", "2.0", "3"]).labels("x", ["1", "2"]).tolist() == ["1", "2", 3]
    assert list(labelled({"410.1": "a", "410.10": "b"})) == [410.1, "410.10"]
    frame = COHORT.assign(status=["410.1", 0, "410.10", "410.10", 0, 0], ward=codes)
    sample = sample_of(frame, TIMED | {"predictions": {"410.10": "risk"}}, data={"cluster": "ward"})
    assert (sample.outcome.counts["410.10"], len(sample.outcome.clusters.levels)) == (2, 6)


def test_a_gap_or_a_word_far_down_a_column_of_numbers_is_found():
    cells = ["0.5"] * 1500
    assert np.isnan(table_of(x=[*cells, "NA"]).numbers("x")).nonzero()[0].tolist() == [1500]
    for word in ("inf", "1.2.3"):
        with pytest.raises(rx.InputError, match=f"'{word}' is not a number"):
            table_of(x=[*cells, word]).numbers("x")


def test_cnsr_needs_its_coding_stated(sample_of):
    frame, outcome = COHORT.assign(CNSR=[0, 1, 0, 1, 1, 0]), {"column": "CNSR"}
    assert ("outcome", "censored") in lines_offered(sample_of, frame, outcome=outcome)
    with pytest.raises(rx.InputError, match=r"both as the event .* the key 0 in \[predictions\]"):
        sample_of(frame, outcome=outcome | {"censored": 1})
    stated = sample_of(frame, TIMED | {"predictions": {"0": "risk"}}, outcome=outcome | {"censored": 1})
    assert stated.outcome.counts == {"none": 2, 0: 2}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("tte", np.arange(40) % 7),
        ("OS_MONTHS", np.arange(40) % 7),
        ("x", np.arange(40) ** 2 / 100),
        ("last_seen", pd.date_range("2020-01-01", periods=40).strftime("%d/%m/%Y")),
    ],
)
def test_a_horizon_with_follow_up_left_unused_is_refused(sample_of, name, values):
    frame = pd.DataFrame({"status": np.arange(40) % 2, "risk": 0.2, "age_years": np.arange(40) + 1.5})
    assert sample_of(frame, UNTIMED).outcome.n == 40
    offers = lines_offered(sample_of, frame.assign(**{name: values}), UNTIMED)
    assert sample_of(None, UNTIMED, **offers["outcome", "complete"]).outcome.n == 40
    if name != "last_seen":
        assert offers["outcome", "time"] == {"outcome": {"time": name}}


def test_times_with_no_horizon_are_noted(sample_of):
    assert [note.code for note in sample_of(COHORT, UNTIMED, target={"horizon": None}).notes] == ["follow_up_unused"]


UNDECLARED = {
    ".imp": ([1, 1, 1, 2, 2, 2], "stacked imputations"),
    "_Imputation_": ([1, 1, 1, 2, 2, 2], "stacked imputations"),
    "patient_id": ([7, 7, 8, 8, 9, 10], "repeats an id"),
    "entry": ([0, 0.5, 1, 0, 2, 0], "delayed entry"),
}


@pytest.mark.parametrize("name", UNDECLARED)
def test_a_design_that_is_not_declared_is_refused_and_found_by_init(sample_of, cli, tmp_path, name):
    values, problem = UNDECLARED[name]
    with pytest.raises(rx.InputError, match=problem):
        sample_of(COHORT.assign(**{name: values}))
    assert sample_of(None, **lines_offered(sample_of, None)["data", "ignore"]).outcome.n == 6
    cli("init", tmp_path / "a.csv", "--horizon", 2.5, "--out", tmp_path / "a.toml")
    assert f'# TO DO: "{name}"' in (tmp_path / "a.toml").read_text()


def test_columns_that_only_resemble_a_design_are_passed_over(sample_of):
    frame = COHORT.assign(entry=[2001, 2002] * 3, start=0, imputed=[0, 1] * 3, site_id=[1, 2, 3] * 2, id=range(6))
    assert sample_of(frame).outcome.n == 6
    assert len(sample_of(frame.assign(id=[1, 2, 3] * 2), data={"cluster": "id"}).outcome.clusters.levels) == 3


def test_a_missing_subgroup_leaves_nobody_out(sample_of):
    frame = COHORT.assign(sex=["F", None, "f", "M", ".a", "F"])
    for missing in ("error", "drop"):
        sample = sample_of(frame, data={"missing": missing}, subgroups={"columns": "sex"})
        assert (sample.outcome.n, sample.subgroups()["sex"].tolist()) == (6, ["F", None, "F", "M", None, "F"])


def test_a_date_in_a_cox_model_is_its_days(sample_of, tmp_path):
    days = np.array([0, 30, 14, 45, 7, 60])
    dates = pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D")
    expected = rx.first_transition(COHORT["time"], COHORT["status"], horizon=2.5, censoring=rx.Cox(days)).weights
    cox = {"model": "cox", "covariates": "enrolled"}
    COHORT.assign(enrolled=dates, blob=[b"\xff"] * 6).to_parquet(tmp_path / "a.parquet")
    assert_allclose(sample_of(None, file="a.parquet", censoring=cox).outcome.weights, expected)
    assert_allclose(sample_of(COHORT.assign(enrolled=dates), censoring=cox).outcome.weights, expected)


def test_a_partly_labelled_stata_column_stays_a_number(tmp_path):
    labels = {"age": {90: "90 or older"}, "sex": {1: "F", 2: "M"}}
    pd.DataFrame({"age": [50, 90], "sex": [1, 2]}).to_stata(tmp_path / "a.dta", value_labels=labels)
    table = read_table(tmp_path / "a.dta")
    assert (table.holds_numbers("age"), table.holds_numbers("sex")) == (True, False)


def test_assess_speaks_in_its_own_options(refusal, tmp_path):
    COHORT.assign(status=[1, 0, 1, "not known", 0, 1], died=[0, 1] * 3).to_csv(tmp_path / "a.csv", index=False)
    command = ["assess", tmp_path / "a.csv", "--risk", "risk", "--horizon", 2.5, "--outcome"]
    message = refusal(*command, "status", "--time", "time")
    for option in ("--censored 0 'not known'", "--missing 'not known' and --drop-missing", "--competing 'not known'"):
        assert option in message
    message = refusal(*command, "died", "--time", "time", "--event", 2)
    assert re.search(r"Nobody has the outcome 2.* labels are 0, 1 \(0 for a censoring\)", message)
    assert "--complete" in refusal(*command, "died")


RANDOM = np.random.default_rng(0)
T, P = RANDOM.exponential(50, 80).round(1), RANDOM.uniform(0.05, 0.45, 80).round(3)
Y, COIN, CAUSE, AGE = (RANDOM.integers(*ends, 80) for ends in ((0, 2), (0, 2), (0, 3), (40, 90)))


def drafted(cli, folder, columns, options=("--horizon", 60)):
    pd.DataFrame(columns).to_csv(folder / "a.csv", index=False)
    assert cli("init", folder / "a.csv", "--out", folder / "a.toml", *options).status == 0
    return folder / "a.toml"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"age_years": AGE, "followup_months": T, "died": Y, "risk": P}, ("died", "followup_months", {"1": "risk"})),
        ({"smoking_status": COIN, "tte": T, "event": Y, "risk_5y": P}, ("event", "tte", {"1": "risk_5y"})),
        ({"pred_label": P > 0.3, "time": T, "status": Y, "prob": P}, ("status", "time", {"1": "prob"})),
        (
            {"t": T, "cause": CAUSE, "p_cause1": P, "p_cause2": P / 2},
            ("cause", "t", {"1": "p_cause1", "2": "p_cause2"}),
        ),
    ],
)
def test_init_writes_what_is_sure(cli, tmp_path, columns, expected):
    config = load_config(drafted(cli, tmp_path, columns))
    assert (config.outcome.column, config.outcome.time, config.predictions) == expected


@pytest.mark.parametrize(
    ("change", "candidate"),
    [
        ({"time": None, "x": T}, 'time = "x"'),
        ({"time": None}, "complete = true"),
        ({"time": None, "years_smoked": T}, "complete = true"),
        ({"os_months": T}, 'time = "os_months"'),
        ({"time": T * 365}, "horizon = 60"),
        ({"status": None, "sex": COIN, "os": Y}, 'column = "os"'),
        ({"relapse": COIN}, 'column = "relapse"'),
        ({"status": None, "censored": 1 - Y}, "censored = 1"),
        ({"status": Y + 1}, "censored = 1"),
        ({"status": np.where(CAUSE == 2, 99, CAUSE)}, "missing = [99]"),
        ({"risk": None, "risk_1_year": P}, '"1" = "risk_1_year"'),
        ({"risk": None, "surv_prob": 1 - P}, '"1" = "surv_prob"'),
        ({"cox": P / 2}, '"1" = "cox"'),
        ({"status": CAUSE, "risk": None, "pred_1": P, "pred_2": P / 2}, '"LABEL" = "pred_2"'),
    ],
)
def test_init_asks_about_the_rest_and_run_waits_for_the_answer(cli, refusal, tmp_path, change, candidate):
    columns = {"time": T, "status": Y, "risk": P} | change
    path = drafted(cli, tmp_path, {name: values for name, values in columns.items() if values is not None})
    assert f"\n# {candidate}" in path.read_text()
    assert "TO DO" in refusal("run", path, "--out", tmp_path)


def test_only_a_comment_is_a_to_do(tmp_path):
    text = 'title = "# TO DO"\n[data]\nfile = "a.csv"\n[predictions]\n1 = "p"\n[outcome]\ncolumn = "y"'
    (path := tmp_path / "a.toml").write_text(text)
    assert load_config(path).title == "# TO DO"
    path.write_text(text + "  # TO DO: is it?")
    with pytest.raises(rx.InputError, match="line 7 is still to be settled"):
        load_config(path)
