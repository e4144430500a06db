"""Where the parts of a Stata file lie, after Stata's `help dta`.

pandas reads the values, but keeps each variable's set of labels to itself, and cannot write a file back as it was.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

FIRST_TAGGED = 117  # from this release on, each part lies between tags, and a map says where
MAP_ENTRIES = 14
DESCRIPTORS = ("variable_types", "varnames", "sortlist", "formats", "value_label_names", "variable_labels")
_FIRST_DESCRIPTOR_IN_MAP = 2
_DATA_IN_MAP = 9

# The first release of each layout, and the bytes that each of the DESCRIPTORS gives a variable.
_WIDTHS = {
    102: (1, 9, 2, 7, 9, 32),
    105: (1, 9, 2, 12, 9, 32),
    108: (1, 9, 2, 12, 9, 81),
    110: (1, 33, 2, 12, 33, 81),
    114: (1, 33, 2, 49, 33, 81),
    117: (2, 33, 2, 49, 33, 81),
    118: (2, 129, 2, 57, 129, 321),
    119: (2, 129, 4, 57, 129, 321),
}


class ByteSpan(NamedTuple):
    start: int
    stop: int


@dataclass(frozen=True)
class StataLayout:
    release: int
    order: Literal["big", "little"]
    variables: int
    count_at: ByteSpan  # of the number of variables
    widths: dict[str, int]
    descriptors: dict[str, ByteSpan]
    records: ByteSpan
    map_at: int | None

    def texts(self, data: bytes, descriptor: str) -> list[bytes]:
        """A descriptor's entry for each variable."""
        width = self.widths[descriptor]
        return [data[at : at + width].partition(b"\0")[0] for at in range(*self.descriptors[descriptor], width)]


def layout_of(data: bytes) -> StataLayout:
    return _tagged(data) if data.startswith(b"<stata_dta>") else _untagged(data)


def map_offsets(data: bytes, at: int, order: Literal["big", "little"]) -> list[int]:
    return [int.from_bytes(data[start : start + 8], order) for start in range(at, at + 8 * MAP_ENTRIES, 8)]


def _widths(release: int) -> dict[str, int]:
    return dict(zip(DESCRIPTORS, _WIDTHS[max(first for first in _WIDTHS if first <= release)], strict=True))


def _tagged(data: bytes) -> StataLayout:
    def after(tag: bytes) -> int:
        return data.index(tag) + len(tag)

    release = int(data[after(b"<release>") : data.index(b"</release>")])
    order: Literal["big", "little"] = "big" if data.startswith(b"MSF", after(b"<byteorder>")) else "little"
    count_at = ByteSpan(after(b"<K>"), data.index(b"</K><N>"))
    map_at = after(b"</header><map>")
    offsets = map_offsets(data, map_at, order)
    variables = int.from_bytes(data[slice(*count_at)], order)
    widths = _widths(release)
    descriptors = {}
    at = offsets[_FIRST_DESCRIPTOR_IN_MAP]  # the rest are counted, since Stata 13 wrote a wrong place for the last
    for name, width in widths.items():
        start = at + len(f"<{name}>")
        descriptors[name] = ByteSpan(start, start + width * (variables + (name == "sortlist")))
        at = descriptors[name].stop + len(f"</{name}>")
    records = ByteSpan(offsets[_DATA_IN_MAP] + len("<data>"), offsets[_DATA_IN_MAP + 1] - len("</data>"))
    return StataLayout(release, order, variables, count_at, widths, descriptors, records, map_at)


def _untagged(data: bytes) -> StataLayout:
    release = data[0]
    order: Literal["big", "little"] = "big" if data[1] == 1 else "little"
    count_at = ByteSpan(4, 6)
    variables = int.from_bytes(data[slice(*count_at)], order)
    rows_at = ByteSpan(6, 8 if release == 102 else 10)
    widths = _widths(release)
    at = rows_at.stop + widths["variable_labels"] + 18 * (release >= 105)  # past the data's label and a timestamp
    descriptors = {}
    for name, width in widths.items():
        descriptors[name] = ByteSpan(at, at + width * (variables + (name == "sortlist")))
        at = descriptors[name].stop
    if release >= 105:
        at = _past_notes(data, at, 4 if release >= 110 else 2, order)
    record = sum(_stored_size(code, release) for code in data[slice(*descriptors["variable_types"])])
    records = ByteSpan(at, at + record * int.from_bytes(data[slice(*rows_at)], order))
    return StataLayout(release, order, variables, count_at, widths, descriptors, records, None)


def _past_notes(data: bytes, at: int, length_size: int, order: Literal["big", "little"]) -> int:
    """Each is a kind, a length and its contents. The last has the kind 0."""
    while True:
        kind = data[at]
        at += 1 + length_size + int.from_bytes(data[at + 1 : at + 1 + length_size], order)
        if kind == 0:
            return at


def _stored_size(code: int, release: int) -> int:
    """The five kinds of number have codes of their own. Any other code gives the length of a string."""
    numbers = dict(zip(range(251, 256) if release >= 111 else b"bilfd", (1, 2, 4, 4, 8), strict=True))
    return numbers.get(code, code if release >= 111 else code - 127)
