"""Prioritised sweeping. It uses only what ``tabrl.agents`` publishes."""

from dataclasses import dataclass
from typing import NamedTuple

from tabrl._jit.decorators import compiled
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.predecessors import LearnedModel
from tabrl.learning.components.queue import PriorityQueue
from tabrl.learning.methods.base import Agent, Control
from tabrl.learning.methods.ranges import Backups, NonNegative, StepSize
from tabrl.learning.protocols import ActionValueFunction
from tabrl.learning.transition import Step


@dataclass(frozen=True, repr=False, kw_only=True)
class PrioritizedSweeping(Control):
    """Prioritised sweeping: planning that works backwards from the values that have changed.

    A pair waits in a queue by the size of its error, ``|Ê[R + γ max_a Q(S',a)] − Q(S,A)|``. After
    each real step the first in the queue are updated, and those that lead to them join it (Sutton
    and Barto, section 8.4). The mean is over all counted outcomes, so it reaches ``q*`` on
    stochastic tasks too. An update reads every outcome of every pair that leads to its state.

    Args:
        alpha: The step size, above 0 and at most 1: a number or a schedule.
        epsilon: The chance of a uniformly random action: a number or a schedule.
        temperature: Explore by softmax instead of ``epsilon``: a number or a schedule.
        ucb: Explore by UCB instead, with this weight ``c``: a number or a schedule.
        initial: The starting values: a number, or of shape (states,) or (states, actions).
        planning: The most updates after each real step, from 1 to a million.
        threshold: The book's ``θ``: a pair joins the queue only with an error above it.

    Raises:
        InputError: A setting is out of range, or two ways to explore are given.
    """

    alpha: StepSize = 1.0
    planning: Backups = 5
    threshold: NonNegative = 0.0

    solves_log_model = True
    takes_features = False

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_values(self.initial, self.alpha)
        rule = SweepingRule(
            q, builder.model(), builder.queue(), int(self.planning), float(self.threshold)
        )
        return Agent(rule, self.behavior(builder), q)


@compiled
class SweepingRule(NamedTuple):
    q: ActionValueFunction
    model: LearnedModel
    queue: PriorityQueue
    planning: int
    threshold: float

    def update(self, step: Step) -> None:
        q, model, queue, _, _ = self
        model.observe(step)
        self.queue_by_error(step.pair)
        for _ in range(self.planning):
            if queue.is_empty():
                break
            visit = model.visit_of(queue.pop())
            before = q.max(visit.state)
            q.move(visit, model.backup(visit.pair, q))
            if q.max(visit.state) != before:
                self.queue_predecessors(visit.state)

    def queue_predecessors(self, state: int) -> None:
        arrow = self.model.first_arrow(state)
        while arrow:
            self.queue_by_error(self.model.origin(arrow))
            arrow = self.model.next_arrow(arrow)

    def queue_by_error(self, pair: int) -> None:
        error = abs(self.model.backup(pair, self.q) - self.q.get(pair))
        if error > self.threshold:
            self.queue.push(pair, error)
