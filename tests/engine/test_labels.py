"""One rule for labels: spellings merge, codes stay apart, and nothing competes unseen."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import codes

import recalibrax as rx
from recalibrax.host.base.columns import ColumnReader
from recalibrax.host.data.predictions import code_predictions, read_predictions

TIME, RISK = [1, 1, 2, 2, 3, 3], [0.2] * 6


def coded(status, event=None, **options):
    """Who had the event, the censoring weights, and the notes."""
    outcome = rx.first_transition(TIME, status, horizon=2.5, **options)
    read = read_predictions(RISK, outcome, event=event)
    return read.category.tolist(), outcome.weights.tolist(), read.notes


@pytest.mark.parametrize(
    ("status", "event"),
    [
        ([1, 0, "1", "2", "0", 1], 1),
        (["1.0", "0", "1", "2", "0.0", "1"], 1),
        ([1, 0, 1, 2, 0, 1], "1"),
        (["death", "Censored", "Death", "relapse", "censored ", "DEATH"], "death"),
        (["cv death ", "censored", "CV_death", "other", "censored", "cv  death"], "CV death"),
        (["décès", "censored", "de\u0301ce\u0300s", "rechute", "censored", "décès"], "Décès"),
    ],
)
def test_spellings_of_one_label_are_one(status, event):
    assert coded(status, event)[:2] == ([1, 0, 1, 0, 0, 0], [1, 0, 1.25, 1.25, 1.25, 1.25])


def test_merged_spellings_and_competing_events_are_named_by_the_result():
    status = np.resize(["death", "Death", "relapse", "censored", "death"], 200)
    outcome = rx.first_transition(np.arange(200) % 7, status, horizon=5)
    fit = rx.recalibrate(np.linspace(0.2, 0.6, 200), outcome, event="death")
    notes = {note.code: str(note) for note in fit.notes}
    assert "see 'Death'" in notes["merged_labels"]
    assert "competing with 'death': 'relapse'." in notes["competing_events"]


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], ["alive", 1], ["No", 1], ["-", "+"]])
def test_the_other_of_two_labels_does_not_compete(labels):
    read = read_predictions([0.2, 0.3], rx.observed(labels), event=labels[1])
    assert (read.category.tolist(), read.notes) == ([0, 1], [])


@pytest.mark.parametrize(
    "labels",
    [
        ["410.1", "410.10"],
        ["410.0", "410.00", "410", "410.1"],
        ["7", "07", "007"],
        ["12E3", "12000"],
        ["123456789012345678", "123456789012345679"],
        ["AA", "Aa", "aa"],
        [*(f"{number}aQ" for number in range(30)), *(f"{number}Aq" for number in range(30))],
    ],
)
def test_distinct_codes_stay_distinct(labels):
    assert sorted(ColumnReader().factor("codes", labels).levels) == sorted(labels)


def test_known_spellings_are_kept_even_when_they_are_alike():
    factor = ColumnReader().factor("groups", ["a", "A", "B ", 1], known=["A", "a", "b", "1"])
    assert [factor.levels[code] for code in factor.codes] == ["a", "A", "b", "1"]


@pytest.mark.parametrize("mark", [".a", ".Z", "._", ".", "#VALUE!", "#DIV/0!", "#WERT!", "#N/A", "nan", "<NA>", r"\N"])
def test_a_mark_for_a_missing_value_is_no_label(mark):
    with pytest.raises(rx.InputError, match="`event` is missing in row 3"):
        coded([1, 0, 1, mark, 0, 1], 1)


@pytest.mark.parametrize(
    "label", [-9, -1, 9, 99, 998, "99", "Unknown", "NA", "?", "not recorded", "lost to follow-up", "LTFU", "alive"]
)
def test_a_label_that_looks_missing_or_censored_must_be_declared(label):
    status = [1, 0, 1, label, 0, 1]
    for event in (None, 1):
        with pytest.raises(rx.InputError, match=r"would count as a competing event.*`competing=\["):
            coded(status, event)
    assert coded(status, 1, competing=label)[1] == [1, 0, 1.25, 1.25, 1.25, 1.25]
    assert_allclose(coded(status, 1, censored=[0, label])[1], [1, 0, 1.25, 0, 1.875, 1.875])


@pytest.mark.parametrize("label", [2, 10, 410.1, "death of unknown cause", "graft loss", "discharged alive", "other"])
def test_an_ordinary_competing_event_needs_no_declaration(label):
    assert repr(label) in str(coded([1, 0, 1, label, 0, 1], 1)[2][0])


def test_a_label_that_is_predicted_needs_no_declaration():
    assert coded([1, 0, 1, 99, 0, 1], 99)[0] == [0, 0, 0, 1, 0, 0]
    classes = read_predictions({"cat": [0.5] * 2, "Unknown": [0.5] * 2}, rx.observed(["unknown", "cat"]))
    assert classes.category.tolist() == [1, 0]


def test_an_observed_outcome_and_a_history_are_held_to_the_same_rule():
    with pytest.raises(rx.InputError, match="outcome -9 would count"):
        read_predictions(RISK[:3], rx.observed([0, 1, -9]), event=1)
    history = rx.History([1, 1, 2, 2], [0, 1, 0, 2], ["well", "Dead", "Well", "lost"], absorbing=["dead", "lost"])
    with pytest.raises(rx.InputError, match="outcome 'lost' would count"):
        read_predictions(RISK[:2], history.first_transition([1, 2], origin="WELL", horizon=3), event="dead")
    outcome = history.first_transition([1, 2], origin="WELL", horizon=3, competing="lost")
    assert read_predictions(RISK[:2], outcome, event="dead").category.tolist() == [1, 0]


def test_a_coding_serves_a_cohort_that_spells_its_labels_otherwise():
    risks = {"death": [0.2] * 2, "alive": [0.8] * 2}
    coding = read_predictions(risks, rx.observed(["death", "alive"])).coding
    assert code_predictions(coding, risks, rx.observed(["ALIVE", "Death"])).category.tolist() == [1, 0]
    with pytest.raises(rx.InputError, match="are for one label"):
        read_predictions(risks | {"Death": [0] * 2}, rx.observed(["death", "alive"]))


@pytest.mark.parametrize("censored", [0, [0, 3]])
def test_a_zero_that_matches_no_row_is_refused(censored):
    with pytest.raises(rx.InputError, match=r"0 matches no value.*`censored=1`"):
        coded([2, 1, 2, 3, 1, 2], 2, censored=censored)


@pytest.mark.parametrize("name", ["CNSR", "censored", "os_cens", "isCensored"])
@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_named_for_censoring_needs_its_coding_stated(name, library):
    values = [0, 1, 0, 1, 1, 0]
    status = pd.Series(values, name=name) if library is pd else pl.Series(name, values)
    with pytest.raises(rx.InputError, match="suggests that 0 is the event"):
        coded(status)
    with pytest.raises(rx.InputError, match="suggests that some subjects are censored"):
        rx.observed(status)
    assert coded(status, 0, censored=1)[0] == [1, 0, 1, 0, 0, 0]
    assert coded(status, censored=0)[0] == [0, 1, 0, 1, 0, 0]


@pytest.mark.parametrize(("event", "censored"), [(None, 1), (1, 1), (0, ...)])
def test_one_label_is_not_both_the_event_and_the_censoring(event, censored):
    with pytest.raises(rx.InputError, match="both as the event and as a censoring"):
        coded([0, 1, 0, 1, 1, 0], event, censored=censored)


def test_the_rest_is_named_in_plain_words():
    assert read_predictions(RISK[:2], rx.observed([0, 1])).coding.categories == ("no event", 1)
    three = read_predictions(RISK[:3], rx.observed([0, 1, 2]), event=2)
    assert (three.coding.categories, codes(three)) == (("other than 2", 2), {"competing_events"})
