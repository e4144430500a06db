"""The cohorts that ship with the package."""

from pathlib import Path

import pandas as pd

from recalibrax.host.base.checks import check_choice

FOLDER = Path(__file__).parents[1] / "data"


def mgus2() -> pd.DataFrame:
    """748 people with monoclonal gammopathy: months to progression or death, and the risks of each by 120 months."""
    return pd.read_csv(FOLDER / "mgus2.csv")


def gbsg() -> pd.DataFrame:
    """686 women with breast cancer: days to recurrence or death, and its risk by 1,826 days."""
    return pd.read_csv(FOLDER / "gbsg.csv")


def colon(landmark: int = 0) -> pd.DataFrame:
    """People with colon cancer who are event-free at the landmark (day 0 or 365), and the chance of each state at
    day 1,826.
    """
    check_choice("landmark", landmark, (0, 365))
    return pd.read_csv(FOLDER / ("colon_day365.csv" if landmark else "colon.csv"))


def colon_history() -> pd.DataFrame:
    """The states that the people in `colon` entered, and when."""
    return pd.read_csv(FOLDER / "colon_history.csv")
