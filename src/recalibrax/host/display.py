"""Printing results, in terminals and in notebooks."""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence

from recalibrax.host.errors import Note

WIDTH = 100


class Readable:
    """A result that prints as its summary."""

    def summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"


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
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1e4 else f"{value:.2g}"


def span(lower: float, upper: float) -> str:
    return "n/a" if math.isnan(lower) and math.isnan(upper) else f"{number(lower)} to {number(upper)}"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {number(value)}"
