"""The forms by name, and how they relate. To add one, list it here and in `FormName`."""

from recalibrax.core.forms.base import Form
from recalibrax.core.forms.linear import Common, Diagonal, Full, Intercept

FORMS: dict[str, Form] = {form.name: form for form in (Intercept(), Common(), Diagonal(), Full())}


def widest(form: Form) -> Form:
    """The form with the same features and the most parameters. Code compiled for it serves `form` too."""
    return Full() if form.is_linear else form


def canonical(form: Form, destinations: int) -> Form:
    """With one destination, the linear forms that have a slope are one model."""
    return widest(form) if destinations == 1 and form.has_slope else form


def distinct(destinations: int) -> list[Form]:
    """One form for each different model."""
    return list(dict.fromkeys(canonical(form, destinations) for form in FORMS.values()))


def linear_names() -> list[str]:
    """The choices wherever a result holds only an intercept and a slope."""
    return [name for name, form in FORMS.items() if form.is_linear]
