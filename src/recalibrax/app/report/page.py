"""The report's sections in order, as a page and as text."""

import jinja2

from recalibrax.app.analysis import Analysis
from recalibrax.app.report import updating, validation
from recalibrax.app.report.blocks import Items, ReportSection, as_text
from recalibrax.app.report.methods import methods
from recalibrax.app.report.verdict import verdict
from recalibrax.app.report.words import capital
from recalibrax.app.results import checksums, versions
from recalibrax.host.base.errors import plural


class Report:
    def __init__(self, analysis: Analysis) -> None:
        outcome = analysis.sample.outcome
        self.title = analysis.config.title or f"Calibration of the predictions in {analysis.sample.table.path.name}"
        self.subtitle = f"{capital(str(outcome.target))}; {plural(outcome.n_subjects, 'subject')}"
        notes = [(part, f"{note} [{note.code}]") for part, note in analysis.notes()]
        record = [
            ("Versions", ", ".join(f"{name} {version}" for name, version in versions(analysis).items())),
            ("Seed", str(analysis.config.seed)),
            *(("Input", f"{each['file']}, SHA-256 {each['sha256']}") for each in checksums(analysis)),
        ]
        self.sections = [
            verdict(analysis),
            validation.cohort(analysis),
            validation.transitions(analysis),
            *validation.comparisons(analysis),
            *updating.sections(analysis),
            *([ReportSection("Notes", [Items(notes)])] if notes else []),
            ReportSection("Methods", [methods(analysis)], printed=False),
            ReportSection("Reproducibility", [Items(record)], printed=False),
        ]

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("recalibrax.app"), autoescape=True, trim_blocks=True
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template("report.html.jinja").render(vars(self))

    def text(self) -> str:
        """The verdict comes last, which is what a terminal leaves in view."""
        first, *rest = (section for section in self.sections if section.printed)
        parts = [
            f"{section.title}\n{'-' * len(section.title)}\n{as_text(section.blocks)}" for section in (*rest, first)
        ]
        return "\n\n".join([self.title, *parts])
