"""The one rule for labels, in Python and in files: which spellings are one label, and which marks are none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from recalibrax.host.base.errors import Note, listing
from recalibrax.host.base.limits import MAX_CATEGORIES

Label = str | int | float | bool

# What programs write for a missing value, and nobody chooses as a label.
MISSING_MARK = "|".join(
    [
        r"\.[A-Za-z_]?",  # Stata and SAS
        r"#\S+[!?]|#[Nn]/[AaDB]|#NV|#GETTING_DATA|###+|Err:[0-9]{3}",  # spreadsheets, in any language
        r"<NA>|NA_[a-z]+_|NaN|nan|NaT",  # R and pandas
        r"\\N|[(<\[](?:null|NULL)[)>\]]",  # databases
        r"\$?(?:sysmis|SYSMIS)",  # SPSS
    ]
)

_BLANK_OR_MARK = re.compile(f"{MISSING_MARK}|")
# No leading zero, and no more digits than a float holds. An exponent has a sign, which a code like 12E3 lacks.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:[.,](?P<fraction>[0-9]*))?(?P<exponent>[eE][+-][0-9]{1,2})?")
_THOUSANDS = re.compile(r"-?[0-9]+,[0-9]{3}")
_FRACTION = re.compile(r"-?[0-9]+[.,][0-9]*[1-9][0-9]*")
_MIXED_CASE_ID = re.compile(r"(?=.*[0-9])(?=.*[a-z][0-9]*[A-Z])[\w-]+")
_GENOTYPE = re.compile(r"([a-z])\1", re.IGNORECASE)  # AA, Aa and aa differ in nothing but case
_TRUTHS = {"true": True, "false": False}


def as_label(value: object) -> Label:
    """A plain Python label that JSON can hold. 1.0 becomes 1."""
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, Label) else str(value)


def as_labels(values: Any) -> tuple[Label, ...]:
    """One label, or any collection of them."""
    many = hasattr(values, "__iter__") and not isinstance(values, str | bytes)
    return tuple(map(as_label, values if many else [values]))


def clean(value: object) -> str:
    """Without stray spaces, and with one spelling for each accented letter."""
    return "" if value is None else " ".join(unicodedata.normalize("NFC", str(value)).replace("\0", "").split())


def is_missing_mark(label: Label) -> bool:
    """Whether the label is blank, or is some program's mark for a missing value."""
    return isinstance(label, str) and _BLANK_OR_MARK.fullmatch(label.strip()) is not None


def to_label(value: object) -> Label:
    """The number or truth value that `value` spells, or else its text. A code that a number would alter stays text.

    >>> [to_label(text) for text in ("1.0", "TRUE", "410.1", "410.10", "007", "12E3")]
    [1, True, 410.1, '410.10', '007', '12E3']
    """
    text = clean(value)
    parts = _NUMBER.fullmatch(text.replace("\u2212", "-"))
    if parts is None or _THOUSANDS.fullmatch(text):
        return _TRUTHS.get(text.lower(), text)
    written = parts[0].replace(",", ".")
    number = as_label(float(written))
    if Decimal(repr(number)) != Decimal(written):
        return text
    padded = isinstance(number, float) and not parts["exponent"] and parts["fraction"].endswith("0")
    return text if padded else number


def to_code(value: object) -> Label:
    """As `to_label`, but "410.0" stays text too, since it may be another code than 410."""
    label = to_label(value)
    text = clean(value)
    return text if isinstance(label, int) and re.search("[.,]", text) else label


def folded(label: Label) -> Label:
    """What two spellings of one name have in common."""
    if not isinstance(label, str):
        return label
    return " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split()).rstrip(".")


def meaning(value: object) -> Label:
    """Equal for every spelling of one label.

    >>> meaning(1) == meaning("1.0") and meaning("CV_death ") == meaning("cv death")
    True
    """
    return _without_case(to_label(value))


def spelt_as(label: Label, known: Iterable[Label]) -> Label:
    """The `known` spelling of `label`, or `label` itself if there is none or more than one."""
    known = list(known)
    same = [other for other in known if other == label] or [other for other in known if clean(other) == clean(label)]
    same = same or [other for other in known if meaning(other) == meaning(label)]
    return same[0] if len(set(same)) == 1 else label


class Unified(NamedTuple):
    labels: list[Label]  # one for each spelling
    merged: list[Label]  # the spellings that gave way to another

    def notes(self, column: str) -> list[Note]:
        message = f"In {column}, labels that differ only in letter case or spacing were taken as one"
        return [Note("merged_labels", f"{message}: see {listing(self.merged, 5)}.")] if self.merged else []


def unify(
    spellings: Sequence[Label],
    counts: np.ndarray,
    known: Iterable[Label] = (),
    *,
    typed: bool = True,
    fold: bool = True,
) -> Unified:
    """The label for each of a column's distinct `spellings`, which occur `counts` times.

    Spellings of one label become the `known` one, or else the commonest. `typed` values keep their type, whereas a
    file's text becomes the number that it spells. Without `fold`, letter case matters, as it does in ids.

    >>> unify(["Death", "death ", "1", 1], np.array([1, 5, 2, 2])).labels
    ['death', 'death', 1, 1]
    """
    known = list(known)
    values = _values(spellings)
    fold = fold and not _holds_mixed_case_ids(values)
    keys = [_without_case(value) for value in values] if fold else values
    if not known and len(set(keys)) == len(keys):
        return Unified(list(spellings) if typed else values, [])

    sharing = Counter(keys)
    chosen: dict[Label, Label] = {}
    for i in np.argsort(counts, kind="stable").tolist():  # the commonest comes last, and stays
        chosen[keys[i]] = spellings[i] if typed and sharing[keys[i]] == 1 else values[i]
    texts = [clean(spelling) for spelling in spellings]
    key_of = dict(zip(texts, keys, strict=True))
    for label in known:
        chosen[key_of.get(clean(label), meaning(label) if fold else to_label(label))] = label
    # Two known labels stay two, however alike they are.
    verbatim = {clean(label): label for label in known}
    labels = [verbatim.get(text, chosen[key]) for text, key in zip(texts, keys, strict=True)]

    variants = Counter(label for label, _ in set(zip(labels, values, strict=True)))
    merged = {value for value, label in zip(values, labels, strict=True) if variants[label] > 1 and value != label}
    return Unified(labels, sorted(merged, key=str))


def _values(spellings: Sequence[Label]) -> list[Label]:
    """1 and 1.0 are one number, except among codes such as 410.1, where 410.0 and 410.00 are two codes."""
    values = [to_label(spelling) for spelling in spellings]
    if len(set(values)) == len(values) or not any(_FRACTION.fullmatch(str(value)) for value in values):
        return values
    sharing = Counter(values)
    return [to_code(text) if sharing[value] > 1 else value for text, value in zip(spellings, values, strict=True)]


def _without_case(label: Label) -> Label:
    return label if isinstance(label, str) and _GENOTYPE.fullmatch(label) else folded(label)


def _holds_mixed_case_ids(values: Sequence[Label]) -> bool:
    """Generated ids such as 7aQx, among which 7AqX is someone else."""
    return len(values) > MAX_CATEGORIES and any(_MIXED_CASE_ID.fullmatch(str(value)) for value in values[:1000])
