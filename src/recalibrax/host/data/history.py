"""Multistate histories, and the outcomes that they give at a landmark and a horizon."""

from collections.abc import Sequence

import numpy as np

from recalibrax.host.base.checks import check_between
from recalibrax.host.base.columns import Column, ColumnReader, Factor
from recalibrax.host.base.display import Readable, text_table
from recalibrax.host.base.errors import InputError, listing, plural
from recalibrax.host.base.labels import Label, as_label, meaning, spelt_as
from recalibrax.host.base.statuses import read_statuses
from recalibrax.host.base.target import NONE, Target, TargetKind
from recalibrax.host.base.terms import argument
from recalibrax.host.data.censoring import ByRisk, Censoring, FollowUp, read_censoring
from recalibrax.host.data.from_columns import make_target, read_design
from recalibrax.host.data.outcome import UNKNOWN, Outcome, Subjects, weigh
from recalibrax.host.data.r_formats import from_intervals, from_transitions
from recalibrax.host.data.timeline import CENSORED, Timeline, read_timeline

_FARTHEST_LANDMARK = 1e300


class History(Readable):
    """The states that subjects pass through, from which outcomes are made at any landmark and horizon.

    Give a row for each state that a subject enters, the initial one included, and a last row if follow-up is
    censored. Subjects may be interleaved, but each one's rows must be in time order. A censoring may share the time
    of the last transition, which then comes first. `from_start_stop` and `from_mstate` read R's layouts.

    Args:
        id: The subject of each row (rows,).
        time: When the state was entered (rows,), on one clock for all of a subject's rows.
        state: The state that was entered, or the label of a censoring (rows,).
        absorbing: The state, or states, that end follow-up, such as death. None if there is none.
        censored: The label, or labels, of a censoring.

    Example:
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
        rows = ColumnReader()
        self._timeline = read_timeline(rows, id, time, state, absorbing, censored, ties_are_ordered=False)
        self._notes = rows.notes

    @property
    def states(self) -> tuple[Label, ...]:
        """The states that someone enters. A censoring is not one."""
        return self._timeline.states

    @property
    def absorbing(self) -> tuple[Label, ...]:
        """The states that end follow-up."""
        return self._timeline.absorbing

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

        Args:
            id: The subject of each row (rows,).
            start: When the interval starts (rows,). A subject's intervals must join up, and the last ends follow-up.
            stop: When it stops (rows,).
            event: The state entered then (rows,). A censoring, or the current state, means no transition.
            initial: The state in which everyone starts, or a column of current states (survival's `istate`).
            absorbing: The state, or states, that end follow-up.
            censored: The label, or labels, of an interval that ends in no transition.

        Returns:
            A `History`.

        Example:
            >>> rows = [1, 1, 2], [0, 2, 0], [2, 5, 9], ["ill", "dead", "well"]
            >>> History.from_start_stop(*rows, initial="well", absorbing="dead").at_risk("ill", landmark=3).tolist()
            [1]
        """
        rows = ColumnReader()
        entered = from_intervals(rows, id, start, stop, event, initial, absorbing, censored)
        history = cls.__new__(cls)
        history._timeline = read_timeline(ColumnReader(), *entered, absorbing, censored, ties_are_ordered=True)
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
        """From the long layout of R's mstate (de Wreede, Fiocco and Putter 2011): a row for each possible transition.

        Transitions on one day follow each other as `origin` and `destination` say.

        Args:
            id: The subject of each row (rows,).
            origin: mstate's `from` (rows,).
            destination: mstate's `to` (rows,).
            start: mstate's `Tstart` (rows,).
            stop: mstate's `Tstop` (rows,).
            status: 1 if that transition happened at `stop`, and else 0 (rows,).
            states: Names for the state numbers 1, 2, ... in order.
            absorbing: The states that end follow-up. By default, those that are never an origin.

        Returns:
            A `History`.

        Example:
            >>> rows = [1, 1, 1], [1, 1, 2], [2, 3, 3], [0, 0, 2], [2, 2, 5], [1, 0, 1]
            >>> History.from_mstate(*rows, states=["well", "ill", "dead"]).absorbing
            ('dead',)
        """
        columns, final = from_transitions(id, origin, destination, start, stop, status, states)
        return cls.from_start_stop(
            *columns[:4], initial=columns[4], absorbing=final if absorbing is None else absorbing
        )

    def at_risk(self, origin: Label, landmark: float = 0) -> np.ndarray:
        """The cohort at a landmark: those in `origin` then, and followed after it.

        Args:
            origin: A state that is not absorbing.
            landmark: The time of the prediction. A transition at that very time has already happened.

        Returns:
            Their ids (n,), sorted. These are the subjects to predict for.

        Example:
            >>> states = ["well", "ill", "dead", "well", "censored"]
            >>> history = History([1, 1, 1, 2, 2], [0, 2, 5, 0, 9], states, absorbing="dead")
            >>> history.at_risk("ill", landmark=2).tolist()
            [1]
        """
        origin = spelt_as(as_label(origin), self.states)
        landmark = _check_landmark(landmark)
        inside = self._timeline.tied_to([landmark]).cohort(origin, landmark) >= 0
        ids = self._timeline.ids
        mixed_types = len(set(map(type, ids))) > 1
        return np.array(ids, object if mixed_types else None)[inside]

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
        """Which state each subject enters first after the landmark and by the horizon, or "none".

        Args:
            subjects: Ids (n,) in the order of the predictions. Each must be among those `at_risk`.
            origin: The state that they are in at the landmark.
            horizon: The time that is predicted, on the history's clock, and not counted from the landmark.
            landmark: The time of the prediction.
            competing: States that look missing or censored, such as "unknown", but are states in their own right.
            censoring: The model of censoring, by default `ByRisk`. Its columns have a row for each of `subjects`.
            cluster: A column (n,), or several. Rows that share a value are not independent, which the standard errors,
                the bootstrap and the folds then allow for.
            sampling_weights: The design's weights (n,). Their scale does not matter, and 0 leaves a row out.
            time_unit: The unit of the times, such as "days". It only labels the target.

        Returns:
            An `Outcome` with a row for each of `subjects`. What happens after the first transition plays no part.

        Example:
            >>> states = ["well", "ill", "dead", "well", "censored"]
            >>> history = History([1, 1, 1, 2, 2], [0, 2, 5, 0, 9], states, absorbing="dead")
            >>> history.first_transition([1, 2], origin="well", horizon=6).category.tolist()
            ['ill', 'none']
        """
        target = self._target("first_transition", origin, landmark, horizon, time_unit)
        rows, timeline, current = self._select(subjects, target, competing)
        time, state = timeline.time[current + 1], timeline.state[current + 1]
        lost = (state == CENSORED) & (time < horizon)
        reachable = np.unique(state[state != CENSORED])
        codes = np.where((state != CENSORED) & (time <= horizon), np.searchsorted(reachable, state) + 1, 0)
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
        """The state that each subject is in at the horizon, by whatever path.

        Args:
            subjects: Ids (n,) in the order of the predictions. Each must be among those `at_risk`.
            origin: The state that they are in at the landmark.
            horizon: The time that is predicted, on the history's clock, and not counted from the landmark.
            landmark: The time of the prediction.
            competing: States that look missing or censored, such as "unknown", but are states in their own right.
            censoring: The model of censoring, by default `ByRisk`. Its columns have a row for each of `subjects`.
                Unless it has `by_state=False`, censoring is estimated within each current state.
            cluster: A column (n,), or several. Rows that share a value are not independent, which the standard errors,
                the bootstrap and the folds then allow for.
            sampling_weights: The design's weights (n,). Their scale does not matter, and 0 leaves a row out.
            time_unit: The unit of the times, such as "days". It only labels the target.

        Returns:
            An `Outcome` with a row for each of `subjects`, whose categories are the states.

        Example:
            >>> states = ["well", "ill", "dead", "well", "censored"]
            >>> history = History([1, 1, 1, 2, 2], [0, 2, 5, 0, 9], states, absorbing="dead")
            >>> history.state_occupied([1, 2], origin="well", horizon=6).category.tolist()
            ['dead', 'well']
        """
        target = self._target("state_occupied", origin, landmark, horizon, time_unit)
        rows, timeline, current = self._select(subjects, target, competing)
        codes = timeline.subject[current]
        last = np.flatnonzero(timeline.last)[codes]
        lost = (timeline.state[last] == CENSORED) & (timeline.time[last] < horizon)
        occupied = timeline.state[timeline.row_at(horizon)[codes]]
        status = Factor(np.where(lost, UNKNOWN, occupied), self.states)
        censoring = censoring or ByRisk()
        by_state = getattr(censoring, "by_state", False)
        plan = read_censoring(censoring, rows, by_state=by_state)
        stays = timeline.stays(current, target.landmark or 0.0, target.horizon or 0.0)
        follow_up = stays if by_state else FollowUp(np.minimum(timeline.time[last], horizon), lost)
        return weigh(
            Subjects(target, status, rows, *read_design(rows, sampling_weights, cluster), follow_up, plan, stays)
        )

    def summary(self) -> str:
        """The number of subjects, and of each transition."""
        timeline = self._timeline
        names = [*map(str, self.states), "(censored)"]
        moves = np.column_stack([timeline.state[:-1], timeline.state[1:]])[~timeline.last[:-1]]
        pairs, counts = np.unique(moves, axis=0, return_counts=True)
        table = [
            [f"{names[source]} -> {names[goal]}", f"{count:,}"]
            for (source, goal), count in zip(pairs, counts, strict=True)
        ]
        title = f"History of {plural(len(timeline.ids), 'subject')}; absorbing: {listing(self.absorbing) or 'none'}"
        return f"{title}\n{text_table(['', 'count'], table)}"

    def _target(
        self, kind: TargetKind, origin: Label, landmark: float, horizon: float, time_unit: str | None
    ) -> Target:
        landmark = _check_landmark(landmark)
        horizon = check_between(
            "horizon", horizon, landmark, np.inf, " (the landmark; both are on the data's own clock)"
        )
        return make_target(kind, horizon, spelt_as(as_label(origin), self.states), landmark, time_unit)

    def _select(self, subjects: Column, target: Target, competing: object) -> tuple[ColumnReader, Timeline, np.ndarray]:
        """A reader for the subjects' columns, the timeline for this target, and each subject's row at the landmark."""
        assert target.origin is not None
        rows = ColumnReader(notes=self._notes, statuses=read_statuses(self.states, self._timeline.censored, competing))
        wanted = rows.ids("subjects", subjects)
        landmark = target.landmark or 0.0
        timeline = self._timeline.tied_to([landmark, target.horizon or 0.0])
        position = {label: code for code, label in enumerate(timeline.ids)}
        codes = np.array([position.get(label, -1) for label in wanted.levels])
        current = timeline.cohort(target.origin, landmark)[codes]

        def refuse(bad: np.ndarray, problem: str) -> None:
            if bad.any():
                ids = [wanted.levels[code] for code in np.flatnonzero(bad)]
                raise InputError(f"In {argument('subjects')}, the id {listing(ids, 5)} is {problem}.")

        cohort = f"in {target.origin!r} at {target.time(landmark)} and followed after it"
        refuse(codes < 0, f"not in the history, whose ids look like {listing(timeline.ids[:3])}")
        refuse(np.bincount(wanted.codes) > 1, "listed more than once")
        refuse(current < 0, f"outside the cohort of those {cohort}; `history.at_risk` lists it")
        return rows, timeline, current[wanted.codes]


def _check_landmark(landmark: float) -> float:
    return check_between("landmark", landmark, -_FARTHEST_LANDMARK, _FARTHEST_LANDMARK)
