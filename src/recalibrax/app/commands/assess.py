"""recalibrax assess: the calibration of one column of risks."""

import sys
from argparse import Namespace
from pathlib import Path

from recalibrax.app.config import Config, Data, Outcome, Target
from recalibrax.app.sample import read_sample
from recalibrax.app.vocabulary import vocabulary_of
from recalibrax.host.assessment.assess import assess
from recalibrax.host.base.display import note_lines
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.file_format import to_json


def execute(arguments: Namespace) -> None:
    _check_together(arguments)
    config = Config(
        Data(
            str(arguments.file),
            arguments.sheet,
            "drop" if arguments.drop_missing else "error",
            cluster=arguments.cluster,
            sampling_weights=arguments.sampling_weights,
            ignore=arguments.ignore,
        ),
        predictions={arguments.event or "1": arguments.risk},
        target=Target(horizon=arguments.horizon),
        outcome=Outcome(
            arguments.outcome,
            arguments.time,
            arguments.complete,
            arguments.censored,
            arguments.competing,
            arguments.missing,
        ),
    )
    words = vocabulary_of(config, command_line=True)
    with words.in_errors():
        sample = read_sample(config, Path())
        with sample.table.naming_lines():
            risks, event = next(iter(sample.risks.values())), None if arguments.event is None else sample.event
            assessment = assess(risks, sample.outcome, event=event, level=arguments.level, floor=arguments.floor)
    notes = note_lines(map(words.note, [*sample.notes, *assessment.notes]))
    if arguments.json:
        print(to_json({name: estimate._asdict() for name, estimate in assessment.items()}).decode(), end="")
    else:
        print(assessment.summary().partition("\nNote (")[0])  # its notes follow, in the command line's words
    for line in notes:
        print(line, file=sys.stderr if arguments.json else sys.stdout)


def _check_together(arguments: Namespace) -> None:
    needs_time = "needs --time, the column of times to the event or the censoring"
    if arguments.time is not None:
        if arguments.horizon is None:
            raise InputError("--time needs --horizon, the time by which the risks are predicted.")
        if arguments.complete:
            raise InputError("--complete states that no time is needed, so give it or --time.")
    elif arguments.censored is not None:
        raise InputError(f"--censored {needs_time}.")
    elif arguments.horizon is not None and not arguments.complete:
        raise InputError(f"--horizon {needs_time}, or --complete if everyone's outcome by then is known.")
