"""Reading a saved model."""

import os

import msgspec

from recalibrax.host import saved
from recalibrax.host.fit import Fit
from recalibrax.host.posterior.record import PosteriorRecord
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.record import FitRecord
from recalibrax.host.shrunk.record import UpdateRecord
from recalibrax.host.shrunk.result import Update


def load(path: str | os.PathLike[str]) -> Fit | Update | Posterior:
    """Read a model that `save` wrote. A damaged file, or one from a newer release, raises `InputError`."""
    envelope = saved.read_envelope(path)
    try:
        if envelope.kind == Fit.kind:
            return Fit(saved.decode(envelope, FitRecord))
        if envelope.kind == Update.kind:
            return Update(saved.decode(envelope, UpdateRecord))
        if envelope.kind == Posterior.kind:
            return Posterior(saved.decode(envelope, PosteriorRecord))
    except msgspec.ValidationError as error:
        raise saved.damaged(path, error) from None
    raise saved.damaged(path, f"its kind is {envelope.kind!r}")
