"""Average reward: the best gain in each end component, then the best one to settle in."""

import functools

import numpy as np

from tabrl._core.arrays import Floats, Indices
from tabrl.planning.bellman.kernels import PolicySmoothing
from tabrl.planning.bellman.operator import Plan, epsilon_greedy, weights_of
from tabrl.planning.bounds.scale import rival_floor
from tabrl.planning.chains import mixed
from tabrl.planning.criteria.gain import GainBounds, bound_component_gains, iterate_gains, narrowed
from tabrl.planning.criteria.loops import Loops, Unbounded, refuse_unless_other_loops_lose
from tabrl.planning.criteria.terminating import solve_terminating
from tabrl.planning.graph.end_components import EndComponents
from tabrl.planning.graph.quotient import Stopping, quotient, restricted
from tabrl.planning.graph.reachability import all_pairs
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.linear.solve import values_of
from tabrl.planning.methods.settings import Adaptive
from tabrl.planning.problem import Answer, NeedsGraph, OutOfReach, Problem
from tabrl.planning.rounding import UNIT_ROUNDOFF, Tolerance
from tabrl.planning.sparse import NONE, SparseMDP, Transitions, owners_of

INNER_SHARE = 1 / 8  # of the tolerance, for the gains among which the outer problem chooses
LEVEL = 1e6  # times the gain's scale; shifting relative values by more would blur their differences


def solve_average(system: Transitions, problem: Problem, warm: Floats | None) -> Answer:
    """Solve a model of discount 1 for the reward per step. A terminal state earns 0 for ever."""
    if not system.is_stored and system.live.all():
        # Odoni's bounds hold whatever the graph is, and on most models they close.
        one_group = np.zeros(system.size, np.uint32)
        start = Plan(np.zeros(system.size) if warm is None else warm)
        gains = iterate_gains(system, one_group, problem, start)
        if gains.satisfy(functools.partial(_is_within, problem.tol)):
            return _answer(gains.spread(system, one_group), one_group)
    if system.is_recomputed:
        raise NeedsGraph
    return _solve_by_graph(system.stored(), problem, warm)


def _solve_by_graph(system: SparseMDP, problem: Problem, warm: Floats | None) -> Answer:
    graph = digraph_of(system)
    components = components_of(graph)
    one_group = np.zeros(system.size, np.uint32)
    judge = functools.partial(_is_within, problem.tol)
    closed = components.label[closed_states(graph, components)]
    may_have_one_gain = system.live.all() and closed.min() == closed.max()
    first = None
    if may_have_one_gain:  # as most models do, which is quicker to try than to read from the graph
        first = iterate_gains(
            system, one_group, problem, Plan(np.zeros(system.size) if warm is None else warm)
        )
        if first.satisfy(judge):
            return _answer(first.spread(system, one_group), one_group)
    ends = EndComponents(one_group, all_pairs(system))
    if len(components.first) > 2 or not may_have_one_gain:
        ends = Loops(system, problem.smoothing, components).among(all_pairs(system))
    if first is None or np.ptp(ends.label[owners_of(system, ends.inside)]) > 0:
        return _solve_multichain(system, ends, problem, warm)

    gains = narrowed(system, one_group, problem, first, judge).spread(system, one_group)
    gains = _with_exact_zeros(system, ends, problem, gains, one_group)
    if not gains.satisfy(judge):
        floor = rival_floor(system, gains.plan.values)
        if not (gains.high - gains.low <= problem.tol * gains.scale + floor).all():
            raise OutOfReach
    return _answer(gains, one_group)


def _is_within(tol: float, low: Floats, high: Floats, scale: Floats) -> bool:
    return bool((_width(low, high) <= tol / (1 + tol) * scale).all())


def _width(low: Floats, high: Floats) -> Floats:
    """Return the distance between some bounds, with the rounding of their midpoint."""
    return high - low + 2 * UNIT_ROUNDOFF * np.maximum(np.abs(low), np.abs(high)) * (low < high)


def _answer(gains: GainBounds, group: Indices) -> Answer:
    plan = gains.plan._replace(values=_from_first_state(gains, group))
    return Answer(plan, _width(gains.low, gains.high), gains.history, (gains.low + gains.high) / 2)


def _from_first_state(gains: GainBounds, group: Indices) -> Floats:
    """Return relative values that are 0 in each group's first state, unless it lies far out."""
    level = gains.plan.values[:1]
    if group.any():
        _, first, position = np.unique(group, return_index=True, return_inverse=True)
        level = gains.plan.values[first[position]]
    return gains.plan.values - level * (np.abs(level) <= LEVEL * gains.scale)


def _with_exact_zeros(
    system: SparseMDP, ends: EndComponents, problem: Problem, gains: GainBounds, group: Indices
) -> GainBounds:
    """Make a gain exactly 0 where the best class pays nothing and every other loop loses."""
    doubtful = (gains.scale == 0) & (gains.high > gains.low)
    if not doubtful.any():
        return gains
    inner = restricted(system, ends.inside & doubtful[system.owner]).system
    free = Loops(inner, problem.smoothing, components_of(digraph_of(inner))).free()
    try:
        refuse_unless_other_loops_lose(quotient(inner, free).system, problem)
    except Unbounded:
        return gains
    return gains._replace(low=gains.low * ~doubtful, high=gains.high * ~doubtful)


def _solve_multichain(
    system: SparseMDP, ends: EndComponents, problem: Problem, warm: Floats | None
) -> Answer:
    try:
        return _choose_among(
            system, ends, problem, _inner_gains(system, ends, problem, warm, INNER_SHARE)
        )
    except OutOfReach:  # a component of far greater scale comes close to the best
        return _choose_among(system, ends, problem, _inner_gains(system, ends, problem, warm, 0.0))


def _inner_gains(
    system: SparseMDP, ends: EndComponents, problem: Problem, warm: Floats | None, share: float
) -> GainBounds:
    if not ends.inside.any():
        zeros = np.zeros(system.size)
        weights = np.zeros(len(system.reward)) if any(problem.smoothing) else None
        return GainBounds(
            Plan(zeros, np.full(system.size, NONE, np.uint32), weights), zeros, zeros, zeros
        )
    judge = functools.partial(_is_within, share * problem.tol)
    gains = bound_component_gains(
        system, ends, problem._replace(tol=INNER_SHARE * problem.tol), warm, judge
    )
    return _with_exact_zeros(system, ends, problem, gains, ends.label)


def _choose_among(
    system: SparseMDP, ends: EndComponents, problem: Problem, inner: GainBounds
) -> Answer:
    """Solve the total-reward problem that pays only the gain of the component where it stops."""
    epsilon, temperature = problem.smoothing
    stopping = Stopping(
        reward=(inner.low + inner.high) / 2, error=_width(inner.low, inner.high), size=inner.scale
    )
    merged = quotient(system.with_rewards(np.zeros(len(system.reward))), ends, stopping)
    outer_problem = Problem(Adaptive(), problem.tol, PolicySmoothing(epsilon), problem.effort)
    outer = solve_terminating(
        merged.system, outer_problem, components_of(digraph_of(merged.system)), None
    )
    lifted = merged.lifted(outer.plan)
    gain = lifted.values
    stays = merged.stops(outer.plan.chosen)
    choice = np.where(stays, inner.plan.chosen, lifted.chosen)

    # Another state's relative value is what it earns above its gain on the way to where it stays.
    weights = epsilon_greedy(system.first, choice, epsilon)
    is_settled = stays[system.owner]
    chain = mixed(system, weights * ~is_settled)
    reward = np.where(stays, _from_first_state(inner, ends.label), chain.reward - gain)
    values = values_of(chain.with_rewards(reward), Tolerance(1e-3 * problem.tol, 0.0))
    plan = Plan(values, choice)
    if temperature:
        plan = plan._replace(weights=np.where(is_settled, weights_of(system, inner.plan), weights))
    history = tuple(Plan(step.values) for step in inner.history)
    return Answer(plan, outer.bounds[merged.node], history, gain)
