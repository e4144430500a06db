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
    """Read a model that `save` wrote. A damaged file, or one from a newer release, raises `InputError`."""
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
