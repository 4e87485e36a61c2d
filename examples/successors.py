"""The successor representation (Dayan, 1993): V = M r, where M counts discounted visits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabrl.agents import Agent, Estimates, Prediction, Rate


@dataclass(frozen=True, repr=False, kw_only=True)
class Successors(Prediction):
    off_policy = False

    def build(self, builder):
        m = builder.table("states", "states", name="successors")
        r = builder.table("states", name="rewards")
        return Agent(SuccessorRule(m, r, builder.state_rate(self.alpha)), builder.behavior())

    def read(self, agent, builder):
        return Estimates(v=np.matvec(agent.rule.m, agent.rule.r))


class SuccessorRule(NamedTuple):
    m: np.ndarray
    r: np.ndarray
    alpha: Rate

    def update(self, step):
        m, r, s = self.m, self.r, step.state
        alpha = self.alpha.visit(s)
        r[s] += alpha * (step.reward - r[s])
        for later in range(len(m)):
            target = (later == s) + step.discount * m[step.next_state, later]
            m[s, later] += alpha * (target - m[s, later])
