"""Errors, warnings and notes, and the wording that they share."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.terms import terms_in, worded


class ExplainedError(ValueError):
    """An error whose `template` marks the `terms` that another interface can put in its own words."""

    def __init__(self, template: str) -> None:
        super().__init__(worded(template))
        self.template = template

    @property
    def argument(self) -> str | None:
        """The argument that the error is about, such as "floor"; None if it names none."""
        return next((term.name for term in terms_in(self.template) if term.kind != "feature"), None)


class InputError(ExplainedError):
    """The input cannot be used. The message names the argument, the rows and the remedy."""


class NotEstimableError(ExplainedError):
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "_template", self.message)  # not a field, so it is not saved
        object.__setattr__(self, "message", worded(self.message))

    @property
    def template(self) -> str:
        """The message with its `terms` still marked."""
        return vars(self).get("_template", self.message)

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
        self.unplaced = template
        self.rows = rows
        super().__init__(self.reworded("row", rows, " (counting from 0)"))

    def __reduce__(self) -> tuple[type, tuple[str, np.ndarray]]:
        return type(self), (self.unplaced, self.rows)

    def reworded(self, noun: str, numbers: np.ndarray, aside: str = "") -> str:
        """The template, with the rows named by these `numbers`."""
        shown = ", ".join(map(str, numbers[:5])) + (f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else "")
        return self.unplaced.replace("<rows>", f"{noun}{'s' if len(numbers) > 1 else ''} {shown}{aside}")


def refuse_rows(bad: np.ndarray, template: str) -> None:
    """Raise if any row is `bad`; `<rows>` in the template stands for their positions."""
    if bad.any():
        raise RowsError(template, np.flatnonzero(bad))


def suggestion(wrong: object, options: Iterable[object]) -> str:
    """ " Did you mean ...?", or nothing when no option is close."""
    by_text = {str(option).casefold(): option for option in options}
    close = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1)
    return f" Did you mean {by_text[close[0]]!r}?" if close else ""
