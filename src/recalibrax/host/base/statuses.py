"""What an outcome's labels stand for: a censoring, the event, or an event that competes with it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from recalibrax.host.base.doubts import looks_censored, looks_event_free, looks_missing, names_censoring
from recalibrax.host.base.errors import InputError, Note, listing, suggestion
from recalibrax.host.base.labels import Label, as_labels, meaning, spelt_as
from recalibrax.host.base.target import NONE, Target
from recalibrax.host.base.terms import advice, argument, feature, setting

TIMED_OUTCOME = feature("first_transition", "rx.first_transition(time, event, horizon=...)")


@dataclass(frozen=True)
class Statuses:
    """The labels of an outcome's column. A doubtful one is in order only if it turns out to be predicted."""

    found: tuple[Label, ...] = ()
    censored: tuple[Label, ...] = ()
    doubtful: tuple[Label, ...] = ()

    def described(self) -> str:
        censorings = f" ({listing(self.censored)} for a censoring)" if self.censored else ""
        return f"The outcome's labels are {listing(self.found)}{censorings}."

    def refuse_censoring_as_event(self, events: Iterable[Label]) -> None:
        for event in events:
            if event != NONE and spelt_as(event, self.censored) in self.censored:
                others = [label for label in self.found if label not in self.censored]
                remedy = setting("event", others[0]) if len(others) == 1 else setting("event")
                raise InputError(
                    f"The label {event!r} is taken both as the event and as a censoring. {self.described()} Name the "
                    f"event with {remedy}, or correct {setting('censored')}."
                )

    def refuse_doubtful(self, competing: Iterable[Label], target: Target) -> None:
        doubtful = [label for label in competing if label in self.doubtful]
        if not doubtful:
            return
        if target.kind == "observed":
            censor = f"use {TIMED_OUTCOME}"
        else:
            censor = f"set {setting('censored', [*self.censored, *doubtful])}"
        raise InputError(
            f"The outcome {listing(doubtful)} would count as a competing event, but looks like a missing value or a "
            f"censoring. If follow-up ended there, {censor}. If the outcome is not known, {removing_rows(doubtful)}. "
            f"If it does compete, set {setting('competing', doubtful)}."
        )


def removing_rows(labels: list[Label]) -> str:
    """The remedy for labels that mean a missing outcome."""
    return advice("remove_rows", f"remove the rows that hold {labels!r}", labels)


def read_statuses(
    found: Sequence[Label], censored: Iterable[Label] = (), competing: object = (), *, ends_follow_up: bool = False
) -> Statuses:
    """`competing` are declared to be events. Where each label `ends_follow_up`, one like "alive" is doubtful too."""
    censored = tuple(censored)
    declared = [spelt_as(label, found) for label in as_labels(() if competing is None else competing)]
    if both := [label for label in declared if label in censored]:
        raise InputError(
            f"{listing(both)} cannot be both a censoring and in {setting('competing')}. Keep one of the two."
        )
    has_zero = 0 in map(meaning, found)

    def is_doubtful(label: Label) -> bool:
        if meaning(label) == NONE:
            return has_zero and not censored  # beside 0, it is Python's None as text
        return looks_missing(label, found) or looks_censored(label) or (ends_follow_up and looks_event_free(label))

    open_labels = [label for label in found if label not in censored and label not in declared]
    return Statuses(tuple(found), censored, tuple(filter(is_doubtful, open_labels)))


def censoring_labels(found: Sequence[Label], censored: object, column_name: object = None) -> list[Label]:
    """Those of `found` that mean a censoring. `censored` is the user's statement, or ... for none."""
    listed = f"The labels found are {listing(found)}."
    if censored is ...:
        return _usual_censoring_labels(found, column_name, listed)
    stated = [spelt_as(label, found) for label in as_labels(() if censored is None else censored)]
    absent = [label for label in stated if label not in found]
    others = [label for label in found if label not in stated]
    texts = [label for label in others if isinstance(label, str)]
    missed = [f" {label!r} would count as a transition." for label in others if meaning(label) == "censored"]
    missed += [suggestion(label, texts) for label in absent]
    if any(missed):
        raise InputError(
            f"{setting('censored', censored)} seems to miss a censoring. {listed}{max(missed, key=len)} List every "
            "label of a censoring."
        )
    like_r = 0 in map(meaning, absent) and {1, 2} <= set(map(meaning, others))
    if absent and (absent == stated or like_r):
        hint = (
            f" If 1 is censored and 2 is dead, as R's survival allows, set {setting('censored', 1)}." if like_r else ""
        )
        raise InputError(
            f"The censoring label {listing(absent)} matches no value of {argument('event')}. {listed}{hint} Use "
            f"{setting('censored', None)} if nobody is censored."
        )
    return [label for label in stated if label in found]


def _usual_censoring_labels(found: Sequence[Label], column_name: object, listed: str) -> list[Label]:
    labels = [label for label in found if meaning(label) in (0, "censored")]
    if not labels:
        raise InputError(
            f"No value of {argument('event')} is 0, False or 'censored', so it is unclear who is censored. {listed} "
            f"Give the label with {setting('censored')} (R's survival also codes 1 = censored, 2 = dead), or "
            f"{setting('censored', None)} if nobody is."
        )
    if is_censoring_indicator(column_name, found):
        others = [label for label in found if label not in labels] or [1]
        raise InputError(
            f"The name {column_name!r} suggests that 0 is the event and {listing(others)} a censoring, the reverse of "
            f"the default. If so, set {setting('censored', others)}, and name the event with {setting('event', 0)}. "
            f"If 0 is the censoring, set {setting('censored', 0)}."
        )
    return labels


def is_censoring_indicator(column_name: object, found: Iterable[Label]) -> bool:
    """Numbers or truth values under a name such as CNSR."""
    return names_censoring(column_name) and not any(isinstance(meaning(label), str) for label in found)


def competing_with(event: Label, observed: Collection[Label], target: Target) -> list[Label]:
    """The `observed` labels that are neither the event nor the absence of any."""
    others = [label for label in observed if label != event and meaning(label) != NONE]
    if target.kind == "state_occupied":
        return [label for label in others if label != target.origin]
    if target.kind == "first_transition":
        return others
    if len(set(observed) - {event}) == 1:  # the other of two labels is the absence of the event
        return []
    return [label for label in others if meaning(label) != 0]


def competing_note(event: Label, competing: Sequence[Label]) -> Note:
    return Note(
        "competing_events",
        f"Counted as competing with {event!r}: {listing(competing, 40)}. Those subjects are known not to have had the "
        "event; they are not censored.",
    )
