"""Columns that a configuration passes over, though they would change the answer."""

from recalibrax.app.config import Config, as_list
from recalibrax.app.files.table import FileTable
from recalibrax.app.roles import ColumnRoles
from recalibrax.host.base.errors import InputError, listing
from recalibrax.host.base.terms import setting


def check_undeclared(config: Config, table: FileTable, used: list[str]) -> None:
    """Refuse a file that seems to hold stacked copies, repeated subjects, delayed entry or unused follow-up."""
    outcome = config.outcome
    ignored = as_list(config.data.ignore)
    everything = ColumnRoles.of(table, ignored)
    unused = ColumnRoles.of(table, [*ignored, *used])

    def refuse(names: list[str], problem: str) -> None:
        if names:
            raise InputError(
                f"Column {names[0]!r} of {table.path} {problem} If the column means something else, set "
                f"{setting('ignore', [*ignored, names[0]])}."
            )

    refuse(
        everything.imputations(),
        "seems to number stacked imputations. Each subject would count once for every copy, and the intervals would "
        "be too narrow. Analyse one imputation at a time.",
    )
    if not config.data.id and not config.data.cluster and (ids := everything.repeated_ids()):
        refuse(
            ids,
            "repeats an id, so its rows are not independent subjects. Give each subject one row, or for several "
            f"episodes a subject, set {setting('cluster', ids[0])}.",
        )
    if outcome and outcome.time:
        refuse(
            ColumnRoles.of(table, [*ignored, outcome.time]).entries(outcome.time),
            "seems to hold times of delayed entry, which is not supported: everyone would count as observed from "
            "time 0. Keep those who entered at 0, or count time and predict from entry.",
        )
    elif outcome and not outcome.complete:
        _check_follow_up(unused, config.target.horizon)


def _check_follow_up(unused: ColumnRoles, horizon: float | None) -> None:
    """With no horizon the outcome may well be an immediate one, so there it is only noted."""
    times = unused.named_times() if horizon is None else unused.possible_times(horizon)
    dates = [name for name in unused.dates() if name not in times]
    if not times and not dates:
        return
    found = f"{unused.table.path.name} has times or dates in {listing([*times, *dates], 5)}"
    if times:
        give_time = f"set {setting('time', times[0])}"
    else:
        give_time = f"add a column of the time elapsed, and name it with {setting('time')}"
    remedies = (
        f"If follow-up can end early, {give_time}. If everyone's outcome is known, set {setting('complete', True)}."
    )
    if horizon is not None:
        raise InputError(f"There is a horizon and no time, so censoring would be ignored, but {found}. {remedies}")
    if times:
        unused.table.note("follow_up_unused", f"Every outcome is taken as known, though {found}. {remedies}")
