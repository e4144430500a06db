"""A table that is written again keeps its rows and its other columns."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from recalibrax.app.files.read import read_table
from recalibrax.app.files.write import extended
from recalibrax.host.errors import InputError

TEXT = 'id;note;p;n\r\n007;"a;b";0,50;1\r\n008;=1+1 é;0,25;\r\n'
ADDED = {"new": np.array([0.125, np.nan])}


def rewritten(source, name):
    (out := source.with_name(name)).write_bytes(extended(read_table(source), ADDED, out))
    return out


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(TEXT.encode("cp1252"))
    return path


def test_text_keeps_its_spelling_dialect_and_encoding(source):
    expected = 'id;note;p;n;new\r\n007;"a;b";0,50;1;0,125\r\n008;=1+1 é;0,25;;\r\n'
    assert rewritten(source, "out.csv").read_bytes() == expected.encode("cp1252")


def test_the_extension_chooses_tabs(source):
    tabs = rewritten(source, "out.tsv")
    assert tabs.read_bytes().startswith(b"id\tnote\tp\tn\tnew\r\n007\ta;b\t0,50\t1\t0,125")
    assert extended(read_table(tabs), {}, source) == rewritten(source, "out.csv").read_bytes()


@pytest.mark.parametrize(("name", "read"), [("out.parquet", pd.read_parquet), ("out.dta", pd.read_stata)])
def test_typed_formats_keep_leading_zeros(source, name, read):
    frame = read(rewritten(source, name))
    assert frame[["id", "note"]].to_numpy().tolist() == [["007", "a;b"], ["008", "=1+1 é"]]
    np.testing.assert_array_equal(frame[["p", "n", "new"]].astype(float), [[0.5, 1, 0.125], [0.25, np.nan, np.nan]])


def test_text_stays_text_in_a_workbook(source):
    sheet = openpyxl.load_workbook(rewritten(source, "out.xlsx")).active
    assert list(sheet.values)[1:] == [("007", "a;b", 0.5, 1, 0.125), ("008", "=1+1 é", 0.25, None, None)]
    assert sheet["B3"].data_type == "s"
    with pytest.raises(InputError, match=r"'note', in row 3 .* formula"):
        extended(read_table(source.with_name("out.xlsx")), {}, source.with_name("back.csv"))


def test_a_workbook_keeps_its_title_formats_and_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], ["id", "p"], [7, 0.5], [], [8, 0.25]):
        book.active.append(row)
    book.active["A3"].number_format = "000"
    book.create_sheet("Notes")["A1"] = "kept"
    book.save(tmp_path / "in.xlsx")
    book = openpyxl.load_workbook(rewritten(tmp_path / "in.xlsx", "out.xlsx"))
    blank = (None, None, None)
    assert list(book.active.values) == [
        ("Title", None, None),
        ("id", "p", "new"),
        (7, 0.5, 0.125),
        blank,
        (8, 0.25, None),
    ]
    assert (book.active["A3"].number_format, book["Notes"]["A1"].value) == ("000", "kept")


def test_stata_keeps_its_codes_and_labels(tmp_path):
    frame = pd.DataFrame({"sex": np.array([2, 9], np.int8), "seen": pd.to_datetime(["2020-01-02", "2021-03-04"])})
    labels = {"value_labels": {"sex": {2: "female", 9: "unknown"}}, "variable_labels": {"sex": "At birth"}}
    frame.to_stata(tmp_path / "in.dta", write_index=False, **labels)
    with pd.read_stata(rewritten(tmp_path / "in.dta", "out.dta"), iterator=True, convert_categoricals=False) as reader:
        assert reader.read()[["sex", "seen"]].to_dict("list") == frame.to_dict("list")
        assert reader.value_labels() == labels["value_labels"]
        assert reader.variable_labels()["sex"] == "At birth"


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame({"big": pd.array([2**60 + 1, None], "Int64"), "p": np.float32([0.1, 0.2])})
    frame.to_parquet(tmp_path / "in.parquet")
    after = pd.read_parquet(rewritten(tmp_path / "in.parquet", "out.parquet"), dtype_backend="numpy_nullable")
    assert after["big"].equals(frame["big"])
    assert after["p"].dtype == "Float32"
    assert rewritten(tmp_path / "in.parquet", "out.csv").read_text().split()[1].startswith(f"{2**60 + 1},0.1")


def test_a_column_is_never_replaced(source):
    with pytest.raises(InputError, match="already has a column 'P'"):
        extended(read_table(source), {"P": np.zeros(2)}, source.with_name("out.csv"))
