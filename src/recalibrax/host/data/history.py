"""Multistate histories, and the outcomes that they give at a landmark and a horizon."""

from collections.abc import Sequence

import numpy as np

from recalibrax.host.base.checks import check_between, check_choice
from recalibrax.host.base.columns import Column, ColumnReader, Factor
from recalibrax.host.base.display import Readable, text_table
from recalibrax.host.base.errors import InputError, listing, plural, suggestion
from recalibrax.host.base.labels import Label, as_label, as_labels, meaning, spelt_as
from recalibrax.host.base.rounding import merge_rounding_ties
from recalibrax.host.base.statuses import read_statuses
from recalibrax.host.base.target import NONE, Target
from recalibrax.host.data.censoring import ByRisk, Censoring, FollowUp, read_censoring
from recalibrax.host.data.from_columns import make_target, read_design
from recalibrax.host.data.outcome import UNKNOWN, Outcome, Subjects, weigh
from recalibrax.host.data.r_formats import from_intervals, from_transitions

_CENSORED = -1  # the state code of a row that ends follow-up


class History(Readable):
    """A row for each state that a subject enters, the initial one included, and a last row if follow-up is `censored`.

    Subjects may be interleaved, but each one's rows must be in time order. A censoring may share the time of the
    last transition, which then comes first. `absorbing` and `censored` are each a label or several.

    >>> states = ["well", "ill", "dead", "well", "censored"]
    >>> history = History([1, 1, 1, 2, 2], [0, 2, 5, 0, 9], states, absorbing="dead")
    >>> history.at_risk("well", landmark=3).tolist()
    [2]
    >>> history.state_occupied([1, 2], origin="well", horizon=4).category.tolist()
    ['ill', 'well']
    """

    def __init__(
        self, id: Column, time: Column, state: Column, *, absorbing: object, censored: object = "censored"
    ) -> None:
        self._read(id, time, state, absorbing, censored, ties_are_ordered=False)

    def _read(
        self, id: Column, time: Column, state: Column, absorbing: object, censored: object, *, ties_are_ordered: bool
    ) -> None:
        rows = ColumnReader()
        ids, times, states = rows.ids("id", id), rows.numbers("time", time), rows.factor("state", state)
        self._time_dtype, self._ids, self._notes = rows.array("time", time).dtype, ids.levels, rows.notes
        self._censored = tuple(spelt_as(label, states.levels) for label in as_labels(censored))
        self.states = tuple(level for level in states.levels if level not in self._censored)
        ends = as_labels(() if absorbing is None else absorbing)
        self.absorbing = tuple(spelt_as(label, self.states) for label in ends)
        recode = np.array([self.states.index(level) if level in self.states else _CENSORED for level in states.levels])
        order = np.argsort(ids.codes, kind="stable")
        self._subject, self._state = ids.codes[order], recode[states.codes[order]]
        self._time = merge_rounding_ties(times[order], [], self._time_dtype)
        self._first = np.concatenate([[True], np.diff(self._subject) != 0])
        self._last = np.roll(self._first, -1)
        self._check(ties_are_ordered)

    @classmethod
    def from_start_stop(
        cls,
        id: Column,
        start: Column,
        stop: Column,
        event: Column,
        *,
        initial: object,
        absorbing: object,
        censored: object = "censored",
    ) -> "History":
        """From the layout of R's survival: a row for each interval (start, stop], and the state entered at its end.

        An interval ends in no transition if its `event` is `censored`, or is the state that the subject is already in.
        Follow-up ends with the last interval. `initial` is the state in which everyone starts, or a column of current
        states (survival's `istate`).

        >>> rows = [1, 1, 2], [0, 2, 0], [2, 5, 9], ["ill", "dead", "well"]
        >>> History.from_start_stop(*rows, initial="well", absorbing="dead").at_risk("ill", landmark=3).tolist()
        [1]
        """
        history, rows = cls.__new__(cls), ColumnReader()
        entered = from_intervals(rows, id, start, stop, event, initial, absorbing, censored)
        history._read(*entered, absorbing, censored, ties_are_ordered=True)
        history._notes = rows.notes
        return history

    @classmethod
    def from_mstate(
        cls,
        id: Column,
        origin: Column,
        destination: Column,
        start: Column,
        stop: Column,
        status: Column,
        *,
        states: Sequence[Label] | None = None,
        absorbing: object = None,
    ) -> "History":
        """From the long layout of R's mstate: its columns id, from, to, Tstart, Tstop and status.

        `states` names the state numbers 1, 2, ... in order. By default, a state that is never in `from` is absorbing.
        Transitions on one day follow each other as `from` and `to` say.
        """
        columns, final = from_transitions(id, origin, destination, start, stop, status, states)
        return cls.from_start_stop(
            *columns[:4], initial=columns[4], absorbing=final if absorbing is None else absorbing
        )

    def at_risk(self, origin: Label, landmark: float = 0) -> np.ndarray:
        """The ids of those in `origin` at the landmark, after any transition at that very time, and followed after
        it.
        """
        origin, landmark = spelt_as(as_label(origin), self.states), _check_landmark(landmark)
        inside = self._cohort(self._times_marked([landmark]), origin, landmark) >= 0
        return np.array(self._ids, object if len(set(map(type, self._ids))) > 1 else None)[inside]

    def first_transition(
        self,
        subjects: Column,
        *,
        origin: Label,
        horizon: float,
        landmark: float = 0,
        competing: object = (),
        censoring: Censoring | None = None,
        cluster: Column = None,
        sampling_weights: Column = None,
        time_unit: str | None = None,
    ) -> Outcome:
        """Which state each of `subjects` enters first after the landmark and by the horizon, or "none".

        `competing` lists states that look missing or censored, such as "unknown", but are states in their own right.
        """
        origin = spelt_as(as_label(origin), self.states)
        target = make_target(
            "first_transition", _check_horizon(horizon, landmark), origin, _check_landmark(landmark), time_unit
        )
        rows, times, current = self._select(subjects, target, competing)
        time, state = times[current + 1], self._state[current + 1]
        lost = (state == _CENSORED) & (time < horizon)
        reachable = np.unique(state[state != _CENSORED])
        codes = np.where((state != _CENSORED) & (time <= horizon), np.searchsorted(reachable, state) + 1, 0)
        if NONE in map(meaning, self.states):
            raise InputError(f"A state is named {NONE!r}, which is the category of no transition. Rename the state.")
        status = Factor(np.where(lost, UNKNOWN, codes), (NONE, *(self.states[code] for code in reachable)))
        plan = read_censoring(censoring or ByRisk(), rows, by_state=False)
        follow_up = FollowUp(np.minimum(time, horizon), lost)
        return weigh(Subjects(target, status, rows, *read_design(rows, sampling_weights, cluster), follow_up, plan))

    def state_occupied(
        self,
        subjects: Column,
        *,
        origin: Label,
        horizon: float,
        landmark: float = 0,
        competing: object = (),
        censoring: Censoring | None = None,
        cluster: Column = None,
        sampling_weights: Column = None,
        time_unit: str | None = None,
    ) -> Outcome:
        """The state of each of `subjects` at the horizon. By default, censoring is estimated within each current
        state. `competing` is as for `first_transition`.
        """
        origin = spelt_as(as_label(origin), self.states)
        target = make_target(
            "state_occupied", _check_horizon(horizon, landmark), origin, _check_landmark(landmark), time_unit
        )
        rows, times, current = self._select(subjects, target, competing)
        codes, last = self._subject[current], np.flatnonzero(self._last)[self._subject[current]]
        lost = (self._state[last] == _CENSORED) & (times[last] < horizon)
        status = Factor(np.where(lost, UNKNOWN, self._state[self._row_at(times, horizon)[codes]]), self.states)
        censoring = censoring or ByRisk()
        by_state = getattr(censoring, "by_state", False)
        plan = read_censoring(censoring, rows, by_state=by_state)
        stays = self._stays(times, codes, current, target)
        follow_up = stays if by_state else FollowUp(np.minimum(times[last], horizon), lost)
        return weigh(
            Subjects(target, status, rows, *read_design(rows, sampling_weights, cluster), follow_up, plan, stays)
        )

    def summary(self) -> str:
        names = [*map(str, self.states), "(censored)"]
        pairs, counts = np.unique(
            np.column_stack([self._state[:-1], self._state[1:]])[~self._last[:-1]], axis=0, return_counts=True
        )
        table = [
            [f"{names[source]} -> {names[goal]}", f"{count:,}"]
            for (source, goal), count in zip(pairs, counts, strict=True)
        ]
        return (
            f"History of {plural(len(self._ids), 'subject')}; absorbing: {listing(self.absorbing) or 'none'}\n"
            + text_table(["", "count"], table)
        )

    def _check(self, ties_are_ordered: bool) -> None:
        state, later, step = self._state, ~self._first, np.diff(self._time, prepend=0)
        absorbed = np.isin(state, [code for code, label in enumerate(self.states) if label in self.absorbing])
        ended = absorbed | (state == _CENSORED)
        self._refuse(
            later & (step < 0), "time runs backwards", "Put each subject's rows in time order, and check the dates."
        )
        self._refuse(
            later & np.roll(absorbed, 1),
            "there is a row after absorption",
            "Follow-up ends in an absorbing state; remove what follows.",
        )
        self._refuse(
            later & np.roll(ended, 1),
            "there is a row after the censoring",
            "A censoring must be the subject's last row.",
        )
        self._refuse(
            later & (step == 0) & (state != _CENSORED) & (not ties_are_ordered),
            "there are two states at one time",
            "Keep one, or give the earlier state a slightly earlier time.",
        )
        self._refuse(
            later & (state == np.roll(state, 1)),
            "a state is entered twice in a row",
            "Give a row only when the state changes.",
        )
        self._refuse(
            self._first & (state == _CENSORED),
            "the first row is a censoring",
            "Start with a row for the initial state.",
        )
        unused = [label for label in self.absorbing if label not in self.states]
        hint = (
            f" `absorbing` names {unused[0]!r}, which nobody enters.{suggestion(unused[0], self.states)}"
            if unused
            else ""
        )
        remedy = (
            f"End each subject with a row labelled {listing(self._censored)} or one of `absorbing`; the states found "
            f"are {listing(self.states)}.{hint}"
        )
        self._refuse(self._last & ~ended, "follow-up has no end", remedy)

    def _refuse(self, bad_rows: np.ndarray, problem: str, remedy: str) -> None:
        if bad_rows.any():
            raise InputError(
                "In the history of subject "
                f"{listing([self._ids[code] for code in np.unique(self._subject[bad_rows])], 5)}, {problem}. {remedy}"
            )

    def _times_marked(self, marks: list[float]) -> np.ndarray:
        return merge_rounding_ties(self._time, marks, self._time_dtype)

    def _row_at(self, times: np.ndarray, time: float) -> np.ndarray:
        """For each subject, the row of the last state entered by `time`, or -1."""
        entered = np.bincount(self._subject[(times <= time) & (self._state != _CENSORED)], minlength=len(self._ids))
        return np.where(entered > 0, np.flatnonzero(self._first) + entered - 1, -1)

    def _cohort(self, times: np.ndarray, origin: Label, landmark: float) -> np.ndarray:
        """`_row_at` the landmark for those in the cohort, and -1 for the rest."""
        check_choice("origin", origin, [state for state in self.states if state not in self.absorbing])
        row = self._row_at(times, landmark)
        return np.where((self._state[row] == self.states.index(origin)) & (times[self._last] > landmark), row, -1)

    def _select(
        self, subjects: Column, target: Target, competing: object
    ) -> tuple[ColumnReader, np.ndarray, np.ndarray]:
        """A reader for the subjects' columns, the history's times, and each subject's row at the landmark."""
        assert target.origin is not None
        rows = ColumnReader(notes=self._notes, statuses=read_statuses(self.states, self._censored, competing))
        landmark = target.landmark or 0.0
        wanted, times = rows.ids("subjects", subjects), self._times_marked([landmark, target.horizon or 0.0])
        position = {label: code for code, label in enumerate(self._ids)}
        codes = np.array([position.get(label, -1) for label in wanted.levels])
        current = self._cohort(times, target.origin, landmark)[codes]
        cohort = f"in {target.origin!r} at {target.time(landmark)} and followed after it"
        for bad, problem in (
            (codes < 0, f"not in the history, whose ids look like {listing(self._ids[:3])}"),
            (np.bincount(wanted.codes) > 1, "listed more than once"),
            (current < 0, f"outside the cohort of those {cohort}; `history.at_risk` lists it"),
        ):
            if bad.any():
                raise InputError(
                    f"In `subjects`, the id {listing([wanted.levels[code] for code in np.flatnonzero(bad)], 5)} is "
                    f"{problem}."
                )
        return rows, times, current[wanted.codes]

    def _stays(self, times: np.ndarray, codes: np.ndarray, current: np.ndarray, target: Target) -> FollowUp:
        """The stays between the landmark and the horizon, in each subject's time order."""
        position = np.full(len(self._ids), -1, np.int32)
        position[codes] = np.arange(len(codes))
        subject, horizon = position[self._subject], target.horizon or 0.0
        # A state that is left for another at the moment it is entered is never occupied.
        passed_through = ~self._last & (np.roll(times, -1) == times) & (np.roll(self._state, -1) != _CENSORED)
        lasting = np.flatnonzero(~passed_through)
        wanted = (subject >= 0) & (np.arange(len(times)) >= current[subject]) & ~self._last & (times < horizon)
        place = np.flatnonzero(wanted[lasting])
        row, following = lasting[place], lasting[place + 1]
        return FollowUp(
            stop=np.minimum(times[following], horizon),
            lost=(self._state[following] == _CENSORED) & (times[following] < horizon),
            subject=subject[row],
            start=np.maximum(times[row], target.landmark or 0.0),
            state=Factor(self._state[row], self.states),
            entered=np.where(times[following] <= horizon, self._state[following], _CENSORED),
        )


def _check_landmark(landmark: float) -> float:
    return check_between("landmark", landmark, -1e300, 1e300)


def _check_horizon(horizon: float, landmark: float) -> float:
    return check_between(
        "horizon", horizon, _check_landmark(landmark), np.inf, " (the landmark; both are on the data's own clock)"
    )
