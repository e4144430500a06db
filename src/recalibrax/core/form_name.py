"""The names of the forms, as a type. It stands apart from `core.forms` so that importing it does not load JAX."""

from typing import Literal

FormName = Literal["intercept", "common", "diagonal", "full"]
