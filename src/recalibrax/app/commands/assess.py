"""recalibrax assess: the calibration of one column of risks."""

import sys
from argparse import Namespace
from pathlib import Path

from recalibrax.app.config import Config, Data, Outcome, Target
from recalibrax.app.sample import read_sample
from recalibrax.app.vocabulary import ON_THE_COMMAND_LINE, vocabulary_of
from recalibrax.host.assessment.assess import assess
from recalibrax.host.display import note_lines
from recalibrax.host.errors import InputError
from recalibrax.host.saved import to_json


def execute(arguments: Namespace) -> None:
    if arguments.time is not None and arguments.horizon is None:
        raise InputError("--time needs --horizon, the time by which the risks are predicted.")
    if arguments.time is None and (arguments.horizon is not None or arguments.censored is not None):
        raise InputError("--horizon and --censored need --time, the column of times to the event or the censoring.")
    config = Config(
        Data(
            str(arguments.file),
            arguments.sheet,
            "drop" if arguments.drop_missing else "error",
            cluster=arguments.cluster,
            sampling_weights=arguments.sampling_weights,
        ),
        predictions={arguments.event or "1": arguments.risk},
        target=Target(horizon=arguments.horizon),
        outcome=Outcome(arguments.outcome, arguments.time, arguments.censored),
    )
    words = vocabulary_of(config, ON_THE_COMMAND_LINE)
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
