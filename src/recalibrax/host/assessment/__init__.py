"""Assessing predictions: measures, curves, verdicts, comparisons, and their bootstrap.

`assess` lays out each `transition`, has it measured by `weighted` or `pseudo`, and wraps that in a `result`.
`compare` sets such results side by side. The measures themselves are listed in `core.measures.TABLE`.
"""
