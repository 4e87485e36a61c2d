"""Dyna-Q: Q-learning on real steps, and on steps imagined from a learned model."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from tabrl._core.arrays import Indices
from tabrl._core.validation import check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.empirical_model import EmpiricalModel, new_model
from tabrl.learning.methods.base import Agent, Control
from tabrl.learning.methods.ranges import MOST_PLANNING
from tabrl.learning.protocols import ActionValueFunction
from tabrl.learning.rng import Random
from tabrl.learning.state import Record, record
from tabrl.learning.transition import At, Step

SIZE = record(states="u8")

type PlanningSteps = Annotated[int, partial(check_count, low=0, high=MOST_PLANNING)]


@dataclass(frozen=True, repr=False, kw_only=True)
class DynaQ(Control):
    """Dyna-Q: after each real step, ``planning`` more Q-learning updates on remembered ones.

    Every update moves ``Q(S,A)`` towards ``R + γ max_a Q(S',a)`` (Sutton and Barto, section 8.2).
    A planning update draws a visited state, an action tried there, and one of its outcomes as
    often as that was seen. So it reaches ``q*`` on stochastic tasks too.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        planning: The planning updates after each real step, from 0 to a million.

    Raises:
        InputError: A setting is out of range, or both ``epsilon`` and ``temperature`` are given.
    """

    planning: PlanningSteps = 5

    solves_log_model = True
    takes_features = False

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        rule = DynaRule(
            q=q,
            model=new_model(builder, builder.pairs, builder.spare),
            planning=int(self.planning),
            discount=builder.job.discount,
            size=builder.per_run((), SIZE),
            visited=builder.per_run(builder.states, np.uint32),
            tried_count=builder.per_run(builder.states, np.uint32),
            tried=builder.per_run(builder.pairs, np.uint32),
        )
        return Agent(rule, self.behavior(builder), q)


@compiled
class DynaRule(NamedTuple):
    q: ActionValueFunction
    model: EmpiricalModel
    planning: int
    discount: float
    size: Record
    visited: Indices  # the first `size.states` entries list the visited states
    tried_count: Indices  # (states,)
    tried: Indices  # each state's tried pairs, listed from the place of its first pair

    def update(self, step: Step) -> None:
        q = self.q
        q.move(step, step.reward + step.discount * q.max(step.next_state))
        if self.model.times_tried(step.pair) == 0:
            self.list_pair(step.state, step.pair)
        self.model.observe(step)
        for _ in range(self.planning):
            visit = self.imagine_visit(step.rng)
            outcome = self.model.recall(visit.pair, step.rng)
            discount = 0.0 if outcome.ends else self.discount
            q.move(visit, outcome.reward + discount * q.max(U(outcome.next_state)))

    def list_pair(self, state: int, pair: int) -> None:
        """Note that a pair has been tried for the first time."""
        if not self.tried_count[state]:
            self.visited[self.size.states] = state
            self.size.states += U(1)
        first, _ = self.q.span(state)
        self.tried[first + self.tried_count[state]] = pair
        self.tried_count[state] += 1

    def imagine_visit(self, rng: Random) -> At:
        """Draw a visited state, and then a pair that was tried there."""
        state = U(self.visited[rng.below(self.size.states)])
        first, _ = self.q.span(state)
        pair = U(self.tried[first + rng.below(U(self.tried_count[state]))])
        return At(state, pair)
