"""A table that is written again keeps its rows and its other columns."""

import gzip
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from recalibrax.app.files.read import read_table
from recalibrax.app.files.write import extended
from recalibrax.host.base.errors import InputError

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
    back = extended(read_table(tabs), {"more": ADDED["new"]}, source)
    assert back.startswith(b'id;note;p;n;new;more\r\n007;"a;b";0,50;1;0,125;0,125\r\n')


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


TEXTS = [
    (
        '# by hand\n\nTitle\nid, p\n"007", 0.5\n\n8 , 0.25',
        '# by hand\n\nTitle\nid, p,new\n"007", 0.5,0.125\n\n8 , 0.25,',
    ),
    ('id,p\n"a\nb",0.5\n,\nc,0.25\n', 'id,p,new\n"a\nb",0.5,0.125\n,,\nc,0.25,\n'),
    ("id,p\n1,0.5,\n2,0.25,,\n", "id,p,new\n1,0.5,0.125\n2,0.25,\n"),
    ("id,p,\n1,0.5\n2,0.25,x\n", "id,p,,new\n1,0.5,,0.125\n2,0.25,x,\n"),
    ('\ufeffid,p\ra,"0,5"\rb,"0,25"\r', '\ufeffid,p,new\ra,"0,5","0,125"\rb,"0,25",\r'),
    ('"id" "p"\n"1" "a b" 0.5\n"2" "c" 0.25\n', '"id" "p" new\n"1" "a b" 0.5 0.125\n"2" "c" 0.25 ""\n'),
]


@pytest.mark.parametrize(("before", "after"), TEXTS, ids=range(len(TEXTS)))
def test_text_keeps_its_titles_quotation_marks_and_spaces(tmp_path, before, after):
    (source := tmp_path / "in.txt").write_bytes(before.encode())
    assert rewritten(source, "out.txt").read_bytes() == after.encode()


def test_gzip_is_written_as_the_name_says(source):
    assert gzip.decompress(rewritten(source, "out.csv.gz").read_bytes()) == rewritten(source, "out.csv").read_bytes()


def test_a_workbook_keeps_formulas_errors_and_charts(tmp_path):
    book = openpyxl.Workbook()
    for row in (["p", "twice", "ratio"], [0.5, "=A2*2", "#DIV/0!"], [0.25, "=A3*2", 2]):
        book.active.append(row)
    book.active.add_chart(openpyxl.chart.BarChart())
    book.save(source := tmp_path / "in.xlsx")
    out = rewritten(source, "out.xlsx")
    assert list(openpyxl.load_workbook(out).active.values)[1] == (0.5, "=A2*2", "#DIV/0!", 0.125)
    with zipfile.ZipFile(source) as before, zipfile.ZipFile(out) as after:
        changed = [name for name in before.namelist() if before.read(name) != after.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]
    with pytest.raises(InputError, match=r"formula in cell B2 .* no saved value"):
        rewritten(source, "out.csv")


def test_error_cells_keep_their_marks_in_another_format(tmp_path):
    pd.DataFrame({"id": [1, 2], "ratio": ["#DIV/0!", 0.5]}).to_excel(source := tmp_path / "in.xlsx", index=False)
    assert rewritten(source, "out.csv").read_text() == "id,ratio,new\n1,#DIV/0!,0.125\n2,0.5,\n"


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("release", [114, 117, 118, 119])
def test_stata_gains_the_bytes_that_pandas_would_write_for_the_new_column(tmp_path, release, order):
    frame = pd.DataFrame(
        {
            "sex": np.int8([1, 2]),
            "born": pd.to_datetime(["1950-01-02", None]),
            "note": ["a", "é"],
            "p": np.float32([1, 2]),
        }
    )
    options = {
        "version": release,
        "byteorder": order,
        "write_index": False,
        "convert_dates": {"born": "td"},
        "value_labels": {"sex": {1: "female", 9: "unused"}},
        "variable_labels": {"sex": "At birth"},
        "data_label": "Cohort",
        "time_stamp": datetime(2020, 1, 1),
    }
    if release > 114 and order == "<":
        options["convert_strl"] = ["note"]
    frame.to_stata(source := tmp_path / "in.dta", **options)
    frame.assign(**ADDED).to_stata(expected := tmp_path / "expected.dta", **options)
    assert rewritten(source, "out.dta").read_bytes() == expected.read_bytes()


def test_stata_keeps_extended_missing_values(tmp_path):
    frame = pd.DataFrame({"status": [1, "b"]})
    pyreadstat.write_dta(frame, source := tmp_path / "in.dta", missing_user_values={"status": ["b"]})
    assert pyreadstat.read_dta(rewritten(source, "out.dta"), user_missing=True)[0]["status"].tolist() == [1, "b"]
    assert rewritten(source, "out.csv").read_text() == "status,new\n1,0.125\n.b,\n"


def test_spss_keeps_its_missing_codes_and_gives_stata_its_labels(tmp_path):
    labels = {"status": {1: "dead", 99: "unknown"}}
    options = {"missing_ranges": {"status": [99]}, "variable_value_labels": labels}
    pyreadstat.write_sav(pd.DataFrame({"status": [1.0, 99.0]}), source := tmp_path / "in.sav", **options)
    assert pd.read_stata(rewritten(source, "out.dta"))["status"].tolist() == ["dead", "unknown"]
    table = read_table(source)
    assert extended(table, ADDED, tmp_path / "out.csv") == b"status,new\n1,0.125\n99,\n"
    assert [note.code for note in table.notes] == ["labels_left"]


INDEXES = [pd.Index(["a", "b"], name="id"), pd.RangeIndex(101, 103, name="id"), pd.RangeIndex(101, 103)]


@pytest.mark.parametrize("index", INDEXES)
def test_a_pandas_index_is_kept(tmp_path, index):
    frame = pd.DataFrame({"p": [0.5, 0.25]}, index)
    frame.to_parquet(source := tmp_path / "in.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(rewritten(source, "out.parquet")), frame.assign(**ADDED))
    assert pd.read_csv(rewritten(source, "out.csv")).iloc[:, 1].tolist() == index.tolist()


def test_parquet_columns_that_are_named_by_numbers(tmp_path):
    pd.DataFrame([[0.5], [0.25]]).to_parquet(source := tmp_path / "in.parquet")
    assert list(pd.read_parquet(rewritten(source, "out.parquet"))) == ["0", "new"]


def test_lists_and_bytes_stay_in_parquet_and_go_nowhere_else(tmp_path):
    columns = {"p": [0.5, 0.25], "hash": [b"\xff\x00", None], "visits": [[1, 2], []]}
    parquet.write_table(pa.table(columns), source := tmp_path / "in.parquet")
    assert parquet.read_table(rewritten(source, "out.parquet")).to_pydict() == columns | {"new": [0.125, None]}
    with pytest.raises(InputError, match=r"'hash', 'visits' .* lists or bytes"):
        rewritten(source, "out.csv")


REFUSED = [
    ("my id,p\n1,2\n3,4\n", "out.dta", "Stata does not allow the column names 'my id'"),
    ("p,p\n1,2\n3,4\n", "out.parquet", "several columns named 'p'"),
    ('id,p\n"a\rb",2\nc,4\n', "out.xlsx", "'id', in line 2 .* control character"),
    (f"id,p\nc,2\n{'a' * 40_000},4\n", "out.xlsx", "'id', in line 3 .* 32,767"),
    ("id,p\n1,2\n3,4\n", "out.xlsm", "Write .xlsx"),
    ("id,p\n1,2\n3,4\n", "out.sav", "SPSS files can be read but not written"),
]


@pytest.mark.parametrize(("text", "name", "message"), REFUSED, ids=range(len(REFUSED)))
def test_what_cannot_be_kept_is_refused(tmp_path, text, name, message):
    (source := tmp_path / "in.csv").write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        rewritten(source, name)


def test_stata_takes_names_that_only_pandas_would_change(tmp_path):
    (source := tmp_path / "in.csv").write_text(",case,âge\n1,0,50\n2,1,60\n", "utf-8")
    assert list(pd.read_stata(rewritten(source, "out.dta"))) == ["v1", "case", "âge", "new"]
