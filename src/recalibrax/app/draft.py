"""What `init` can tell of a file: each setting is either sure, or a question with candidate answers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recalibrax.app.files.table import FileTable
from recalibrax.app.roles import ColumnRoles
from recalibrax.app.wording import toml
from recalibrax.host.base.doubts import looks_event_free, names_censoring, words
from recalibrax.host.base.labels import Label, meaning
from recalibrax.host.base.limits import MAX_CATEGORIES
from recalibrax.host.base.statuses import is_censoring_indicator, read_statuses
from recalibrax.host.base.target import NONE

_OUTCOME = re.compile(r"\b(event|outcome|dead|died|death|(vital|final) status)\b|^(f?status|cause|observed|y( true)?)$")
_ANOTHER_OUTCOME = re.compile(
    r"status|\b(cause|label|target|class|y|d|os|pfs|dfs|rfs|efs|relapse\w*|recur\w*|progress\w*|mace|alive|fail\w*)\b"
)
_NOT_AN_OUTCOME = re.compile(
    r"\b(pred\w*|hat|prior|previous|past|history|hx|family|baseline|smok\w*|marital|employ\w*|insurance|performance"
    r"|ecog|menopaus\w*|er|pr|her2|hiv|nodal|socio\w*)\b"
)
_TIME_WORDS = (
    "time t tte futime ftime survtime stime follow up followup fu duration surv survival aval to in of obs observed "
    "event censoring or day days week weeks month months years yrs"
)
_RISK_WORDS = "p risk prob probability pred predicted prediction cif of"
_NUMBERED_WORDS = {"cause", "event", "state", "class", "status", "outcome"}
_SPAN = re.compile(r"\b(?:at )?(\d+) ?(y|yrs?|years?|m|mos?|months?|d|days?)\b")
_DAYS_IN = {"y": 365.25, "m": 365.25 / 12, "d": 1.0}
_MOST_CANDIDATES = 8


class DraftEntry(NamedTuple):
    """Lines of TOML. With a `question`, they are candidates among which the user must choose."""

    lines: Sequence[str] = ()
    question: str = ""


class ConfigDraft:
    """The entries for a `table`, and a `horizon` if the user gave one."""

    def __init__(self, table: FileTable, horizon: float | None) -> None:
        self.table = table
        self.horizon = horizon
        self.roles = ColumnRoles.of(table)
        self.risks = [name for name in self.roles.names if self._holds_risks(name)]
        others = ColumnRoles.of(table, self.risks)
        self.named_times = others.named_times()
        self.times = others.possible_times(horizon)
        self.dates = others.dates()
        found = {name: self._levels(name) for name in others.names if name not in self.named_times + self.dates}
        self.levels = {name: levels for name, levels in found.items() if 2 <= len(levels) <= MAX_CATEGORIES}
        self.outcome = self._sure_outcome()
        self.time = self._sure_time()

    def design(self) -> list[DraftEntry]:
        """What in the file would make `run` stop."""
        imputations = self.roles.imputations()
        entry_times = self.roles.entries(self.time or self.times[0]) if self.times else []
        problems = dict.fromkeys(imputations, "seems to number stacked imputations: keep one at a time")
        problems |= dict.fromkeys(entry_times, "seems to hold delayed entry, which is not supported")
        entries = [
            DraftEntry([], f"{toml(name)} {problem}. If it means something else, list it in `ignore`.")
            for name, problem in problems.items()
        ]
        if not imputations and (ids := self.roles.repeated_ids()):
            question = f"{toml(ids[0])} repeats. Give each subject one row, or name it as the cluster."
            entries.append(DraftEntry([f"cluster = {toml(ids[0])}"], question))
        return entries

    def column(self) -> DraftEntry:
        if self.outcome:
            return DraftEntry([self._column_line(self.outcome)])
        likeliest = sorted(self.levels, key=lambda name: not _may_be_outcome(name))
        lines = [self._column_line(name) for name in likeliest[:_MOST_CANDIDATES]] or ['column = "COLUMN"']
        return DraftEntry(lines, "which column says what happened to each subject?")

    def follow_up(self) -> DraftEntry:
        if self.time:
            return DraftEntry([f"time = {toml(self.time)}  # to the event or the censoring"])
        if not self._may_be_timed:
            return DraftEntry()
        question = "which column is the time to the event or the censoring? Or is every outcome known?"
        if self.dates:
            question += f" From dates ({', '.join(map(toml, self.dates[:4]))}), add a column of the time elapsed."
        times = [f"time = {toml(name)}" for name in self.times[:_MOST_CANDIDATES] or ["COLUMN"]]
        return DraftEntry([*times, "complete = true"], question)

    def coding(self) -> list[DraftEntry]:
        """What the outcome's labels stand for, where the defaults cannot be trusted."""
        if not self.outcome:
            question = "with a time, which labels of the outcome mean a censoring?"
            return [DraftEntry(["censored = 0", "censored = 1"], question)] if self._may_be_timed else []
        levels = self.levels[self.outcome]
        entries = []
        censored = [level for level in levels if meaning(level) in (0, "censored")]
        if self._may_be_timed and (not censored or is_censoring_indicator(self.outcome, levels)):
            likeliest = sorted(levels, key=lambda level: not looks_event_free(level))[:3]
            lines = [*(f"censored = {toml(level)}" for level in likeliest), "censored = []  # nobody is"]
            entries.append(DraftEntry(lines, "with a time, which labels mean a censoring?"))
        timed = self._may_be_timed and bool(censored)
        if doubtful := list(read_statuses(levels, censored, ends_follow_up=timed).doubtful):
            lines = [f"censored = {toml(censored + doubtful)}"] if self._may_be_timed else []
            lines += [f'missing = {toml(doubtful)}  # with missing = "drop" in [data]', f"competing = {toml(doubtful)}"]
            entries.append(DraftEntry(lines, f"what is meant by {', '.join(map(toml, doubtful))}?"))
        return entries

    def target(self) -> DraftEntry:
        if self.horizon is None:
            question = "with a time, by when are the risks predicted, in the unit of that time?"
            return DraftEntry(["horizon = 5"], question) if self._may_be_timed else DraftEntry()
        line = f"horizon = {self.horizon:.12g}"
        times = self.roles.numbers(self.time) if self.time else None
        if times is not None and not np.nanquantile(times, 0.05) <= self.horizon <= np.nanmax(times):
            spread = f"{toml(self.time)} runs from {np.nanmin(times):g} to {np.nanmax(times):g}"
            return DraftEntry([line], f"is the horizon in the unit of the times? {spread}.")
        return DraftEntry([f"{line}  # the time by which the risks are predicted"])

    def predictions(self) -> DraftEntry:
        pairs = self._paired()
        if pairs and len(pairs) == len(self.risks):
            return DraftEntry([f"{toml(str(label))} = {toml(name)}" for name, label in pairs.items()])
        event = 1 if self._is_binary else "LABEL"
        lines = [f"{toml(str(pairs.get(name, event)))} = {toml(name)}" for name in self.risks or ["COLUMN"]]
        return DraftEntry(lines, "which column is the risk of which label of the outcome, by this horizon?")

    @property
    def _may_be_timed(self) -> bool:
        return bool(self.times or self.dates or self.horizon)

    @property
    def _is_binary(self) -> bool:
        return set(self.levels.get(self.outcome or "", ())) == {0, 1} and not names_censoring(self.outcome)

    def _column_line(self, name: str) -> str:
        return f"column = {toml(name)}  # its labels: {', '.join(map(toml, self.levels[name]))}"

    def _holds_risks(self, name: str) -> bool:
        values = self.roles.numbers(name)
        return values is not None and 0 <= np.nanmin(values) <= np.nanmax(values) <= 1 and bool((values % 1 > 0).any())

    def _levels(self, name: str) -> list[Label]:
        start = self.table.rows(np.arange(len(self.table)) < 1000)
        if len(set(start.labels(name, fold=False))) > 4 * MAX_CATEGORIES:
            return []
        return sorted(set(self.table.labels(name)[~self.table.missing(name)]), key=str)

    def _sure_outcome(self) -> str | None:
        """The only column that is named as an outcome, unless the name of a risk points to another."""
        said = {word for name in self.risks for word in words(name).split()} - set(_RISK_WORDS.split())
        rivals = [name for name in self.levels if _may_be_outcome(name) or {words(name)} <= said]
        return rivals[0] if len(rivals) == 1 and _OUTCOME.search(words(rivals[0])) else None

    def _sure_time(self) -> str | None:
        """The only column that is named as a time, if its name says nothing else."""
        if len(self.named_times) != 1:
            return None
        plain = {*_TIME_WORDS.split(), *words(self.outcome or "").split()}
        return self.named_times[0] if set(words(self.named_times[0]).split()) <= plain else None

    def _paired(self) -> dict[str, Label]:
        """Each column of risks whose name says, and says only, which label it is for."""
        if not self.outcome or names_censoring(self.outcome):
            return {}
        subjects = {name: self._subject_of(name) for name in self.risks}
        if self._is_binary and len(self.risks) == 1:
            generic = {"1", "event", "outcome", "model", "score", *words(self.outcome).split()}
            generic |= {"death", "mortality"} if generic & {"died", "dead", "death"} else set()
            name, subject = next(iter(subjects.items()))
            return {name: 1} if subject is not None and set(subject) <= generic else {}
        labels = [label for label in self.levels[self.outcome] if meaning(label) != "censored"]
        if self._may_be_timed:
            labels.insert(0, NONE)
        by_words = {words(label): label for label in labels}
        pairs = {}
        for name, subject in subjects.items():
            label = by_words.get(" ".join(subject or ()))
            if subject and len(subject) == 2 and subject[0] in _NUMBERED_WORDS and subject[1] != "0":
                pairs[name] = by_words.get(subject[1])
            elif isinstance(label, str):  # a bare number may count models or years
                pairs[name] = label
        found = list(pairs.values())
        return {name: label for name, label in pairs.items() if label is not None and found.count(label) == 1}

    def _subject_of(self, name: str) -> list[str] | None:
        """The words of a name that say what it is the risk of. None if it is for another horizon, or is no risk."""
        spaced = re.sub(r"(?<=[a-z])(?=\d)", " ", words(name))
        span = _SPAN.search(spaced)
        if span and self.horizon is not None:
            days = int(span[1]) * _DAYS_IN[span[2][0]]
            if not any(np.isclose(days, self.horizon * unit, rtol=0.02) for unit in _DAYS_IN.values()):
                return None
        said = _SPAN.sub("", spaced).split()
        subject = [word for word in said if word not in _RISK_WORDS.split()]
        return subject if len(subject) < len(said) else None


def _may_be_outcome(name: str) -> bool:
    said = words(name)
    named = _OUTCOME.search(said) or _ANOTHER_OUTCOME.search(said) or names_censoring(name)
    return bool(named) and not _NOT_AN_OUTCOME.search(said)
