"""The start/stop layouts of R's survival and mstate, turned into a row for each state entered."""

from collections.abc import Sequence

import numpy as np

from recalibrax.host.base.columns import Column, ColumnReader, Factor
from recalibrax.host.base.doubts import looks_censored
from recalibrax.host.base.errors import InputError, listing, suggestion
from recalibrax.host.base.labels import Label, as_label, as_labels, meaning, spelt_as
from recalibrax.host.base.rounding import TIED_TIMES, is_narrow_float
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import argument, setting

_NO_MOVE = -1  # the code of the state entered by an interval that ends in no transition
_TOO_MANY_FOR_CHANCE = 5  # subjects who all leave follow-up on the very day that they enter a state


def from_intervals(
    rows: ColumnReader,
    id: Column,
    start: Column,
    stop: Column,
    event: Column,
    initial: Column,
    absorbing: object,
    censored: object,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns id, time and state. Whoever is not absorbed is censored where their last interval stops."""
    ids = rows.ids("id", id)
    begins, ends = _times(rows, start, stop)
    given = np.ndim(initial) > 0
    states, sources, goals = _states(rows, event, initial if given else [as_label(initial)] * len(begins), censored)
    order = np.lexsort((ends, begins, ids.codes))
    if given:
        _chain_ties(order, _side_by_side(ids.codes, begins, ends), sources, goals)
    labels, begins, ends, sources, goals = (each[order] for each in (_labels(ids), begins, ends, sources, goals))
    first = np.concatenate([[True], np.diff(ids.codes[order]) != 0])
    _refuse(labels, ends < begins, "an interval stops before it starts")
    joined = np.isclose(begins.astype(float), np.roll(ends, 1).astype(float), rtol=TIED_TIMES, atol=0)
    _refuse(labels, ~first & ~joined, "the intervals overlap or leave a gap")

    after = _carried_forward(np.where(first & (goals == _NO_MOVE), sources, goals))
    before = np.where(first, sources, np.roll(after, 1))
    if given:
        _refuse(labels, sources != before, "an interval starts in another state than the last one left")
    final = [spelt_as(label, states) for label in as_labels(() if absorbing is None else absorbing)]
    moves = after != before
    absorbed = Factor(after, states).is_in(final)
    _refuse(labels, Factor(before, states).is_in(final) & (goals == _NO_MOVE), "there is a row after absorption")
    open_ended = np.roll(first, -1) & ~absorbed
    _refuse_doubtful_ends(states, final, after[open_ended & (goals != _NO_MOVE)], before, sources[first])

    names = np.array(states, object)
    return (
        np.concatenate([labels[first], labels[moves], labels[open_ended]]),
        np.concatenate([begins[first], ends[moves], ends[open_ended]]),
        np.concatenate(
            [names[sources[first]], names[after[moves]], np.full(open_ended.sum(), as_labels(censored)[0], object)]
        ),
    )


def from_transitions(
    id: Column,
    origin: Column,
    destination: Column,
    start: Column,
    stop: Column,
    status: Column,
    states: Sequence[Label] | None,
) -> tuple[tuple[np.ndarray, ...], list[Label]]:
    """From a row for each possible transition to one for each stay: id, start, stop, event and state. Also the final
    states.
    """
    rows = ColumnReader()
    ids = rows.ids("id", id)
    begins, ends = _times(rows, start, stop)
    sources = rows.factor("origin", origin)
    goals = rows.factor("destination", destination, sources.levels)
    sources, goals = _named(sources, states), _named(goals, states)
    happened = rows.numbers("status", status)
    labels = _labels(ids)
    _refuse(labels, (happened != 0) & (happened != 1), f"{argument('status')} is neither 0 nor 1")
    _, row, stay = np.unique(
        _side_by_side(ids.codes, begins, ends, sources.codes), axis=0, return_index=True, return_inverse=True
    )
    _refuse(labels[row], np.bincount(stay, happened) > 1, "one stay ends in two transitions")
    events = np.full(len(row), "censored", object)
    events[stay[happened == 1]] = _labels(goals)[happened == 1]
    final = [goal for goal in goals.levels if goal not in sources.levels]
    return (labels[row], begins[row], ends[row], events, _labels(sources)[row]), final


def _states(
    rows: ColumnReader, event: Column, initial: Column, censored: object
) -> tuple[tuple[Label, ...], np.ndarray, np.ndarray]:
    """The states, and the codes of those that each interval starts in and ends in."""
    sources = rows.factor("initial", initial)
    events = rows.factor("event", event, sources.levels)
    censorings = [spelt_as(label, events.levels) for label in as_labels(censored)]
    if not censorings:
        raise InputError(f"{argument('censored')} needs the label of an interval that ends in no transition.")
    states = tuple(dict.fromkeys([*sources.levels, *(level for level in events.levels if level not in censorings)]))
    recode = np.array([_NO_MOVE if level in censorings else states.index(level) for level in events.levels])
    return states, sources.codes, recode[events.codes]


def _chain_ties(order: np.ndarray, intervals: np.ndarray, sources: np.ndarray, goals: np.ndarray) -> None:
    """Rearrange `order`, so that each of a subject's intervals on one day starts in the state that the last left."""
    runs = np.flatnonzero(np.concatenate([[True], np.diff(intervals[order], axis=0).any(1), [True]]))
    reached = np.where(goals == _NO_MOVE, sources, goals)
    for run in np.flatnonzero(np.diff(runs) > 1):
        begin, end = runs[run], runs[run + 1]
        waiting = sorted(order[begin:end], key=lambda row: goals[row] != _NO_MOVE)
        if begin and intervals[order[begin - 1], 0] == intervals[order[begin], 0]:
            state = reached[order[begin - 1]]
        else:
            state = min(sources[waiting], key=lambda source: source in goals[waiting])
        for place in range(begin, end):
            order[place] = next((row for row in waiting if sources[row] == state), waiting[0])
            waiting.remove(order[place])
            state = reached[order[place]]


def _carried_forward(codes: np.ndarray) -> np.ndarray:
    return codes[np.maximum.accumulate(np.where(codes == _NO_MOVE, 0, np.arange(len(codes))))]


def _refuse_doubtful_ends(
    states: Sequence[Label], absorbing: Sequence[Label], ends: np.ndarray, occupied: np.ndarray, initial: np.ndarray
) -> None:
    """`ends` are the states in which follow-up stops. One may be a censoring or a death that was not declared."""
    entered = [label for label in absorbing if label in states]
    unused = [label for label in absorbing if label not in states]
    for code, count in zip(*np.unique(ends[~np.isin(ends, initial)], return_counts=True), strict=True):
        state = states[code]
        if looks_censored(state) or meaning(state) in (0, NONE, "no", "no event"):
            raise InputError(
                f"Follow-up ends in {state!r}, which looks like a censoring. Set {setting('censored', state)}."
            )
        misspelt = "".join(suggestion(label, [state]) for label in unused)
        if code not in occupied and (count >= _TOO_MANY_FOR_CHANCE or misspelt or not absorbing):
            raise InputError(
                f"Follow-up ends for everyone who enters {state!r}, but {argument('absorbing')} does not list it."
                f"{misspelt} If it is final, set {setting('absorbing', [*entered, state])}; if it is a censoring, "
                f"list it in {setting('censored')}."
            )


def _times(rows: ColumnReader, start: Column, stop: Column) -> tuple[np.ndarray, np.ndarray]:
    """A narrow type is kept, since it decides which times count as tied with the horizon."""
    dtype = rows.array("stop", stop).dtype
    dtype = dtype if is_narrow_float(dtype) else np.dtype(np.float64)
    return rows.numbers("start", start).astype(dtype), rows.numbers("stop", stop).astype(dtype)


def _named(numbers: Factor, states: Sequence[Label] | None) -> Factor:
    if states is None:
        return numbers
    names = dict[Label, Label](enumerate(as_labels(states), 1))
    if not set(map(meaning, numbers.levels)) <= set(names):
        raise InputError(
            f"{argument('states')} names the state numbers 1 to {len(names)}, but the data have "
            f"{listing(numbers.levels)}."
        )
    return Factor(numbers.codes, tuple(names[meaning(level)] for level in numbers.levels))


def _side_by_side(*columns: np.ndarray) -> np.ndarray:
    return np.column_stack([column.astype(np.float64) for column in columns])


def _labels(factor: Factor) -> np.ndarray:
    return np.array(factor.levels, object)[factor.codes]


def _refuse(ids: np.ndarray, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(
            f"In the rows of subject {listing(dict.fromkeys(ids[bad]), 5)}, {problem}. Correct those rows."
        )
