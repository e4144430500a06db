"""Splitting an outcome into subgroups."""

from typing import NamedTuple

import numpy as np

from recalibrax.host.base.columns import Factor, Label, Table, declared_order, present_levels
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import argument
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.data.within import within_subgroups

MAX_SUBGROUPS = 200


class SplitOutcome(NamedTuple):
    """An outcome with a censoring model within each subgroup, and the subgroups that can be given figures."""

    whole: Outcome
    parts: dict[Label, Outcome]


def split_outcome(outcome: Outcome, by: Table, coded: Predictions, missing: np.ndarray | None = None) -> SplitOutcome:
    """The rows that are `missing` belong to no subgroup, whatever `by` holds there."""
    if missing is None:
        missing = np.zeros(outcome.n, bool)
    rows = outcome.new_rows()
    codes, levels = present_levels(rows.crossed("by", by), outcome.kept & ~missing)
    if len(levels) > MAX_SUBGROUPS:
        raise InputError(
            f"{argument('by')} makes {len(levels):,} subgroups, and the limit is {MAX_SUBGROUPS}. Group a continuous "
            "variable first."
        )
    groups = Factor(np.where(missing, len(levels), codes), (*levels, "missing"))
    whole, has_figures = within_subgroups(outcome, groups)
    whole = reweighed(whole, coded).noting(rows)
    in_order = [levels.index(level) for level in declared_order(by, levels)]
    parts = {levels[code]: whole.restricted(groups.codes == code) for code in in_order if has_figures[code]}
    return SplitOutcome(whole, parts)
