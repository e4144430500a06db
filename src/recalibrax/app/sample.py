"""From a configuration and its files to predictions and an outcome, counting everyone who is left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import structs

from recalibrax.app.config import BootstrapSection, Config, SubgroupsSection, as_list, labelled
from recalibrax.app.files.read import read_table
from recalibrax.app.files.table import FileTable
from recalibrax.app.histories import read_history
from recalibrax.app.outcome_column import checked_labels, declared, declared_missing
from recalibrax.app.undeclared import check_undeclared
from recalibrax.host.base.errors import InputError, Note, plural, refuse_rows
from recalibrax.host.base.labels import Label
from recalibrax.host.base.terms import feature
from recalibrax.host.data.censoring import ByRisk, Censoring, Cox, KaplanMeier, KnownWeights
from recalibrax.host.data.from_columns import first_transition, observed
from recalibrax.host.data.history import History
from recalibrax.host.data.outcome import Outcome

_DROP_MISSING = feature("drop_missing", "`data.missing = 'drop'`")


class Exclusion(NamedTuple):
    reason: str
    rows: int


@dataclass(frozen=True, eq=False)
class Sample:
    """The subjects of one file. `table` holds only the rows that are analysed."""

    config: Config
    table: FileTable
    rows_read: int
    exclusions: tuple[Exclusion, ...] = ()
    history: History | None = None
    history_table: FileTable | None = None

    @cached_property
    def outcome(self) -> Outcome:
        return self.outcome_at(self.config.target.horizon)

    @cached_property
    def risks(self) -> dict[Label, np.ndarray]:
        return {label: self.table.numbers(column) for label, column in labelled(self.config.predictions).items()}

    @property
    def event(self) -> Label | None:
        """The one category that is predicted, or None when all are."""
        return next(iter(self.risks)) if len(self.risks) == 1 else None

    @property
    def left_out(self) -> list[Exclusion]:
        weightless = int((~self.outcome.kept).sum())
        return [*self.exclusions, *([Exclusion("the sampling weight is 0", weightless)] if weightless else [])]

    @property
    def tables(self) -> list[FileTable]:
        return [table for table in (self.table, self.history_table) if table is not None]

    @property
    def notes(self) -> list[Note]:
        return [note for table in self.tables for note in table.notes]

    def factors(self, names: object) -> dict[str, np.ndarray] | None:
        return {name: self.table.labels(name) for name in as_list(names)} or None

    def subgroups(self) -> dict[str, np.ndarray]:
        """Each subgroup column's labels, with None where it is missing: that subject stays in the sample."""
        found = {}
        for name in as_list(self.config.subgroups.columns):
            present = ~self.table.missing(name)
            found[name] = np.full(len(self.table), None, object)
            if present.any():
                found[name][present] = self.table.rows(present).labels(name)
        return found

    def outcome_at(self, horizon: float | None) -> Outcome:
        data = self.config.data
        target = self.config.target
        options: dict[str, Any] = {
            "horizon": horizon,
            "origin": None if target.origin is None else self.config.label(target.origin),
            "time_unit": target.time_unit,
            "cluster": self.table.ids(data.cluster, fold=True) if data.cluster else None,
            "sampling_weights": self.table.numbers(data.sampling_weights) if data.sampling_weights else None,
        }
        with self.table.naming_lines():
            return self._from_history(options) if self.config.outcome is None else self._from_column(options)

    def _from_history(self, options: dict[str, Any]) -> Outcome:
        config = self.config
        assert config.history is not None
        assert self.history is not None
        build = self.history.state_occupied if config.kind == "state_occupied" else self.history.first_transition
        return build(
            self.table.ids(str(config.data.id)),
            landmark=config.target.landmark,
            competing=config.history.competing,
            censoring=self._censoring(),
            **options,
        )

    def _from_column(self, options: dict[str, Any]) -> Outcome:
        section = self.config.outcome
        assert section is not None
        labels = checked_labels(self.config, self.table)
        competing = declared(self.config, "competing")
        if section.time is None:
            return observed(labels, competing=competing, **options)
        if section.censored is not None:  # an empty list states that nobody is
            options = options | {"censored": declared(self.config, "censored") or None}
        times = self.table.numbers(section.time)
        return first_transition(times, labels, competing=competing, censoring=self._censoring(), **options)

    def _censoring(self) -> Censoring:
        section = self.config.censoring
        if section.weights:
            return KnownWeights(self.table.numbers(section.weights))
        if section.model == "by_risk":
            return ByRisk(self.factors(section.strata), section.by_state)
        if section.model == "kaplan_meier":
            return KaplanMeier(self.factors(section.strata), section.by_state)
        covariates = {name: self._covariate(name) for name in as_list(section.covariates)}
        return Cox(covariates, self.factors(section.strata), section.by_state)

    def _covariate(self, name: str) -> np.ndarray | pd.Categorical:
        if name not in as_list(self.config.censoring.categorical):
            if self.table.holds_dates(name):
                return self.table.days(name)
            if self.table.holds_numbers(name):
                return self.table.numbers(name)
        return pd.Categorical(self.table.labels(name).astype(str))


def read_sample(config: Config, folder: Path) -> Sample:
    """Paths are relative to `folder`."""
    data = config.data
    needed = _columns_used(config)
    used = [*needed, *as_list(config.subgroups.columns), *as_list(config.censoring.weights)]
    table = read_table(folder / Path(data.file).expanduser(), used, data.sheet, data.na)
    for name in used:
        table.position(name)
    check_undeclared(config, table, used)
    sample = Sample(config, table, len(table))
    if config.history is not None:
        sample = _at_landmark(sample, folder / Path(config.history.file).expanduser())
    if data.missing == "drop":
        for name in needed:
            sample = _without(sample, sample.table.missing(name), f"{name} is missing")
    sample.table.require(
        needed,
        f"Fill in the values, remove a row that is not a subject, or leave such rows out with {_DROP_MISSING}.",
    )
    if config.outcome is not None:
        sample = _without_unknown_outcomes(sample, config.outcome.column)
    if data.id:
        repeated = pd.Series(sample.table.ids(data.id)).duplicated().to_numpy()
        with sample.table.naming_lines():
            remedy = (
                "Give each subject one row; for several episodes a subject, name the column as `data.cluster` instead."
            )
            refuse_rows(repeated, f"Column {data.id!r} repeats an id in <rows>. {remedy}")
    return sample


def read_holdout(fitted: Sample, folder: Path) -> Sample | None:
    """The same target and columns in another file, less the columns that only the fitting data need."""
    config = fitted.config
    section = config.holdout
    if section is None:
        return None
    history = config.history
    if history and section.history:
        history = structs.replace(history, file=section.history, sheet=None)
    data = structs.replace(config.data, file=section.file, sheet=section.sheet)
    own = structs.replace(
        config, data=data, history=history, subgroups=SubgroupsSection(), horizons=[], bootstrap=BootstrapSection()
    )
    holdout = read_sample(own, folder)
    if (holdout.table.sha256, holdout.table.sheet) == (fitted.table.sha256, fitted.table.sheet):
        raise InputError(
            "The holdout is the fitting data, on which any update looks good. Give independent subjects, or remove "
            "[holdout] and rely on the cross-validation."
        )
    if data.id and (both := set(fitted.table.ids(data.id)) & set(holdout.table.ids(data.id))):
        message = f"The holdout shares {plural(len(both), 'id')} with the fitting data."
        holdout.table.note(
            "shared_ids", f"{message} If they are the same subjects, its scores are too good: remove them."
        )
    return holdout


def _columns_used(config: Config) -> list[str]:
    """Those that need a value in every row, as subgroups and known censoring weights do not."""
    data = config.data
    outcome = config.outcome
    censoring = config.censoring
    columns = [
        data.id,
        *([outcome.time, outcome.column] if outcome else []),
        *config.predictions.values(),
        *(column for other in config.horizons for column in other.predictions.values()),
        data.cluster,
        data.sampling_weights,
        config.sites,
    ]
    for names in (censoring.strata, censoring.covariates, config.bootstrap.strata):
        columns += as_list(names)
    return list(dict.fromkeys(name for name in columns if name))


def _at_landmark(sample: Sample, path: Path) -> Sample:
    config = sample.config
    table = sample.table
    column = str(config.data.id)
    history, everyone, history_table = read_history(config, path)
    ids = pd.Series(table.ids(column))
    unnamed = table.missing(column)
    with table.naming_lines():
        absent = ~ids.isin(everyone).to_numpy() & ~unnamed
        refuse_rows(absent, f"The id {ids[absent.argmax()]!r} and the like, in <rows>, are not in the history {path}.")
    origin = config.label(config.target.origin)
    cohort = pd.Series(history.at_risk(origin, config.target.landmark))
    if unpredicted := int((~cohort.isin(ids)).sum()):
        message = f"{history_table.path.name} has {plural(unpredicted, 'more subject')} at risk at the landmark"
        table.note("no_prediction", f"{message}, with no row in {table.path.name}. They are not analysed.")
    outside = ~ids.isin(cohort).to_numpy() & ~unnamed
    sample = replace(sample, history=history, history_table=history_table)
    return _without(sample, outside, f"not in {origin} and under follow-up at the landmark")


def _without_unknown_outcomes(sample: Sample, column: str) -> Sample:
    unknown = declared_missing(sample.config, sample.table)
    if sample.config.data.missing != "drop":
        with sample.table.naming_lines():
            remedy = f"Fill in the values, or leave such rows out with {_DROP_MISSING}."
            refuse_rows(unknown, f"Column {column!r} has a code for a missing value in <rows>. {remedy}")
    return _without(sample, unknown, f"{column} is coded as missing")


def _without(sample: Sample, rows: np.ndarray, reason: str) -> Sample:
    if not rows.any():
        return sample
    if rows.all():
        raise InputError(f"No row of {sample.table.path} is left after leaving out those where: {reason}.")
    sample.table.note(
        "rows_left_out", f"Left out {plural(int(rows.sum()), 'row')} of {sample.table.path.name}: {reason}."
    )
    return replace(
        sample, table=sample.table.rows(~rows), exclusions=(*sample.exclusions, Exclusion(reason, int(rows.sum())))
    )
