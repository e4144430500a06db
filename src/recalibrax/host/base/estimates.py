"""An estimate with its interval, and a test with its p-value."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from recalibrax.host.base.display import number, p_value, span


class Estimate(NamedTuple):
    """A value with its standard error and interval: floats, or arrays of one shape."""

    value: Any
    se: Any
    lower: Any
    upper: Any

    def __str__(self) -> str:
        return repr(self) if np.ndim(self.value) else f"{number(self.value)} ({span(self.lower, self.upper)})"

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple.__getitem__(self, key)


@dataclass(frozen=True)
class Test:
    """A test of a null hypothesis. The statistic is on the chi-squared scale."""

    __test__ = False  # not a test case, whatever pytest makes of the name

    method: str
    statistic: float
    df: int
    p_value: float

    def __str__(self) -> str:
        return f"{self.method} statistic {self.statistic:.2f} on {self.df} df, {p_value(self.p_value)}"


def chi_squared_test(method: str, statistic: float, df: int) -> Test:
    return Test(method, float(statistic), df, float(special.chdtrc(df, statistic)))
