import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import codes, two_groups

import recalibrax as rx

NAMES = ["none", "a", "b"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    p = rng.dirichlet([6, 4, 3], 240)
    return dict(zip(NAMES, p.T, strict=True)), np.array(NAMES)[(rng.random((240, 1)) > p.cumsum(1)).sum(1)]


@pytest.fixture(scope="module")
def fit(data):
    return rx.recalibrate(*data)


def matrix(columns):
    return np.column_stack([np.asarray(columns[name]) for name in NAMES])


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_matched_by_name_and_returned_in_kind(data, fit, container):
    risks, labels = data
    given = container({name: risks[name] for name in ("b", "none", "a")})
    updated = rx.recalibrate(given, labels).predict(given)
    assert type(updated) is type(given)
    assert_allclose(matrix(updated), matrix(fit.predict(risks)), atol=1e-12)


@pytest.mark.parametrize(
    "column", [np.asarray, pd.Series, pl.Series, pa.array, lambda values: pa.chunked_array([values])]
)
def test_columns_are_returned_in_kind(column):
    p, y = map(column, two_groups())
    updated = rx.recalibrate(p, y).predict(p)
    assert type(updated) is type(p)
    assert_allclose(np.asarray(updated), np.repeat([0.08, 0.2], 100))


def test_jax_arrays_lists_and_matrices(data, fit):
    risks, labels = data
    assert rx.recalibrate(*map(jnp.asarray, two_groups())).slope == pytest.approx(0.7823, abs=1e-4)
    from_matrix = rx.recalibrate(matrix(risks)[:, ::-1].tolist(), list(labels), categories=NAMES[::-1])
    assert_allclose(from_matrix.predict(matrix(risks)[:, ::-1])[:, ::-1], matrix(fit.predict(risks)), atol=1e-12)


def test_text_column_names_stand_for_integer_labels(data, fit):
    frame = pl.DataFrame({str(code): data[0][name] for code, name in enumerate(NAMES)})
    updated = rx.recalibrate(frame, [NAMES.index(label) for label in data[1]]).predict(frame)
    assert updated.columns == frame.columns
    assert_allclose(updated.to_numpy(), matrix(fit.predict(data[0])), atol=1e-12)


def test_a_frame_keeps_its_index(data, fit):
    frame = pd.DataFrame(data[0], index=np.arange(240)[::-1] + 7)
    assert fit.predict(frame).index.equals(frame.index)
    with pytest.raises(rx.InputError, match="indexes"):
        rx.recalibrate(frame.sort_index(), pd.Series(data[1], frame.index))


@pytest.fixture(scope="module")
def with_zeros(data):
    risks, labels = data
    p = matrix(risks)
    p[(labels != "b") & (np.arange(240) % 3 == 0), 2] = 0
    return dict(zip(NAMES, (p / p.sum(1, keepdims=True)).T, strict=True)), labels


@pytest.mark.parametrize("form", ["intercept", "common", "full"])
def test_the_reference_does_not_matter_and_structural_zeros_stay(with_zeros, form):
    fits = [rx.recalibrate(*with_zeros, form=form, reference=reference, structural="b") for reference in ("none", "a")]
    first, second = (matrix(fit.predict(with_zeros[0])) for fit in fits)
    assert_allclose(first, second, atol=1e-11)
    assert_array_equal(first == 0, matrix(with_zeros[0]) == 0)
    assert_allclose(first.mean(0), [(with_zeros[1] == name).mean() for name in NAMES])
    assert "reference 'a'" in str(fits[1])


def test_zeros_are_errors_unless_declared(with_zeros):
    risks, labels = with_zeros
    with pytest.raises(rx.InputError, match=r"'b' is exactly 0 in rows .*floor=.*structural="):
        rx.recalibrate(risks, labels)
    with pytest.raises(rx.InputError, match="structural zero was observed"):
        rx.recalibrate(risks, np.where(risks["b"] == 0, "b", labels), structural=["b"])
    with pytest.raises(rx.InputError, match="reference"):
        rx.recalibrate(risks, labels, structural=["none"], reference="none")


def test_a_floor_is_applied_and_recorded(tmp_path):
    p, y = two_groups()
    p[3] = 0
    with pytest.raises(rx.InputError, match="exactly 0 in row 3 "):
        rx.recalibrate(p, y)
    fit = rx.recalibrate(p, y, floor=1e-3)
    fit.save(tmp_path / "fit.json")
    assert fit.slope == pytest.approx(rx.recalibrate(np.where(p == 0, 1e-3 / 1.001, p), y).slope, rel=1e-12)
    assert rx.load(tmp_path / "fit.json").predict([0.0]) == fit.predict([0.0])
    assert (fit.floor, "floor" in codes(fit)) == (1e-3, True)


def test_an_impossible_category_is_dropped_and_stays_zero(data, fit):
    risks = data[0] | {"c": np.zeros(240)}
    dropped = rx.recalibrate(risks, data[1])
    assert_allclose(dropped.slope, fit.slope)
    assert not dropped.predict(risks)["c"].any()
    assert "dropped_category" in codes(dropped)
    with pytest.raises(rx.InputError, match="positive in row 0"):
        dropped.predict({"none": [0.4], "a": [0.3], "b": [0.2], "c": [0.1]})


def test_a_missing_none_is_one_minus_the_rest():
    cohort = rx.simulate.competing_risks(250, [0.3, 0.2], censored=0.2)
    destinations = {key: cohort.predictions[key] for key in (1, 2)}
    implied, given = (rx.recalibrate(risks, cohort.outcome()) for risks in (destinations, cohort.predictions))
    assert_allclose(implied.slope, given.slope, atol=1e-11)
    assert_allclose(sum(implied.predict(destinations).values()), 1, atol=1e-12)
    with pytest.raises(rx.InputError, match="leaves nothing for 'none'"):
        rx.recalibrate(destinations | {0: cohort.predictions["none"]}, cohort.outcome(), floor=1e-6)


def test_sums_may_miss_one_by_their_rounding_only(data):
    risks, labels = data
    rounded = {name: column.round(2) for name, column in risks.items()}
    assert "renormalised" in codes(rx.recalibrate(rounded, labels, floor=0.004))
    weighted = rx.observed(labels, sampling_weights=np.arange(240) > 0)
    assert "renormalised" in codes(rx.recalibrate(rounded, weighted, floor=0.004))
    for columns, excess in ((rounded, 0.1), (risks, 1e-4)):
        with pytest.raises(rx.InputError, match=r"sum to 1.* in row 5 "):
            rx.recalibrate(columns | {"a": columns["a"] + excess * (np.arange(240) == 5)}, labels)


def test_far_predictions_warn_and_stay_coherent(fit):
    extreme = np.array([[1e-300, 0.5, 0.5], [1 - 2e-16, 1e-16, 1e-16], [0.5, 1e-300, 0.5]])
    with pytest.warns(rx.ExtrapolationWarning, match="3 rows"):
        updated = fit.predict(extreme, categories=NAMES)
    assert (updated >= 0).all()
    assert_allclose(updated.sum(1), 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("predictions", "labels", "options", "message"),
    [
        ([10, 30], [0, 1], {}, "divide by 100"),
        ([-1.2, 0.3], [0, 1], {}, "not log odds"),
        ([0.1, np.nan], [0, 1], {}, "`predictions` is missing in row 1"),
        ([0.1, 0.2, 0.3], [0, 1], {}, "3 rows, but `outcome` has 2"),
        ([0.1, 0.2], ["a", "b"], {}, "event="),
        ([0.1, 0.2], ["none", "death"], {"event": "daeth"}, "Did you mean 'death'"),
        (np.full((2, 2), 0.5), [0, 1], {}, "categories="),
        ({"none": [0.5] * 2, "a": [0.5] * 2}, ["none", "c"], {}, "'c', observed in row 1 .* no prediction column"),
        ([0.1, 0.2], [0, 1], {"form": "diag"}, "Did you mean 'diagonal'"),
        ([0.1, 0.2], [0, 1], {"level": 95}, "`level`"),
        ([0.1, 0.2], [0, 1], {"floor": 0}, "`floor`"),
        ({key: [1 / 41] * 2 for key in range(41)}, [0, 1], {}, "limit is 40"),
    ],
)
def test_bad_input_names_its_cause(predictions, labels, options, message):
    with pytest.raises(rx.InputError, match=message):
        rx.recalibrate(predictions, labels, **options)


def test_a_category_that_is_never_observed_is_not_estimable(data):
    with pytest.raises(rx.NotEstimableError, match="'b' was never observed"):
        rx.recalibrate(data[0], np.where(data[1] == "b", "a", data[1]))


def test_a_saved_fit_is_whole_and_holds_no_subject(data, fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded, text = rx.load(tmp_path / "fit.json"), (tmp_path / "fit.json").read_text()
    assert str(loaded) == str(fit)
    assert_array_equal(loaded.covariance, fit.covariance)
    assert_array_equal(matrix(loaded.predict(data[0])), matrix(fit.predict(data[0])))
    assert not any(repr(value)[:9] in text for value in matrix(data[0]).ravel().tolist())
    with pytest.raises(rx.InputError, match="saved model does not hold"):
        loaded.bootstrap()


def test_format_version_1_still_opens():
    fit = rx.load(Path(__file__).parents[1] / "data" / "fit_format_1.json")
    expected = json.loads((Path(__file__).parents[1] / "data" / "r_values.json").read_text())[0]["multinomial"]["full"]
    assert_allclose(np.c_[fit.intercept, fit.slope], np.c_[expected["alpha"], expected["B"]], atol=1e-8)
    assert_allclose(fit.slope_se, expected["se_B"], atol=1e-6)
    odds = np.exp(expected["alpha"] + np.array(expected["B"]) @ np.log([0.1 / 0.5, 0.4 / 0.5]))
    assert_allclose(fit.predict({"progression": [0.1], "death": [0.4]})["none"], 1 / (1 + odds.sum()))
    assert (fit.target.horizon, fit.target.time_unit, fit.destinations) == (120, "months", ("progression", "death"))


def test_format_version_1_gives_what_the_release_that_wrote_it_gave():
    fit = rx.load(Path(__file__).parents[1] / "data" / "fit_format_1.json")
    updated = fit.predict({"progression": [0.05, 0.1], "death": [0.2, 0.6]})
    assert_allclose(updated["progression"], [0.04378301189915307, 0.08462997054565356], rtol=1e-12)
    assert_allclose(updated["death"], [0.23887270696102564, 0.6236481423757568], rtol=1e-12)
    lower, upper = fit.interval("slope")
    assert_allclose([lower[1, 1], upper[1, 1]], [0.7953172649816076, 1.3344067711059706], rtol=1e-12)
    assert "120 months" in str(fit)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "newer"),
        (lambda text: text.replace('"full"', '"diagonal"'), "damaged.*shape"),
        (lambda text: text.replace('"values": [', '"values": ["x",'), "damaged"),
        (lambda text: text.replace('"hessian"', '"other"'), "damaged.*hessian"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(fit, tmp_path, damage, message):
    path = tmp_path / "fit.json"
    fit.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(rx.InputError, match=message):
        rx.load(path)


def test_labels_stay_text_in_a_notebook():
    p, y = two_groups()
    assert "&lt;script&gt;" in rx.recalibrate(p, np.where(y, "<script>", "none"), event="<script>")._repr_html_()
