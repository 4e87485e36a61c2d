"""What ``solve`` and ``evaluate`` return."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tabrl.arrays import Flags, Floats
from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning import episodes, tabulate
from tabrl.planning.bellman import action_values
from tabrl.planning.criterion import Criterion
from tabrl.storage import Stored
from tabrl.storage.checks import require
from tabrl.summary import ROWS_SHOWN, Printable, Summary

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


def in_units(mdp: MDP, values: Floats) -> Floats:
    """Turn a system's values into the user's, on the model's own states."""
    values = values[..., : len(mdp.states)]
    return 0.0 - values if mdp.in_costs else values


@dataclass(frozen=True, eq=False, repr=False)
class StepPolicy(Printable, Stored, Sequence[Policy]):
    """One policy for each step of a horizon: ``policy[t][state]``, where step 0 is the first decision."""

    steps: tuple[Policy, ...]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, step: Any) -> Any:
        if not isinstance(step, int | np.integer | slice):
            raise InputError(f"With a horizon there is a policy for each step. Use policy[0][{step!r}] for the first.")
        return self.steps[step]

    def to_frame(self) -> "pl.DataFrame":
        """Return the column ``step`` and those of each step's policy."""
        return tabulate.stacked([policy.to_frame() for policy in self.steps])

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        first = self.steps[0].describe(rows)
        return Summary(f"{first.title}, at step 0 of {len(self):,}", {}, first.columns, first.rows, first.total_rows)


@dataclass(frozen=True, eq=False)
class Iteration:
    """The values after an iteration, and the policy that gave them. Entry 0 of a history is the starting point."""

    values: Floats  # (states,)
    policy: Policy | None
    change: float | None  # the largest change of a value in this iteration
    changed: int | None  # the states whose likeliest action changed

    @staticmethod
    def all(seen: Sequence[tuple[Floats, Policy | None]]) -> tuple["Iteration", ...]:
        if not seen:
            return ()
        iterations = [Iteration(*seen[0], None, None)]
        for (before, old), (values, new) in pairwise(seen):
            changed = None if old is None or new is None else int((old.indices != new.indices).sum())
            iterations.append(Iteration(values, new, float(np.abs(values - before).max()), changed))
        return tuple(iterations)


@dataclass(frozen=True, eq=False, repr=False)
class Values(Printable, Stored):
    """A policy with its values, in the model's units: costs, if it was given in costs.

    With a horizon, ``values`` and ``q`` are those before the first step. With average reward, ``error_bound`` is on
    ``gain``, and ``values`` are relative: they mean something only as differences.
    """

    mdp: MDP
    criterion: Criterion
    values: Floats  # (states,)
    policy: Policy | Any  # a StepPolicy with a horizon; `Any` spares the other callers a check of the type
    error_bound: float
    iterations: int
    gain: Floats | None = None  # (states,) reward per step; None unless the criterion is average reward
    history: tuple[Iteration, ...] = ()
    step_values: Floats | None = None  # (horizon + 1, states) before each step; None without a horizon

    @classmethod
    def within_horizon(
        cls, mdp: MDP, criterion: Criterion, steps: Floats, policy: Policy | StepPolicy, bound: float, history: bool
    ) -> Self:
        steps, horizon = in_units(mdp, steps), len(steps) - 1
        policies = [*policy, None] if isinstance(policy, StepPolicy) else [None] * (horizon + 1)
        seen = Iteration.all(list(zip(steps, policies))[::-1] if history else [])
        return cls(mdp, criterion, steps[0], policy, bound, horizon, None, seen, steps)

    def check_loaded(self) -> None:
        n, policies = len(self.mdp.states), self.policy if isinstance(self.policy, StepPolicy) else [self.policy]
        arrays = [self.values, *([] if self.gain is None else [self.gain])]
        require(all(array.shape == (n,) for array in arrays), "values do not fit the model")
        require(self.step_values is None or self.step_values.shape[1:] == (n,), "values do not fit the model")
        require(all(policy.pairs is self.mdp.pairs for policy in policies), "the policy does not fit the model")

    @property
    def start_value(self) -> float:
        """The mean value, or with average reward the mean gain, over the model's start distribution."""
        return float(self.mdp.start @ (self.values if self.gain is None else self.gain))

    @property
    def value_name(self) -> str:
        """What tables and plots call the values."""
        return "relative " * self.criterion.average + ("cost" if self.mdp.in_costs else "value")

    def value(self, state: Any) -> float:
        """Return the value of one state, by its label."""
        return float(self.values[self.mdp.states.index(state)])

    def policy_at(self, step: int) -> Policy:
        return self.policy[step] if isinstance(self.policy, StepPolicy) else self.policy

    def pair_values_at(self, step: int) -> Floats:
        """Return (pairs,) action values at one step of the horizon."""
        mdp, system = self.mdp, self.criterion.system(self.mdp)
        ahead = self.values if self.step_values is None else self.step_values[step + 1]
        q = action_values(system, system.padded(mdp.sign * ahead))
        if self.gain is not None:  # an action that changes the gain changes the total without limit
            gain = system.padded(mdp.sign * self.gain)
            change = action_values(system.paying(-gain[mdp.pairs.state]), gain)
            same = np.abs(change) <= 2 * self.error_bound + 1e-12 * np.abs(gain).max()
            q = np.where(same, q - gain[mdp.pairs.state], np.copysign(np.inf, change))
        return mdp.sign * q + 0.0

    @functools.cached_property
    def pair_values(self) -> Floats:
        """(pairs,) the action values, flat over ``mdp.pairs``."""
        return self.pair_values_at(0)

    @functools.cached_property
    def q(self) -> Floats:
        """(states, actions) the action values, with the worst infinity at illegal actions."""
        return self.mdp.pairs.spread(self.pair_values, -self.mdp.sign * np.inf)

    @functools.cached_property
    def is_greedy(self) -> Flags:
        """(pairs,) whether an action's value is its state's best, as far as the error bound can tell."""
        pairs, q = self.mdp.pairs, self.mdp.sign * self.pair_values
        tie = 2 * self.error_bound + 1e-12 * np.abs(self.values).max()
        return q >= pairs.reduce(np.maximum, q)[pairs.state] - tie

    @functools.cached_property
    def visits(self) -> Floats:
        """(states,) the expected discounted visits from the start, or with average reward the long-run share of steps.

        Terminal states have none. At discount 1, the states of a loop that is reached and never left have infinity.
        """
        return episodes.visits(self.mdp, self.criterion, self.policy_at)

    @functools.cached_property
    def _ending(self) -> tuple[Floats, Floats]:
        return episodes.ending(self.mdp, self.criterion.horizon, self.policy_at)

    @property
    def ending_chances(self) -> Floats:
        """(states,) the probability that the episode ends, within the horizon if there is one."""
        return self._ending[0]

    @property
    def episode_lengths(self) -> Floats:
        """(states,) the expected steps until the end or the horizon. Infinite where the episode may never end."""
        return self._ending[1]

    @property
    def ending_chance(self) -> float:
        """The probability that an episode from the start ends."""
        return float(1 - self.mdp.start @ (1 - self.ending_chances))

    @property
    def episode_length(self) -> float:
        """The expected steps of an episode from the start."""
        starts = self.mdp.start > 0
        return float(self.mdp.start[starts] @ self.episode_lengths[starts])

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each state and action taken, which reads back as a policy.

        The columns are ``state, action, value`` and, where they apply, ``step, probability, gain, runner_up, gap``.
        In a model of costs, ``gain`` is called ``cost_per_step``.
        """
        if isinstance(self.policy, StepPolicy):
            return tabulate.stacked([tabulate.frame(self, step) for step in range(len(self.policy))])
        return tabulate.frame(self, 0)

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        return tabulate.summary(self, rows)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the values with the policy."""
        from tabrl.display.plots import plot_values

        return plot_values(self.mdp.pairs, self.values, self.policy_at(0), ax, self.value_name)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Values):
    """Optimal values and a policy. ``error_bound`` bounds both the error of the values and the policy's loss."""

    def optimal_actions(self, state: Any) -> tuple[Any, ...]:
        """Return every action that ties for best in a state.

        At discount 1, a policy made of tied actions may loop for ever. ``policy`` does not, if it can help it.
        """
        pairs = self.mdp.pairs
        own = pairs.of(state)
        return tuple(pairs.actions[a] for a in pairs.action[own][self.is_greedy[own]])


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Values):
    """The values of a given policy, each within ``error_bound`` of the truth."""
