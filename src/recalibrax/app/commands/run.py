"""recalibrax run: a configuration's analysis, printed and written to a folder."""

from argparse import Namespace
from pathlib import Path

from recalibrax.app.config import Config, labelled, load_config
from recalibrax.app.files.write import protect_inputs
from recalibrax.host.errors import InputError

RESULTS, MODEL = "results.json", "recalibration.json"


def execute(arguments: Namespace) -> None:
    run(arguments.config, arguments.out)


def run(path: Path, out: Path) -> None:
    config = load_config(path)
    _check_folder(out, config, path)

    from recalibrax.app.analysis import analyse
    from recalibrax.app.model_file import encode_model
    from recalibrax.host.saved import to_json, write_atomically

    analysis = analyse(config, path.parent)
    parts = {**analysis.transitions, None: analysis.update}
    results = {str(label): part.fit.record if part else str(part) for label, part in parts.items()}
    files = {out / RESULTS: to_json(results)}
    if analysis.update:
        files[out / MODEL] = encode_model("fit", analysis.update.fit.record, labelled(config.predictions))
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(files)
    for part in parts.values():
        print(*((part.fit, part.bootstrap) if part else [part]), sep="\n", end="\n\n")


def _check_folder(out: Path, config: Config, path: Path) -> None:
    """Before the work, so that none of it is wasted."""
    if not next(folder for folder in (out, *out.absolute().parents) if folder.exists()).is_dir():
        raise InputError(f"--out must be a folder, but {out} is a file or lies under one.")
    protect_inputs([out / RESULTS, out / MODEL], [path, *(path.parent / file for file in config.files)])
