"""Plots as SVG inside the page. They are drawn only when the page asks for them."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Text stays text, so that the browser's fonts cover every script; the salt makes the file reproducible.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "recalibrax", "font.size": 9.5, "savefig.dpi": 200}
_ACROSS = 3


class Picture(NamedTuple):
    """`draw` gets axes of `size` inches for each of the `panels`."""

    draw: Callable[[Sequence[Axes]], object]
    caption: str
    size: tuple[float, float] = (3.9, 4.2)
    panels: int = 1

    def data_uri(self) -> str:
        across = min(self.panels, _ACROSS)
        down = math.ceil(self.panels / across)
        buffer = io.BytesIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
            figure = Figure((self.size[0] * across, self.size[1] * down), layout="constrained")
            self.draw([figure.add_subplot(down, across, place + 1) for place in range(self.panels)])
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
