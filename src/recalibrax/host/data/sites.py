"""The sites of an update: reading them for a fit, and for new rows."""

import numpy as np

from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Column, ColumnReader, Factor, Label, present_levels
from recalibrax.host.base.errors import InputError, Note, listing, refuse_rows, suggestion
from recalibrax.host.base.terms import argument, setting
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.data.within import FEWEST_REPORTED, group_sizes, small_group_notes, within_sites

MAX_GROUPS = 1000
NEW = -1  # the code of a site that the fit has not seen


def weigh_for_sites(outcome: Outcome, coded: Predictions, groups: Column) -> tuple[Outcome, Factor | None]:
    """The outcome with its censoring model within the sites. A site with no sampling weight is left out."""
    if groups is None:
        return reweighed(outcome, coded), None
    rows = outcome.new_rows()
    sites = present_levels(rows.factor("groups", groups), outcome.kept)
    count = len(sites.levels)
    if not 2 <= count <= MAX_GROUPS or count == outcome.kept.sum():
        remedy = "Leave it out." if count == 1 else "It should name each row's site, not its subject."
        raise InputError(
            f"{argument('groups')} must have from 2 to {MAX_GROUPS:,} different values, and fewer than there are "
            f"subjects, but has {count:,}. {remedy}"
        )
    return reweighed(within_sites(outcome, sites), coded).noting(rows), sites


def members_of(sites: Factor | None, n: int) -> list[np.ndarray]:
    """Each site's rows; without sites, all of them as one."""
    if sites is None:
        return [np.arange(n)]
    ends = np.bincount(sites.codes, minlength=len(sites.levels)).cumsum()
    return np.split(np.argsort(sites.codes, kind="stable"), ends[:-1])


def reported_sizes(outcome: Outcome, sites: Factor) -> tuple[np.ndarray, list[Note]]:
    """Each site's size, or 0 for one that gets no figures of its own, and is updated as a new site is."""
    sizes = group_sizes(outcome, sites)
    small = (sizes > 0) & (sizes < FEWEST_REPORTED)
    notes = [
        Note(note.code, f"{note.template} Its subjects inform the fit, and get the update of a new site.")
        for note in small_group_notes(sites, small, "site")
    ]
    return sizes * ~small, notes


def read_sites(
    fitted: tuple[Label, ...] | None, groups: Column, rows: ColumnReader, new_group: bool
) -> np.ndarray | None:
    """Each row's position among the `fitted` sites, or `NEW`. One label stands for every row."""
    check_choice("new_group", new_group, (False, True))
    if fitted is None:
        if groups is not None or new_group:
            raise InputError(
                f"This update was fitted without groups, so leave out {argument('groups')} and {argument('new_group')}."
            )
        return None
    known = {label: code for code, label in enumerate(fitted)}
    if groups is None:
        if not new_group:
            raise InputError(
                f"There is an update for each of the groups {listing(known)}. Give each row's group with "
                f"{setting('groups')}, or pass {setting('new_group', True)} for a site that was not seen."
            )
        return np.full(rows.length or 0, NEW)
    if isinstance(groups, Label | np.generic):
        groups = np.full(rows.length or 0, groups)
    factor = rows.factor("groups", groups, known)
    codes = np.array([known.get(level, NEW) for level in factor.levels])[factor.codes]
    if not new_group and (unknown := [level for level in factor.levels if level not in known]):
        refuse_rows(
            codes == NEW,
            f"{argument('groups')} has {listing(unknown)} in <rows>, but the fitted groups are {listing(known)}."
            f"{suggestion(unknown[0], known)} Pass {setting('new_group', True)} to predict for a site that was not "
            "seen.",
        )
    return codes
