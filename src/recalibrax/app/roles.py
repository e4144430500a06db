"""What a file's columns seem to be, by their names and values. `init` and the checks on a sample both ask."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recalibrax.app.files.table import FileTable
from recalibrax.host.base.doubts import words
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.labels import clean

_TIME_WORD = re.compile(
    r"time|follow|\b(fu|fup|tte|tt[a-z]|t|aval|duration|dur|days?|weeks?|months?|years|yrs|pyears|pyrs|mos|stop|tstop"
    r"|exit|surv|survival|os|pfs|dfs|rfs|efs|los|lenfol|temps|duree|zeit|dauer|tiempo|jours|mois|tage|monate|jahre)\b"
)
# Measured at baseline, whatever unit of time their name may hold.
_BASELINE = re.compile(
    r"\b(age|old|birth|born|dob|pack|packs|smok\w*|educ\w*|school\w*|gestation\w*|prothrombin|protime|per|bmi|weights?"
    r"|height|score|risk|prob\w*|pred\w*|lp|size|nodes|dose|income|site|centre|center|hospital|cluster|index|row|id)\b"
)
_DATE_WORD = re.compile(r"\b(date|dt|datum|fecha)\b")
_ENTRY = re.compile(
    r"(delayed |late |study )?(entry|enter|start|tstart|t0|time0|t in|(left )?trunc\w*)"
    r"( (time|days?|weeks?|months?|years|yrs))?|(time|t|days|months|years) (at |of |to )?(entry|enter|start|in|0)"
    r"|(entry|start)time"
)
_ENTRY_AGE = re.compile(r"(entry|start|enter) age|age (at )?(entry|start|enter|in)")
_IMPUTATION = re.compile(r"(imp|imputation|imputed|mi|impute)( ?(id|no|nr|num|number|index|set|dataset|m))?|mj")
_SUBJECT = re.compile(
    r"(mi |study |record )?id|(patient|pat|pt|subject|subj|usubj|person|participant|case|p|e) ?(id|no|nr|num|number)"
    r"|patient|subject|person|participant|mrn"
)
_SAMPLE = 1000
_FEWEST_TIMES = 10  # distinct values, for a column whose name says nothing


@dataclass(frozen=True, eq=False)
class ColumnRoles:
    """Each answer is among `names`, the columns whose part is still open."""

    table: FileTable
    names: list[str]

    @classmethod
    def of(cls, table: FileTable, settled: Iterable[str] = ()) -> "ColumnRoles":
        taken = {position for name in settled for position in table.matching(name)}
        names = [clean(name) for position, name in enumerate(table.names) if position not in taken]
        return cls(table, [name for name in names if name and len(table.matching(name)) == 1])

    def numbers(self, name: str) -> np.ndarray | None:
        """With NaN where missing, or None for a column that is not numbers."""
        try:
            values = self.table.numbers(name) if self._head.holds_numbers(name) else None
        except InputError:
            return None
        return None if values is None or np.isnan(values).all() else values

    def dates(self) -> list[str]:
        """Dates that could start or end follow-up, and durations."""
        open_names = [name for name in self.names if not _BASELINE.search(words(name))]
        return [name for name in open_names if _DATE_WORD.search(words(name)) or self._head.holds_dates(name)]

    def named_times(self) -> list[str]:
        """Columns that are named as a length of time, and could be one."""
        return [name for name in self.names if _TIME_WORD.search(words(name)) and self._is_named_time(name)]

    def possible_times(self, horizon: float | None) -> list[str]:
        """Also those that only look like follow-up: spread from near 0, and on both sides of the horizon."""
        named = self.named_times()
        return named + [name for name in self.names if name not in named and self._is_shaped_as_time(name, horizon)]

    def entries(self, time: str) -> list[str]:
        """Columns that say when, after time 0, each subject came under observation."""
        patterns = [_ENTRY, *([_ENTRY_AGE] if "age" in words(time).split() else [])]
        named = [name for name in self.names if any(pattern.fullmatch(words(name)) for pattern in patterns)]
        return [name for name in named if name != time and self._precedes(name, time)]

    def imputations(self) -> list[str]:
        """Columns that number stacked copies of one cohort."""
        return [name for name in self.names if _IMPUTATION.fullmatch(words(name)) and self._numbers_copies(name)]

    def repeated_ids(self) -> list[str]:
        """Columns that are named as a subject's id, and repeat one."""
        return [name for name in self.names if _SUBJECT.fullmatch(words(name)) and self._repeats_an_id(name)]

    @cached_property
    def _head(self) -> FileTable:
        """Rows from all through the file, which are enough to tell the kind of a column."""
        return self.table.rows(np.arange(len(self.table)) % (len(self.table) // _SAMPLE + 1) == 0)

    def _lengths(self, name: str) -> np.ndarray | None:
        """The sampled values, if they could be lengths of time. A few negative ones may be codes or slips."""
        if _BASELINE.search(words(name)) or _SUBJECT.fullmatch(words(name)):
            return None
        values = ColumnRoles(self._head, []).numbers(name)
        if values is None:
            return None
        values = values[~np.isnan(values)]
        return values[values >= 0] if (values >= 0).mean() >= 0.9 else None

    def _is_named_time(self, name: str) -> bool:
        values = self._lengths(name)
        if values is None:
            return False
        codes = len(np.unique(values)) <= 3 and values.max() <= 2 and not (values % 1).any()
        return not codes or words(name) == "time"

    def _is_shaped_as_time(self, name: str, horizon: float | None) -> bool:
        values = self._lengths(name)
        if values is None or values.max() <= 1 or len(np.unique(values)) < _FEWEST_TIMES:
            return False
        numbers_rows = len(values) > 2 and len(np.unique(np.diff(values))) == 1
        reaches = horizon is None or values.min() < horizon <= values.max()
        return bool(reaches and not numbers_rows and values.min() < np.median(values) / 4)

    def _precedes(self, name: str, time: str) -> bool:
        entry, exit = self.numbers(name), self.numbers(time)
        return entry is not None and exit is not None and bool((entry > 0).any() and (entry > exit).mean() < 0.05)

    def _numbers_copies(self, name: str) -> bool:
        values = self.numbers(name)
        if values is None:
            return False
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        copies = counts[levels != 0]  # 0 is the data before imputation
        made_by_a_program = name[0] in "._" or "imputation" in words(name)
        flag = set(levels) <= {0, 1}
        return not flag and len(copies) > 1 and (made_by_a_program or len(set(copies)) == 1)

    def _repeats_an_id(self, name: str) -> bool:
        ids = self.table.cells[self.table.position(name)][~self.table.missing(name)]
        return 2 < ids.nunique() < len(ids)  # two values are a flag, such as case or control
