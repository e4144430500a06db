"""An update written out as an equation."""

import numpy as np

from recalibrax.host.model.layout import Layout


def equation_lines(layout: Layout, values: np.ndarray) -> list[str]:
    """A line for each destination. Fixed zeros are not written."""
    reference, *destinations = layout.coding.categories
    shown = layout.basis.any(2) | (layout.ideal_matrix != 0)

    def log_odds(letter: str, label: object) -> str:
        return f"logit({letter})" if layout.coding.single else f"log({letter}[{label}] / {letter}[{reference}])"

    log_ratios = [log_odds("p", label) for label in destinations]
    names = log_ratios + layout.definition.bend_names(log_ratios, layout.settings)
    lines = []
    for label, row, used in zip(destinations, layout.matrices(values), shown, strict=True):
        terms = [
            f"{'-' if round(value, 4) < 0 else '+'} {abs(value):.4f} {name}"
            for value, name, use in zip(row[1:], names, used[1:], strict=True)
            if use
        ]
        lines.append(" ".join([f"{log_odds('q', label)} = {row[0]:z.4f}", *terms]))
    return lines


def equation_caption(layout: Layout) -> str:
    coding = layout.coding
    sentences = ["p is the predicted risk, and q the updated one."]
    if not coding.single:
        sentences.append("Each subject's updated risks sum to 1.")
    if coding.floor:
        sentences.append(f"A prediction is first raised to {coding.floor:g}.")
    if coding.structural:
        sentences.append(
            "A structural zero stays 0, and its log-ratio counts as the mean of the others, the reference's 0 included."
        )
    return " ".join(sentences)
