"""What ``learn`` returns for bandits."""

from dataclasses import dataclass, field

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.io.archive.checks import require
from tabrl.learning.formatting import mean_text
from tabrl.learning.results import Learned, PerRun


@dataclass(frozen=True, eq=False, repr=False)
class LearnedBandit(Learned):
    """A ``Learned``, with each run's own bandit and how well the run played it.

    Attributes:
        bandits: (runs, arms) the ``true_values``, always with their axis of runs.
    """

    bandits: Floats = field(kw_only=True)

    def check_loaded(self) -> None:
        """Check that the parts of a result from a file fit together.

        Raises:
            ValueError: They do not.
        """
        super().check_loaded()
        require(self.bandits.shape == self._pulls.shape, "the bandits do not fit")

    @property
    def true_values(self) -> PerRun:
        """(arms,) the expected reward of each arm."""
        return self._per_run(self.bandits)

    @property
    def best_pulls(self) -> PerRun:
        """How many of the pulls so far were of the best arm."""
        runs = np.arange(len(self.bandits))
        return self._per_run(self._pulls[runs, self.bandits.argmax(axis=1)].astype(np.int64))

    @property
    def regret(self) -> PerRun:
        """The expected reward that all the pulls so far gave up, against the best arm's."""
        gaps = self.bandits.max(axis=1, keepdims=True) - self.bandits
        return self._per_run((gaps * self._pulls).sum(axis=1))

    @property
    def _pulls(self) -> Floats:
        assert self.estimates.tries is not None
        return self.estimates.tries

    def _learning_facts(self) -> dict[str, object]:
        is_sound = ~self.estimates.overflowed()
        if not is_sound.any():
            return super()._learning_facts()
        steps = self.course.steps
        return super()._learning_facts() | {
            "true value of the best arm": mean_text(self.bandits.max(axis=1)),
            "share of pulls on the best arm": mean_text((self.best_pulls / steps)[is_sound]),
            "regret per pull": mean_text((self.regret / steps)[is_sound]),
        }
