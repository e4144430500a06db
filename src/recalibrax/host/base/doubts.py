"""Labels and column names that suggest a missing outcome or a censoring. They lead to a question, never to a guess."""

import re
import unicodedata
from collections.abc import Collection

from recalibrax.host.base.labels import Label, meaning

_MISSING = re.compile(
    r"\b(unk(nown|own|n)?|miss(ing)?|undetermined|indeterminate|unspecified|unclear|uncertain|undefined|unavailable"
    r"|unrecorded|unreported|refused|pending|invalid|blank|empty|null|no (data|info\w*|answer|record|response given)"
    r"|not (known|available|applicable|recorded|reported|stated|specified|assessed|evaluable|determined|done|given)"
    r"|don ?t know|do not know|inconnue?|manquante?|unbekannt|fehlend|desconocid[oa]|onbekend|sconosciut[oa])\b"
    r"|^(n ?a|n ?k|n ?d|n ?r|d ?k|nan|tbd|tbc|error)$"
)
_CENSORED = re.compile(
    r"\b(cens|censor\w*|censur\w*|cnsr|zensiert|l ?t ?f ?u?|lfu|withdr[ae]w\w*|drop(ped)? ?outs?|emigrat\w*|moved"
    r"|deregistered|disenroll?\w*|transferred out|(lost|loss) (to|of|in) (follow|fu|f u|contact)\w*|no follow ?up"
    r"|end of (the )?(study|follow ?up|trial|observation)|(study|follow ?up) (end(ed)?|closed)|left (the )?study"
    r"|administrative\w*|perdue? de vue)\b|^lost\b"
)
_EVENT_FREE = re.compile(
    r"((still )?(alive|living)( and well| at .*| without .*)?|surviv(ed|or|ing)|no|n|none|no \w+|\w+ free|ongoing"
    r"|completed( study)?|at risk|in follow ?up|vivante?|lebt|lebend|viv[oa])"
)
_DEATH = re.compile(r"\b(death|dead|died|deceased|cause)\b")  # of unknown cause, it is an event all the same
_FILLER = re.compile(r"9+[6-9]|66+|77+|88+")
_CENSORING_COLUMN = re.compile(r"\b(cnsr|cens|censor(ed|ing)?|censur\w+)\d*\b")


def words(text: object) -> str:
    """Lower-case words without accents, from any way of joining them.

    >>> words("FollowUp_months (é)")
    'follow up months e'
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text))
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", plain.casefold()))


def looks_missing(label: Label, among: Collection[Label] = ()) -> bool:
    """Whether `label`, one of a column's labels `among`, is a usual code or word for a value that is not known."""
    value = meaning(label)
    values = set(map(meaning, among))
    if isinstance(value, str):
        said = words(value)
        if not said:  # punctuation, unless it is the pair + and -
            return value != "+" and "+" not in values
        return bool(_MISSING.search(said)) and not _DEATH.search(said)
    if value < 0:
        return values not in ({-1, 1}, {-1})
    # A code is set apart from those in use: 9 is one beside 1 and 2, but not beside 7 and 8.
    return (value in (8, 9) and 7 not in values) or bool(_FILLER.fullmatch(str(value)))


def looks_censored(label: Label) -> bool:
    """Whether the label says that follow-up ended for a reason other than an event."""
    said = words(meaning(label))
    return bool(_CENSORED.search(said)) and not _DEATH.search(said)


def looks_event_free(label: Label) -> bool:
    """Whether the label says that nothing happened. Beside a time, that is a censoring."""
    value = meaning(label)
    return value in (0, "00") or bool(_EVENT_FREE.fullmatch(words(value)))


def names_censoring(column_name: object) -> bool:
    """Whether a column is named as an indicator of censoring, in which 1 may well mean censored."""
    return bool(_CENSORING_COLUMN.search(words(column_name)))
