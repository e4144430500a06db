"""`run`, `demo` and `assess`, against the library. The cohorts all pad to 1,024 rows, so they share compilations."""

import base64
import contextlib
import hashlib
import io
import json
import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import recalibrax as rx
from recalibrax.app.cli import main
from recalibrax.app.commands import demo
from recalibrax.app.config_file import load_config
from recalibrax.app.datasets import FOLDER
from recalibrax.app.sample import read_sample

CONFIGS = Path(__file__).parents[2] / "configs"
MGUS2 = rx.datasets.mgus2()
QUICK = """
[data]
file = "cohort.csv"
[outcome]
column = "event"
time = "time"
[target]
horizon = 120
[predictions]
progression = "p_progression"
death = "p_death"
[bootstrap]
replicates = 0
"""


def written(folder):
    """The results, which must be strict JSON, and the page."""
    return json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail), (
        folder / "report.html"
    ).read_text("utf-8")


def command(folder, text=QUICK, cohort=MGUS2):
    cohort.to_csv(folder / "cohort.csv", index=False)
    (folder / "run.toml").write_text(text, "utf-8")
    return "run", folder / "run.toml", "--out", folder / "out"


def library(cohort=MGUS2, horizon=120):
    risks = {label: cohort[f"p_{label}"] for label in ("none", "progression", "death")}
    return risks, rx.first_transition(cohort["time"], cohort["event"], horizon=horizon)


def assert_same(found, expected):
    for name, estimate in expected.items():
        np.testing.assert_allclose(list(found[name].values()), estimate, rtol=1e-6, atol=1e-9, err_msg=name)


@pytest.fixture(scope="module")
def main_job(tmp_path_factory):
    out = tmp_path_factory.mktemp("main") / "new" / "folder"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["run", str(CONFIGS / "mgus2.toml"), "--out", str(out)]) == 0
    return out, printed.getvalue()


def test_the_main_job_gives_the_librarys_numbers(main_job):
    results, _ = written(main_job[0])
    fit, assessments = rx.recalibrate(*library()), rx.assess(*library())
    assert list(results["transitions"]) == ["progression", "death"]
    for label, found in results["transitions"].items():
        assert_same(found["measures"], assessments[label])
        interval, slope = found["bootstrap"]["intervals"]["slope"], assessments[label]["slope"]
        np.testing.assert_allclose(list(interval.values()), slope[2:], atol=0.4 * slope.se)
    assert_same(results["update"], {name: fit[name] for name in ("intercept", "slope")})
    lower, upper = fit.bootstrap(2000, seed=0).interval("slope")
    np.testing.assert_allclose(
        list(results["update"]["bootstrap"]["intervals"]["slope"].values()), [lower, upper], atol=1e-6
    )
    validation = rx.cross_validate(*library())
    assert results["cross_validation"]["recommended"] == validation.recommended
    assert_same(results["cross_validation"]["candidates"]["full"], {"log_loss_change": validation.difference("full")})
    assert results["cohort"]["counts"] == {"none": 230, "death": 387, "progression": 42}
    # Each coefficient's row ends in its own bootstrap interval.
    assert re.search(rf"slope\[death, progression\].* {lower[1, 0]:.3f} to {upper[1, 0]:.3f}\n", main_job[1])


def test_the_page_opens_with_the_verdict_and_stands_alone(main_job):
    results, page = written(main_job[0])
    assert re.findall("<h2>(.*)</h2>", page)[0] == "Verdict"
    assert results["transitions"]["death"]["verdict"] in page
    assert hashlib.sha256((FOLDER / "mgus2.csv").read_bytes()).hexdigest() in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert str(FOLDER) not in page


def test_the_printed_equation_is_the_saved_update(cli, main_job, tmp_path):
    lines = re.findall(r"log\(q\[\w+\] / q\[none\]\) = (.*)", main_job[1])
    matrix = np.array([re.findall(r"[-+]?\d\.\d{4}", line.replace(" ", "")) for line in lines], float)
    ratios = np.log(MGUS2[["p_progression", "p_death"]].div(MGUS2["p_none"], axis=0).to_numpy())
    odds = np.exp(matrix[:, 0] + ratios @ matrix[:, 1:].T)
    MGUS2.drop(columns="p_none").to_parquet(tmp_path / "new.parquet")
    cli("apply", main_job[0] / "recalibration.json", tmp_path / "new.parquet", "--out", tmp_path / "new.csv")
    applied = pd.read_csv(tmp_path / "new.csv")
    np.testing.assert_allclose(applied["recalibrated_death"], odds[:, 1] / (1 + odds.sum(1)), atol=1e-4)
    np.testing.assert_allclose(applied.filter(like="recalibrated").sum(axis=1), 1, atol=1e-12)


def test_the_demo_is_the_main_job(cli, main_job, tmp_path):
    assert cli("demo", "--out", tmp_path).status == 0
    assert (tmp_path / "recalibration.json").read_bytes() == (main_job[0] / "recalibration.json").read_bytes()
    assert (demo.CONFIG.parent / load_config(demo.CONFIG).data.file).resolve().parent == FOLDER.resolve()


def test_subgroups_horizons_a_holdout_and_labels_that_look_like_markup(cli, tmp_path):
    label = "<script>$\\frac$&"
    cohort = MGUS2.assign(sex=MGUS2["sex"].replace("F", label), a=MGUS2["p_progression"] / 2, b=MGUS2["p_death"] / 2)
    later = MGUS2.sample(600, random_state=0).reset_index(drop=True)
    later.to_csv(tmp_path / "later.csv", index=False)
    more = """
    [subgroups]
    columns = "sex"
    [holdout]
    file = "later.csv"
    [[horizons]]
    horizon = 100
    predictions = { progression = "a", Death = "b" }
    """
    assert cli(*command(tmp_path, f"title = '{label}'\nlevel = 0.8{QUICK}{more}", cohort)).status == 0
    results, page = written(tmp_path / "out")
    # The default weights group subjects by all their risks, so the women are assessed alone with every column.
    women = rx.first_transition(MGUS2["time"], MGUS2["event"], horizon=120, sampling_weights=MGUS2["sex"] == "F")
    assert_same(
        results["subgroups"]["sex"]["death"][label]["measures"], rx.assess(library()[0], women, level=0.8)["death"]
    )
    assert_same(
        results["horizons"]["death"]["100"]["measures"],
        rx.assess(cohort["b"], library(horizon=100)[1], event="death", level=0.8),
    )
    evaluation = rx.update(*library()).evaluate(*library(later), level=0.8)
    assert_same(results["holdout"]["log_loss"], evaluation.log_loss)
    assert "<script" not in page
    assert "95%" not in re.sub('src="[^"]*"', "", page)
    pictures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,([^"]*)', page)]
    assert any(label in picture.itertext() for picture in pictures)


def test_a_transition_with_no_events_does_not_cost_the_other(cli, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "recalibration.json").write_text("earlier")
    cohort = MGUS2.assign(event=MGUS2["event"].replace("progression", "death"))
    finished = cli(*command(tmp_path, QUICK + "[update]\nmethod = 'maximum_likelihood'", cohort))
    results, _ = written(out)
    assert (finished.status, results["update"]) == (0, None)
    assert "no recalibration.json" in finished.err
    assert results["transitions"]["progression"]["measures"]["slope"]["value"] is None
    assert_same(results["transitions"]["death"]["measures"], rx.assess(*library(cohort))["death"])
    assert not (out / "recalibration.json").exists()
    assert (out / "recalibration.earlier-1.json").read_text() == "earlier"


def test_the_default_update_is_saved_even_where_maximum_likelihood_has_no_estimate(cli, tmp_path):
    cohort = MGUS2.assign(event=MGUS2["event"].replace("progression", "death"))
    finished = cli(*command(tmp_path, cohort=cohort))
    results, page = written(tmp_path / "out")
    assert (finished.status, results["update"]) == (0, None)
    saved = rx.load(tmp_path / "out" / "recalibration.json")
    np.testing.assert_allclose(saved.coefficients, rx.update(*library(cohort)).coefficients, atol=1e-8)
    for output in (finished.out, finished.err, page, str(results)):
        assert not re.search(r"[\x00-\x09\x0b-\x1f]|\\x(02|03|1f)", output)


def test_the_remedy_for_no_estimate_is_in_the_configurations_words(cli, tmp_path):
    cohort = MGUS2.assign(event=MGUS2["event"].replace("progression", "death"))
    finished = cli(*command(tmp_path, QUICK + "[cross_validation]\nfolds = 0", cohort))
    assert "the default <code>update.method</code>" in written(tmp_path / "out")[1]
    assert not re.search(r"\brx\.", finished.out)


MISTAKES = [
    (QUICK.replace('"p_death"', '"p_deaht"'), MGUS2, "no column 'p_deaht'. Did you mean 'p_death'"),
    (QUICK.replace("death =", "deaht ="), MGUS2, "'death', observed in lines 2, 3.* Did you mean 'deaht'"),
    (QUICK, MGUS2.assign(p_death=MGUS2["p_death"] * 100), "Column 'p_death' must lie .* lines 2, 3.* divide by 100"),
    (QUICK, MGUS2.replace("censored", "alive"), "No value of column 'event' is 0.* `outcome.censored = ..`"),
    (QUICK, MGUS2.assign(p_death=MGUS2["p_death"].mask(MGUS2.index == 3, 0)), "exactly 0 in line 5 .*`update.floor`"),
    (QUICK + "[holdout]\nfile = 'cohort.csv'", MGUS2, "The holdout is the fitting data"),
    (QUICK + "measures = ['slop']", MGUS2, "Did you mean 'slope'"),
    (QUICK + "[holdout]\nfile = 'out/results.json'", MGUS2, "is an input"),
]


@pytest.mark.parametrize(("text", "cohort", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_failed_run_says_why_and_leaves_earlier_results(refusal, tmp_path, text, cohort, message):
    (out := tmp_path / "out").mkdir()
    (out / "results.json").write_text("earlier")
    assert re.search(message, refusal(*command(tmp_path, text, cohort)))
    assert {path.name: path.read_text() for path in out.iterdir()} == {"results.json": "earlier"}


def test_assess(cli, refusal):
    options = ["assess", FOLDER / "mgus2.csv", "--risk", "P_Death", "--outcome", "event", "--time", "time"]
    finished = cli(*options, "--horizon", 120, "--event", "DEATH", "--level", 0.9, "--json")
    assert_same(json.loads(finished.out), rx.assess(*library(), event="death", level=0.9))
    assert cli(*options, "--horizon", 120, "--event", "progression").out.count("Note (few_events)") == 1
    assert "--time needs --horizon" in refusal(*options)
    assert "with --event" in refusal(*options, "--horizon", 120)
    assert "Did you mean 'death'" in refusal(*options, "--horizon", 120, "--event", "daeth")
    assert "Use --time and --horizon" in refusal(*options[:-2], "--event", "death")


def test_assess_reads_the_sheet_that_is_named(cli, refusal, tmp_path):
    halved = MGUS2.assign(p_death=MGUS2["p_death"] / 2)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        MGUS2.to_excel(book, sheet_name="Whole", index=False)
        halved.to_excel(book, sheet_name="Halved", index=False)
    options = ["assess", tmp_path / "a.xlsx", "--risk", "p_death", "--outcome", "event", "--event", "death"]
    options += ["--time", "time", "--horizon", 120, "--json"]
    for sheet, cohort in (([], MGUS2), (["--sheet", "Halved"], halved)):
        assert_same(json.loads(cli(*options, *sheet).out), rx.assess(cohort["p_death"], library()[1], event="death"))
    assert re.search("--sheet must be one of .* Did you mean 'Halved'", refusal(*options, "--sheet", "halvd"))


def test_a_posterior_by_site_is_saved_scored_and_applied(cli, refusal, tmp_path):
    runpy.run_path(str(CONFIGS / "simulate_sites.py"))["write"](tmp_path)
    for name in ("simulated_sites.csv", "simulated_sites_later.csv"):
        assert (tmp_path / name).read_text() == (CONFIGS / name).read_text()
    quicker = "[bootstrap]\nreplicates = 0\n[cross_validation]\nfolds = 2\n[posterior]\nmethod = 'laplace'\ndraws = 250"
    (tmp_path / "run.toml").write_text((CONFIGS / "multisite.toml").read_text().replace("[posterior]", quicker))
    assert cli("run", tmp_path / "run.toml", "--out", tmp_path).status == 0
    results, saved, later = written(tmp_path)[0], tmp_path / "recalibration.json", pd.read_csv(tmp_path / name)
    slope = results["posterior"]["slope"]
    assert slope["lower"] < 0.75 < slope["upper"] < 1.05  # the truth of the simulation
    assert list(results["posterior"]["performance"]["log_loss"]) == ["no_update", "within_site", "new_site"]
    apply = ["apply", saved, tmp_path / name, "--out", tmp_path / "new.csv"]
    assert "--group" in refusal(*apply)
    assert cli(*apply, "--group", "site").status == 0
    updated = pd.read_csv(tmp_path / "new.csv")["recalibrated_1"]
    np.testing.assert_allclose(updated, rx.load(saved).predict(later["risk"], later["site"]))
    log_loss = -np.log(np.where(later["died"], updated, 1 - updated)).mean()
    assert results["holdout"]["log_loss"]["after"]["value"] == pytest.approx(log_loss)
    later.replace("Site A", "Site Z").to_csv(tmp_path / name, index=False)
    assert re.search("'Site Z' in lines 2, 3.* --new-group", refusal(*apply, "--group", "site"))


@pytest.mark.parametrize(
    ("name", "subjects", "censoring"),
    [
        ("binary", 686, "stratified by hormon"),
        ("competing_risks", 748, "Cox model on age, sex"),
        ("multistate", 377, "by current state"),
    ],
)
def test_the_other_examples_reach_their_cohorts(name, subjects, censoring):
    outcome = read_sample(load_config(CONFIGS / f"{name}.toml"), CONFIGS).outcome
    assert outcome.n == subjects
    assert censoring in outcome.subjects.censoring.method
    assert outcome.weights.mean() == pytest.approx(1, abs=0.01)
