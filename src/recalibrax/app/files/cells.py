"""What the text in a cell means: a number, a label, or nothing."""

import re
import unicodedata

import pandas as pd

from recalibrax.host.columns import Label, as_label

TEXT = "string[pyarrow]"
MISSING = ("NA", "N/A", "#N/A", "NaN", "NULL", ".")
NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)? ?%?"
# A number that can be written back as it came: no leading zero, and no more digits than a float holds.
PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def clean(value: object) -> str:
    """Without stray spaces, and with one spelling for each accented letter."""
    return "" if value is None else " ".join(unicodedata.normalize("NFC", str(value)).replace("\0", "").split())


def as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(TEXT).fillna("").str.strip()


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None


def to_label(value: object) -> Label:
    """1, 1.0 and "1.0" are one label, as are True and "TRUE". "007" stays text."""
    text = clean(value)
    if re.fullmatch(PLAIN_NUMBER, number := text.replace(",", ".")) and not re.fullmatch(r"-?\d+,\d{3}", text):
        return as_label(float(number))
    return {"true": True, "false": False}.get(text.casefold(), text)


def folded(label: Label) -> Label:
    """What two spellings of one name have in common."""
    if not isinstance(label, str):
        return label
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", label).casefold()).strip().rstrip(".")


def decimal_marks(text: pd.Series) -> set[str]:
    """The marks that some cell proves to be decimal. 1,234 and 1.234 prove nothing."""
    telling = text[text.str.fullmatch(NUMBER) & ~text.str.fullmatch(_THOUSANDS)]
    return {mark for mark in ".," if telling.str.contains(mark, regex=False).any()}
