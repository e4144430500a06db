from typing import NamedTuple

import pytest

from recalibrax.app.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        return Finished(main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture
def refusal(cli):
    """The one message with which a command exits on bad input."""

    def run(*arguments):
        status, out, err = cli(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    return run
