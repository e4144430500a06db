"""The [history] of a configuration, as an `rx.History`."""

from pathlib import Path

import numpy as np

from recalibrax.app.config import Config, as_list
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import FileTable
from recalibrax.host.data.history import History

_MSTATE = ("from", "to", "Tstart", "Tstop", "status")


def read_history(config: Config, path: Path) -> tuple[History, np.ndarray, FileTable]:
    """The history, the id in each of its rows, and the file's table."""
    section = config.history
    assert section is not None
    columns = {
        "states": (section.time, section.state),
        "start_stop": (section.start, section.stop, section.state),
        "mstate": _MSTATE,
    }[section.layout]
    table = read_table(path, [section.id, *columns], section.sheet, config.data.na)
    table.require([section.id, *columns])
    ids = table.ids(section.id)
    censored = [config.label(label) for label in as_list(section.censored)]
    absorbing = [config.label(state) for state in as_list(section.absorbing)]
    with table.naming_lines():
        if section.layout == "mstate":
            history = History.from_mstate(
                ids,
                *map(table.labels, _MSTATE[:2]),
                *map(table.numbers, _MSTATE[2:]),
                states=section.states and [config.label(state) for state in section.states],
                absorbing=absorbing or None,
            )
            return history, ids, table
        known = [*map(config.label, [*config.predictions, config.target.origin]), *absorbing, *censored]
        given = (ids, *map(table.numbers, columns[:-1]), table.labels(section.state, known))
        if section.layout == "states":
            return History(*given, absorbing=absorbing, censored=censored), ids, table
        initial = config.label(section.initial)
        return History.from_start_stop(*given, initial=initial, absorbing=absorbing, censored=censored), ids, table
