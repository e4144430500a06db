"""Files as people save them give the clean file's values, or a message that names the cause and the line."""

import gzip
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from recalibrax.app.files import delimited
from recalibrax.app.files.read import read_table
from recalibrax.host.base.errors import InputError

CLEAN = "id,time,event,risk_5y\n007,1.5,décès,0.25\n008,1200,censored,0.125\n010,30.25,décès,0.5\n"
SAMPLES = Path(__file__).with_name("samples")
WANTED = ["time", "event", "risk_5y"]
FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "010"],
        "time": [1.5, 1200, 30.25],
        "event": ["décès", "censored", "décès"],
        "risk_5y": [0.25, 0.125, 0.5],
    }
)


def values(path, **options):
    table = read_table(path, WANTED, **options)
    table.require(WANTED)
    return {
        "id": table.labels("id", fold=False).tolist(),
        "time": table.numbers("time").tolist(),
        "event": table.labels("event", ["décès"]).tolist(),
        "risk_5y": table.numbers("risk_5y").tolist(),
    }


def saved(folder, text, encoding="utf-8"):
    (path := folder / "cohort.csv").write_bytes(text.encode(encoding))
    return path


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("30.25", '"30,25"'),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Cohort, as exported in May\n\nRows,3\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header case": CLEAN.replace("time,event,risk_5y", "TIME,Event,Risk 5y"),
    "label case": CLEAN.replace("décès", "DÉCÈS", 1),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1),
    "percent signs": CLEAN.replace(",0.25", ",25%").replace("0.125", "12.5 %"),
    "exponents": CLEAN.replace("1200", "1.2E+3"),
    "padding of NULs": CLEAN.replace("censored", "censored\0"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(tmp_path, name):
    assert values(saved(tmp_path, SPELLINGS[name])) == FRAME.to_dict("list")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert values(saved(tmp_path, CLEAN, encoding)) == FRAME.to_dict("list")


def test_typed_formats(tmp_path):
    FRAME.astype({"event": "category"}).to_parquet(tmp_path / "a.parquet")
    FRAME.astype({"event": "category"}).to_stata(tmp_path / "a.dta", write_index=False, version=118)
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    for name in ("a.parquet", "a.dta", "a.xlsx"):
        assert values(tmp_path / name) == FRAME.to_dict("list")


def test_stata_answers_in_codes_or_in_labels_as_it_is_asked(tmp_path):
    pd.DataFrame({"dead": [2, 1, 2]}).to_stata(tmp_path / "a.dta", value_labels={"dead": {1: "Alive", 2: "Dead"}})
    table = read_table(tmp_path / "a.dta")
    assert table.labels("dead", ["none", "dead"]).tolist() == ["dead", "Alive", "dead"]
    assert table.labels("dead", ["none", 2]).tolist() == [2, 1, 2]


def test_the_sheet_with_the_columns_is_read_and_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported in May"])
    sheet = book.create_sheet("Cohort")
    for row in [list(FRAME), *FRAME.to_numpy().tolist()]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert values(tmp_path / "a.xlsx") == FRAME.to_dict("list")
    assert "'Cohort' was read" in str(read_table(tmp_path / "a.xlsx").notes[0])
    with pytest.raises(InputError, match="Did you mean 'Cohort'"):
        values(tmp_path / "a.xlsx", sheet="cohrt")


def test_numbers_are_read_to_the_last_bit(tmp_path):
    numbers = np.random.default_rng(0).uniform(size=200) ** 9
    table = read_table(saved(tmp_path, "p\n" + "\n".join(map(repr, numbers.tolist()))))
    np.testing.assert_array_equal(table.numbers("p"), numbers)


def test_labels_that_are_numbers(tmp_path):
    table = read_table(saved(tmp_path, "a,b\n1.0,TRUE\n0,false\n1,True\n"))
    assert table.labels("a").tolist() == table.labels("b").tolist() == [1, 0, 1]


REFUSED = [
    (CLEAN.replace("1200", '"1,200"'), r"column 'time', line 3 .* '1,200' is ambiguous"),
    (SPELLINGS["decimal commas"].replace("1200", "1.200"), r"column 'time', line 3 .* '1.200' is ambiguous"),
    (CLEAN.replace("1200", "about 1200"), r"column 'time', line 3 .* 'about 1200' is not a number"),
    ("Title\n\n" + CLEAN.replace("0.125", "NA"), r"'risk_5y' has a missing value, written 'NA', in line 5"),
    (CLEAN.replace("007", '"0\n07"').replace("0.5\n", "\n"), r"'risk_5y' has a missing value in line 5"),
    (CLEAN.replace("1200,", "1,200,"), r"Line 3 .* has 5 fields"),
    (CLEAN.replace("1200,", ""), r"Line 3 .* has 3 fields"),
    (CLEAN.replace("censored", '"censored'), r"Line 3 .* stray quotation mark"),
    ("006,2,décès,0.1\n" + CLEAN, r"Line 1 .* looks like data"),
    (CLEAN.replace("risk_5y", "risk5y"), r"no column 'risk_5y'. Did you mean 'risk5y'"),
    (CLEAN.replace("id,", "time,"), r"2 columns named 'time'"),
    (CLEAN.split("\n")[0], r"has 0 rows of data"),
    ("", r"is empty"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_ambiguous_or_broken_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        values(saved(tmp_path, text))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.dta"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text(CLEAN, "utf-8")
    with pytest.raises(InputError, match="is damaged, or is not a"):
        read_table(tmp_path / name)


R_TABLE = """"id" "time" "event" "risk_5y"
"1" "007" 1.5 "décès" 0.25
"2" "008" 1200 "censored" 0.125
"3" "010" 30.25 "décès" 0.5
"""
LAYOUTS = {
    "comments": '# a 5" disk, version 1, 2, 3\n\n#\n' + CLEAN,
    "many comments": "# x; y; z\n" * 200 + CLEAN,
    "comments that name the columns": (
        "#Id,Time,Event,Risk 5y\n#STRING,NUMBER,STRING,NUMBER\n#1,1,1,1\n" + CLEAN
    ).replace(",", "\t"),
    "write.table": R_TABLE,
    "write.table with commas": R_TABLE.replace(" ", ","),
    "write.table with decimal commas": R_TABLE.replace(".", ","),
    "write.table with tabs and no quotation marks": R_TABLE.replace(" ", "\t").replace('"', ""),
    "spaces": CLEAN.replace(",", " "),
    "a space before quotation marks": CLEAN.replace(",décès", ', "décès"'),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, name):
    path = saved(tmp_path, LAYOUTS[name])
    assert values(path) == FRAME.to_dict("list")
    assert read_table(path).names[-4:] == tuple(FRAME)


def test_a_header_or_ids_that_begin_with_a_hash(tmp_path):
    assert read_table(saved(tmp_path, "# time,p\n1,0.5\n2,0.25\n"), ["time"]).numbers("time").tolist() == [1, 2]
    assert read_table(saved(tmp_path, "#,p\n#1,0.5\n#2,0.25\n")).numbers("p").tolist() == [0.5, 0.25]
    assert read_table(saved(tmp_path, "id,p\n#1,0.5\n#2,0.25\n")).numbers("p").tolist() == [0.5, 0.25]


def test_a_stray_comma_in_every_row_is_not_taken_for_row_names(tmp_path):
    with pytest.raises(InputError, match=r"Line 2 .* has 3 fields"):
        read_table(saved(tmp_path, "id,p\n1,0,5\n2,0,25\n"), ["p"])


def test_row_names_with_a_blank_last_column_are_ambiguous(tmp_path):
    with pytest.raises(InputError, match="either R's row names first, or a stray separator last"):
        read_table(saved(tmp_path, '"p","note"\n"1",0.5,\n"2",0.25,\n'), ["p"])


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_tabs_between_cells_that_hold_commas(tmp_path, name):
    (tmp_path / name).write_text("codes, all, in order\tp\n" + "1,2,3,4,5\t0.5\n" * 30)
    assert read_table(tmp_path / name).numbers("p").tolist() == [0.5] * 30


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("words", [["vivant", "décédé"], ["gestorben", "rückfällig", "groß"], ["óbito", "não"]])
def test_many_accents_or_one_on_the_last_line(tmp_path, words, encoding):
    for labels in (words * 3, words * 100, ["x"] * 60_000 + words):
        table = read_table(saved(tmp_path, "p,event\n" + "".join(f"0.5,{label}\n" for label in labels), encoding))
        assert table.cells[1].tolist() == labels


def test_gzip(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress((CLEAN + "\n" * 10_000).encode()))
    assert values(path) == FRAME.to_dict("list")
    monkeypatch.setattr("recalibrax.host.base.limits.host_memory", lambda: 10_000)
    with pytest.raises(InputError, match="GiB of memory"):
        read_table(path)


def test_the_columnar_reader_gives_the_cells_and_lines_of_the_csv_module(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    fields = ["1", "0.5", "", "a b", '"a,b"', '""', "é ", '"x""y"', " z", '"p\nq"', '5"']
    by_column = delimited._by_column
    answered = 0
    for _ in range(60):
        rows = [",".join(rng.choice(fields[: rng.integers(3, 12)], 3)) if rng.random() < 0.9 else "" for _ in range(6)]
        end = rng.choice(["\n", "\r\n", "\r"])
        path = saved(
            tmp_path, end.join(["Tïtle", "a,b,c", "1,2,3", *rows]), rng.choice(["utf-8-sig", "utf-16", "cp1252"])
        )
        monkeypatch.setattr(delimited, "_by_column", lambda *_: None)
        slow = read_table(path, ["a"])
        fast = by_column(path.read_bytes(), slow.text_format, 3, 3)
        if fast is not None:
            answered += 1
            assert fast.to_dict() == slow.cells.to_dict()
    assert answered >= 20


def test_error_cells_are_missing(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "status"], [1, 1], [2, "#VALUE!"], [3, "#SPILL!"]):
        book.active.append(row)
    book.active["B4"].data_type = "e"
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").missing("status").tolist() == [False, True, True]


@pytest.mark.parametrize("version", [8, 12, 13, 15])
def test_statas_extended_missing_values_are_missing_even_with_a_label(tmp_path, version):
    labels = {"status": {1: "dead", 8: "unknown", 9: "unknown", "a": "lost"}}
    options = {"missing_user_values": {"status": ["a"]}, "variable_value_labels": labels, "version": version}
    pyreadstat.write_dta(pd.DataFrame({"status": [1, "a", 8, 9]}), tmp_path / "a.dta", **options)
    table = read_table(tmp_path / "a.dta")
    assert table.missing("status").tolist() == [False, True, False, False]
    assert table.value_labels == {0: {1: "dead", 8: "unknown", 9: "unknown"}}


def test_a_partly_labelled_age_keeps_its_numbers(tmp_path):
    pd.DataFrame({"age": [45, 90]}).to_stata(tmp_path / "a.dta", value_labels={"age": {90: "90 or more"}})
    assert read_table(tmp_path / "a.dta").numbers("age").tolist() == [45, 90]


def test_unused_bytes_and_lists_in_parquet(tmp_path):
    FRAME.assign(digest=[b"\xff\xfe"] * 3, visits=[[1], [], [2]], event=FRAME["event"].str.encode("utf-8")).to_parquet(
        tmp_path / "a.parquet"
    )
    assert values(tmp_path / "a.parquet") == FRAME.to_dict("list")
    with pytest.raises(InputError, match=r"'digest' .* holds lists or bytes"):
        read_table(tmp_path / "a.parquet", ["digest"])


@pytest.mark.parametrize("name", ["cohort.sas7bdat", "cohort.xpt", "cohort.sav", "cohort.rds", "cohort.rda"])
def test_the_files_of_sas_spss_and_r(name, monkeypatch):
    assert values(SAMPLES / name) == FRAME.to_dict("list")
    table = read_table(SAMPLES / name)
    assert table.missing("status").tolist() == [False, True, False]
    assert pd.Timestamp(table.cells.loc[1, table.position("born")]) == pd.Timestamp("1950-01-02")
    assert table.missing("born").tolist() == [False, False, True]
    for module in ("pyreadstat", "rdata"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"the (SAS|SAS transport|SPSS|R) file .* pip install '\.\[formats\]'"):
        read_table(SAMPLES / name)


def test_rs_row_names_times_and_long_integers():
    table = read_table(SAMPLES / "cohort.rds")
    first = dict(zip(table.names, table.cells.loc[1], strict=True))
    assert (first[""], first["long"], str(first["seen"])) == ("ann", 2**53 + 1, "2020-01-02 03:04:05+01:00")
