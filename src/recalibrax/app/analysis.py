"""Everything that a configuration asks for, computed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from recalibrax.app.config import Config, as_list
from recalibrax.app.files.cells import folded, to_label
from recalibrax.app.sample import Sample, read_sample
from recalibrax.app.vocabulary import IN_A_CONFIGURATION, vocabulary_of
from recalibrax.host.bootstrap.result import FitBootstrap
from recalibrax.host.columns import Label
from recalibrax.host.errors import NotEstimableError
from recalibrax.host.fit import Fit
from recalibrax.host.recalibrate import recalibrate

Result = TypeVar("Result")


@dataclass(frozen=True)
class Unavailable:
    """In place of a part that could not be estimated, so that it does not cost the others."""

    reason: str

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True, eq=False)
class Update:
    fit: Fit
    bootstrap: FitBootstrap | None


@dataclass(frozen=True, eq=False)
class Analysis:
    sample: Sample
    transitions: dict[Label, Update | Unavailable]
    update: Update | Unavailable


def analyse(config: Config, folder: Path) -> Analysis:
    """Paths in the configuration are relative to `folder`."""
    with vocabulary_of(config, IN_A_CONFIGURATION).in_errors():
        sample = read_sample(config, folder)
        with sample.table.naming_lines():
            update = attempt(_update, sample, sample.event)
            events = [] if sample.event is not None else [label for label in sample.risks if label != "none"]
            return Analysis(sample, {event: attempt(_update, sample, event) for event in events}, update)


def attempt(step: Callable[..., Result], *arguments: Any) -> Result | Unavailable:
    try:
        return step(*arguments)
    except NotEstimableError as error:
        return Unavailable(str(error))


def _update(sample: Sample, event: Label | None) -> Update:
    config, section = sample.config, sample.config.update
    spelt = {folded(label): label for label in sample.risks}
    fit = recalibrate(
        sample.risks,
        sample.outcome,
        event=event,
        form=section.form,
        reference=None if section.reference is None or event is not None else to_label(section.reference),
        structural=[spelt.get(folded(to_label(label)), label) for label in as_list(section.structural)],
        floor=section.floor,
        firth=section.firth,
        level=config.level,
    )
    plan = config.bootstrap
    if not plan.replicates:
        return Update(fit, None)
    return Update(
        fit, fit.bootstrap(plan.replicates, seed=config.seed, scheme=plan.scheme, strata=sample.factors(plan.strata))
    )
