"""recalibrax assess: the calibration of one column of risks."""

import sys
from argparse import Namespace
from pathlib import Path

from recalibrax.app.config import CensoringSection, Config, DataSection, OutcomeSection, TargetSection
from recalibrax.app.sample import read_sample
from recalibrax.app.wording import AssessWording, wording_of
from recalibrax.host.assessment.assess import assess
from recalibrax.host.base.display import note_lines
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.file_format import to_json


def execute(arguments: Namespace) -> None:
    _check_together(arguments)
    config = _config_of(arguments)
    wording = wording_of(config, AssessWording)
    with wording.in_errors():
        sample = read_sample(config, Path())
        event = None if arguments.event is None else sample.event
        with sample.table.naming_lines():
            (risks,) = sample.risks.values()
            assessment = assess(risks, sample.outcome, event=event, level=arguments.level, floor=arguments.floor)
    if arguments.json:
        print(to_json({name: estimate._asdict() for name, estimate in assessment.items()}).decode(), end="")
    else:
        print(assessment.summary(notes=False))
    for line in note_lines(map(wording.note, [*sample.notes, *assessment.notes])):
        print(line, file=sys.stderr if arguments.json else sys.stdout)


def _config_of(arguments: Namespace) -> Config:
    data = DataSection(
        file=str(arguments.file),
        sheet=arguments.sheet,
        missing="drop" if arguments.drop_missing else "error",
        cluster=arguments.cluster,
        sampling_weights=arguments.sampling_weights,
        ignore=arguments.ignore,
    )
    outcome = OutcomeSection(
        column=arguments.outcome,
        time=arguments.time,
        complete=arguments.complete,
        censored=arguments.censored,
        competing=arguments.competing,
        missing=arguments.missing,
    )
    predictions = {arguments.event or "1": arguments.risk}
    target = TargetSection(horizon=arguments.horizon)
    censoring = CensoringSection(arguments.censoring_model) if arguments.censoring_model else CensoringSection()
    return Config(data, predictions, target=target, outcome=outcome, censoring=censoring)


def _check_together(arguments: Namespace) -> None:
    needs_time = "needs --time, the column of times to the event or the censoring"
    if arguments.time is not None:
        if arguments.horizon is None:
            raise InputError("--time needs --horizon, the time by which the risks are predicted.")
        if arguments.complete:
            raise InputError("--complete states that no time is needed, so give it or --time.")
    elif arguments.censored is not None:
        raise InputError(f"--censored {needs_time}.")
    elif arguments.censoring_model is not None:
        raise InputError(f"--censoring-model {needs_time}.")
    elif arguments.horizon is not None and not arguments.complete:
        raise InputError(f"--horizon {needs_time}, or --complete if everyone's outcome by then is known.")
