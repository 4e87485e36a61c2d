"""The default learner: count outcomes, seek out what is little known, and plan exactly."""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from tabrl._core.arrays import Floats, Integers
from tabrl._jit.decorators import compiled, inline
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.certainty_equivalence import Counts
from tabrl.learning.components.empirical_model import EmpiricalModel, new_model, novelty
from tabrl.learning.components.exploration import GREEDY
from tabrl.learning.components.tabular import ActionValues, fill_values, set_values
from tabrl.learning.methods.base import Agent, Estimates, Learner
from tabrl.learning.methods.ranges import Fraction, NonNegative
from tabrl.learning.state import NEVER, NUMBER, Record, ask_to_plan, record
from tabrl.learning.transition import Step

PERIOD = record(
    explores_until="i8",  # the step at which the first phase ends
    end="i8",  # and the second
    trap_search="i8",  # a step within a phase at which to look for traps, and plan nothing
    explores="?",
    restart_value="f8",  # the novelty value of a new episode
    imagined="f8",  # tries of each pair that count as having paid the best reward
    low="f8",  # the extremes of 0 and the rewards seen
    high="f8",
)

# These were chosen on some seventy rivers, locks, arms, mazes and textbook tasks, of the kinds in
# benchmarks/hidden_rewards.py.
MAX_PLANNING_DISCOUNT = 0.999  # at 0.99, novelty more than 200 steps away was never sought
IMAGINED_TRIES = 0.1  # times ln(t); 0.3 nearly doubled the loss on Rainy Taxi
PERIOD_GROWTH = 0.5  # 0.25 learned no better and planned for longer; 1 lost more on Rainy Taxi
SHORTEST_PERIOD = 500  # steps; 200 learned no better, even within 3,000
CLOSING_SHARE = 0.2  # of the budget; twice the stretch whose return a result prints
# These four only have to be of the right size.
HEAD_START = 10  # added to t, so that ln(t) is above 0 from the first step
RESTART_STEP_SIZE = 0.1  # averages over about ten starts
TRAP_SEARCH_GROWTH = 0.04  # the most that a new trap wastes, of the steps so far
STEPS_PER_TRAPPED_PAIR = 10  # enough to cross a river that is entered by a one-way door


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelBased(Learner):
    """Learn a model by counting, and solve it exactly: the fewest steps to a good policy.

    It acts in periods, each half as long as all before it. The first phase of a period ignores
    rewards and heads for the pairs tried least, so no early reward can end the search. The second
    is greedy in optimistic values, which spends its steps where they decide the policy. The exact
    solver plans each phase, and each step backs up the pair just taken. The result is the solution
    of the counted model, over the tried actions. The last fifth of the budget has no first phase,
    so that the learning curve ends at what the policy earns.

    Under a budget of steps, it cuts an episode that is caught in well-known states with no way out.

    Args:
        optimism: In the second phase, each pair counts as having paid the best reward seen in
            ``optimism · 0.1 · ln(t)`` more tries. An untried pair pays it for ever.
        exploring: The first phase's share of each period. At 0 the learner earns more while it
            learns and cuts no episode, but may settle for a small reward.

    Raises:
        InputError: A setting is out of range.
    """

    optimism: NonNegative = 1.0
    exploring: Fraction = 0.5

    plans = True
    solves_log_model = True
    revision = 2

    def follows_budget(self) -> bool:
        return self.exploring > 0

    def build(self, builder: AgentBuilder) -> Agent:
        q = builder.action_table(initial=0.0, alpha=1.0)
        traps = Traps(
            patience=builder.per_run(builder.states, np.int64),
            spent=builder.per_run((), NUMBER),
        )
        closing_begins = math.ceil((1 - CLOSING_SHARE) * builder.budget)
        rule = ModelBasedRule(
            q=q,
            model=new_model(builder, builder.pairs, builder.spare),
            traps=traps,
            period=builder.per_run((), PERIOD, restart_value=1.0, trap_search=-1),
            squares=builder.per_run(builder.pairs),
            starts=builder.per_run(builder.states),
            discount=min(builder.job.discount, MAX_PLANNING_DISCOUNT),
            closing=Closing(closing_begins, builder.by_steps, builder.clock),
        )
        return Agent(rule, builder.behavior(GREEDY), q, stopping_rule=traps)

    def plan(self, agent: Agent, builder: AgentBuilder, run: int) -> int:
        if builder.job.off_policy:  # another policy acts, so no plan would be followed
            return NEVER
        rule = cast(ModelBasedRule, agent.rule)
        period = rule.period[run]
        steps = int(builder.clock["steps"][run])
        counts = Counts.of(rule.model, rule.squares, run, builder.world.layout())
        begins_period = steps >= period["end"]
        if begins_period:
            length = max(int(PERIOD_GROWTH * steps), len(counts.pairs), SHORTEST_PERIOD)
            period["explores_until"] = steps + int(self.exploring * length)
            period["end"] = steps + length
        spent = steps if builder.by_steps else builder.clock["episodes"][run]
        if spent >= rule.closing.begins:
            period["explores_until"] = steps
        if steps != period["trap_search"]:
            self._plan_phase(rule, run, counts, steps)
        phase_end = int(period["explores_until"] if period["explores"] else period["end"])

        cuts_episodes = self.exploring > 0 and builder.by_steps
        knows_traps = rule.traps.patience[run, : len(counts.pairs.states)].any()
        if steps and cuts_episodes and (begins_period or knows_traps):
            next_search = _search_for_traps(rule, run, counts, steps)
            if next_search < phase_end:
                period["trap_search"] = next_search
                return next_search
        return phase_end

    def _plan_phase(self, rule: ModelBasedRule, run: int, counts: Counts, steps: int) -> None:
        period = rule.period[run]
        period["explores"] = steps < period["explores_until"]
        period["imagined"] = self.optimism * IMAGINED_TRIES * math.log(steps + HEAD_START)
        if period["explores"]:
            _plan_for_novelty(rule, run, counts)
        else:
            _plan_for_reward(rule, run, counts)

    def read(self, agent: Agent, builder: AgentBuilder) -> Estimates:
        rule = cast(ModelBasedRule, agent.rule)
        pairs = builder.world.layout()
        runs = range(len(builder.clock))
        counts = [Counts.of(rule.model, rule.squares, run, pairs) for run in runs]
        plans = [each.best_plan(builder.job.discount) for each in counts]
        tries = np.array([each.tries for each in counts], np.float64)
        # Each pass over a log counts its rows again, so the tries would overstate the evidence.
        is_replayed = builder.world.logged_behavior(builder.clock) is not None
        return Estimates(
            q=np.array([plan.q for plan in plans]),
            policy=np.array([plan.policy for plan in plans]),
            tries=None if is_replayed else tries,
            notes=tuple({note for plan in plans for note in plan.notes}),
        )


def _search_for_traps(rule: ModelBasedRule, run: int, counts: Counts, steps: int) -> int:
    """Mark a run's traps, and return when to search again: where there is one, more may be."""
    sizes = counts.trap_sizes()
    rule.traps.patience[run, : len(sizes)] = STEPS_PER_TRAPPED_PAIR * sizes
    if not sizes.any():
        return NEVER
    return steps + max(int(TRAP_SEARCH_GROWTH * steps), len(counts.pairs))


def _plan_for_novelty(rule: ModelBasedRule, run: int, counts: Counts) -> None:
    fill_values(rule.q, run, 1.0)  # for the states not yet met
    if counts.tries.any():
        q, restart_value = counts.novelty_values(rule.starts[run], MAX_PLANNING_DISCOUNT)
        set_values(rule.q, run, q, counts.pairs)
        rule.period["restart_value"][run] = restart_value


def _plan_for_reward(rule: ModelBasedRule, run: int, counts: Counts) -> None:
    period = rule.period[run]
    fill_values(
        rule.q, run, best_reward(period) / (1 - rule.discount)
    )  # for the states not yet met
    if counts.tries.any():
        q = counts.optimistic_values(best_reward(period), period["imagined"], rule.discount)
        set_values(rule.q, run, q, counts.pairs)


@inline
def best_reward(period: Record) -> float:
    """Return the largest of 0 and the rewards seen, or 1 as long as nothing has paid."""
    if period["high"] > period["low"]:
        return period["high"]
    return 1.0


@compiled
class ModelBasedRule(NamedTuple):
    q: ActionValues  # of novelty or of reward, as the phase is
    model: EmpiricalModel
    traps: Traps
    period: Record
    squares: Floats  # (pairs,) the sum of the squared rewards
    starts: Floats  # (states,) the episodes that began in each
    discount: float
    closing: Closing

    def update(self, step: Step) -> None:
        period = self.period
        self.model.observe(step)
        self.squares[step.pair] += step.reward * step.reward
        period.low = min(period.low, step.reward)
        period.high = max(period.high, step.reward)
        if step.time == 0:
            self.starts[step.state] += 1
        if period.explores:
            self.back_up_novelty(step)
            self.closing.plan_if_due(step)
        else:
            self.back_up_reward(step)

    def back_up_novelty(self, step: Step) -> None:
        """``Q(S,A) ← u + (1 − u) γ Ê[max_a Q(S',a)]``, where ``u`` is the pair's novelty."""
        period = self.period
        if step.time == 0:
            error = self.q.max(step.state) - period.restart_value
            period.restart_value += RESTART_STEP_SIZE * error
        u = novelty(self.model.times_tried(step.pair))
        _, ahead = self.model.predict(step.pair, self.q, period.restart_value)
        self.q.put(step, u + (1 - u) * MAX_PLANNING_DISCOUNT * ahead)

    def back_up_reward(self, step: Step) -> None:
        """``Q(S,A) ← r̂ + k / (N + k) · (r_max − r̂) + γ Ê[max_a Q(S',a)]``, for ``k`` imagined."""
        period = self.period
        doubt = period.imagined / (self.model.times_tried(step.pair) + period.imagined)
        reward, ahead = self.model.predict(step.pair, self.q, 0.0)
        self.q.put(step, reward + doubt * (best_reward(period) - reward) + self.discount * ahead)


@compiled
class Closing(NamedTuple):
    """The last part of the budget, which ends any search for novelty."""

    begins: int  # in the budget's unit
    by_steps: bool
    clock: Record

    def plan_if_due(self, step: Step) -> None:
        episodes = step.episode + step.last
        spent = self.clock.steps + 1 if self.by_steps else episodes
        if spent >= self.begins:
            ask_to_plan(self.clock)


@compiled
class Traps(NamedTuple):
    """Gives up an episode that would spend the budget on states which it cannot leave."""

    patience: Integers  # (states,) the steps to spend in a state's trap; 0 outside any
    spent: Record  # in traps, in this episode

    def gives_up(self, state: int, time: int) -> bool:
        if time == 0:
            self.spent.value = 0
        if not self.patience[state]:
            return False
        self.spent.value += 1
        return self.spent.value >= self.patience[state]
