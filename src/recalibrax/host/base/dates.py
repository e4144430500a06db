"""Dates and durations, however they are held or written, as numbers of days."""

import datetime
import re

import numpy as np

from recalibrax.host.base.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?P<date>(?:1[89]|2[01])\d\d[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
    r"|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    rf"|\d\d?[-/. ]*{_MONTH}[-/., ]*(?:\d\d){{1,2}}|{_MONTH}[. ]+\d\d?[, ]+\d{{4}})"
    r"(?:[T :]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_ORDERS = (
    *("%Y %m %d", "%Y %m", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
)
_SAMPLE = 1000
_DAY = np.timedelta64(1, "D")


def holds_dates(values: np.ndarray) -> bool:
    """Whether the values are dates or durations, or mostly text that spells dates."""
    if values.dtype.kind not in "OUT":
        return values.dtype.kind in "mM"
    sample = values[:_SAMPLE].tolist()
    return 2 * sum(map(_is_date, sample)) > len(sample)


def as_days(column: str, values: np.ndarray) -> np.ndarray:
    """Days since 1970, or a duration's days; NaN where missing. Text is read to the day.

    `column` is the term by which messages name the values.

    >>> as_days("enrolled", np.array(["13/01/1970", "02/01/1970"])).tolist()
    [12.0, 1.0]
    """
    import pandas as pd

    if values.dtype.kind in "mM":
        return (values if values.dtype.kind == "m" else values - np.datetime64(0, "D")) / _DAY
    codes, distinct = pd.factorize(values.astype(object))
    if wrong := [value for value in distinct if not _is_date(value)]:
        raise InputError(f"{column} holds dates, but {wrong[0]!r:.40} is not one. Correct it.")
    if all(isinstance(value, datetime.timedelta) for value in distinct):
        days = pd.to_timedelta(distinct).to_numpy() / _DAY
    elif all(isinstance(value, datetime.date) for value in distinct):
        days = as_days(column, pd.to_datetime(distinct, utc=True).tz_localize(None).to_numpy())
    else:
        days = _days_of_text(column, [str(value).strip() for value in distinct])
    return np.append(days, np.nan)[codes]


def _is_date(value: object) -> bool:
    if isinstance(value, str):
        return _DATE.fullmatch(value.strip()) is not None
    return isinstance(value, datetime.date | datetime.timedelta)


def _days_of_text(column: str, texts: list[str]) -> np.ndarray:
    """By the one order of day, month and year that fits every value."""
    import pandas as pd

    dates = [found["date"] if (found := _DATE.fullmatch(text)) else "" for text in texts]
    spaced = [" ".join(re.findall(r"\d+|[A-Za-z]+", date)) for date in dates]
    readings = [as_days(column, pd.to_datetime(spaced, format=order, errors="coerce").to_numpy()) for order in _ORDERS]
    whole = [days for days in readings if not np.isnan(days).any()]
    remedy = "Write the dates as 2024-01-31."
    if not whole:
        unread = np.isnan(min(readings, key=lambda days: np.isnan(days).sum()))
        raise InputError(f"{column} holds dates, but {texts[unread.argmax()]!r} is not one like the rest. {remedy}")
    if (differs := whole[0] != whole[-1]).any():
        raise InputError(f"In {column}, {texts[differs.argmax()]!r} may have the day or the month first. {remedy}")
    return whole[0]
