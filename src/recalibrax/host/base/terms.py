"""The parts of a message that depend on the interface: a Python argument here, a key or a column elsewhere.

A message is written once, with these functions wherever it names something that the user can change. It prints in
Python's words, and an interface with other words for the terms supplies a `Wording`.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

# Control characters, which `repr` escapes in any label of a user's.
_OPEN = "\x02"
_BETWEEN = "\x1f"
_CLOSE = "\x03"
_FIELD = f"([^{_OPEN}{_BETWEEN}{_CLOSE}]*)"
_TERM = re.compile(_OPEN + _BETWEEN.join(["(argument|setting|feature|advice)", _FIELD, _FIELD, _FIELD]) + _CLOSE)
_MARK = re.compile(f"[{_OPEN}{_BETWEEN}{_CLOSE}]")


class Term(NamedTuple):
    """Something in a message that the user can change."""

    kind: Literal["argument", "setting", "feature", "advice"]
    name: str
    python: str  # as a Python user reads it
    value: str = ""  # a Python literal, or nothing

    def marked(self) -> str:
        return _OPEN + _BETWEEN.join(_MARK.sub("", field) for field in self) + _CLOSE


Wording = Callable[[Term], str]


def argument(name: str) -> str:
    """An argument or a column that was given, such as "floor" or "predictions['death']"."""
    return Term("argument", name, f"`{name}`").marked()


def setting(name: str, value: object = ...) -> str:
    """An argument to pass, with the `value` to give it if there is just one."""
    written = "" if value is ... else repr(value)
    return Term("setting", name, f"`{name}={written}`", written).marked()


def feature(name: str, python: str | None = None) -> str:
    """Something to use, such as "update" or "posterior". In Python it is `rx.name`, unless said otherwise."""
    return Term("feature", name, python or f"rx.{name}").marked()


def advice(name: str, python: str, value: object = ...) -> str:
    """A whole clause of a remedy, for where other interfaces have to do something else."""
    return Term("advice", name, python, "" if value is ... else repr(value)).marked()


def file_column(name: str) -> str:
    """A column of a file, which every interface calls by its own name."""
    return Term("argument", f"column {name!r}", f"column {name!r}").marked()


def risk_name(label: object) -> str:
    """The name of the argument that holds one category's predictions."""
    return f"predictions[{label!r}]"


def value_of(term: Term) -> str:
    """A setting's value as Python writes it, or nothing."""
    return term.value


def terms_in(template: str) -> list[Term]:
    return [Term(*parts) for parts in _TERM.findall(template)]


def worded(template: str, wording: Wording | None = None) -> str:
    """The message as text, by default in Python's words."""

    def word(found: re.Match[str]) -> str:
        term = Term(*found.groups())  # type: ignore[arg-type]
        if wording is None:
            return term.python
        words = wording(term)
        opens_sentence = found.start() == 0 or template.endswith(". ", 0, found.start())
        return words[:1].upper() + words[1:] if opens_sentence else words

    return _MARK.sub("", _TERM.sub(word, template))
