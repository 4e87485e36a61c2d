"""Dyna-Q: Q-learning on real steps, and on steps imagined from a learned model (Sutton and Barto, section 8.2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabrl._core.arrays import Indices
from tabrl._core.validation import check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.learning.components.empirical_model import EmpiricalModel, experience
from tabrl.learning.components.tabular import ActionValues
from tabrl.learning.methods.base import Agent, Control
from tabrl.learning.state import Record, record
from tabrl.learning.transition import Step

if TYPE_CHECKING:
    from tabrl.learning.builder import AgentBuilder

SIZE = record(states="u8")


@dataclass(frozen=True, repr=False, kw_only=True)
class DynaQ(Control):
    """Dyna-Q: after each real step, ``planning`` more Q-learning updates on remembered ones.

    Each draws a visited state, an action tried there, and one of its outcomes as often as that was seen, so the
    model is right on stochastic tasks too.
    """

    planning: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("planning", self.planning, 0, 10**6)

    def build(self, builder: "AgentBuilder") -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        lists = (
            builder.per_run(size, np.uint32)
            for size in (builder.states, builder.states, builder.pairs)
        )
        rule = DynaRule(
            q,
            experience(builder),
            int(self.planning),
            builder.job.discount,
            builder.per_run((), SIZE),
            *lists,
        )
        return Agent(rule, builder.behavior(self.exploration(builder)), q)


class Imagined(NamedTuple):
    state: int
    pair: int


@compiled
class DynaRule(NamedTuple):
    q: ActionValues
    model: EmpiricalModel
    planning: int
    discount: float
    size: Record
    visited: Indices  # the first `size.states` entries list the visited states
    tried_count: Indices  # (states,)
    tried: Indices  # each state's tried pairs, listed from the place of its first pair

    def update(self, step: Step) -> None:
        q, rng = self.q, step.rng
        q.move(step, step.reward + step.discount * q.max(step.next_state))
        if not self.model.pairs[step.pair].tries:
            self.list_pair(step.state, step.pair)
        self.model.observe(step)
        for _ in range(self.planning):
            state = U(self.visited[rng.below(self.size.states)])
            pair = U(self.tried[q.span(state)[0] + rng.below(U(self.tried_count[state]))])
            outcome = self.model.recall(pair, rng)
            discount = 0.0 if outcome.ends else self.discount
            q.move(Imagined(state, pair), outcome.reward + discount * q.max(U(outcome.next_state)))

    def list_pair(self, state: int, pair: int) -> None:
        if not self.tried_count[state]:
            self.visited[self.size.states] = state
            self.size.states += U(1)
        self.tried[self.q.span(state)[0] + self.tried_count[state]] = pair
        self.tried_count[state] += 1
