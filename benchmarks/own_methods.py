"""The time of a step of a method of one's own, beside that of the built-in which it copies.

python benchmarks/own_methods.py
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import tabrl
from tabrl.agents import ActionValueFunction, Agent, Control

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from maxmin_q import MaxminQ
from speedy_q import SpeedyQ

STEPS = 10_000_000
REPEATS = 5


@dataclass(frozen=True, repr=False, kw_only=True)
class OneTable(Control):
    def build(self, builder):
        q = builder.action_values(self.initial, self.alpha)
        return Agent(OneTableRule(q), self.behavior(builder), q)


class OneTableRule(NamedTuple):
    q: ActionValueFunction

    def update(self, step):
        self.q.move(step, step.reward + step.discount * self.q.max(step.next_state))


def q_learning(q, step):
    q.move(step, step.reward + step.discount * q.max(step.next_state))


def nanoseconds_per_step(mdp, method):
    tabrl.learn(mdp, method, steps=10, seed=0)  # compiles
    times = []
    for _ in range(REPEATS):
        began = time.process_time()
        tabrl.learn(mdp, method, steps=STEPS, seed=0)
        times.append(time.process_time() - began)
    return 1e9 * min(times) / STEPS


def main():
    tasks = {"cliff": tabrl.problems.cliff_walking(), "gambler": tabrl.problems.gambler()}
    constant = {"alpha": 0.1, "epsilon": 0.1}
    print("| Task | Method | ns a step | Against QLearning |\n| --- | --- | --- | --- |")
    for name, mdp in tasks.items():
        for settings in {}, constant:
            built_in = nanoseconds_per_step(mdp, tabrl.QLearning(**settings))
            print(f"| {name} | {tabrl.QLearning(**settings)} | {built_in:.1f} | |")
            methods = [OneTable(**settings), tabrl.Rule(q_learning, **settings)]
            for method in methods + ([] if settings else [SpeedyQ(), MaxminQ()]):
                own = nanoseconds_per_step(mdp, method)
                print(f"| {name} | {method} | {own:.1f} | {own / built_in:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
