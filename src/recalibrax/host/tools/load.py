"""Reading a saved model."""

import os

import msgspec

from recalibrax.host.base import file_format
from recalibrax.host.posterior.record import PosteriorRecord
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.update.fit import Fit
from recalibrax.host.update.fit_record import FitRecord
from recalibrax.host.update.shrunk import Update
from recalibrax.host.update.shrunk_record import UpdateRecord


def load(path: str | os.PathLike[str]) -> Fit | Update | Posterior:
    """Read an update that `save` wrote.

    Args:
        path: The JSON file.

    Returns:
        A `Fit`, an `Update` or a `Posterior`, whichever was saved. It predicts, evaluates and prints as before, but
        holds no subject's data, so it cannot be bootstrapped or refitted.

    Raises:
        InputError: If the file is damaged, or from a newer release.

    Example:
        >>> import tempfile
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rx.recalibrate(risk, died).save(f"{folder}/update.json")
        ...     loaded = rx.load(f"{folder}/update.json")
        >>> loaded.predict([0.1, 0.3]).round(2).tolist()
        [0.08, 0.2]
    """
    envelope = file_format.read_envelope(path)
    try:
        if envelope.kind == Fit.kind:
            return Fit(file_format.decode(envelope, FitRecord))
        if envelope.kind == Update.kind:
            return Update(file_format.decode(envelope, UpdateRecord))
        if envelope.kind == Posterior.kind:
            return Posterior(file_format.decode(envelope, PosteriorRecord))
    except msgspec.ValidationError as error:
        raise file_format.damaged(path, error) from None
    raise file_format.damaged(path, f"its kind is {envelope.kind!r}")
