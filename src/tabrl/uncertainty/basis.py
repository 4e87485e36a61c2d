"""The best policy with its exact values, from which every small change of the model is worked out.

It is an optimal basis of the model's linear program. The policy stays best for as long as no other
action's slack, ``V(s) − Q(s, a)``, falls below 0. All numbers here are to be maximised.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices, Integers
from tabrl.errors import ConvergenceError, InputError
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.planning.analysis.long_run import recurrent_classes, solved
from tabrl.planning.analysis.occupancy import visits
from tabrl.planning.boundary import system_of
from tabrl.planning.chains import followed, stopped
from tabrl.planning.graph.end_components import maximal_end_components
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.sparse import NONE, MarkovRewardProcess, SparseMDP, chosen_pairs

# A difference below this share of its terms is a tie. It is 1,000 times the residual of `solved`.
TIE = 1e-11
# Nor does `solved` resolve anything this far below the largest reward.
NEGLIGIBLE = 1e-22
LONGEST = 1e9  # expected steps of memory, beyond which TIE is over 1% of a step's reward
MOST_IMPROVEMENTS = 100  # of a policy that the solver has already proven to be nearly best


@dataclass(frozen=True)
class Basis:
    """A deterministic policy of a model whose outcomes are stored for each pair."""

    mdp: MDP
    average: bool
    system: SparseMDP
    choice: Indices  # (states,) NONE at terminal states and dead ends

    @classmethod
    def of(cls, policy: Policy, mdp: MDP, dead: Flags, *, average: bool) -> Basis:
        """Return the basis of a policy, given (states,) the dead ends."""
        system = system_of(mdp, 1.0 if average else mdp.discount).stored()
        choice = np.full(system.size, NONE, np.uint32)
        choice[system.live] = policy.taken
        choice[np.flatnonzero(dead)] = NONE
        return cls(mdp, average, system, choice)

    def improved(self) -> Basis:
        """Return a basis that no action beats, since the solver's may be beaten within ``tol``."""
        basis = self
        for _ in range(MOST_IMPROVEMENTS):
            is_better = basis.slack < 0
            if not is_better.any():
                return basis
            states = np.unique(self.system.owner[is_better])
            choice = basis.choice.copy()
            choice[states] = self.mdp.pairs.first_best(-basis.slack)[states]
            basis = replace(basis, choice=choice)
        raise ConvergenceError("Rounding error hides which policy is best. Use a lower discount.")

    @functools.cached_property
    def chain(self) -> MarkovRewardProcess:
        return followed(self.system, self.choice)

    @functools.cached_property
    def taken(self) -> Flags:
        """(pairs,) whether the policy takes each."""
        return chosen_pairs(self.system, self.choice)

    @functools.cached_property
    def dead(self) -> Flags:
        """(states,) whether each is a dead end."""
        return self.system.live & (self.choice == NONE)

    @functools.cached_property
    def doomed(self) -> Flags:
        """(pairs,) whether each starts from a dead end, or may lead to one."""
        return self.dead[self.system.owner] | (self.ahead(self.dead.astype(np.float64)) > 0)

    @property
    def is_total(self) -> bool:
        return self.system.discount == 1 and not self.average

    @functools.cached_property
    def idle(self) -> Flags:
        """(states,) whether the policy loops there for ever, at no reward and discount 1."""
        if not self.is_total:
            return np.zeros(self.system.size, np.bool_)
        graph = digraph_of(self.chain)
        return closed_states(graph, components_of(graph))

    def free_loops(self, without: int | None = None) -> Flags:
        """Return (pairs,) those by which an episode at discount 1 can go on for ever for free."""
        is_free = (self.system.reward == 0) & self.is_total
        if without is not None:
            is_free[without] = False
        return maximal_end_components(self.system, is_free).inside

    @functools.cached_property
    def shares(self) -> Floats:
        """(states,) the long-run share of each for average reward, and otherwise 0."""
        if not self.average:
            return np.zeros(self.system.size)
        if not self.system.live[self.system.next_state].all():
            raise InputError(
                "sensitivity does not cover average reward in a model whose episodes can end. "
                "Use total reward, or a discount below 1."
            )
        classes = recurrent_classes(self.chain)
        homes = np.flatnonzero(classes.home)
        if len(homes) > 1:
            one, other = (self.mdp.states[s] for s in homes[:2])
            raise InputError(
                "sensitivity does not cover average reward with several recurrent classes: the "
                f"best policy never moves between the states {one!r} and {other!r}. Use a "
                "discount below 1."
            )
        return classes.shares()

    @functools.cached_property
    def stops(self) -> Flags:
        """(states,) where values are 0. For average reward, that is the most frequent state."""
        stops = (self.choice == NONE) | self.idle
        if self.average:
            stops[self.shares.argmax()] = True
        return stops

    @functools.cached_property
    def until_stop(self) -> MarkovRewardProcess:
        return stopped(self.chain, self.stops)

    def total(self, reward: Floats) -> Floats:
        """Return (states,) the discounted total of some rewards, until a stop."""
        return solved(self.until_stop.with_rewards(reward * ~self.stops))

    @functools.cached_property
    def steps(self) -> Floats:
        """(states,) the discounted steps until a stop."""
        steps = self.total(np.ones(self.system.size))
        if steps.max() > LONGEST:
            raise ConvergenceError(
                f"A step's effect lasts {steps.max():.2g} steps in this model, so rounding error "
                "would blur the ranges. Use a lower discount."
            )
        return steps

    @functools.cached_property
    def gain(self) -> float:
        return float(self.shares @ self.chain.reward)

    @functools.cached_property
    def values(self) -> Floats:
        """(states,) relative for average reward, and 0 at dead ends."""
        return self.total(self.chain.reward - self.gain)

    @functools.cached_property
    def sizes(self) -> Floats:
        """(states,) the values with every term made positive, by which rounding errs."""
        reward = np.abs(self.chain.reward) + abs(self.gain)
        return self.total(reward) + NEGLIGIBLE / TIE * reward.max()

    @property
    def start_value(self) -> float:
        if self.average:
            return self.gain
        return float(self.system.padded(self.mdp.start) @ self.values)

    def ahead(self, values: Floats) -> Floats:
        """Return (pairs,) ``γ P V``."""
        return self.system.with_rewards(np.zeros(len(self.system.reward))).action_values(values)

    @functools.cached_property
    def slack(self) -> Floats:
        """(pairs,) by how much each is worse than its state's choice. Infinite if it is doomed."""
        owner = self.system.owner
        slack = self.gain + self.values[owner] - self.system.action_values(self.values)
        size = np.abs(self.system.reward) + self.sizes[owner] + self.ahead(self.sizes)
        slack[self.taken | (np.abs(slack) <= TIE * size)] = 0.0
        slack[self.doomed] = np.inf
        return slack

    @functools.cached_property
    def occupancy(self) -> Floats:
        """(pairs,) the discounted visits from the start, or the long-run shares."""
        by_state = self.shares
        if not self.average:
            weights = self.taken.astype(np.float64)
            start = self.system.padded(self.mdp.start)
            by_state = visits(self.system, start, lambda _: weights, None, False)
        return np.where(self.taken, by_state[self.system.owner], 0.0)

    @functools.cached_property
    def pair_of(self) -> Integers:
        """(outcomes,) the pair of each."""
        return np.repeat(np.arange(len(self.mdp.pairs)), self.mdp.row_sizes)

    @functools.cached_property
    def outcome_reward(self) -> Floats:
        """(outcomes,) the reward of each."""
        if self.mdp.outcome_reward is None:
            return self.mdp.reward[self.pair_of]
        return self.mdp.outcome_reward

    @functools.cached_property
    def targets(self) -> Floats:
        """(outcomes,) ``r + γ V(s')``."""
        return self.outcome_reward + self.system.discount * self.values[self.system.next_state]
