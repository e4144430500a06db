"""Checking that the outcomes and predictions of several horizons belong together."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from recalibrax.host.assessment.transition import EVENT
from recalibrax.host.base.columns import Label, as_label
from recalibrax.host.base.errors import InputError, Note, listing
from recalibrax.host.base.target import NONE, Target
from recalibrax.host.base.terms import argument, feature
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome, Subjects
from recalibrax.host.data.predictions import Predictions

RISKS_FALL = "risks_fall"  # the code of a note
_ROUNDING = 1e-6


def paired_outcomes(names: Sequence[Label], given: Mapping[Label, Outcome]) -> dict[Label, Outcome]:
    """The outcome of each named horizon, once they are known to be of the same subjects."""
    outcomes = {as_label(name): as_outcome(each) for name, each in given.items()}
    if set(outcomes) != set(names):
        raise InputError(
            f"{argument('predictions')} has the keys {listing(names)} and {argument('outcome')} has "
            f"{listing(outcomes)}. Give each horizon its own predictions."
        )
    for name in names:
        if not _same_subjects(outcomes[names[0]].subjects, outcomes[name].subjects):
            raise InputError(
                f"The outcomes {names[0]!r} and {name!r} differ in their subjects, clusters or sampling weights, so "
                f"they cannot be paired. Build them from the same rows, or call {feature('assess')} on each."
            )
    return {name: outcomes[name] for name in names}


def falling_notes(predictions: Mapping[Label, Predictions], outcomes: Mapping[Label, Outcome]) -> list[Note]:
    """The risk of a first transition cannot fall with the horizon, nor that of no transition rise."""
    if not _cumulative([outcome.target for outcome in outcomes.values()]):
        return []
    horizons = {name: outcome.target.horizon or 0 for name, outcome in outcomes.items()}
    notes = []
    for earlier, later in pairwise(sorted(horizons, key=horizons.__getitem__)):
        event = predictions[later].coding.categories[EVENT]
        rise = predictions[later].probabilities[EVENT] - predictions[earlier].probabilities[EVENT]
        rise = rise[outcomes[later].kept]
        verb, wrong_way = ("rises", rise) if event == NONE else ("falls", -rise)
        wrong = int((wrong_way > _ROUNDING).sum())
        if not wrong or horizons[earlier] == horizons[later]:
            continue
        message = (
            f"For {wrong:,} of {len(rise):,} subjects, the predicted risk of {event!r} {verb} from the horizon "
            f"{earlier!r} to {later!r}, which a true one cannot."
        )
        if wrong > len(rise) / 2:
            raise InputError(f"{message} Are the columns swapped, or do they hold survival in place of risk?")
        notes.append(Note(RISKS_FALL, message))
    return notes


def _cumulative(targets: Sequence[Target]) -> bool:
    """Whether all are first transitions that differ in nothing but the horizon."""
    starts = {(target.origin, target.landmark, target.time_unit) for target in targets}
    return len(starts) == 1 and all(target.kind == "first_transition" for target in targets)


def _same_subjects(first: Subjects, second: Subjects) -> bool:
    if not np.array_equal(first.sampling, second.sampling):
        return False
    if (
        first.rows.index is not None
        and second.rows.index is not None
        and not first.rows.index.equals(second.rows.index)
    ):
        return False
    if first.cluster is None or second.cluster is None:
        return first.cluster is second.cluster
    return np.array_equal(first.cluster.codes, second.cluster.codes)
