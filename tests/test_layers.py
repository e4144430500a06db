import re
from pathlib import Path

import pytest

import recalibrax

SOURCE = Path(recalibrax.__file__).parent


@pytest.mark.parametrize(("layer", "allowed"), [("core", {"core"}), ("host", {"core", "host", "version"})])
def test_layers_import_only_downward(layer, allowed):
    for path in (SOURCE / layer).rglob("*.py"):
        imported = set(re.findall(r"^\s*(?:from|import) recalibrax\.(\w+)", path.read_text("utf-8"), re.MULTILINE))
        assert imported <= allowed, path


def test_every_public_name_loads():
    assert all(getattr(recalibrax, name) is not None for name in recalibrax.__all__)
