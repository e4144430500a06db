"""Printing results, in terminals and in notebooks."""

import html
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from recalibrax.host.base.errors import Note, listing

WIDTH = 100


class Tabular(Protocol):
    def rows(self) -> list[dict[str, Any]]: ...

    def summary(self) -> str: ...


Result = TypeVar("Result", bound=Tabular)


class Readable:
    """A result that prints as its summary."""

    def summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"


class ByLabel(Readable, Mapping[Any, Result]):
    """Results of one kind, under the labels of their categories or groups."""

    def __init__(self, results: dict[Any, Result]) -> None:
        self._results = results

    def __getitem__(self, label: Any) -> Result:
        if label not in self._results:
            raise KeyError(f"{label!r} is not one of {listing(self._results)}")
        return self._results[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def rows(self) -> list[dict[str, Any]]:
        """A plain mapping for each estimate, as in `to_frame`."""
        return [row for result in self.values() for row in result.rows()]

    def to_frame(self) -> Any:
        """A tidy pandas frame, with a row for each estimate."""
        return data_frame(self.rows())

    def summary(self) -> str:
        """Each result's summary in turn, which is also how the mapping prints."""
        return "\n\n".join(result.summary() for result in self.values())


def data_frame(data: Any) -> Any:
    import pandas

    return pandas.DataFrame(data)


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is aligned left and the others right."""
    table = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in table
    )


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def note_lines(notes: Iterable[Note]) -> list[str]:
    return [paragraph(f"Note ({note.code}): {note}", "  ") for note in notes]


def number(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if abs(value) >= 1e4:
        return f"{value:.3g}"
    return f"{value:z.4f}" if 0 < abs(value) < 0.001 else f"{value:z.3f}"


def span(lower: float, upper: float) -> str:
    return "n/a" if math.isnan(lower) and math.isnan(upper) else f"{number(lower)} to {number(upper)}"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def share(risk: float) -> str:
    """A risk in percent. One near 0 or 1 keeps two digits of its distance from there."""
    if 0.99 < risk < 1:
        return f"{100 * risk:.{min(6, 1 - math.floor(math.log10(100 * (1 - risk))))}f}%"
    return f"{100 * risk:.2g}%" if 0 < risk < 0.01 else f"{risk:.1%}"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {number(value)}"
