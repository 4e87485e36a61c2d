"""What the endless loops of a model mean for its total reward."""

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import chain_under
from tabrl.planning.criteria.gain import GainBounds, bound_component_gains
from tabrl.planning.graph.end_components import (
    EndComponents,
    closed_classes,
    maximal_end_components,
    possible_loops,
)
from tabrl.planning.graph.reachability import all_pairs, almost_sure_attractor, attractor
from tabrl.planning.graph.scc import Components, closed_states, components_of, digraph_of
from tabrl.planning.methods.settings import Adaptive
from tabrl.planning.problem import Problem
from tabrl.planning.rounding import UNIT_ROUNDOFF
from tabrl.planning.sparse import SparseMDP, owners_of
from tabrl.planning.tactics import Effort

# How far a reward may be from the decimal that was typed, so that 0.3 − 0.1 − 0.2 cancels.
TYPED = 4 * UNIT_ROUNDOFF
# Of the mean absolute reward; bounds on a gain are not narrowed further in search of its sign.
CANCELLED = 1e-13


class Unbounded(Exception):
    """A loop through a state gains for ever, or has rewards that cancel and so no total."""

    def __init__(self, state: int, *, gains: bool) -> None:
        self.state = state
        self.gains = gains


class Loops:
    """The ways in which an episode can go on for ever."""

    def __init__(
        self, system: SparseMDP, smoothing: PolicySmoothing, components: Components
    ) -> None:
        self.system = system
        self.smoothing = smoothing
        self.components = components
        # Every pair is taken sometimes.
        self.is_forced = smoothing.epsilon > 0 or not system.has_choice
        self.possible = possible_loops(system, components)

    def among(self, allowed: Flags) -> EndComponents:
        """Return the end components of some pairs."""
        allowed = allowed & self.possible
        if self.is_forced and allowed.any():
            return closed_classes(self.system, self.components, allowed)
        return maximal_end_components(self.system, allowed)

    def free(self) -> EndComponents:
        """Return the end components that pay nothing. Under a temperature, any choice pays."""
        is_free = self.system.reward == 0
        if self.smoothing.temperature:
            is_free &= np.repeat(self.system.counts == 1, self.system.counts)
        return self.among(is_free)

    def dead_ends(self, free: EndComponents) -> Flags:
        """Return the states from which no policy surely ends or reaches a free loop."""
        system = self.system
        trapped = np.zeros(system.size, np.bool_)
        if (self.possible & ~free.inside).any():
            trapped = closed_states(digraph_of(system), self.components)
        if not trapped.any():
            return trapped
        at_rest = owners_of(system, free.inside)
        label = self.components.label
        trapped &= ~np.isin(label, label[at_rest & trapped])
        if not trapped.any():
            return trapped
        unused = np.empty(system.size, np.uint32)
        if self.is_forced:
            return attractor(system, trapped, all_pairs(system), unused)
        return ~almost_sure_attractor(system, at_rest | ~system.live, all_pairs(system), unused)

    def may_gain(self) -> bool:
        """Return False if no pair that pays can lie on a loop."""
        return bool((self._paying() & self.possible).any())

    def _paying(self) -> Flags:
        pays = self.system.reward > 0
        if self.smoothing.temperature:
            pays |= np.repeat(self.system.counts > 1, self.system.counts)
        return pays

    def refuse_unless_all_lose(self, effort: Effort) -> None:
        """Prove that every loop loses, in a model that has no free one.

        Raises:
            Unbounded: If one does not.
        """
        system = self.system
        if not self.may_gain():
            return
        loops = self.among(self.possible)
        if not loops.inside.any():
            return
        pays = self._paying()
        label = loops.label[system.owner]
        suspect = loops.inside & np.isin(label, label[loops.inside & pays])
        never_loses = suspect & ~np.isin(label, label[loops.inside & (system.reward < 0)])
        if (never_loses & (system.reward > 0)).any():
            raise Unbounded(
                int(system.owner[np.argmax(never_loses & (system.reward > 0))]), gains=True
            )
        if not suspect.any():
            return
        error = TYPED * np.abs(system.reward)
        if len(system.reward_error):
            error += system.reward_error
        typed = system.with_rewards(system.reward, error, system.reward_size)
        problem = Problem(Adaptive(), CANCELLED, self.smoothing, effort)
        gains = bound_component_gains(
            typed, EndComponents(loops.label, suspect), problem, None, _sign_is_known
        )
        doubtful = np.flatnonzero(owners_of(system, suspect) & (gains.high >= 0))
        if len(doubtful):
            state = doubtful[gains.low[doubtful].argmax()]
            raise Unbounded(self._state_on_loop(gains, state), gains=bool(gains.low[state] > 0))

    def _state_on_loop(self, gains: GainBounds, state: int) -> int:
        """Return a state of the loop into which the best policy leads from some state."""
        graph = digraph_of(chain_under(self.system, gains.plan))
        return int(components_of(graph, np.arange(self.system.size) == state).order[0])


def refuse_unless_other_loops_lose(merged: SparseMDP, problem: Problem) -> None:
    """As ``Loops.refuse_unless_all_lose``, for a model whose free loops were merged away."""
    loops = Loops(merged, problem.smoothing, components_of(digraph_of(merged)))
    loops.refuse_unless_all_lose(problem.effort)


def _sign_is_known(low: Floats, high: Floats, scale: Floats) -> bool:
    return bool((low > 0).any() or ((high < 0) | (high - low <= CANCELLED * scale)).all())
