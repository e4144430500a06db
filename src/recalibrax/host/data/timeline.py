"""The rows of a multistate history as arrays in each subject's time order: their checks, and who was where when."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Column, ColumnReader, Factor
from recalibrax.host.base.errors import InputError, listing, suggestion
from recalibrax.host.base.labels import Label, as_labels, spelt_as
from recalibrax.host.base.rounding import merge_rounding_ties
from recalibrax.host.base.terms import argument
from recalibrax.host.data.censoring import FollowUp

CENSORED = -1  # the state code of a row that ends follow-up


@dataclass(frozen=True, eq=False)
class Timeline:
    """The arrays have an entry for each row. `subject` indexes `ids`, and `state` indexes `states`."""

    ids: tuple[Label, ...]
    states: tuple[Label, ...]
    absorbing: tuple[Label, ...]
    censored: tuple[Label, ...]
    subject: np.ndarray
    state: np.ndarray
    time: np.ndarray
    time_dtype: np.dtype  # as the times came, which decides how near is tied

    @cached_property
    def first(self) -> np.ndarray:
        """Whether each row is its subject's first."""
        return np.concatenate([[True], np.diff(self.subject) != 0])

    @cached_property
    def last(self) -> np.ndarray:
        """Whether each row is its subject's last."""
        return np.roll(self.first, -1)

    def tied_to(self, marks: list[float]) -> "Timeline":
        """With the times that differ from one of the `marks` only by rounding set to it."""
        return replace(self, time=merge_rounding_ties(self.time, marks, self.time_dtype))

    def row_at(self, time: float) -> np.ndarray:
        """For each subject, the row of the last state entered by `time`, or -1."""
        entered = np.bincount(self.subject[(self.time <= time) & (self.state != CENSORED)], minlength=len(self.ids))
        return np.where(entered > 0, np.flatnonzero(self.first) + entered - 1, -1)

    def cohort(self, origin: Label, landmark: float) -> np.ndarray:
        """`row_at` the landmark for those in `origin` and followed after it, and -1 for the rest."""
        check_choice("origin", origin, [state for state in self.states if state not in self.absorbing])
        row = self.row_at(landmark)
        in_origin = self.state[row] == self.states.index(origin)
        followed = self.time[self.last] > landmark
        return np.where(in_origin & followed, row, -1)

    def stays(self, current: np.ndarray, landmark: float, horizon: float) -> FollowUp:
        """The stays between the landmark and the horizon, of the subjects whose `current` rows are given."""
        time = self.time
        position = np.full(len(self.ids), -1, np.int32)
        position[self.subject[current]] = np.arange(len(current))
        subject = position[self.subject]
        # A state that is left for another at the moment it is entered is never occupied.
        passed_through = ~self.last & (np.roll(time, -1) == time) & (np.roll(self.state, -1) != CENSORED)
        lasting = np.flatnonzero(~passed_through)
        wanted = (subject >= 0) & (np.arange(len(time)) >= current[subject]) & ~self.last & (time < horizon)
        place = np.flatnonzero(wanted[lasting])
        row, following = lasting[place], lasting[place + 1]
        return FollowUp(
            stop=np.minimum(time[following], horizon),
            lost=(self.state[following] == CENSORED) & (time[following] < horizon),
            subject=subject[row],
            start=np.maximum(time[row], landmark),
            state=Factor(self.state[row], self.states),
            entered=np.where(time[following] <= horizon, self.state[following], CENSORED),
        )


def read_timeline(
    rows: ColumnReader,
    id: Column,
    time: Column,
    state: Column,
    absorbing: object,
    censored: object,
    *,
    ties_are_ordered: bool,
) -> Timeline:
    """Unless `ties_are_ordered`, two states at one time are refused, since either may have come first."""
    ids = rows.ids("id", id)
    times = rows.numbers("time", time)
    labels = rows.factor("state", state)
    time_dtype = rows.array("time", time).dtype

    censorings = tuple(spelt_as(label, labels.levels) for label in as_labels(censored))
    states = tuple(level for level in labels.levels if level not in censorings)
    final = as_labels(() if absorbing is None else absorbing)
    recode = np.array([states.index(level) if level in states else CENSORED for level in labels.levels])
    order = np.argsort(ids.codes, kind="stable")
    timeline = Timeline(
        ids=ids.levels,
        states=states,
        absorbing=tuple(spelt_as(label, states) for label in final),
        censored=censorings,
        subject=ids.codes[order],
        state=recode[labels.codes[order]],
        time=merge_rounding_ties(times[order], [], time_dtype),
        time_dtype=time_dtype,
    )
    _check(timeline, ties_are_ordered)
    return timeline


def _check(timeline: Timeline, ties_are_ordered: bool) -> None:
    def refuse(bad: np.ndarray, problem: str) -> None:
        if bad.any():
            subjects = [timeline.ids[code] for code in np.unique(timeline.subject[bad])]
            raise InputError(f"In the history of subject {listing(subjects, 5)}, {problem}")

    state = timeline.state
    later = ~timeline.first
    step = np.diff(timeline.time, prepend=0)
    censored = state == CENSORED
    absorbed = np.isin(state, [code for code, label in enumerate(timeline.states) if label in timeline.absorbing])

    refuse(later & (step < 0), "time runs backwards. Put each subject's rows in time order, and check the dates.")
    refuse(
        later & np.roll(absorbed, 1),
        "there is a row after absorption. Follow-up ends in an absorbing state; remove what follows.",
    )
    refuse(
        later & np.roll(censored, 1), "there is a row after the censoring. A censoring must be the subject's last row."
    )
    if not ties_are_ordered:
        refuse(
            later & (step == 0) & ~censored,
            "there are two states at one time. Keep one, or give the earlier state a slightly earlier time.",
        )
    refuse(
        later & (state == np.roll(state, 1)),
        "a state is entered twice in a row. Give a row only when the state changes.",
    )
    refuse(timeline.first & censored, "the first row is a censoring. Start with a row for the initial state.")
    refuse(timeline.last & ~absorbed & ~censored, f"follow-up has no end. {_how_to_end(timeline)}")


def _how_to_end(timeline: Timeline) -> str:
    remedy = (
        f"End each subject with a row labelled {listing(timeline.censored)} or one of {argument('absorbing')}; the "
        f"states found are {listing(timeline.states)}."
    )
    unused = [label for label in timeline.absorbing if label not in timeline.states]
    if not unused:
        return remedy
    hint = suggestion(unused[0], timeline.states)
    return f"{remedy} {argument('absorbing')} names {unused[0]!r}, which nobody enters.{hint}"
