"""The cohorts that ship with the package."""

from pathlib import Path

import pandas as pd

from recalibrax.host.base.checks import check_choice

FOLDER = Path(__file__).parents[1] / "data"


def mgus2() -> pd.DataFrame:
    """748 people with monoclonal gammopathy, at risk of progression and of death (Kyle et al. 2002).

    The predictions come from cause-specific Cox models, fitted to the other subjects of R's `survival::mgus2`.

    Returns:
        A frame with a row for each subject: `id`; `time` in months; `event`, which is "progression", "death" or
        "censored"; `age`, `sex`, `hgb` and `mspike`; and the risks by 120 months, `p_none`, `p_progression` and
        `p_death`.

    Example:
        >>> mgus2().shape
        (748, 10)
    """
    return pd.read_csv(FOLDER / "mgus2.csv")


def gbsg() -> pd.DataFrame:
    """686 women with breast cancer, at risk of recurrence or death (Royston and Altman 2013).

    The predictions come from a Cox model fitted to another cohort, Rotterdam's, so this is an external validation.

    Returns:
        A frame with a row for each subject: `id`; `time` in days; `event`, which is "recurrence_or_death" or
        "censored"; `age`, `meno`, `size`, `grade3`, `nodes`, `pgr` and `hormon`; and the risks by 1,826 days, `p_none`
        and `p_recurrence_or_death`.

    Example:
        >>> sorted(set(gbsg()["event"]))
        ['censored', 'recurrence_or_death']
    """
    return pd.read_csv(FOLDER / "gbsg.csv")


def colon(landmark: int = 0) -> pd.DataFrame:
    """People with colon cancer who are event-free at a landmark (Moertel et al. 1990).

    The predictions come from an illness-death Cox model, fitted to the other subjects of R's `survival::colon`. The
    outcomes are in `colon_history`.

    Args:
        landmark: The day of the prediction, 0 or 365.

    Returns:
        A frame with a row for each subject: `id`; `rx` (the treatment), `age`, `sex`, `obstruct`, `extent` and
        `node4`; and the chance of each state at day 1,826, `p_event_free`, `p_recurrence` and `p_death`.

    Example:
        >>> len(colon(landmark=365))
        377
    """
    check_choice("landmark", landmark, (0, 365))
    return pd.read_csv(FOLDER / ("colon_day365.csv" if landmark else "colon.csv"))


def colon_history() -> pd.DataFrame:
    """The states that the people in `colon` entered, and when.

    Returns:
        A frame in the layout of `History`: `id`, `time` in days, and `state`, which is "event_free", "recurrence",
        "death" or "censored".

    Example:
        >>> import recalibrax as rx
        >>> rows = colon_history()
        >>> history = rx.History(rows["id"], rows["time"], rows["state"], absorbing="death")
        >>> len(history.at_risk("event_free", landmark=365))
        377
    """
    return pd.read_csv(FOLDER / "colon_history.csv")
