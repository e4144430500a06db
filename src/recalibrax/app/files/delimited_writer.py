"""Writing delimited text."""

from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recalibrax.app.files.conversion import TypedColumn, refuse_cells, spelled
from recalibrax.app.files.delimited import lines_of, records
from recalibrax.app.files.source import extension, source_of
from recalibrax.app.files.table import FileTable, TextFormat
from recalibrax.host.base.errors import InputError

_FORMULA = r"(?s)^\s*([=@]|[+-].*[(|!])"


def format_for(table: FileTable, path: Path) -> TextFormat:
    """The table's own, unless a change of extension asks for another separator."""
    form = table.text_format or TextFormat()
    if extension(path) == extension(table.path):
        return form
    if extension(path) == ".tsv":
        return form._replace(delimiter="\t")
    if extension(path) == ".csv" and form.delimiter not in ",;":
        return form._replace(delimiter=";" if table.text_format and table.decimal == "," else ",")
    return form


def append(table: FileTable, added: dict[str, np.ndarray]) -> bytes:
    """Each row's text stays as it is, with the new fields at its end."""
    form = table.text_format
    header_line = table.header_line
    assert form
    assert header_line
    numbers = [_spelled_numbers(table, pa.array(values, from_pandas=True)) for values in added.values()]
    fields = _joined([_with_name(name, text) for name, text in zip(added, numbers, strict=True)], form)
    endings = dict(zip([header_line, *table.cells.index], fields, strict=True))
    lines = list(lines_of(source_of(table).data, form.encoding))
    rows = records(table.path, islice(lines, header_line - 1, None), form, header_line)
    shapes = [(row.number, len(row.cells)) for row in rows]
    for (number, width), (following, _) in pairwise([*shapes, (len(lines) + 1, 0)]):
        if number in endings:
            surplus = 0 if number == header_line else width - len(table.names)
            last = following - 2
            lines[last] = _lengthened(lines[last], endings[number], surplus, form.delimiter)
        elif width == len(table.names) > 1:  # a row of bare separators stays as wide as the others
            lines[number - 1] = _lengthened(lines[number - 1], form.delimiter * (len(added) - 1), 0, form.delimiter)
    return "".join(lines).encode(form.encoding)


def create(table: FileTable, columns: list[TypedColumn], path: Path) -> bytes:
    form = format_for(table, path)
    texts = []
    for column in columns:
        if column.position is None:
            text = _spelled_numbers(table, column.values)
        elif table.text_format:
            text = pa.array(table.cells[column.position].astype(object), pa.large_string())
        else:
            text = spelled(column.values)
            _refuse_formulas(table, column.name, text)
        texts.append(_with_name(column.name, text))
    return "".join(line + form.newline for line in _joined(texts, form)).encode(form.encoding)


def _lengthened(line: str, fields: str, surplus: int, delimiter: str) -> str:
    """`surplus` is how many more fields than the header the row has. Those, or the ones that it lacks, are blank."""
    text = line.rstrip("\r\n")
    line_end = line[len(text) :]
    if surplus > 0:
        text = text.rsplit(delimiter, surplus)[0]
    return f"{text}{delimiter * max(1, 1 - surplus)}{fields}{line_end}"


def _spelled_numbers(table: FileTable, numbers: pa.Array) -> pa.Array:
    mark = (table.text_format and table.decimal) or "."
    return pc.replace_substring(numbers.cast(pa.large_string()), ".", mark)


def _with_name(name: str, text: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.array([name], pa.large_string()), text])


def _joined(columns: list[pa.Array], form: TextFormat) -> list[str]:
    """A line for each row, with quotation marks where a reader needs them."""
    needs_quotes = f'[{form.delimiter}"\r\n]|^ '
    if form.delimiter == " ":  # between spaces, an empty field cannot be seen
        needs_quotes += "|^$"
    fields = []
    for column in columns:
        text = column.fill_null("")
        quoted = pc.match_substring_regex(text, needs_quotes)
        if pc.any(quoted).as_py():
            escaped = pc.replace_substring(text, '"', '""')
            text = pc.if_else(quoted, pc.replace_substring_regex(escaped, r"(?s)^(.*)$", r'"\1"'), text)
        fields.append(text)
    return pc.binary_join_element_wise(*fields, pa.scalar(form.delimiter, pa.large_string())).to_pylist()


def _refuse_formulas(table: FileTable, name: str, text: pa.Array) -> None:
    """CSV cannot mark a cell as text, so text that was safe in its own format could run in a spreadsheet."""
    problem = "text that a spreadsheet would take for a formula in a CSV file. Write .xlsx, .parquet or .dta instead."
    if pc.match_substring_regex(name, _FORMULA).as_py():
        raise InputError(f"The column name {name!r} is {problem}")
    refuse_cells(table, name, pc.match_substring_regex(text, _FORMULA), problem)
