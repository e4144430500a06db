"""From every format to every format, each value comes out as it went in. Other libraries write and read the files."""

import csv
import datetime as dt
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from pyarrow import parquet

from recalibrax.app.files.read import read_table
from recalibrax.app.files.write import extended

ROWS = 12
WRITTEN = ["csv", "tsv", "xlsx", "parquet", "dta"]
WORDS = ["décès", "a,b", "a;b", "a\tb", 'said "no"', "two\nlines", "NA", "TRUE", "1/2", "#1", " led", "死亡"]
CODES = ["250.1", "250.10", "007", "12E3", "120E2", "1e5", "+44", "1.50", "1", "1.0", "-0"]


def cohort(seed):
    """Columns of Python values, each with gaps."""
    rng = np.random.default_rng(seed)

    def some(values):
        return [None if gap else value for value, gap in zip(values, rng.permutation(ROWS) < 2, strict=True)]

    def integers(low, high):
        return rng.integers(low, high, ROWS).tolist()

    return {
        "id": [10**17 + 2**40 * seed + row**2 for row in range(ROWS)],
        "record": some(integers(10**11, 10**14)),
        "change": some(integers(-200, 200)),
        "risk": some((rng.uniform(size=ROWS) ** 9).tolist()),
        "word": some(rng.choice(WORDS, ROWS).tolist()),
        "code": some(rng.choice(CODES, ROWS).tolist()),
        "sex": some(rng.choice(["female", "male"], ROWS).tolist()),
        "born": some([dt.date(1960, 1, 1) + dt.timedelta(days) for days in integers(-20_000, 20_000)]),
        "seen": some([dt.datetime(2020, 1, 1) + dt.timedelta(seconds=seconds) for seconds in integers(1, 10**8)]),
    }


def save(columns, path):
    """Returns what the file holds, which is text where its format has nothing better."""
    kind = path.suffix[1:]
    if kind != "parquet":
        columns = columns | {"id": list(map(str, columns["id"]))}
    frame = pd.DataFrame(columns).astype({"born": "datetime64[ns]"})
    if kind in ("csv", "tsv"):
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if kind == "tsv" else ",", quoting=csv.QUOTE_ALL)
            writer.writerows([columns, *zip(*columns.values(), strict=True)])
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            book.active.append(row)
        book.save(path)
        return columns | {"risk": [risk and float(f"{risk:.16g}") for risk in columns["risk"]]}
    elif kind == "parquet":
        frame = frame.astype({"record": "Int64", "change": "Int16", "sex": "category"})
        frame.set_index("id").to_parquet(path)
    elif kind == "rds":
        columns = {name: values for name, values in columns.items() if name not in ("born", "seen")}
        types = dict.fromkeys(["id", "word", "code", "sex"], pd.StringDtype("python")) | {"change": "Int32"}
        frame = frame[list(columns)].astype(types).set_axis(pd.RangeIndex(1, ROWS + 1))
        rdata.write_rds(path, frame.set_axis(pd.Index(list(columns), dtype=object), axis=1))
    else:
        codes = [{"female": 1, "male": 2}.get(sex) for sex in columns["sex"]]
        columns = columns | {"sex": codes}
        frame = frame.assign(sex=np.array(codes, float)).fillna({"word": "", "code": ""})
        labels = {"sex": {1: "female", 2: "male", 9: "not stated"}}
        if kind == "dta":
            dates = {"born": "td", "seen": "tc"}
            frame.to_stata(path, write_index=False, version=118, convert_dates=dates, value_labels=labels)
        else:
            pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    return columns


def load(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pydict()
    if path.suffix == ".dta":
        return pyreadstat.read_dta(path, output_format="dict")[0]
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
    else:
        with path.open(encoding="utf-8", newline="") as file:
            names, *rows = csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def same(before, after):
    """Text must be the very text, though a long id may be a number of the same digits."""
    if after == "" or pd.isna(after) or before is None:
        return before is None and (after == "" or pd.isna(after))
    if isinstance(before, str):
        return before == after
    if isinstance(before, dt.date):
        return pd.Timestamp(before) == pd.Timestamp(after)
    return before == (type(before)(after) if isinstance(after, str) else after)


@pytest.mark.parametrize("to", WRITTEN)
@pytest.mark.parametrize("start", [*WRITTEN, "sav", "rds"])
def test_every_value_survives(tmp_path, start, to):
    for seed in range(3):
        source, out = tmp_path / f"in.{start}", tmp_path / f"out.{to}"
        before = save(cohort(seed), source)
        new = np.r_[np.nan, np.random.default_rng(seed).uniform(size=ROWS - 1) ** 9]
        out.write_bytes(extended(read_table(source), {"new": new}, out))
        after = load(out)
        before["new"] = [None, *new[1:].tolist()]
        assert set(after) == set(before)
        for name, values in before.items():
            assert all(same(*pair) for pair in zip(values, after[name], strict=True)), (values, after[name])
        if to not in ("csv", "tsv"):
            numbers = [value for name in ("record", "change", "risk") for value in after[name]]
            assert not any(isinstance(value, str) for value in numbers)


UNUSUAL = [
    (pa.array([2**53 + 1, None]), "9007199254740993"),
    (pa.array([2**64 - 1, 1], pa.uint64()), "18446744073709551615"),
    (pa.array([np.inf, 1.0]), "inf"),
    (pa.array([Decimal("1234567890123456789.01"), None]), "1234567890123456789.01"),
    (pa.array([dt.datetime(2020, 1, 2, 3, 4, 5, 6), None]), "2020-01-02 03:04:05.000006"),
    (pa.array([0, None], pa.timestamp("ms", "+01:00")), "1970-01-01 01:00:00+01:00"),
    (pa.array([dt.date(1, 1, 1), None]), "0001-01-01"),
    (pa.array([dt.timedelta(2, 60), None]), "2 days, 0:01:00"),
]


@pytest.mark.parametrize("to", ["csv", "xlsx", "dta"])
@pytest.mark.parametrize(("values", "text"), UNUSUAL, ids=[text for _, text in UNUSUAL])
def test_what_a_format_would_alter_goes_as_text(tmp_path, values, text, to):
    parquet.write_table(pa.table({"x": values}), source := tmp_path / "in.parquet")
    (out := tmp_path / f"out.{to}").write_bytes(extended(read_table(source), {"new": np.ones(2)}, out))
    assert load(out)["x"][0] == text


@pytest.mark.parametrize("to", ["xlsx", "dta"])
def test_the_last_date_and_milliseconds_stay_times(tmp_path, to):
    times = {"end": [dt.date(9999, 12, 31)], "seen": [dt.datetime(1955, 1, 2, 3, 4, 5, 250_000)]}
    parquet.write_table(pa.table(times), source := tmp_path / "in.parquet")
    (out := tmp_path / f"out.{to}").write_bytes(extended(read_table(source), {"new": np.ones(1)}, out))
    assert load(out)["end"][0].timetuple()[:3] == (9999, 12, 31)
    assert load(out)["seen"][0] == times["seen"][0]


SPELLINGS = [
    (["1", "NA", "-3"], [1, None, -3]),
    (["0.250", "1.000", ""], [0.25, 1.0, None]),
    (["1.0", "2.5", "1e-05"], [1.0, 2.5, 1e-5]),
    *[
        (codes, codes)
        for codes in (["250.10", "410.9"], ["12E3"], ["1", "1.0"], ["1", "NA", "."], ["0.1234567890123456789"])
    ],
]


@pytest.mark.parametrize(("cells", "values"), SPELLINGS)
def test_text_becomes_numbers_only_where_its_spelling_means_nothing(tmp_path, cells, values):
    (source := tmp_path / "in.csv").write_text("x,y\n" + "".join(f"{cell},1\n" for cell in cells))
    (out := tmp_path / "out.parquet").write_bytes(extended(read_table(source), {}, out))
    assert load(out)["x"] == values
