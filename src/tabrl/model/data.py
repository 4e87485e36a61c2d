"""What builders and readers return: checked arrays, which ``MDP`` and ``Policy`` give methods to.

The names and the order of the fields of ``ModelArrays`` are part of the .tabrl format.
"""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tabrl._core.arrays import AnyArray, Flags, Floats, Indices, offsets_of
from tabrl._core.resources import check_memory
from tabrl.model.pairs import OverPairs, Pairs
from tabrl.model.rows import OutcomeRows, Recomputed

BYTES_PER_LISTED_OUTCOME = 64  # its columns, and the temporaries of gathering them
PAIRS_AT_A_TIME = 2**16  # so that temporaries stay in the cache
EVERY_OTHER = -1  # the step of rows that hold wherever their pair has none of its own

# The columns that a model keeps, other than measures, with what they hold for an outcome that is
# added to the user's. A measure holds 0 there.
NOT_MEASURES = {"step": EVERY_OTHER, "count": 1.0, "duration": 1.0}


@dataclass(frozen=True, eq=False, repr=False)
class ModelArrays(OverPairs):
    """The fields of a model.

    The outcomes of pair ``i`` are ``first_outcome[i]:first_outcome[i + 1]``. They have positive
    probabilities that sum to 1, come in no set order, and may share a next state. All arrays are
    contiguous, and indices are below 2³¹. Rewards are stored to be maximised, so a model in costs
    holds them negated.

    A compact model has fewer rows of outcomes than pairs, or none. With ``row``, the arrays of
    outcomes are by row and not by pair. With ``recomputed`` they are empty. ``outcomes_of`` serves
    every form.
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

    row: Indices | None = None  # (pairs,) the row that each shares with others
    # (pairs,) what each pays before its shared row does; None where the pair alone sets the reward.
    own_reward: Floats | None = None
    recomputed: Recomputed | None = None

    # (outcomes,) further columns by name, which `extras.py` describes. A compact model has none.
    extras: dict[str, Floats] = field(default_factory=dict)
    objective: str | None = None  # the measure that has taken the place of the reward or cost

    # The rest says how the model was given. It changes no transition, so it is not compared.
    # Whether the user or the environment chose the start.
    start_given: bool = field(default=False, compare=False)
    # States that are terminal only because they loop at no reward, if others were declared so.
    absorbing: Indices | None = field(default=None, compare=False)
    # The steps after which its environment truncates an episode.
    time_limit: int | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)  # sentences on how the input was read
    fitted_to: str | None = field(default=None, compare=False)  # the fingerprint of its log

    @property
    def unit(self) -> str:
        """The name of what is optimised: "reward", "cost", or the ``objective``."""
        return self.objective or unit_of(self.in_costs)

    @property
    def measures(self) -> dict[str, Floats]:
        """(outcomes,) the amount of each measure, by name."""
        return {name: each for name, each in self.extras.items() if name not in NOT_MEASURES}

    @property
    def counts(self) -> Floats | None:
        """(outcomes,) how often each was observed, or None unless the model came from counts."""
        return self.extras.get("count")

    @property
    def durations(self) -> Floats | None:
        """(outcomes,) how long each lasts, or None if all last one unit of time."""
        return self.extras.get("duration")

    @property
    def has_steps(self) -> bool:
        """Whether some rows hold at one step of a horizon only."""
        return "step" in self.extras

    @property
    def is_compact(self) -> bool:
        """Whether its pairs share their outcomes, or those are not stored."""
        return self.row is not None or self.recomputed is not None

    @property
    def stored_rows(self) -> OutcomeRows:
        """The arrays of outcomes, which are by pair unless the model is compact."""
        return OutcomeRows(
            self.first_outcome,
            self.next_state,
            self.probability,
            self.outcome_reward,
            self.reward_std,
            self.ends,
        )

    @functools.cached_property
    def row_sizes(self) -> AnyArray:
        """(rows,) the number of outcomes in each."""
        return self.stored_rows.sizes if self.recomputed is None else self.recomputed.sizes

    @functools.cached_property
    def outcome_count(self) -> int:
        """The number of outcomes of all pairs, with a shared one counted for each of its pairs."""
        sizes = self.row_sizes
        if self.row is None:
            return int(sizes.sum())
        if len(sizes) and np.ptp(sizes) == 0:  # which spares a pass over the pairs
            return int(sizes[0]) * len(self.row)
        parts = np.array_split(self.row, len(self.row) // PAIRS_AT_A_TIME + 1)
        return sum(int(sizes.take(part).sum()) for part in parts)

    def rows_of(self, pairs: AnyArray) -> AnyArray:
        """Return the row of each of some pairs."""
        return pairs if self.row is None else self.row[pairs]

    def outcomes_of(self, pairs: AnyArray) -> OutcomeRows:
        """Return the outcomes of some pairs, with rewards unless the pair alone sets them."""
        rows = self.rows_of(pairs)
        size = BYTES_PER_LISTED_OUTCOME * int(self.row_sizes[rows].sum())
        check_memory(size, "Listing these outcomes", "Ask for those of one pair at a time.")
        if self.recomputed is None:
            found = self.stored_rows.take(rows)
        else:
            found = self._recompute(self.recomputed, pairs)
        if found.reward is None or self.own_reward is None:
            return found
        return found._replace(reward=found.reward + np.repeat(self.own_reward[pairs], found.sizes))

    def origins_of(self, pairs: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Return what names each pair's row to ``recomputed``: a state, and an action."""
        if self.row is not None:
            return self.row[pairs], self.pairs.action[pairs]
        state = np.searchsorted(self.pairs.first, pairs.astype(np.uint32), "right") - 1
        return state, self.pairs.action[pairs]

    def _recompute(self, recomputed: Recomputed, pairs: AnyArray) -> OutcomeRows:
        first = offsets_of(self.row_sizes[self.rows_of(pairs)])
        size = first[-1]
        reward = np.empty(size)
        room = OutcomeRows(first, np.empty(size, np.uint32), np.empty(size), reward, None, None)
        found = recomputed.written(*self.origins_of(pairs), room)
        found = found._replace(reward=self.sign * reward + 0.0)
        if found.ends is not None:
            found = found._replace(ends=found.ends | ~self.pairs.live[found.next_state])
        return found


class PolicyArrays(NamedTuple):
    """A policy on pairs of its own, which are those that its input names."""

    pairs: Pairs
    weights: Floats  # (pairs,) probabilities, which sum to 1 in each live state
    notes: tuple[str, ...] = ()
    fitted_to: str | None = None


def unit_of(in_costs: bool) -> str:
    """Return the user's word for the number that a step brings."""
    return "cost" if in_costs else "reward"
