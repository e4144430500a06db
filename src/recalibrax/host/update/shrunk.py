"""A shrunken update, and what can be done with it."""

from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import feature, setting
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.apply import update_by_site
from recalibrax.host.update.base import UpdateBase
from recalibrax.host.update.shrunk_record import UpdateRecord


@dataclass(frozen=True, eq=False)
class UpdateData:
    """The subjects' side of an update, which is never saved."""

    outcome: Outcome


@dataclass(frozen=True, eq=False, repr=False)
class Update(UpdateBase):
    """One set of shrunken coefficients, from `update` or `load`. It prints as its equation.

    `intercept` and `slope` are shaped as in a `Fit`. With groups they describe the average site, which is also the
    update for a new one, and `by_group` gives each site's own. They are made to predict, and have no intervals: for
    those, see `recalibrate` and `posterior`.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> up = rx.update(risk, died)
        >>> print(f"{up.intercept:.2f} {up.slope:.2f}")
        -0.41 0.95
        >>> up.predict([0.2]).round(2).tolist()
        [0.15]
    """

    kind = "update"
    made_by = "update"

    record: UpdateRecord
    data: UpdateData | None = None

    @property
    def level(self) -> float:
        """The default level of the intervals in `evaluate`."""
        return 0.95

    @property
    def groups(self) -> tuple[Label, ...] | None:
        return None if self.record.groups is None else self.record.groups.labels

    def by_group(self, name: str) -> np.ndarray:
        """Each site's own coefficients.

        Args:
            name: "intercept" or "slope".

        Returns:
            An array with the `groups` on its first axis, and then the shape of the coefficient.
        """
        if self.record.groups is None:
            raise InputError(
                "This update was fitted without groups. "
                f"Pass each row's site to {feature('update')} as {setting('groups')}."
            )
        return np.array(self.record.layout.arrange(name, self.record.groups.values))

    def apply(self, probabilities: np.ndarray, sites: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        record = self.record
        if record.groups is None:
            return super().apply(probabilities, sites)
        # A new site's code is -1, so it takes the last row.
        return update_by_site(record.layout, np.vstack([record.groups.values, record.values]), probabilities, sites)
