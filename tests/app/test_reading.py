"""Files as people save them give the clean file's values, or a message that names the cause and the line."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from recalibrax.app.files.read import read_table
from recalibrax.host.errors import InputError

CLEAN = "id,time,event,risk_5y\n007,1.5,décès,0.25\n008,1200,censored,0.125\n010,30.25,décès,0.5\n"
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
