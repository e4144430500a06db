"""A configuration gives the outcome that the same request in Python gives."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import recalibrax as rx
from recalibrax.app.config import Config
from recalibrax.app.sample import read_sample

# Subject 1 falls ill and dies; 2 is censored well; 3 dies before the landmark; 4 and 5 reach the horizon.
STAYS = pd.DataFrame(
    [
        ("01", 0, 2, "well", "ill"),
        ("01", 2, 3, "ill", "dead"),
        ("02", 0, 2.5, "well", "censored"),
        ("03", 0, 0.5, "well", "dead"),
        ("04", 0, 9, "well", "censored"),
        ("05", 0, 1.5, "well", "ill"),
        ("05", 1.5, 9, "ill", "censored"),
    ],
    columns=["id", "start", "stop", "from", "state"],
)
STATES = ["well", "ill", "dead"]


def sample_of(folder, frame, **sections):
    frame.to_csv(folder / "a.csv", index=False)
    sections["data"] = {"file": "a.csv"} | sections.get("data", {})
    return read_sample(msgspec.convert(sections, Config), folder)


def history_in(layout):
    if layout == "start_stop":
        return STAYS, {"initial": "well", "absorbing": "Dead"}
    if layout == "states":
        first = pd.DataFrame({"id": STAYS["id"].unique(), "time": 0, "state": "WELL"})
        return pd.concat([first, STAYS.rename(columns={"stop": "time"})[list(first)]]), {"absorbing": "dead"}
    rows = [
        (id, STATES.index(source) + 1, STATES.index(goal) + 1, start, stop, int(goal == state))
        for id, start, stop, source, state in STAYS.to_numpy()
        for goal in STATES[STATES.index(source) + 1 :]
    ]
    return pd.DataFrame(rows, columns=["id", "from", "to", "Tstart", "Tstop", "status"]), {"states": STATES}


def landmark_sample(folder, ids, layout="states"):
    history, keys = history_in(layout)
    history.to_csv(folder / "h.csv", index=False)
    return sample_of(
        folder,
        pd.DataFrame({"id": ids, "p": [np.nan if id == "03" else 0.2 for id in ids]}),
        data={"id": "id"},
        history={"file": "h.csv", "layout": layout} | keys,
        target={"kind": "state_occupied", "origin": "well", "landmark": 1, "horizon": 5},
        predictions={"dead": "p"},
    )


@pytest.mark.parametrize("layout", ["states", "start_stop", "mstate"])
def test_each_layout_of_history_at_a_landmark(tmp_path, layout):
    sample = landmark_sample(tmp_path, ["05", "04", "03", "02", "01"], layout)
    assert sample.outcome.category.tolist() == ["ill", "well", None, "dead"]
    np.testing.assert_allclose(sample.outcome.weights, [1, 2, 0, 1])  # only 4 was still well when 2 was censored
    assert (sample.rows_read, [part.rows for part in sample.exclusions]) == (5, [1])


def test_ids_that_do_not_line_up(tmp_path):
    with pytest.raises(rx.InputError, match=r"The id 4 and the like, in line 3 of .* are not in the history"):
        landmark_sample(tmp_path, ["01", "4"])
    with pytest.raises(rx.InputError, match="repeats an id in line 3"):
        landmark_sample(tmp_path, ["01", "01"])
    assert "2 more subjects at risk" in str(landmark_sample(tmp_path, ["01", "04"]).notes[0])


TIMED = {"outcome": {"column": "event", "time": "time"}, "target": {"horizon": 2.5}, "predictions": {"1": "p"}}


def test_missing_rows_are_refused_or_counted(tmp_path):
    frame = pd.DataFrame({"time": [1, None, 1, 2, 3, 1], "event": [1, 1, 0, 2, 0, 1], "p": [0.2] * 5 + [None]})
    with pytest.raises(rx.InputError, match="'time' has a missing value in line 3"):
        sample_of(tmp_path, frame, **TIMED)
    sample = sample_of(tmp_path, frame, data={"missing": "drop"}, **TIMED)
    assert sample.exclusions == (("time is missing", 1), ("p is missing", 1))
    np.testing.assert_allclose(sample.outcome.weights, [1, 0, 1.5, 1.5])
    frame.loc[3, "time"] = -2
    with pytest.raises(rx.InputError, match="negative in line 5 of"):
        sample_of(tmp_path, frame, data={"missing": "drop"}, **TIMED).outcome_at(2.5)


def test_censoring_models_get_their_columns(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.integers(0, 3, 120) for name in ("event", "ward", "sex")})
    frame = frame.assign(
        time=random.exponential(3, 120), age=random.normal(size=120), w=random.uniform(1, 2, 120), p=0.2
    )
    cox = {"model": "cox", "covariates": ["age", "ward"], "categorical": "ward", "strata": "sex"}
    for section, model in [
        (cox, rx.Cox({"age": frame["age"], "ward": frame["ward"].astype(str)}, frame["sex"])),
        ({"model": "known", "weights": "w"}, rx.KnownWeights(frame["w"])),
    ]:
        outcome = sample_of(
            tmp_path, frame, data={"sampling_weights": "w", "cluster": "ward"}, censoring=section, **TIMED
        ).outcome
        expected = rx.first_transition(
            frame["time"], frame["event"], horizon=2.5, censoring=model, sampling_weights=frame["w"]
        )
        np.testing.assert_allclose(outcome.total_weights, expected.total_weights)
        assert outcome.clusters.levels == (0, 1, 2)


def test_a_mistyped_outcome_is_noted(tmp_path):
    frame = pd.DataFrame({"event": ["death"] * 20 + ["daeth"] + ["alive"] * 20, "p": 0.5})
    sample = sample_of(tmp_path, frame, outcome={"column": "event"}, predictions={"death": "p"})
    assert sample.outcome.counts["death"] == 20
    assert "'daeth' in 1 line" in str(sample.notes[0])
