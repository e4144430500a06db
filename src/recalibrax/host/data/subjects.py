"""A cohort's rows, read and checked, before a censoring model is fitted to them."""

from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.columns import ColumnReader, Factor
from recalibrax.host.base.target import Target
from recalibrax.host.data.censoring import NO_CENSORING, CensoringPlan, FollowUp

UNKNOWN = -1  # the code of a status that a censoring hides


@dataclass(frozen=True, eq=False)
class Subjects:
    """What is known about each row before any model is fitted."""

    target: Target
    status: Factor  # the category at the horizon; its code is UNKNOWN after an early censoring
    rows: ColumnReader
    sampling: np.ndarray  # mean 1 over the rows that are not left out
    cluster: Factor | None
    follow_up: FollowUp | None = None
    censoring: CensoringPlan = NO_CENSORING
    stays: FollowUp | None = None  # for state occupied, whether or not the censoring model uses them
