"""The censoring models that users choose from, and their fit to a cohort's follow-up."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from recalibrax.core import cox
from recalibrax.core.kaplan_meier import KaplanMeierModel
from recalibrax.core.risk_sets import MOST_RISK_GROUPS, RiskSets, index_risk_sets
from recalibrax.host.base.columns import (
    Column,
    ColumnReader,
    Factor,
    Table,
    cross,
    is_categorical,
    named_columns,
    titled_columns,
)
from recalibrax.host.base.errors import InputError, NotEstimableError
from recalibrax.host.base.limits import MAX_COX_COLUMNS
from recalibrax.host.base.runtime import compiled, padded_part, padded_size, put
from recalibrax.host.base.terms import argument, feature

CENSORING_STRATA = feature("censoring_strata", "`strata`")  # a bootstrap has an argument of that name too

_fit_cox = compiled(cox.fit)


@dataclass(frozen=True, eq=False)
class ByRisk:
    """The default censoring weights: Kaplan-Meier curves within groups of predicted risk.

    They stay right when sicker people drop out sooner, or when the case mix drifts over the years of enrolment. The
    groups are made when predictions meet the outcome, so read the weights from the result, as `result.weights`.

    Args:
        strata: A column, matrix, frame or mapping. The groups are made within each combination of its values.
        by_state: For a state-occupied target, whether each current state has groups and curves of its own.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.gbsg()
        >>> censoring = rx.ByRisk(strata=cohort["id"] % 2)
        >>> rx.first_transition(cohort["time"], cohort["event"], horizon=1826, censoring=censoring).n
        686
    """

    strata: Table = None
    by_state: bool = True


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """Censoring weights from a Kaplan-Meier curve of the censorings, whatever the predictions.

    They assume that within a stratum, censoring is independent of the outcome and of the predicted risk. Results test
    the latter, and have a note if it fails. An event comes before a censoring at the same time.

    Args:
        strata: A column (n,), matrix, frame or mapping. Each combination of its values has a curve of its own.
        by_state: For a state-occupied target, whether each current state has a censoring hazard of its own.

    Example:
        >>> import recalibrax as rx
        >>> censoring = rx.KaplanMeier(strata=["a", "a", "b", "b"])
        >>> rx.first_transition([1, 3, 2, 3], [0, 0, 1, 0], horizon=2.5, censoring=censoring).weights.tolist()
        [0.0, 2.0, 1.0, 1.0]
    """

    strata: Table = None
    by_state: bool = True


@dataclass(frozen=True, eq=False)
class Cox:
    """Censoring weights from a Cox model of the censorings (Robins and Finkelstein 2000), with Breslow's ties.

    Use it when drop-out depends on things that the predictions do not hold. It assumes proportional hazards of
    censoring. Standard errors include the estimation of the model, and the bootstrap refits it.

    Args:
        covariates: A column (n,), matrix (n, p), frame or mapping, measured at the start. Text and categorical
            columns become treatment dummies, and dates become days.
        strata: A column (n,), matrix, frame or mapping. Each combination of its values has a baseline of its own.
        by_state: For a state-occupied target, whether each current state has a baseline of its own.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> censoring = rx.Cox(cohort[["age", "sex"]])
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censoring=censoring)
        >>> round(float(outcome.weights.mean()), 1)
        1.0
    """

    covariates: Table
    strata: Table = None
    by_state: bool = True


@dataclass(frozen=True, eq=False)
class KnownWeights:
    """Your own censoring weights. Standard errors and the bootstrap hold them fixed, and so ignore their estimation.

    Args:
        weights: The inverse of each subject's chance of staying uncensored until the event or the horizon (n,). It
            must be positive where the status is known. Elsewhere it may be missing, and is set to 0.

    Example:
        >>> import recalibrax as rx
        >>> censoring = rx.KnownWeights([1, 0, 1.4, 1.6])
        >>> rx.first_transition([1, 1, 2, 3], [1, 0, 2, 0], horizon=2.5, censoring=censoring).weights.tolist()
        [1.0, 0.0, 1.4, 1.6]
    """

    weights: Column


Censoring = ByRisk | KaplanMeier | Cox | KnownWeights


class FollowUp(NamedTuple):
    """Stays [start, stop) before the horizon. Without `subject`, there is one for each subject, and all begin
    together.
    """

    stop: np.ndarray
    lost: np.ndarray  # the stay ends in a censoring before the horizon
    subject: np.ndarray | None = None
    start: np.ndarray | None = None
    state: Factor | None = None
    entered: np.ndarray | None = None  # the state that the stay ends in by the horizon, or -1
    risk_group: np.ndarray | None = None  # within the stay's stratum and state

    def by_stay(self, by_subject: np.ndarray) -> np.ndarray:
        return by_subject if self.subject is None else by_subject[self.subject]

    def strata(self, of_subjects: Factor | None) -> np.ndarray:
        """A code for each stay's censoring curve, from its subject's stratum, its state and its group of risk."""
        codes = np.zeros(len(self.stop), np.int64)
        if of_subjects is not None:
            codes += self.by_stay(of_subjects.codes)
        if self.state is not None:
            codes = codes * len(self.state.levels) + self.state.codes
        return codes if self.risk_group is None else codes * MOST_RISK_GROUPS + self.risk_group


@dataclass(frozen=True, eq=False)
class CensoringPlan:
    """A censoring model whose columns have been read and checked."""

    method: str
    assumption: str
    strata: Factor | None = None
    covariates: np.ndarray | None = None  # (n, p)
    known_weights: np.ndarray | None = None
    by_risk: bool = False

    def within(self, groups: Factor, what: str) -> "CensoringPlan":
        if self.known_weights is not None:
            return self
        strata = groups if self.strata is None else cross(groups, self.strata)
        return replace(self, strata=strata, method=f"{self.method}, refitted within each {what}")


NO_CENSORING = CensoringPlan("none: every outcome is known", "")


def read_censoring(censoring: Censoring, rows: ColumnReader, *, by_state: bool) -> CensoringPlan:
    if isinstance(censoring, KnownWeights):
        weights = rows.weights("KnownWeights", censoring.weights, allow_missing=True)
        return CensoringPlan(
            "supplied weights, held fixed",
            "The weights are assumed right, and known without error.",
            known_weights=weights,
        )
    if not isinstance(censoring, ByRisk | KaplanMeier | Cox):
        raise InputError(
            f"{argument('censoring')} must be rx.ByRisk(), rx.KaplanMeier(), rx.Cox(covariates) or "
            f"rx.KnownWeights(weights), not {censoring!r:.60}."
        )
    method = "Kaplan-Meier weights" + (" within groups of predicted risk" if isinstance(censoring, ByRisk) else "")
    given = []
    strata = None
    covariates = None
    if isinstance(censoring, Cox):
        covariates = _design(censoring.covariates, rows)
        given.append(_names("covariates", censoring.covariates))
        method = f"weights from a Cox model on {given[0]}"
    if censoring.strata is not None:
        strata = rows.crossed("strata", censoring.strata)
        given.append(_names("strata", censoring.strata))
        method += f", stratified by {given[-1]}"
    if by_state:
        given.append("the current state")
        method += ", by current state"
    by_risk = isinstance(censoring, ByRisk)
    if by_risk:
        given.append("the predicted risk")
    assumption = f"Given {' and '.join(given)}, censoring" if given else "Censoring"
    assumption += " is assumed to be independent of the outcome"
    assumption += "" if by_risk else " and of the predicted risk"
    assumption += "." if covariates is None else ", with proportional hazards."
    return CensoringPlan(method, assumption, strata, covariates, by_risk=by_risk)


def risk_sets(follow_up: FollowUp, strata: Factor | None, size: int) -> RiskSets:
    """The risk sets on the device, for `size` padded subjects."""
    stratum = follow_up.strata(strata)
    sets, used = index_risk_sets(stratum, follow_up.start, follow_up.stop, follow_up.lost, follow_up.subject)
    stays = size if follow_up.subject is None else padded_size(len(stratum))
    # A padding stay ends in the first opening slot, so it is never at risk.
    opens = put(np.asarray(sets.opens[:used]), padded_part(int(used), size), True)
    return jax.tree.map(lambda part: put(part, stays), sets._replace(opens=sets.opens[:0]))._replace(opens=opens)


def fit_censoring(
    plan: CensoringPlan, follow_up: FollowUp, sets: RiskSets, sampling: jax.Array
) -> KaplanMeierModel | cox.CoxModel:
    if plan.covariates is None:
        return KaplanMeierModel(sets)
    kept = follow_up.by_stay(np.asarray(sampling)[: len(plan.covariates)]) > 0
    raw = follow_up.by_stay(plan.covariates)[kept]
    covariates = np.zeros((len(sets.last), plan.covariates.shape[1]))
    covariates[np.flatnonzero(kept)] = (raw - raw.mean(0)) / np.where(np.ptp(raw, axis=0) > 0, raw.std(0), np.inf)
    model, converged = _fit_cox(sets, put(covariates), sampling)
    if not converged:
        raise NotEstimableError(
            "The Cox model of censoring did not converge; a covariate may have a wild value, or predict the order of "
            f"the censorings perfectly. Check their ranges, use fewer covariates, or {feature('KaplanMeier')} with "
            "strata."
        )
    return model


def _design(covariates: Table, rows: ColumnReader) -> np.ndarray:
    columns: list[np.ndarray] = []
    for title, column in titled_columns("covariates", covariates).items():
        factor = rows.factor(title, column) if is_categorical(column, rows.array(title, column)) else None
        added = 1 if factor is None else len(factor.levels) - 1
        if len(columns) + added > MAX_COX_COLUMNS:
            raise InputError(
                f"{argument(title)} adds {added:,} columns to the Cox model, which is limited to {MAX_COX_COLUMNS}. "
                f"If it holds numbers as text, convert it; if it names sites, use it as {CENSORING_STRATA}."
            )
        columns += (
            [rows.quantity(title, column)] if factor is None else [factor.codes == level + 1 for level in range(added)]
        )
    return np.column_stack(columns or [np.zeros(rows.length or 0)]).astype(np.float64)


def _names(what: str, table: Table) -> str:
    names = named_columns(what, table) or [getattr(table, "name", None) or f"the {what}"]
    return ", ".join(map(str, names))
