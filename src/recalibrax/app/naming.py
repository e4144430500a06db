"""How the plots and the report name a category."""

from recalibrax.host.base.labels import Label
from recalibrax.host.base.target import NONE


def category(label: Label) -> str:
    """A bare 1 or True would not read as the name of an outcome."""
    if label == NONE:
        return "no transition"
    return label if isinstance(label, str) else f"outcome {label}"
