"""Why a fit has no estimate. Inside `jit` a status is an integer array."""

from enum import IntEnum


class Status(IntEnum):
    """The outcome of a fit. Anything but `OK` comes with NaN estimates."""

    OK = 0
    EMPTY_CATEGORY = 1
    RANK_DEFICIENT = 2
    SEPARATED = 3
    NOT_CONVERGED = 4
    CENSORING_MODEL = 5
    INVALID_INPUT = 6

    @property
    def reason(self) -> str:
        """A phrase that completes "there is no estimate because ..."."""
        return _REASONS[self]


_REASONS = {
    Status.OK: "nothing went wrong",
    Status.EMPTY_CATEGORY: "a category was never observed",
    Status.RANK_DEFICIENT: "the design is rank deficient",
    Status.SEPARATED: "the outcomes are separated by the predictions",
    Status.NOT_CONVERGED: "Newton's method did not converge",
    Status.CENSORING_MODEL: "the censoring model did not converge",
    Status.INVALID_INPUT: "a prediction, category or weight is out of range",
}
