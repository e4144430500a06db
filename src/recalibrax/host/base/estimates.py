"""An estimate with its interval, and a test with its p-value."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from recalibrax.host.base.display import number, p_value, span

_MOST_ROWS = 40
_END_ROWS = 5


class Estimate(NamedTuple):
    """A value with its standard error and interval: floats, or arrays of one shape.

    It displays as the value with its interval in brackets, and unpacks as four parts. NaN, shown as n/a, means that
    a part does not exist for these data; the result's `notes` say why.

    Attributes:
        value: The estimate. For a posterior, the mean.
        se: Its standard error. For a posterior, the standard deviation.
        lower: The lower end of the interval, at the `level` of the result. It need not be symmetric about the value.
        upper: The upper end.

    Example:
        >>> slope = Estimate(0.82, 0.06, 0.7, 0.94)
        >>> slope
        0.820 (0.700 to 0.940)
        >>> value, se, lower, upper = slope
        >>> Estimate(*np.array([[0.82, 1.1], [0.06, 0.1], [0.7, 0.9], [0.94, 1.3]]))
        [0]  0.820 (0.700 to 0.940)
        [1]  1.100 (0.900 to 1.300)
    """

    value: Any
    se: Any
    lower: Any
    upper: Any

    def __repr__(self) -> str:
        if np.ndim(self.value) == 0:
            return _with_interval(self.value, self.lower, self.upper)
        return "\n".join(_rows(*np.broadcast_arrays(self.value, self.lower, self.upper))) or "no estimates"

    def _repr_html_(self) -> str:
        return f"<pre>{self!r}</pre>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would otherwise print a tuple

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple.__getitem__(self, key)


def _with_interval(value: float, lower: float, upper: float) -> str:
    return f"{number(value)} ({span(lower, upper)})"


def _rows(value: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> list[str]:
    """A row for each element, after its index. The middle of a long array is left out."""

    def row(position: int) -> str:
        index = np.unravel_index(position, value.shape)
        label = str([int(each) for each in index]).ljust(len(str([size - 1 for size in value.shape])))
        return f"{label}  {_with_interval(value[index], lower[index], upper[index])}"

    positions = range(value.size)
    if value.size <= _MOST_ROWS:
        return [row(position) for position in positions]
    gap = f"... {value.size - 2 * _END_ROWS:,} more"
    return [*map(row, positions[:_END_ROWS]), gap, *map(row, positions[-_END_ROWS:])]


@dataclass(frozen=True)
class Test:
    """A test of a null hypothesis.

    Attributes:
        method: The kind of test, in words.
        statistic: On the chi-squared scale.
        df: Its degrees of freedom.
        p_value: The chance of so large a statistic under the null hypothesis.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> print(rx.recalibrate(risk, died).lr_test)
        likelihood-ratio statistic 5.62 on 2 df, p = 0.060
    """

    __test__ = False  # not a test case, whatever pytest makes of the name

    method: str
    statistic: float
    df: int
    p_value: float

    def __str__(self) -> str:
        return f"{self.method} statistic {self.statistic:.2f} on {self.df} df, {p_value(self.p_value)}"


def chi_squared_test(method: str, statistic: float, df: int) -> Test:
    return Test(method, float(statistic), df, float(special.chdtrc(df, statistic)))
