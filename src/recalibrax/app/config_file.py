"""Reading a configuration from TOML, with errors that name the key or the line."""

import re
import tomllib
import typing
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect as types

from recalibrax.app.config import Config, labelled
from recalibrax.app.config_rules import check_rules
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.errors import InputError, listing, suggestion

_LABEL_KEYS = (
    "censored",
    "competing",
    "missing",
    "origin",
    "initial",
    "absorbing",
    "states",
    "reference",
    "structural",
)
_TO_DO = re.compile(r"""(?:[^#"']|"(?:[^"\\]|\\.)*"|'[^']*')*#.*\bTO DO\b""")  # in a comment, not in a value


def to_do_lines(text: str) -> dict[int, str]:
    """The lines whose comment says TO DO, by number."""
    return {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if _TO_DO.match(line)}


def load_config(path: Path) -> Config:
    """The configuration, after every check that needs no data."""
    try:
        text = path.read_text("utf-8-sig")
        _refuse_to_do(text)
        raw = _parsed(text)
        _check_keys(raw, types.type_info(Config), "")
        config = _converted(raw)
        check_rules(config)
        labelled(config.predictions)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8, as TOML must be. Save it in that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs straight quotation marks, and a Windows path single ones or forward slashes."
        raise InputError(f"{path} is not valid TOML: {error}.{_quoted_line(text, error)} {hint}") from None
    except InputError as error:
        raise InputError(f"In {path}, {error.template}") from None
    return config


def _quoted_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Before Python 3.14, tomllib gives the place only in its message."""
    place = re.search(r"at line (\d+)", str(error))
    if place is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    return f" The line is {line!r:.80}."


def _converted(raw: dict[str, Any]) -> Config:
    """msgspec gives the key only in its message, and names types as JSON does."""
    try:
        return msgspec.convert(raw, Config)
    except msgspec.ValidationError as error:
        key_first = re.sub(r"^(.*) - at `\$\.(.*)`$", r"`\2`: \1.", str(error))
        raise InputError(key_first.replace(" | null", "").replace("`object`", "a table")) from None


def _parsed(text: str) -> dict[str, Any]:
    """Labels keep their digits as written: TOML would read the code 410.10 as 410.1, and as a key, as a table."""
    raw = tomllib.loads(text)
    as_written = tomllib.loads(text, parse_float=str)
    for name, section in raw.items():
        if isinstance(section, dict):
            section |= {key: as_written[name][key] for key in section if key in _LABEL_KEYS}
    predictions = raw.get("predictions")
    for key, value in predictions.items() if isinstance(predictions, dict) else ():
        if isinstance(value, dict) and value:
            raise InputError(f'a label with a point in it needs quotation marks: "{key}.{next(iter(value))}" = ...')
    return raw


def _refuse_to_do(text: str) -> None:
    if left := to_do_lines(text):
        first, *others = left
        more = f" There are more in the lines {listing(others)}." if others else ""
        raise InputError(
            f"line {first} is still to be settled: {left[first]!r}. Answer it, and delete the TO DO.{more}"
        )


def _check_keys(value: Any, kind: types.Type, path: str) -> None:
    """Unknown keys and choices, with the nearest valid one. msgspec checks the rest."""
    options = kind.types if isinstance(kind, types.UnionType) else [kind]
    for option in options:
        if isinstance(option, types.LiteralType):
            check_choice(path, value if isinstance(value, str) else repr(value), option.values)
        elif isinstance(option, types.ListType) and isinstance(value, list):
            for item in value:
                _check_keys(item, option.item_type, path)
        elif isinstance(option, types.StructType) and isinstance(value, dict):
            _check_section(value, option, prefix=f"{path}." if path else "")


def _check_section(section: dict[str, Any], kind: types.StructType, prefix: str) -> None:
    fields = {field.name: field for field in kind.fields}
    for key, value in section.items():
        if key not in fields:
            hint = _belongs(key) or suggestion(key, fields)
            raise InputError(f"`{prefix}{key}` is not a key.{hint} The keys there are {listing(fields, 20)}.")
        _check_keys(value, fields[key].type, prefix + key)
    for key, field in fields.items():
        if field.required and key not in section:
            raise InputError(f"`{prefix}{key}` is needed.")


def _belongs(key: str) -> str:
    if key in ("title", "seed", "level"):
        return " It belongs at the top, above every section."
    homes = [
        f"[{name}]"
        for name, hint in typing.get_type_hints(Config).items()
        if any(key in getattr(kind, "__struct_fields__", ()) for kind in (hint, *typing.get_args(hint)))
    ]
    return f" It belongs under {' or '.join(homes)}." if homes else ""
