"""The app uses the host's results and not their insides, and need not know every form or measure."""

import ast
from pathlib import Path

import recalibrax.app
from recalibrax.app.report.words import in_report_order, measure_title

APP = Path(recalibrax.app.__file__).parent
INSIDES = {"prepared", "measured", "smooth", "subjects", "weighting", "data"}
# A section of the configuration, a file's bytes, and the public sizes of `RiskGroups`.
NAMESAKES = ("config.data", "self.data", "source_of(table).data", "groups.subjects")


def reaches(source):
    found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute) and node.attr in INSIDES]
    return [text for text in map(ast.unparse, found) if not text.endswith(NAMESAKES)]


def test_the_app_does_not_reach_into_results():
    found = {str(path.relative_to(APP)): reaches(path.read_text("utf-8")) for path in APP.rglob("*.py")}
    assert "report/page.py" in {Path(name).as_posix() for name in found}
    assert {name: texts for name, texts in found.items() if texts} == {}


def test_a_reach_is_seen():
    assert reaches("each.prepared.cohort.n; fit.data; analysis.config.data.file") == ["fit.data", "each.prepared"]


def test_a_measure_without_a_title_still_appears():
    assert in_report_order(["log_score", "auc", "slope"]) == ["slope", "auc", "log_score"]
    assert measure_title("log_score") == "Log score"
