"""Telling the header of a text file or a sheet from the titles above it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from recalibrax.app.files.cells import clean, folded, is_number
from recalibrax.app.files.table import FileTable
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError, plural

HEAD = 50  # the header is among this many rows


class FileRow(NamedTuple):
    number: int  # of its first line in a text file, or in its sheet
    cells: Sequence[Any]

    @property
    def is_blank(self) -> bool:
        return not any(cell is not None and str(cell).strip() for cell in self.cells)


def from_header_on(table: FileTable, rows: Iterator[FileRow], wanted: set[Label]) -> list[FileRow]:
    """The header and the first few rows below it. The rest stay in `rows`, which has no blank ones."""
    head = list(islice(rows, HEAD))
    if not head:
        raise InputError(f"{table.path} is empty{f' on the sheet {table.sheet!r}' if table.sheet else ''}.")
    at = _header_among(table, head, wanted)
    if at:
        table.note("title_skipped", f"{plural(at, table.noun)} above the header of {table.path.name} taken as a title.")
    return head[at:]


def _header_among(table: FileTable, head: list[FileRow], wanted: set[Label]) -> int:
    """The first row with the most wanted names, and then the most words."""
    filled = [[text for text in map(clean, row.cells) if text] for row in head]
    words = [{folded(text) for text in row if not is_number(text)} for row in filled]
    at = max(range(len(head)), key=lambda i: (len(words[i] & wanted), 0 if words[i] & wanted else len(words[i])))
    for row, texts in zip(head[:at], filled, strict=False):
        if words[at] & wanted and len(texts) >= len(filled[at]) > 1 and any(map(is_number, texts)):
            raise InputError(
                f"{table.noun.capitalize()} {row.number} of {table.path} looks like data, but is above the header in "
                f"{table.noun} {head[at].number}. Move it below, or remove it."
            )
    return at
