"""A file's table: columns by name, as numbers or labels, with errors that name the line."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recalibrax.app.files.cells import MISSING, NUMBER, TEXT, as_text, decimal_marks
from recalibrax.host.base.dates import as_days, holds_dates
from recalibrax.host.base.errors import InputError, Note, RowsError, listing, refuse_rows, suggestion
from recalibrax.host.base.labels import MISSING_MARK, Label, clean, folded, meaning, to_label, unify
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import file_column

_SAMPLE = 1000


class TextFormat(NamedTuple):
    """How a text file was written, so that another can be written the same way."""

    encoding: str = "utf-8"
    delimiter: str = ","
    newline: str = "\n"


@dataclass(frozen=True, eq=False)
class FileTable:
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
        found = self.matching(name)
        if not found:
            names = [clean(own) for own in self.names if clean(own)]
            header = f" (in {self.noun} {self.header_line})" if self.header_line else ""
            raise InputError(
                f"{self.path} has no column {name!r}.{suggestion(name, names)} "
                f"Its columns{header} are {listing(names, 30)}."
            )
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def rows(self, keep: np.ndarray) -> "FileTable":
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
        """Where a cell is blank, is one of `na`, or holds some program's mark for a missing value."""
        position = self.position(name)
        if (values := self._plain_numbers(position)) is not None:
            return np.isnan(values)
        codes, texts = pd.factorize(as_text(self.cells[position]))
        return self._is_missing(pd.Series(texts))[codes]

    def require(self, names: Iterable[str], remedy: str = "Fill in the values.") -> None:
        for name in names:
            missing = self.missing(name)
            shown = as_text(self.cells[self.position(name)].iloc[[missing.argmax()]]).iloc[0]
            written = f", written {shown!r}," if shown else ""
            self._refuse(missing, f"Column {name!r} has a missing value{written} in <rows>. {remedy}")

    def holds_numbers(self, name: str) -> bool:
        """Whether the column is meant as numbers, so that a stray word in it is an error and not a category."""
        position = self.position(name)
        cells = self.cells[position][~self.missing(name)]
        if str(cells.dtype).startswith(("dictionary", "category")):
            return False
        # A label for only some values, such as 90 for "90 or older", does not make codes of the others.
        if position in self.value_labels and cells.isin(list(self.value_labels[position])).all():
            return False
        return bool(len(cells) and as_text(cells.head(_SAMPLE)).str.fullmatch(NUMBER).mean() >= 0.5)

    def holds_dates(self, name: str) -> bool:
        """Whether the column is dates or durations, by its type or by how its text is written."""
        cells = self.cells[self.position(name)]
        if cells.dtype.kind in "biufmM":
            return cells.dtype.kind in "mM"
        return holds_dates(cells[~self.missing(name)].head(_SAMPLE).to_numpy(object))

    def days(self, name: str) -> np.ndarray:
        """Dates as days since 1970, or durations as days. NaN where missing."""
        values = self.cells[self.position(name)].to_numpy(object, copy=True)
        values[self.missing(name)] = None
        return as_days(file_column(name), values)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where missing. Float32 and float16 stay so, in order that their rounding can be allowed for."""
        position = self.position(name)
        if (values := self._plain_numbers(position)) is not None:
            return values.copy()
        cells = self.cells[position]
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
        known = list(known)
        names = self.value_labels.get(self.position(name), {})
        speaks_in_codes = known and not set(map(meaning, names.values())) & (set(map(meaning, known)) - {NONE})
        return self._labels(name, {} if speaks_in_codes else names, known, fold)

    def ids(self, name: str, *, fold: bool = False) -> np.ndarray:
        """Labels that tell subjects or clusters apart. Codes that share a value label each add their code to it."""
        position = self.position(name)
        names = self.value_labels.get(position, {})
        if names:
            codes = {*names, *map(to_label, as_text(self.cells[position]).unique())}
            sharing = Counter(meaning(names.get(code, code)) for code in codes)
            names = {code: text if sharing[meaning(text)] == 1 else f"{text} ({code})" for code, text in names.items()}
        return self._labels(name, names, [], fold)

    def note(self, code: str, message: str) -> None:
        if (note := Note(code, message)) not in self.notes:
            self.notes.append(note)

    def _labels(self, name: str, names: Mapping[Label, str], known: list[Label], fold: bool) -> np.ndarray:
        """`names` are the value labels to put in place of codes."""
        codes, texts = pd.factorize(as_text(self.cells[self.position(name)]))
        if not known and not names and (whole := _whole_numbers(texts)) is not None:
            return whole.astype(object)[codes]
        spellings = [names.get(to_label(text), text) for text in texts] if names else texts.tolist()
        unified = unify(spellings, np.bincount(codes), known, typed=False, fold=fold)
        for note in unified.notes(file_column(name)):
            self.note(note.code, note.template)
        return np.array(unified.labels, object)[codes]

    @cached_property
    def _parsed(self) -> dict[int, np.ndarray | None]:
        return {}

    def _plain_numbers(self, position: int) -> np.ndarray | None:
        """The column's numbers, if reading them takes no judgement. One cast is far quicker than any pattern."""
        if position not in self._parsed:
            cells = self.cells[position]
            values = _typed_numbers(cells) if cells.dtype.kind in "biuf" else self._cast(as_text(cells))
            codes = [label for label in map(to_label, self.na) if not isinstance(label, str)]
            if values is not None and codes:
                values = np.where(np.isin(values, codes), np.nan, values)
            self._parsed[position] = values
        return self._parsed[position]

    def _cast(self, text: pd.Series) -> np.ndarray | None:
        start = text.head(_SAMPLE)
        if self.decimal == "," or _as_floats(start.mask(self._is_missing(start))) is None:
            return None
        # A cast is slow to fail, so where the first rows have gaps, they are all found first.
        values = None if self._is_missing(start).any() else _as_floats(text)
        return _as_floats(text.mask(self._is_missing(text))) if values is None else values

    def _is_missing(self, text: pd.Series) -> np.ndarray:
        listed = text.str.lower().isin(["", *map(str.lower, self.na)])
        return (listed | text.str.fullmatch(f"(?:{MISSING_MARK})")).to_numpy(bool)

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


def _typed_numbers(cells: pd.Series) -> np.ndarray:
    size = cells.dtype.itemsize if cells.dtype.kind == "f" else 8
    return cells.to_numpy(np.dtype(f"f{size}"), na_value=np.nan)


def _as_floats(text: pd.Series) -> np.ndarray | None:
    """None unless every cell is a finite number with a decimal point, or is null."""
    try:
        values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else values


def _whole_numbers(texts: pd.Index) -> np.ndarray | None:
    """A shortcut for a column of ids: its values, if each is a plain integer that `to_label` would make of it."""
    if not texts.str.fullmatch("0|[1-9][0-9]{0,14}").all():
        return None
    return pa.array(texts).cast(pa.int64()).to_numpy(zero_copy_only=False)
