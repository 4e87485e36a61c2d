"""Howard's policy iteration for average reward, with bounds that follow each state's rounding.

It is slower than iterating on relative values, but does not care how long a chain takes to mix, or
what it costs to move to a better class.
"""

import numpy as np

from tabrl._core.arrays import Flags, Floats, Indices
from tabrl.planning.analysis.long_run import first_of_greatest, recurrent_classes
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import (
    Plan,
    StoredOperator,
    chain_under,
    system_under,
    weights_of,
)
from tabrl.planning.bellman.relative import greatest_by_group
from tabrl.planning.bounds.backups import Bracket, one_step, outward_backup
from tabrl.planning.bounds.scale import absolute_chain
from tabrl.planning.certify import BONUS
from tabrl.planning.chains import stopped
from tabrl.planning.graph.quotient import restricted
from tabrl.planning.graph.reachability import all_pairs, attractor, reaches
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.linear.solve import values_of
from tabrl.planning.rounding import UNIT_ROUNDOFF, Tolerance, balanced_error, smoothing_error
from tabrl.planning.sparse import SparseMDP, chosen_pairs
from tabrl.planning.tactics import Effort

SPARE_ITERATIONS = 100  # beyond one for each state, past which rounding is choosing among ties


class Howard:
    def __init__(self, group: Indices, smoothing: PolicySmoothing, effort: Effort) -> None:
        self.group = group
        self.smoothing = smoothing
        self.effort = effort

    def solve(self, system: SparseMDP, plan: Plan) -> Plan:
        """Return an optimal policy with one recurrent class in each group, and its values."""
        operator = StoredOperator(system, self.smoothing, self.effort)
        relative = self._tightest(system)
        for _ in range(system.size + SPARE_ITERATIONS):
            plan, gain = self._evaluated(system, self.led_to_best_class(system, plan), relative)
            operator.choice[:] = plan.chosen
            backup = operator.apply(plan.values)
            self.effort.iterations += 1
            _, magnitude = self._changes(system, plan)
            is_better = backup.values - plan.values - gain > relative * (magnitude + np.abs(gain))
            greedy = operator.plan(plan.values)
            if not any(self.smoothing):
                is_better &= greedy.choice != plan.chosen
                greedy = Plan(plan.values, np.where(is_better, greedy.chosen, plan.chosen))
            elif self.smoothing.epsilon:
                is_better &= greedy.choice != plan.chosen
            elif np.allclose(
                weights_of(system, greedy), weights_of(system, plan), rtol=0, atol=relative
            ):
                break
            if not is_better.any():
                break
            plan = greedy
        return self.led_to_best_class(system, plan)

    def led_to_best_class(self, system: SparseMDP, plan: Plan) -> Plan:
        """Point every state that may enter a worse class of its group at those that cannot."""
        chain = chain_under(system, plan, self.smoothing.temperature)
        graph = digraph_of(chain)
        components = components_of(graph)
        closed = closed_states(graph, components)
        if len(np.unique(components.label[closed])) == len(np.unique(self.group[closed])):
            return plan
        gain = np.where(closed, recurrent_classes(chain).mean(chain.reward), -np.inf)
        best = components.label[first_of_greatest(gain, self.group) & closed]
        astray = reaches(chain, closed & ~np.isin(components.label, best))
        choice = plan.chosen.copy()
        attractor(system, ~astray, all_pairs(system), choice)
        if plan.weights is None:
            return Plan(plan.values, choice)
        weights = np.where(
            np.repeat(astray, system.counts), chosen_pairs(system, choice), plan.weights
        )
        return Plan(plan.values, choice, weights)

    def bounds_at(self, system: SparseMDP, plan: Plan) -> tuple[Floats, Floats]:
        """Return (groups,) the low and high of Odoni's bounds at a plan's own values."""
        change, _ = self._changes(system, plan)
        low = -greatest_by_group(-change.lower, self.group, self._recurrent(system, plan))
        return low, greatest_by_group(change.upper, self.group, system.live)

    def bounds_with_bonus(self, system: SparseMDP, plan: Plan) -> tuple[Floats, Floats]:
        """As ``bounds_at``, but a state's rounding counts only as often as the state is visited."""
        own = system_under(system, weights_of(system, plan), self.smoothing.temperature)
        own = restricted(own, np.repeat(self._recurrent(system, plan), own.counts)).system
        mirrored = own.with_rewards(-own.reward, own.reward_error)
        choice = StoredOperator(mirrored, PolicySmoothing(), self.effort).choice
        plain = Howard(self.group, PolicySmoothing(), self.effort)
        low = -plain._high(mirrored, Plan(-plan.values * own.live, choice))
        return low, self._high(system, plan)

    def within_rewards(
        self, system: SparseMDP, plan: Plan, low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """Narrow some bounds by the fact, free of rounding, that a mean lies among its terms."""
        if self.smoothing.temperature:
            return low, high
        error = system.reward_error if len(system.reward_error) else 0.0
        group = self.group[system.owner]
        taken = weights_of(system, plan) > 0
        taken &= np.repeat(self._recurrent(system, plan), system.counts)
        least = -greatest_by_group(error - system.reward, group, taken)
        most = greatest_by_group(system.reward + error, group, all_pairs(system))
        return np.maximum(low, least), np.minimum(high, most)

    def scales(self, system: SparseMDP, plan: Plan) -> Floats:
        """Return (groups,) the mean absolute reward per step."""
        chain = absolute_chain(system, self.smoothing, plan)
        classes = recurrent_classes(chain)
        return greatest_by_group(classes.mean(chain.reward), self.group, classes.closed)

    def _high(self, system: SparseMDP, plan: Plan) -> Floats:
        """Solve with a bonus that outweighs each state's rounding, so that only its mean shows."""
        _, magnitude = self._changes(system, plan)
        reward = system.reward + np.repeat(
            BONUS * self._tightest(system) * magnitude, system.counts
        )
        if len(system.reward_error):
            reward += 2 * system.reward_error
        raised = self.solve(system.with_rewards(reward), plan)
        highs = (
            greatest_by_group(self._changes(system, one)[0].upper, self.group, system.live)
            for one in (plan, raised)
        )
        return np.minimum(*highs)

    def _evaluated(self, system: SparseMDP, plan: Plan, relative: float) -> tuple[Plan, Floats]:
        """Return a plan with its relative values, 0 in a frequent state, and (states,) its gain."""
        chain = chain_under(system, plan, self.smoothing.temperature)
        classes = recurrent_classes(chain)
        gain = (
            greatest_by_group(classes.mean(chain.reward), self.group, classes.closed)[self.group]
            * system.live
        )
        until_home = stopped(chain, classes.home).with_rewards(
            (chain.reward - gain) * ~classes.home
        )
        return plan._replace(values=values_of(until_home, Tolerance(relative / 2, 0.0))), gain

    def _changes(self, system: SparseMDP, plan: Plan) -> tuple[Bracket, Floats]:
        """Return (states,) ``T_π h − h`` rounded down, ``Th − h`` rounded up, and their size."""
        values = plan.values
        backed_up, magnitude = one_step(
            system, outward_backup(self.smoothing, plan), Bracket(values, values)
        )
        lower = backed_up.lower - values
        upper = backed_up.upper - values
        change = Bracket(
            lower - 2 * UNIT_ROUNDOFF * np.abs(lower), upper + 2 * UNIT_ROUNDOFF * np.abs(upper)
        )
        return change, magnitude

    def _recurrent(self, system: SparseMDP, plan: Plan) -> Flags:
        graph = digraph_of(chain_under(system, plan))
        return closed_states(graph, components_of(graph))

    def _tightest(self, system: SparseMDP) -> float:
        return balanced_error(system.widest, system.roundings) + smoothing_error(
            int(system.counts.max())
        )
