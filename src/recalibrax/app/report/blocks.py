"""What a report is made of. The page and the terminal show the same blocks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from recalibrax.app.report.pictures import Picture
from recalibrax.host.base.display import paragraph, text_table


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    marked: int | None = None  # a row to draw the eye to
    stacked: bool = False  # on the page, each interval goes under its estimate, so that many columns fit


class EquationBlock(NamedTuple):
    lines: Sequence[str]
    caption: str = ""


class Items(NamedTuple):
    """Sentences, each under a short label."""

    pairs: Sequence[tuple[str, str]]


class Beside(NamedTuple):
    """A table next to its picture, under a heading if it has one."""

    blocks: Sequence[Grid | Picture]
    title: str = ""
    lead: str = ""


Block = str | Grid | Picture | EquationBlock | Items | Beside


class ReportSection(NamedTuple):
    title: str
    blocks: Sequence[Block]
    printed: bool = True  # in the terminal too


def grid_of(columns: Mapping[str, Sequence[str]], caption: str = "") -> Grid:
    """From the cells under each heading."""
    return Grid(list(columns), list(zip(*columns.values(), strict=True)), caption)


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(text for block in blocks if (text := _text(block)))


def _text(block: Block) -> str:
    match block:
        case str():
            return paragraph(block)
        case Grid():
            return text_table(block.header, block.rows)
        case EquationBlock():
            return "\n".join(f"  {line}" for line in block.lines)
        case Items():
            return "\n".join(paragraph(f"{label}: {text}", "  ") for label, text in block.pairs)
        case Beside():
            return f"{block.title}\n{as_text(block.blocks)}".lstrip("\n")
    return ""
