"""A file's table: columns by name, as numbers or labels, with errors that name the line."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from recalibrax.app.files.cells import MISSING, NUMBER, TEXT, as_text, clean, decimal_marks, folded, to_label
from recalibrax.host.columns import Label
from recalibrax.host.errors import InputError, Note, RowsError, listing, refuse_rows, suggestion

_SAMPLE = 1000


class TextFormat(NamedTuple):
    """How a text file was written, so that another can be written the same way."""

    encoding: str = "utf-8"
    delimiter: str = ","
    newline: str = "\n"


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` holds the values as they were saved, by column position, indexed by their line or row in the file."""

    path: Path
    names: tuple[str, ...]
    cells: pd.DataFrame
    sha256: str = ""
    header_line: int | None = None
    text_format: TextFormat | None = None
    sheet: str | None = None
    value_labels: Mapping[int, Mapping[Label, str]] = field(default_factory=dict)  # Stata's, by column
    variable_labels: Mapping[str, str] = field(default_factory=dict)
    stored: object = None  # what a reader keeps so that the file can be written again as it was
    na: Sequence[str] = MISSING
    notes: list[Note] = field(default_factory=list)  # what reading had to assume

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def noun(self) -> str:
        return "line" if self.text_format else "row"

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that the file's numbers agree on, if they show one."""
        sample = self.cells.head(_SAMPLE)
        marks = set().union(*(decimal_marks(as_text(sample[i])) for i in sample if sample[i].dtype.kind in "OU"))
        return marks.pop() if len(marks) == 1 else None

    def matching(self, name: str) -> list[int]:
        """The columns of that very name, or else of that name but for letter case and spacing."""
        exact = [i for i, own in enumerate(self.names) if own == name]
        return exact or [i for i, own in enumerate(self.names) if folded(clean(own)) == folded(name)]

    def position(self, name: str) -> int:
        found, names = self.matching(name), [clean(own) for own in self.names if clean(own)]
        if not found:
            header = f" (in {self.noun} {self.header_line})" if self.header_line else ""
            raise InputError(
                f"{self.path} has no column {name!r}.{suggestion(name, names)} "
                f"Its columns{header} are {listing(names, 30)}."
            )
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def rows(self, keep: np.ndarray) -> "Table":
        return self if keep.all() else replace(self, cells=self.cells[keep])

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Errors about rows of this table name their place in the file."""
        try:
            yield
        except RowsError as error:
            lines = self.cells.index.to_numpy()[error.rows]
            raise InputError(error.reworded(self.noun, lines, f" of {self.path}")) from None

    def missing(self, name: str) -> np.ndarray:
        cells = self.cells[self.position(name)]
        if cells.dtype.kind in "biuf":
            return np.isnan(cells.to_numpy(np.float64, na_value=np.nan))
        return as_text(cells).str.lower().isin(["", *map(str.lower, self.na)]).to_numpy(bool)

    def require(self, names: Iterable[str], remedy: str = "Fill in the values.") -> None:
        for name in names:
            missing = self.missing(name)
            shown = as_text(self.cells[self.position(name)].iloc[[missing.argmax()]]).iloc[0]
            written = f", written {shown!r}," if shown else ""
            self._refuse(missing, f"Column {name!r} has a missing value{written} in <rows>. {remedy}")

    def holds_numbers(self, name: str) -> bool:
        """Whether the column is meant as numbers, so that a stray word in it is an error and not a category."""
        position = self.position(name)
        cells = self.cells[position][~self.missing(name)].head(_SAMPLE)
        if position in self.value_labels or str(cells.dtype).startswith("dictionary"):
            return False
        return bool(len(cells) and as_text(cells).str.fullmatch(NUMBER).mean() >= 0.5)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where missing. Float32 stays float32, so that its rounding can be allowed for."""
        cells = self.cells[self.position(name)]
        if cells.dtype.kind in "biuf":
            single = cells.dtype.kind == "f" and cells.dtype.itemsize == 4
            return cells.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
        text = as_text(cells).mask(self.missing(name), "")
        if not (text.str.fullmatch(NUMBER) | (text == "")).all():
            text = text.map(lambda cell: unicodedata.normalize("NFKC", cell).replace("\u2212", "-")).astype(TEXT)
            remedy = "Write plain numbers, with no units, thousands separators or totals; for dates, the time elapsed."
            self._refuse_text(name, text, ~text.str.fullmatch(NUMBER) & (text != ""), f"is not a number. {remedy}")
        text = self._with_decimal_point(name, text)
        values = text.str.rstrip(" %").mask(text == "").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        return np.where(text.str.endswith("%").to_numpy(bool), values / 100, values)

    def labels(self, name: str, known: Iterable[Label] = (), *, fold: bool = True) -> np.ndarray:
        """Spellings that differ only in case or spacing become the `known` one, or else the commonest."""
        position, known = self.position(name), list(known)
        codes, texts = pd.factorize(as_text(self.cells[position]))
        levels = self._named(position, [to_label(text) for text in texts], known)
        if fold:
            by_rarity = np.argsort(np.bincount(codes), kind="stable")
            chosen = {folded(label): label for label in [*(levels[i] for i in by_rarity), *known]}
            if len({folded(level) for level in levels}) < len(set(levels)):
                changed = sorted({str(level) for level in levels if chosen[folded(level)] != level})
                message = f"In column {name!r}, labels that differ only in letter case or spacing were taken as one"
                self.note("merged_labels", f"{message}: see {listing(changed, 5)}.")
            levels = [chosen[folded(level)] for level in levels]
        return np.array(levels, object)[codes]

    def note(self, code: str, message: str) -> None:
        if (note := Note(code, message)) not in self.notes:
            self.notes.append(note)

    def _named(self, position: int, levels: list[Label], known: list[Label]) -> list[Label]:
        """Stata's value labels in place of its codes, unless the caller speaks in codes."""
        names = self.value_labels.get(position, {})
        by_name = not known or {folded(name) for name in names.values()} & (set(map(folded, known)) - {"none"})
        return [to_label(names.get(level, level)) for level in levels] if names and by_name else levels

    def _with_decimal_point(self, name: str, text: pd.Series) -> pd.Series:
        commas = text.str.contains(",", regex=False)
        if not commas.any() and (self.decimal != "," or decimal_marks(text)):
            return text
        marks = decimal_marks(text) or {self.decimal or "."}
        doubtful = text.str.contains(".", regex=False) if marks == {","} else commas
        problem = "is ambiguous: its mark may be decimal or may separate thousands"
        self._refuse_text(name, text, doubtful, f"{problem}. Use one decimal mark, and no thousands separators.")
        return text.str.replace(",", ".", regex=False)

    def _refuse_text(self, name: str, text: pd.Series, bad: pd.Series, problem: str) -> None:
        if bad.any():
            self._refuse(bad.to_numpy(bool), f"In column {name!r}, <rows>, {text[bad].iloc[0]!r:.40} {problem}")

    def _refuse(self, bad: np.ndarray, template: str) -> None:
        with self.naming_lines():
            refuse_rows(bad, template)
