"""The model."""

from dataclasses import dataclass

from tabrl.arrays import Flags, Floats, Indices
from tabrl.model.labels import Labels
from tabrl.model.pairs import Pairs
from tabrl.summary import Printable


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Printable):
    """A finite Markov decision process. Build one with a ``from_…`` method; it is then immutable and valid.

    The outcomes of pair ``i`` are ``first_outcome[i]:first_outcome[i + 1]``. They have positive probabilities that
    sum to 1, come in no set order, and may share a next state. All arrays are contiguous and read-only, and indices
    are below 2³¹. Rewards are stored to be maximised, so a model in costs holds them negated.
    """

    pairs: Pairs
    first_outcome: Indices  # (pairs + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (pairs,) expected
    outcome_reward: Floats | None  # (outcomes,); None where the pair alone sets the reward
    reward_std: Floats | None  # (outcomes,); None without noise
    ends: Flags | None  # (outcomes,) ends the episode; None if only entering a terminal state does, which always does
    start: Floats  # (states,) probabilities
    discount: float
    in_costs: bool = False

    @property
    def states(self) -> Labels:
        return self.pairs.states

    @property
    def actions(self) -> Labels:
        return self.pairs.actions

    @property
    def sign(self) -> float:
        """The factor that turns a stored reward or value into the user's units."""
        return -1.0 if self.in_costs else 1.0
