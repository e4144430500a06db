"""Libraries that only some installations have."""

import importlib
from types import ModuleType

from recalibrax.host.base.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"{purpose} needs {module}, from the extra `{extra}`. In your clone of recalibrax, run: "
            f"pip install '.[{extra}]'"
        ) from None
