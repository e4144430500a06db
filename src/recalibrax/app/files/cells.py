"""What the text in a cell means: a number, a label, or nothing."""

import re

import pandas as pd

from recalibrax.host.base.labels import clean, folded, to_label

__all__ = [
    "MISSING",
    "NUMBER",
    "PLAIN_NUMBER",
    "TEXT",
    "as_text",
    "clean",
    "decimal_marks",
    "folded",
    "is_number",
    "to_label",
]

TEXT = "string[pyarrow]"
MISSING = ("NA", "N/A", "#N/A", "NaN", "NULL", ".")
NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)? ?%?"
# A number that can be written back as it came: no leading zero, and no more digits than a float holds.
PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def as_text(cells: pd.Series) -> pd.Series:
    try:
        text = cells.astype(TEXT)
    except (ValueError, TypeError, NotImplementedError):  # bytes, lists and the like
        text = cells.astype(object).map(repr, na_action="ignore").astype(TEXT)
    return text.fillna("").str.strip()


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None


def decimal_marks(text: pd.Series) -> set[str]:
    """The marks that some cell proves to be decimal. 1,234 and 1.234 prove nothing."""
    telling = text[text.str.fullmatch(NUMBER) & ~text.str.fullmatch(_THOUSANDS)]
    return {mark for mark in ".," if telling.str.contains(mark, regex=False).any()}
