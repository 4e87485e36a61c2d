"""Maxmin Q-learning (Lan et al., 2020): act and bootstrap on the least of n tables."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tabrl.agents import ActionValueFunction, Agent, Control, Count


@dataclass(frozen=True, repr=False, kw_only=True)
class MaxminQ(Control):
    n: Count = 2

    def build(self, builder):
        tables = tuple(builder.action_values(self.initial, self.alpha) for _ in range(self.n))
        q_min = builder.action_values(self.initial, alpha=1)
        return Agent(MaxminRule(tables, q_min), self.behavior(builder), q_min)


class MaxminRule(NamedTuple):
    tables: tuple[ActionValueFunction, ...]
    q_min: ActionValueFunction

    def update(self, step):
        target = step.reward + step.discount * self.q_min.max(step.next_state)
        i = step.rng.below(len(self.tables))
        self.tables[i].move(step, target)

        least = math.inf
        for q in self.tables:
            least = min(least, q.get(step.pair))
        self.q_min.put(step, least)
