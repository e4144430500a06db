"""Why a fit has no estimate. Inside `jit` a status is an integer array."""

from enum import IntEnum


class Status(IntEnum):
    """Whether a fit or a bootstrap replicate has an estimate. Anything but `OK` comes with NaN estimates.

    Arrays of statuses, such as a bootstrap's `status`, hold the integer codes and compare equal to these members.

    Attributes:
        OK: There is an estimate.
        EMPTY_CATEGORY: Nobody of positive weight fell in one of the categories.
        RANK_DEFICIENT: The predictions vary too little to tell the parameters apart.
        SEPARATED: The predictions split the outcomes perfectly, so the likelihood has no maximum.
        NOT_CONVERGED: Newton's method ran out of steps.
        CENSORING_MODEL: The Cox model of censoring did not converge.
        INVALID_INPUT: A prediction, category or weight is out of range. Only traced code reports this, as it
            cannot raise.

    Example:
        >>> Status(3).name, Status(3).reason
        ('SEPARATED', 'the outcomes are separated by the predictions')

    Example:
        >>> Status(3).name, Status(3).reason
        ('SEPARATED', 'the outcomes are separated by the predictions')
    """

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
