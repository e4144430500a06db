"""recalibrax demo: `run`, on a configuration and a cohort that ship in the package."""

from argparse import Namespace
from pathlib import Path

from recalibrax.app.commands.run import run

CONFIG = Path(__file__).parents[1] / "templates" / "demo.toml"


def execute(arguments: Namespace) -> None:
    run(CONFIG, arguments.out)
