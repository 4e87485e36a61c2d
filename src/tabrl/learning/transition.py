"""What an update rule is given."""

from typing import NamedTuple

from tabrl._jit.decorators import inline
from tabrl.learning.rng import Random

# Arithmetic on subnormal numbers is slow. This is far above them, even when squared.
LEAST_WEIGHT = 1e-100


class Step(NamedTuple):
    """One transition ``S, A, R, S'``. States and pairs are positions in the run's tables.

    At a termination ``discount`` is 0 and ``next_state`` repeats ``state``. So the target
    ``reward + discount * V(next_state)`` is right on every step, and never reads a terminal state.
    At a cut the discount is the usual one.
    """

    state: int
    pair: int
    reward: float  # to be maximised, so a cost is negated
    discount: float
    next_state: int
    next_pair: int  # A', for a rule that draws it before its update; otherwise `pair` again
    arrival: int  # the true S', terminal or not
    terminated: bool
    last: bool  # of its episode: terminated, or cut
    time: int  # t, from 0 in each episode
    episode: int
    rng: Random


class At(NamedTuple):
    """A state and one of its pairs: where to write, in place of a step. ``V`` needs no pair."""

    state: int
    pair: int = -1


@inline
def faded(weight: float, discount: float) -> float:
    """Return ``γ^(t+1)`` from ``γ^t``, or 0 once it no longer matters."""
    return weight * discount if weight > LEAST_WEIGHT else 0.0
