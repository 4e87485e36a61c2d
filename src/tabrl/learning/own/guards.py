"""What stands between the user's code and tabrl's compiled parts, which check no index.

The user's side has signed integers that know their role (``_jit/roles.py``), and tabrl's side has
unsigned ones. Every guard also runs as plain Python.
"""

from typing import Any, NamedTuple

import numpy as np

from tabrl._core.arrays import Indices
from tabrl._jit.decorators import compiled, inline
from tabrl._jit.primitives import U, span
from tabrl._jit.roles import (
    as_pair,
    as_state,
    is_compiled_as,
    is_marked_state,
    pair_number,
    state_number,
)
from tabrl.errors import InputError
from tabrl.learning.protocols import (
    ActionValueFunction,
    AgentValues,
    StateValueFunction,
    TargetPolicy,
    Visit,
)
from tabrl.learning.rng import Random
from tabrl.learning.state import NEVER, Record
from tabrl.learning.transition import At, Step

NOT_DRAWN = NEVER  # stands for `next_pair` where none was drawn, and is beyond every table
MOST_CHOICES = 2**32  # among which `Random.below` draws

signed: Any = np.int64


class WrongReturn(InputError):
    """What one of the user's methods returned cannot be used. The arguments are it and why."""


class GivenStep(Step):
    """A step as the user's code gets it, whose pair is certainly one of its state's."""


@compiled
class Positions(NamedTuple):
    """Takes a position from the user's code, and returns it for tabrl's if it is sound.

    Only states that have actions are ever marked as states, which spares those that check.
    """

    first: Indices
    states: int
    pairs: int

    def checked_state(self, given: int) -> int:
        state = U(signed(state_number(given)))
        if state >= U(self.states):
            raise InputError(
                "Something other than a state is given, where step.state or step.next_state "
                "would do"
            )
        return state

    def live_state(self, given: int) -> int:
        state = self.checked_state(given)
        first, end = span(self.first, state)
        if not is_marked_state(given) and first >= end:
            raise InputError("A state that has no actions is given. Use step.next_state")
        return state

    def checked_pair(self, given: int) -> int:
        pair = U(signed(pair_number(given)))
        if pair >= U(self.pairs):
            if pair == U(NOT_DRAWN):
                raise InputError("No next pair is drawn unless you give looks_ahead=True")
            raise InputError(
                "Something other than a pair is given, where step.pair or q.greedy(…) would do"
            )
        return pair

    def checked_visit(self, visit: Visit) -> At:
        if is_compiled_as(visit, GivenStep):
            return At(U(visit.state), U(visit.pair))
        state = self.checked_state(visit.state)
        pair = self.checked_pair(visit.pair)
        first, end = span(self.first, state)
        if not first <= pair < end:
            raise InputError("The pair is not one of that state's, which are range(*q.span(state))")
        return At(state, pair)


@compiled
class GuardedRandom(NamedTuple):
    clock: Record

    def below(self, n: int) -> int:
        if not 1 <= n <= MOST_CHOICES or n != int(n):
            raise InputError("below(n) needs a whole number from 1 to 2**32")
        return signed(Random(self.clock).below(n))

    def uniform(self) -> float:
        return Random(self.clock).uniform()

    def normal(self) -> float:
        return Random(self.clock).normal()


@compiled
class GuardedStateValues(NamedTuple):
    table: StateValueFunction
    positions: Positions

    def get(self, state: int) -> float:
        return self.table.get(self.positions.checked_state(state))

    def move(self, visit: Visit, target: float) -> None:
        self.table.move(self.only_state(visit), np.float64(target))

    def move_weighted(self, visit: Visit, target: float, weight: float) -> None:
        self.table.move_weighted(self.only_state(visit), np.float64(target), np.float64(weight))

    def put(self, visit: Visit, value: float) -> None:
        self.table.put(self.only_state(visit), np.float64(value))

    def only_state(self, visit: Visit) -> At:
        return At(self.positions.checked_state(visit.state), U(0))


@compiled
class GuardedActionValues(NamedTuple):
    table: ActionValueFunction
    positions: Positions

    def get(self, pair: int) -> float:
        return self.table.get(self.positions.checked_pair(pair))

    def max(self, state: int) -> float:
        return self.table.max(self.positions.live_state(state))

    def mean(self, state: int) -> float:
        return self.table.mean(self.positions.live_state(state))

    def greedy(self, state: int, rng: GuardedRandom) -> int:
        return as_pair(self.table.greedy(self.positions.live_state(state), Random(rng.clock)))

    def greedy_share(self, state: int, pair: int) -> float:
        state, pair = self.positions.checked_visit(At(state, pair))
        return self.table.greedy_share(state, pair)

    def span(self, state: int) -> tuple[int, int]:
        first, end = self.table.span(self.positions.live_state(state))
        return signed(first), signed(end)

    def step_size(self, visit: Visit) -> float:
        return self.table.step_size(self.positions.checked_visit(visit))

    def move(self, visit: Visit, target: float) -> None:
        self.table.move(self.positions.checked_visit(visit), np.float64(target))

    def move_weighted(self, visit: Visit, target: float, weight: float) -> None:
        self.table.move_weighted(
            self.positions.checked_visit(visit), np.float64(target), np.float64(weight)
        )

    def put(self, visit: Visit, value: float) -> None:
        self.table.put(self.positions.checked_visit(visit), np.float64(value))


@compiled
class GuardedPolicy(NamedTuple):
    policy: TargetPolicy
    positions: Positions
    is_logged: bool
    clock: Record

    def choose(self, q: AgentValues, state: int, rng: GuardedRandom) -> int:
        if self.is_logged:
            raise InputError("A log has made its own choices, so none can be drawn from it")
        state = self.positions.live_state(state)
        return as_pair(self.policy.choose(_unguarded(q), state, Random(rng.clock)))

    def probability(self, q: AgentValues, state: int, pair: int) -> float:
        state, pair = self.positions.checked_visit(At(state, pair))
        if self.is_logged and pair != self.clock.pair:
            raise InputError("A log knows the probability only of the pair last chosen")
        return self.policy.probability(_unguarded(q), state, pair)

    def expected(self, q: GuardedActionValues, state: int) -> float:
        q.span(state)  # which state values lack
        return self.policy.expected(q.table, self.positions.live_state(state))


@inline
def _unguarded(q: AgentValues) -> AgentValues:
    if q is None:
        return None
    return q.table


@compiled
class Own(NamedTuple):
    """One of the user's parts, as the driver and tabrl's rules call it."""

    part: Any
    q: AgentValues  # the agent's table, guarded, which stands for the one that they pass
    positions: Positions
    looks_ahead: bool

    def update(self, step: Step) -> None:
        clock = step.rng.clock
        clock.pair = step.next_pair  # the one last chosen, which the driver has yet to store
        own_step = GivenStep(
            as_state(step.state),
            as_pair(step.pair),
            step.reward,
            step.discount,
            as_state(step.next_state),
            as_pair(signed(step.next_pair) if self.looks_ahead else NOT_DRAWN),
            signed(step.arrival),
            step.terminated,
            step.last,
            step.time,
            step.episode,
            GuardedRandom(clock),  # type: ignore[arg-type]
        )
        if self.part.update(own_step) is not None:
            raise WrongReturn(
                "update",
                "What it returns is not used. Call q.move(step, target) or q.put(step, value)",
            )

    def choose(self, q: AgentValues, state: int, rng: Random) -> int:
        chosen = self.part.choose(self.q, as_state(state), GuardedRandom(rng.clock))
        pair = U(signed(pair_number(chosen)))
        first, end = span(self.positions.first, state)
        if not first <= pair < end:
            raise WrongReturn(
                "choose", "It must return one of the state's pairs, from range(*q.span(state))"
            )
        return pair

    def probability(self, q: AgentValues, state: int, pair: int) -> float:
        return float(self.part.probability(self.q, as_state(state), as_pair(pair)))

    def expected(self, q: AgentValues, state: int) -> float:
        return float(self.part.expected(self.q, as_state(state)))

    def gives_up(self, state: int, time: int) -> bool:
        return bool(self.part.gives_up(as_state(state), time))
