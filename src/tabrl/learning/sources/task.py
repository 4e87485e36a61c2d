"""A task that steps in Python: a live environment, or an uncompiled simulator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import Label, UserInput, UserLabel
from tabrl._core.arrays import Flags
from tabrl.errors import InputError
from tabrl.learning.sources.masks import MaskReader

type Opening = tuple[UserLabel, UserInput]  # what a reset gives: an observation and its info


class Task(NamedTuple):
    """A task in Gymnasium's form."""

    reset: Callable[[], Opening]
    step: Callable[[UserLabel], tuple[UserInput, ...]]
    actions: Sequence[UserLabel]  # as `step` takes them
    label: Callable[[UserLabel], Label]  # makes an observation hashable
    mask: MaskReader | None  # None if every action is always legal
    bit_generator: np.random.BitGenerator  # from which it draws
    opening: Opening  # of its first reset, which has been done

    def legal_in(self, observation: UserLabel, info: UserInput) -> Flags:
        """Return (actions,) which are legal in a state that is not terminal."""
        if self.mask is None:
            return np.ones(len(self.actions), np.bool_)
        is_legal = np.frombuffer(self.mask(observation, info), np.uint8) > 0
        if len(is_legal) != len(self.actions) or not is_legal.any():
            raise InputError(
                f"State {observation!r:.80} needs a mask over {len(self.actions)} actions, with at "
                "least one legal."
            )
        return is_legal
