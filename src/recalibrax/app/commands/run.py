"""recalibrax run: a configuration's analysis, printed and written to a folder."""

import sys
from argparse import Namespace
from itertools import count
from pathlib import Path

from recalibrax.app.config import Config, labelled
from recalibrax.app.config_file import load_config
from recalibrax.app.files.write import protect_inputs
from recalibrax.app.model_file import encode_model
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.file_format import to_json
from recalibrax.host.base.storage import write_atomically

REPORT = "report.html"
RESULTS = "results.json"
MODEL = "recalibration.json"


def execute(arguments: Namespace) -> None:
    run(arguments.config, arguments.out)


def run(path: Path, out: Path) -> None:
    config = load_config(path)
    _check_folder(out, config, path)
    # Imported only now, so that a mistake in the configuration is reported without waiting for JAX.
    from recalibrax.app.analyse import analyse
    from recalibrax.app.report.page import Report
    from recalibrax.app.results import results

    analysis = analyse(config, path.parent)
    report = Report(analysis)
    model = analysis.model
    files = {out / REPORT: report.html().encode(), out / RESULTS: to_json(results(analysis))}
    if model is not None:
        files[out / MODEL] = encode_model(model.kind, model.record, labelled(config.predictions))
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(files)
    if model is None:
        print(
            f"recalibrax: warning: the update has no estimate, so there is no {MODEL}.{_set_aside(out / MODEL)}",
            file=sys.stderr,
        )
    print(f"{report.text()}\n\nWrote {', '.join(map(str, files))}")


def _check_folder(out: Path, config: Config, path: Path) -> None:
    """Before the work, so that none of it is wasted."""
    if not next(folder for folder in (out, *out.absolute().parents) if folder.exists()).is_dir():
        raise InputError(f"--out must be a folder, but {out} is a file or lies under one.")
    protect_inputs(
        [out / name for name in (REPORT, RESULTS, MODEL)],
        [path, *(path.parent / Path(file).expanduser() for file in config.files)],
    )


def _set_aside(model: Path) -> str:
    """An earlier run's model must be neither lost nor taken for this run's."""
    if not model.exists():
        return ""
    names = (model.with_suffix(f".earlier-{number}.json") for number in count(1))
    return f" An earlier run's is now {model.rename(next(name for name in names if not name.exists()))}."
