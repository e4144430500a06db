"""The start/stop layouts of R's survival and mstate, turned into a row for each state entered."""

from collections.abc import Sequence

import numpy as np

from recalibrax.host.columns import Column, Factor, Label, Rows, as_label, as_labels
from recalibrax.host.errors import InputError, listing


def from_intervals(
    id: Column, start: Column, stop: Column, event: Column, initial: Column, censored: Label
) -> tuple[np.ndarray, ...]:
    """The columns id, time and state. An interval that ends in no transition is a censoring only if it is the last."""
    rows = Rows()
    ids, begins, ends = rows.factor("id", id), *_times(rows, start, stop)
    order = np.lexsort((ends, begins, ids.codes))
    labels, begins, ends, events = (
        _labels(ids)[order],
        begins[order],
        ends[order],
        _labels(rows.factor("event", event))[order],
    )
    given = np.ndim(initial) > 0
    current = (
        _labels(rows.factor("initial", initial))[order] if given else np.full(len(order), as_label(initial), object)
    )
    first = np.concatenate([[True], np.diff(ids.codes[order]) != 0])
    moves = np.array([folded(label) != folded(as_label(censored)) for label in events])
    _refuse(labels, ends < begins, "an interval stops before it starts")
    _refuse(
        labels,
        ~first & ~np.isclose(begins, np.roll(ends, 1), rtol=1e-13, atol=0),
        "the intervals overlap or leave a gap",
    )
    if given:
        _refuse(
            labels,
            ~first & (current != np.roll(np.where(moves, events, current), 1)),
            "an interval starts in another state than the last one left",
        )
    kept = moves | np.roll(first, -1)
    return tuple(
        np.concatenate([before[first], after[kept]])
        for before, after in ((labels, labels), (begins, ends), (current, events))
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
    rows = Rows()
    ids, begins, ends = rows.factor("id", id), *_times(rows, start, stop)
    sources, goals = (
        _named(rows.factor(name, column), states) for name, column in (("origin", origin), ("destination", destination))
    )
    happened, labels = rows.numbers("status", status), _labels(ids)
    _refuse(labels, (happened != 0) & (happened != 1), "`status` is neither 0 nor 1")
    _, row, stay = np.unique(
        np.column_stack([ids.codes, begins, ends, sources.codes]), axis=0, return_index=True, return_inverse=True
    )
    _refuse(labels[row], np.bincount(stay, happened) > 1, "one stay ends in two transitions")
    events = np.full(len(row), "censored", object)
    events[stay[happened == 1]] = _labels(goals)[happened == 1]
    return (labels[row], begins[row], ends[row], events, _labels(sources)[row]), [
        goal for goal in goals.levels if goal not in sources.levels
    ]


def folded(label: Label) -> Label:
    return label.strip().casefold() if isinstance(label, str) else label


def _times(rows: Rows, start: Column, stop: Column) -> tuple[np.ndarray, np.ndarray]:
    """Float32 stays so, since it decides which times count as tied with the horizon."""
    dtype = np.float32 if rows.array("stop", stop).dtype == np.float32 else np.float64
    return rows.numbers("start", start).astype(dtype), rows.numbers("stop", stop).astype(dtype)


def _named(numbers: Factor, states: Sequence[Label] | None) -> Factor:
    if states is None:
        return numbers
    names = dict[Label, Label](enumerate(as_labels(states), 1))
    if not set(numbers.levels) <= set(names):
        raise InputError(
            f"`states` names the state numbers 1 to {len(names)}, but the data have {listing(numbers.levels)}."
        )
    return Factor(numbers.codes, tuple(names[level] for level in numbers.levels))


def _labels(factor: Factor) -> np.ndarray:
    return np.array(factor.levels, object)[factor.codes]


def _refuse(ids: np.ndarray, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(
            f"In the rows of subject {listing(dict.fromkeys(ids[bad]), 5)}, {problem}. Correct those rows."
        )
