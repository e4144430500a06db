"""Fitting the update to deploy."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from recalibrax.core.forms import FORMS, FormName
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Column, Factor, Label, Table
from recalibrax.host.base.limits import require_memory
from recalibrax.host.data.cohort_summary import describe_cohort
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.sites import reported_sizes, weigh_for_sites
from recalibrax.host.model.apply import update_by_site
from recalibrax.host.model.design import build_design, check_size
from recalibrax.host.model.diagnostics import shrinkage_notes
from recalibrax.host.model.layout import Layout
from recalibrax.host.update.empirical_bayes import shrink
from recalibrax.host.update.folds import Apply, predict_held_out
from recalibrax.host.update.record import saved_settings
from recalibrax.host.update.shrunk import Update, UpdateData
from recalibrax.host.update.shrunk_record import SiteUpdates, UpdateRecord

_MATRICES_PER_SITE = 30


def update(
    predictions: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    form: FormName = "full",
    groups: Column = None,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
) -> Update:
    """The update to deploy: the model of `recalibrate`, shrunk toward no change as far as the data allow.

    The level, the common slope, each category's slope and the cross terms are each shrunk by an amount learned from
    the Laplace evidence. A small cohort or a good model is then left nearly alone, and a large cohort gets nearly the
    maximum-likelihood fit. There is an answer under separation, and nothing is sampled.

    Args:
        predictions: One column (n,), a mapping or frame of category to column, or a matrix (n, K + 1).
        outcome: An `Outcome`, or a column (n,) of labels that are all known.
        event: The label that a single column is the risk of. It may be left out if the only event is 1 or True.
        form: The richest slope that the update may take: "intercept", "common", "diagonal" or "full".
        groups: Each row's site (n,). Every site then has a partially pooled update and its own censoring model.
        categories: The labels of a matrix's columns.
        reference: The category that log-ratios are taken against.
        structural: The categories that may be exactly 0 in some rows, and stay so.
        floor: Smaller predictions are raised to this.

    Returns:
        An `Update`, which predicts, evaluates, prints its equation and saves. Shrinkage flatters the predictions,
        so judge them with `assess`.

    References:
        MacKay (1992). Bayesian interpolation. Neural Computation 4, 415-447.

    Example:
        Risks of 8% and 20% were observed, but in so few subjects that the update goes only part of the way.

        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> rx.update(risk, died).predict([0.1, 0.3]).round(2).tolist()
        [0.08, 0.23]
    """
    check_choice("form", form, FORMS)
    outcome = as_outcome(outcome)
    coded = read_predictions(
        predictions,
        outcome,
        event=event,
        categories=categories,
        reference=reference,
        structural=structural,
        floor=floor,
    )
    return update_coded(coded, *weigh_for_sites(outcome, coded, groups), form)


def update_coded(coded: Predictions, outcome: Outcome, sites: Factor | None, form: str) -> Update:
    """`outcome` already has the censoring model for these predictions and sites."""
    _check_size(Layout(form, coded.coding), outcome, sites)
    design = build_design(coded, outcome, form)
    found = shrink(design, outcome, sites)
    cohort = describe_cohort(coded, design.log_ratios, outcome)
    notes = [*outcome.notes, *coded.notes, *shrinkage_notes(design.layout, cohort, found.overall)]
    by_site = None
    if sites is not None:
        sizes, small_sites = reported_sizes(outcome, sites)
        values = np.where(sizes[:, None] > 0, found.by_site, found.overall)
        by_site = SiteUpdates(sites.levels, tuple(sizes.tolist()), values)
        notes += small_sites
    record = UpdateRecord(
        form=form,
        coding=coded.coding,
        values=found.overall,
        groups=by_site,
        scales=found.scales,
        adjusted=found.adjusted,
        cohort=cohort,
        notes=tuple(notes),
        settings=saved_settings(design.layout),
    )
    return Update(record, UpdateData(outcome))


def held_out_update(
    coded: Predictions, outcome: Outcome, sites: Factor | None, fold: np.ndarray, form: str
) -> np.ndarray:
    """Each subject's probabilities (K + 1, n) from the update without its fold, whose scales are learned anew."""
    _check_size(Layout(form, coded.coding), outcome, sites)
    design = build_design(coded, outcome, form)
    own = np.ones(1, bool) if sites is None else reported_sizes(outcome, sites)[0] > 0

    def fit(training: Outcome) -> Apply:
        found = shrink(design, training, sites)
        return partial(update_by_site, design.layout, np.where(own[:, None], found.by_site, found.overall))

    return predict_held_out(coded, outcome, sites, fold, fit)


def _check_size(layout: Layout, outcome: Outcome, sites: Factor | None) -> None:
    check_size(layout, outcome)
    count = len(layout.ideal)
    groups = 1 if sites is None else len(sites.levels)
    what = f"An update of {count:,} parameters at {groups:,} sites"
    require_memory(8 * _MATRICES_PER_SITE * groups * count**2, what, "Use a simpler form, or merge sites.")
