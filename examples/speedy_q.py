"""Speedy Q-learning (Azar et al., 2011). An iteration waits for a sample of each pair yet tried."""

from collections import namedtuple
from dataclasses import dataclass

from tabrl import PerVisit
from tabrl.agents import Agent, At, Control, Epsilon, StepSize


@dataclass(frozen=True, repr=False, kw_only=True)
class SpeedyQ(Control):
    alpha: StepSize = PerVisit()  # 1 / (k + 1)
    epsilon: Epsilon = 1.0  # since the rarest pair sets the pace

    def build(self, builder):
        q, q_old = (builder.action_values(self.initial, self.alpha) for _ in range(2))
        old, new, n = (builder.table("pairs") for _ in range(3))
        state, waiting = builder.table("pairs", initial=-1, dtype=int), builder.table(1)
        return Agent(SpeedyRule(q, q_old, old, new, n, state, waiting), self.behavior(builder), q)


class SpeedyRule(namedtuple("Tables", "q q_old old new n state waiting")):
    def update(self, step):
        q, q_old, old, new, n, state, waiting = self  # old and new are means of n samples
        p, s = step.pair, step.next_state
        waiting[0] -= state[p] >= 0 and n[p] == 0
        state[p] = step.state
        n[p] += 1
        old[p] += (step.reward + step.discount * q_old.max(s) - old[p]) / n[p]  # T Q_(k−1)
        new[p] += (step.reward + step.discount * q.max(s) - new[p]) / n[p]  # T Q_k
        if waiting[0] == 0:
            for p in range(len(n)):
                if n[p] > 0:
                    at = At(state[p], p)
                    alpha, value = q.step_size(at), q.get(p)
                    q_old.put(at, value)
                    q.put(at, value + alpha * (old[p] - value) + (1 - alpha) * (new[p] - old[p]))
                    n[p] = 0
                    waiting[0] += 1
