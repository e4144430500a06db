"""Errors, warnings and notes, and the wording that they share."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.terms import terms_in, worded

_MOST_ROWS_NAMED = 5


class ExplainedError(ValueError):
    """An error whose `template` marks the `terms` that another interface can put in its own words."""

    def __init__(self, template: str) -> None:
        super().__init__(worded(template))
        self.template = template

    @property
    def argument(self) -> str | None:
        """The argument that the error is about, such as "floor"; None if it names none."""
        return next((term.name for term in terms_in(self.template) if term.kind in ("argument", "setting")), None)


class InputError(ExplainedError):
    """The input cannot be used. The message names the argument, the rows and the remedy. It is a `ValueError`.

    Attributes:
        argument: The name of the argument that it is about, or None if it names none.

    Example:
        >>> import recalibrax as rx
        >>> try:
        ...     rx.first_transition([1, -2], [1, 0], horizon=1)
        ... except rx.InputError as error:
        ...     print(error.argument, "|", error)
        time | `time` is negative in row 1 (counting from 0). Count time from the moment of prediction.
    """


class NotEstimableError(ExplainedError):
    """The input is valid, but the estimate does not exist for it. It is a `ValueError`.

    A category with no events is one cause, and predictions that separate the outcomes perfectly are another. The
    message says which it is, and what can be estimated instead. A simulation should catch this error and count it.

    Example:
        >>> import recalibrax as rx
        >>> try:
        ...     rx.recalibrate([0.1] * 100 + [0.3] * 100, [0] * 100 + [1] * 100)
        ... except rx.NotEstimableError as error:
        ...     print("separated" in str(error))
        True
    """


class ExtrapolationWarning(UserWarning):
    """New predictions lie far outside those that the update was fitted on. They are updated all the same.

    Far means that a log-ratio is beyond the fitted range by a quarter of its width, and by at least 0.5.

    Attributes:
        rows: The positions of those predictions, counting from 0.

    Example:
        >>> import warnings
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> with warnings.catch_warnings(record=True, action="always", category=ExtrapolationWarning) as caught:
        ...     updated = rx.recalibrate(risk, died).predict([0.2, 0.9])
        >>> [int(row) for row in caught[-1].message.rows]
        [1]
    """

    def __init__(self, message: str, rows: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.rows = rows

    @classmethod
    def about(cls, rows: Sequence[int], first: str | None = None) -> "ExtrapolationWarning":
        """The warning for these `rows`. `first` says where the first one is, for a reader who counts otherwise."""
        first = first or f"row {rows[0]}, counting from 0"
        message = (
            f"The log-ratios of {plural(len(rows), 'row')} (the first is {first}) lie far outside those that the "
            "update was fitted on. Their updated risks are an extrapolation."
        )
        return cls(message, rows)


class UnreliableIntervalWarning(UserWarning):
    """Too many bootstrap replicates failed for an interval to be given, so its ends are NaN.

    The bootstrap's `notes` and `failures` say why they failed.

    Example:
        To stop a program where it would otherwise go on with NaN:

        >>> import warnings
        >>> warnings.simplefilter("error", UnreliableIntervalWarning)
    """


@dataclass(frozen=True)
class Note:
    """Something to know about a result, which did not stop it. Results list theirs in `notes`, and print them last.

    Attributes:
        code: A stable name for the kind of note, such as "few_events". Programs should test this.
        message: Sentences that say what was found and what to do. Their wording may change.

    Example:
        >>> import recalibrax as rx
        >>> outcome = rx.observed([0, 1, 1, 0], sampling_weights=[1, 1, 0, 0])
        >>> outcome.notes
        (Note(code='left_out', message='2 rows of sampling weight 0 are left out.'),)
    """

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
    """The first few items as Python writes them, and how many more there are."""
    shown = [repr(item) for item in items]
    return _and_more(shown[:most], len(shown))


def _and_more(shown: Sequence[str], total: int) -> str:
    text = ", ".join(shown)
    return f"{text} and {total - len(shown):,} more" if total > len(shown) else text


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
        shown = _and_more([str(number) for number in numbers[:_MOST_ROWS_NAMED]], len(numbers))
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
