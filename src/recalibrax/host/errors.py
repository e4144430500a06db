"""Errors, warnings and notes, and the wording that they share."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np


class InputError(ValueError):
    """The input cannot be used. The message names the argument, the rows and the remedy."""


class NotEstimableError(ValueError):
    """The input is valid, but the estimate does not exist for it."""


class ExtrapolationWarning(UserWarning):
    """New predictions lie far outside those that the update was fitted on."""


class UnreliableIntervalWarning(UserWarning):
    """Too many bootstrap replicates failed for an interval to be given."""


@dataclass(frozen=True)
class Note:
    """Something to know about a result: a stable `code`, and a sentence that says what to do."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


def listing(items: Iterable[object], most: int = 12) -> str:
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class RowsError(InputError):
    """An input error about particular rows. A reader of files can word the place as lines instead."""

    def __init__(self, template: str, rows: np.ndarray) -> None:
        super().__init__(template, rows)
        self.template, self.rows = template, rows

    def reworded(self, noun: str, numbers: np.ndarray, aside: str = "") -> str:
        shown = ", ".join(map(str, numbers[:5])) + (f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else "")
        return self.template.replace("<rows>", f"{noun}{'s' if len(numbers) > 1 else ''} {shown}{aside}")

    def __str__(self) -> str:
        return self.reworded("row", self.rows, " (counting from 0)")


def refuse_rows(bad: np.ndarray, template: str) -> None:
    """Raise if any row is `bad`; `<rows>` in the template stands for their positions."""
    if bad.any():
        raise RowsError(template, np.flatnonzero(bad))


def suggestion(wrong: object, options: Iterable[object]) -> str:
    """ " Did you mean ...?", or nothing when no option is close."""
    by_text = {str(option).casefold(): option for option in options}
    close = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1)
    return f" Did you mean {by_text[close[0]]!r}?" if close else ""


def check_choice(name: str, value: object, options: Iterable[object]) -> None:
    options = list(options)
    if np.ndim(value) != 0 or value not in options:  # type: ignore[arg-type]
        raise InputError(f"`{name}` must be one of {listing(options, 30)}, not {value!r}.{suggestion(value, options)}")


def check_between(name: str, value: object, low: float, high: float, hint: str = "") -> float:
    """`value` as a float strictly between the bounds."""
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        bounds = f"a finite number above {low:g}" if high == np.inf else f"a number between {low:g} and {high:g}"
        raise InputError(f"`{name}` must be {bounds}{hint}, not {value!r}.")
    return float(value)


def check_level(level: object) -> float:
    return check_between("level", level, 0, 1, ", such as 0.95")


def check_count(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"`{name}` must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)
