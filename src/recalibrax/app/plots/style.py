"""What every plot shares: colours that colour-blind readers can tell apart, and plain axes."""

from matplotlib import pyplot
from matplotlib.axes import Axes

# Okabe and Ito's palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GUIDE = "#767676"
DASHES = ("-", "--", "-.", ":")


def axes(ax: Axes | None, size: tuple[float, float] = (4.5, 4.5)) -> Axes:
    """The caller's axes, or those of a new figure of `size` inches."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: object) -> str:
    """A user's label as text that matplotlib will neither read as mathematics nor hide from a legend."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
