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
_TERM = re.compile(f"{_OPEN}(argument|setting|feature){_BETWEEN}([^{_BETWEEN}]*){_BETWEEN}([^{_CLOSE}]*){_CLOSE}")


class Term(NamedTuple):
    kind: Literal["argument", "setting", "feature"]
    name: str
    python: str  # as a Python user reads it

    def marked(self) -> str:
        return _OPEN + _BETWEEN.join(self) + _CLOSE


Wording = Callable[[Term], str]


def argument(name: str) -> str:
    """An argument or a column that was given, such as "floor" or "predictions['death']"."""
    return Term("argument", name, f"`{name}`").marked()


def setting(name: str, value: object = ...) -> str:
    """An argument to pass, with the `value` to give it if there is just one."""
    written = "" if value is ... else repr(value)
    return Term("setting", name, f"`{name}={written}`").marked()


def feature(name: str, python: str | None = None) -> str:
    """Something to use, such as "update" or "posterior". In Python it is `rx.name`, unless said otherwise."""
    return Term("feature", name, python or f"rx.{name}").marked()


def value_of(term: Term) -> str:
    """A setting's value as Python writes it, or nothing."""
    return term.python.strip("`").partition("=")[2]


def terms_in(template: str) -> list[Term]:
    return [Term(*parts) for parts in _TERM.findall(template)]


def worded(template: str, wording: Wording | None = None) -> str:
    """The message as text, by default in Python's words."""

    def word(found: re.Match[str]) -> str:
        term = Term(*found.groups())  # type: ignore[arg-type]
        return term.python if wording is None else wording(term)

    return _TERM.sub(word, template)
