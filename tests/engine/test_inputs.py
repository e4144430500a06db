"""Inputs as other software leaves them: narrow floats, dates, separate models and R's layouts."""

import datetime

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import codes
from scipy.special import expit

import recalibrax as rx
from recalibrax.host.base.columns import ColumnReader, is_categorical
from recalibrax.host.data.predictions import read_predictions

DATES = pd.to_datetime(["1970-01-02", "1970-01-13", "1970-03-01"])


@pytest.mark.parametrize(
    "column",
    [
        DATES,
        DATES.tz_localize("UTC"),
        pd.Series(DATES - pd.Timestamp(0)),
        pl.Series(list(DATES.date)),
        [datetime.timedelta(days) for days in (1, 12, 59)],
        *(
            list(DATES.strftime(form))
            for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y")
        ),
    ],
)
def test_a_date_is_a_number_of_days(column):
    assert not is_categorical(column, ColumnReader().array("enrolled", column))
    assert ColumnReader().quantity("enrolled", column).tolist() == [1, 12, 59]


def test_dates_that_cannot_be_read_one_way_are_refused():
    with pytest.raises(rx.InputError, match="'01/02/2024' may have the day or the month first"):
        ColumnReader().quantity("enrolled", ["01/01/2024", "01/02/2024"])
    with pytest.raises(rx.InputError, match="'2024-02-30' is not one"):
        ColumnReader().quantity("enrolled", ["2024-01-30", "2024-02-30"])


@pytest.mark.parametrize(
    "narrowed", [np.float16, lambda times: jnp.asarray(times, jnp.bfloat16), lambda times: np.ma.array(times, "f4")]
)
@pytest.mark.parametrize("horizon", [0.3, 0.7])
def test_narrow_times_are_tied_with_the_horizon(narrowed, horizon):
    outcome = rx.first_transition(narrowed([0.1, horizon, horizon, 0.9]), [0, 1, 0, 0], horizon=horizon)
    assert outcome.category.tolist() == [None, 1, "none", "none"]


def test_the_next_float16_is_another_day():
    outcome = rx.first_transition(np.float16([1825, 1826, 1827]), [0, 1, 1], horizon=1826)
    assert outcome.category.tolist() == [None, 1, "none"]


@pytest.mark.parametrize(
    ("rounded", "error"),
    [
        (np.float16, 1e-3),
        (lambda p: np.float16(p).astype(str).astype(float), 1e-3),
        (lambda p: jnp.asarray(p, jnp.bfloat16), 4e-3),
        (lambda p: np.char.mod("%.4g", p).astype(float), 1e-4),
    ],
)
def test_rounding_follows_the_precision_of_the_input(rounded, error):
    p, outcome = np.random.default_rng(0).dirichlet([1, 1, 1], 200), rx.observed(np.arange(200) % 3)
    read = read_predictions(rounded(p), outcome, categories=[0, 1, 2])
    assert_allclose(read.probabilities.T, p, rtol=0, atol=error)
    with pytest.raises(rx.InputError, match="must sum to 1"):
        read_predictions(rounded(p * 0.95), outcome, categories=[0, 1, 2])


def test_a_float32_risk_one_step_above_one_is_one():
    above = np.float32([0.5, np.nextafter(np.float32(1), np.float32(2))])
    assert_allclose(read_predictions(above, rx.observed([0, 1]), floor=0.01).probabilities[1], [0.5, 1 / 1.01])
    with pytest.raises(rx.InputError, match="between 0 and 1"):
        read_predictions([0.5, 1.0001], rx.observed([0, 1]), floor=0.01)


def test_containers_that_are_not_columns_say_what_to_pass():
    y = np.array([(True, 1.0), (False, 2.0)], [("dead", "?"), ("days", "f8")])
    with pytest.raises(rx.InputError, match=r"rx.first_transition\(y\['days'\], y\['dead'\], horizon"):
        rx.assess([0.2, 0.3], y)
    lazy = pl.LazyFrame({"a": [0.5, 0.5], "b": [0.5, 0.5]})
    for arguments in ((lazy, ["a", "b"]), ([0.2, 0.3], lazy)):
        with pytest.raises(rx.InputError, match=r"\.collect\(\)"):
            rx.assess(*arguments)


def test_both_columns_keep_the_log_odds_near_certainty():
    z = np.array([-60.0, 0.5, 30, 60])
    columns, outcome = {0: expit(-z), 1: expit(z)}, rx.observed([0, 0, 1, 1])
    for read in (read_predictions(columns, outcome), read_predictions(columns, outcome, event=1)):
        assert_allclose(np.log(read.probabilities[1] / read.rest(1)), z)


def test_separate_risks_are_each_assessed_but_have_no_joint_update():
    cohort = rx.simulate.competing_risks(250, [0.3, 0.2], censored=0.25, seed=7)
    risks, outcome = {key: cohort.predictions[key].copy() for key in (1, 2)}, cohort.outcome()
    risks[1][:3], risks[2][:3] = 0.7, 0.45
    found = rx.assess(risks, outcome)
    assert (list(found), "separate_risks" in codes(found)) == ([1, 2], True)
    alone = rx.assess(risks[2], cohort.outcome(rx.KaplanMeier(found[2].risk_groups)), event=2)
    assert_allclose(list(found[2].values()), list(alone.values()), atol=1e-10)
    assert_array_equal(found[1].weights, found[2].weights)
    with pytest.raises(rx.InputError, match=r"sum to 1.15 .* rows 0, 1, 2 .* one risk at a time"):
        rx.recalibrate(risks, outcome)
    with pytest.raises(rx.InputError, match="sum to"):
        rx.assess({1: risks[1], 2: np.where(np.arange(250) < 200, 0.999, risks[2])}, outcome)


def test_transitions_on_one_day_follow_from_and_to():
    # Subject 1 passes through 3 and 2 on day 4, against the order of the rows and of the states' numbers.
    rows = [(1, 2, 4, 4, 4, 1), (1, 3, 2, 4, 4, 1), (1, 1, 3, 0, 4, 1)]
    rows += [(2, 1, 2, 0, 2, 1), (2, 2, 4, 2, 9, 0), (3, 1, 2, 0, 9, 0), (4, 1, 2, 0, 3, 0)]
    history, ids = rx.History.from_mstate(*zip(*rows, strict=True)), [1, 2, 3, 4]
    assert history.first_transition(ids, origin=1, horizon=5).category.tolist() == [3, 2, "none", None]
    outcome = history.state_occupied(ids, origin=1, horizon=5)
    assert outcome.category.tolist() == [4, 2, 1, None]
    assert_allclose(outcome.weights, [1.5, 1, 1.5, 0])
    stays = outcome.subjects.stays
    assert_array_equal([stays.start[0], stays.stop[0], history.states[stays.entered[0]]], [0, 4, 4])


def start_stop(*rows, absorbing="dead"):
    return rx.History.from_start_stop(*zip(*rows, strict=True), initial="well", absorbing=absorbing)


def test_intervals_may_repeat_a_state_or_end_in_a_transition():
    repeating = [(1, 0, 1, "well"), (1, 1, 2, "ill"), (1, 2, 9, "Ill"), (2, 0, 9, "well")]
    history = start_stop(*repeating, (3, 0, 3, "ill"), (4, 0, 4, "dead"))
    assert history.first_transition([1, 2, 3], origin="well", horizon=5).category.tolist() == ["ill", "none", "ill"]
    outcome = history.state_occupied([1, 2, 3, 4], origin="well", horizon=5)
    assert outcome.category.tolist() == ["ill", "well", None, "dead"]
    assert_allclose(outcome.weights, [2, 1, 0, 1])


@pytest.mark.parametrize(
    ("rows", "absorbing", "message"),
    [
        ([(1, 0, 2, "dead")], "daed", "Did you mean 'dead'"),
        ([(id, 0, 2, "killed") for id in range(5)], "dead", "ends for everyone who enters 'killed'"),
        ([(1, 0, 1, 0), (1, 1, 2, 0), (2, 0, 2, "dead")], "dead", "`censored=0`"),
        ([(1, 0, 1, "dead"), (1, 1, 2, "censored")], "dead", "after absorption"),
    ],
)
def test_an_end_of_follow_up_that_is_in_doubt_is_refused(rows, absorbing, message):
    with pytest.raises(rx.InputError, match=message):
        start_stop(*rows, absorbing=absorbing)
