"""What builders and readers return: checked arrays, which ``MDP`` and ``Policy`` give methods to.

The names and the order of the fields of ``ModelArrays`` are part of the .tabrl format.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl.model.pairs import OverPairs, Pairs


@dataclass(frozen=True, eq=False, repr=False)
class ModelArrays(OverPairs):
    """The fields of a model.

    The outcomes of pair ``i`` are ``first_outcome[i]:first_outcome[i + 1]``. They have positive
    probabilities that sum to 1, come in no set order, and may share a next state. All arrays are
    contiguous, and indices are below 2³¹. Rewards are stored to be maximised, so a model in costs
    holds them negated.
    """

    pairs: Pairs
    first_outcome: Indices  # (pairs + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,)
    reward: Floats  # (pairs,) expected
    outcome_reward: Floats | None  # (outcomes,); None where the pair alone sets the reward
    reward_std: Floats | None  # (outcomes,); None without noise
    # (outcomes,) ends the episode; None if only entering a terminal state does, which always does.
    ends: Flags | None
    start: Floats  # (states,) probabilities
    discount: float
    in_costs: bool = False
    # The steps after which the task ends, if its log shows that. The default of solve's horizon=.
    horizon: int | None = field(default=None, compare=False)

    # The rest says how the model was given. It changes no transition, so it is not compared.
    # Whether the user or the environment chose the start.
    start_given: bool = field(default=False, compare=False)
    # States that are terminal only because they loop at no reward, if others were declared so.
    absorbing: Indices | None = field(default=None, compare=False)
    # The steps after which its environment truncates an episode.
    time_limit: int | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # sentences on how the input was read
    fitted_to: str | None = field(default=None, compare=False)  # the fingerprint of its log


class PolicyArrays(NamedTuple):
    """A policy on pairs of its own, which are those that its input names."""

    pairs: Pairs
    weights: Floats  # (pairs,) probabilities, which sum to 1 in each live state
    notes: tuple[str, ...] = ()
    fitted_to: str | None = None


def unit_of(in_costs: bool) -> str:
    """Return the user's word for the number that a step brings."""
    return "cost" if in_costs else "reward"
