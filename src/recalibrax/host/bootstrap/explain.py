"""The notes of a bootstrap."""

from collections.abc import Mapping

from recalibrax.core.status import Status
from recalibrax.host.base.display import percent
from recalibrax.host.base.errors import Note
from recalibrax.host.bootstrap.intervals import too_few_replicates, too_many_failed
from recalibrax.host.bootstrap.run import DEFAULT_REPLICATES, Replicates
from recalibrax.host.model.inference import cluster_count

_REPORT_INTERVALS = "Report them, not the spread of the draws."


def bootstrap_notes(
    replicates: Replicates, failures: Mapping[Status, int], level: float, *, few_events: bool, remedy: str
) -> list[Note]:
    """The `remedy` is a sentence on what to do when too many failed."""
    count = len(replicates.values)
    outcome = replicates.outcome
    notes = replicates.frame.notes()
    if failures:
        notes.append(_failure_note(failures, count, level, remedy))
    if too_few_replicates(count, level):
        message = (
            f"{count:,} replicates are too few to place the ends of a {percent(level)} interval. "
            f"Use {DEFAULT_REPLICATES:,} or more."
        )
        notes.append(Note("few_replicates", message))
    if outcome.few_clusters is not None:
        message = (
            f"Resampling {cluster_count(outcome)} understates the uncertainty, so the intervals are widened as the "
            f"Wald intervals are. {_REPORT_INTERVALS}"
        )
        notes.append(Note("few_clusters", message))
    if few_events:
        message = (
            "Resampling so few events understates the uncertainty, so each interval holds the Wald interval too. "
            f"{_REPORT_INTERVALS}"
        )
        notes.append(Note("widened_intervals", message))
    return [*notes, *outcome.censoring_notes]


def _failure_note(failures: Mapping[Status, int], replicates: int, level: float, remedy: str) -> Note:
    failed = sum(failures.values())
    reasons = "; ".join(f"{count:,} because {status.reason}" for status, count in failures.items())
    message = f"{failed:,} of {replicates:,} replicates failed to give an estimate: {reasons}."
    if not too_many_failed(failed, replicates, level):
        return Note("failed_replicates", f"{message} Intervals use the others, so they are a little too narrow.")
    consequence = f"That is too many for a {percent(level)} interval to be trusted, so none is given."
    return Note("too_many_failed", f"{message} {consequence} {remedy}")
