"""Real validation cohorts that ship with the package, as pandas frames. `data/README.md` gives credit and licence."""

from recalibrax.app.datasets import colon, colon_history, gbsg, mgus2

__all__ = ["colon", "colon_history", "gbsg", "mgus2"]
