"""The default learner: count outcomes, explore towards what is uncertain, and plan with the exact solver."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabrl.errors import Error, check_number
from tabrl.inlined import compiled, inline
from tabrl.learning.clock import Record, record
from tabrl.learning.experience import Experience, experience
from tabrl.learning.exploration import GREEDY
from tabrl.learning.method import Agent, Estimates, Learner
from tabrl.learning.ranking import level, overwrite
from tabrl.learning.step import Step
from tabrl.learning.tables import ActionValues
from tabrl.primitives import U

if TYPE_CHECKING:
    from tabrl.learning.kit import Kit
    from tabrl.model.mdp import MDP
    from tabrl.model.pairs import Pairs

SCALE = record(low="f8", high="f8", caution="f8")  # the extremes of 0 and the rewards seen; the bonus per unit of them
LONGEST_VIEW = 0.999  # exploring uses at most this discount, or a loop's bonuses would have no bound
BONUS = 0.1
UNBOUNDED = "Some state has no finite value in what was seen, so the plan and its values use a discount just below 1."


@dataclass(frozen=True, repr=False, kw_only=True)
class ModelBased(Learner):
    """Learn a model by counting, and solve it exactly: the fewest steps to a good policy.

    While learning it is greedy in optimistic values. Untried pairs count as the best possible, and a pair tried ``N``
    times in ``t`` steps earns a bonus of ``optimism · 0.1 · range · ln(t) / N``, where ``range`` is that of the rewards
    seen. Each step backs up the pair just taken, and the exact solver replans ever more rarely. The result is the
    solution of the counted model, without bonuses and over the tried actions.
    """

    optimism: float = 1.0

    plans = True

    def __post_init__(self) -> None:
        check_number("optimism", self.optimism, 0)

    def build(self, kit: "Kit") -> Agent:
        q, discount = kit.action_values(0.0, 1.0), min(kit.job.discount, LONGEST_VIEW)
        rule = OptimisticRule(q, experience(kit), kit.per_run((), SCALE), discount)
        return Agent(rule, kit.behavior(GREEDY), q)

    def plan(self, agent: Agent, kit: "Kit", run: int) -> int:
        from tabrl.planning.solve import solve

        rule, pairs, steps = agent.rule, kit.world.layout(), int(kit.clock["steps"][run])
        scale = rule.scale[run]
        scale["caution"] = self.optimism * BONUS * math.log(steps + 10)
        bonus = first_bonus(scale)
        hope = (scale["high"] + bonus) / (1 - rule.discount)
        level(rule.q, run, hope)
        if steps:
            model = _counted(rule.model, run, pairs, rule.discount, bonus, hope)
            q = np.zeros(len(pairs))  # the model lacks the pairs of a state that only loops for nothing
            q[model.pairs.live[pairs.state]] = solve(model, tol=1e-4, threads=1).pair_values
            overwrite(rule.q, run, q, pairs)
        return steps + max(steps // 4, len(pairs) // 4, 50)

    def read(self, agent: Agent, kit: "Kit") -> Estimates:
        pairs = kit.world.layout()
        notes: tuple[str, ...] = ()
        q, policy = np.zeros((2, len(kit.clock), len(pairs)))
        for run, steps in enumerate(kit.clock["steps"].tolist()):
            tried = agent.rule.model.pairs["tries"][run, : len(pairs)] > 0
            solution = _best_plan(_counted(agent.rule.model, run, pairs, kit.job.discount), steps)
            if solution.mdp.discount < kit.job.discount:
                notes = (UNBOUNDED,)
            known = solution.mdp.pairs.live  # it lacks states seen only to loop for nothing
            tried &= known[pairs.state]
            q[run, tried], policy[run, tried] = solution.pair_values, solution.policy.weights
            worst = pairs.reduce(np.minimum, np.where(tried, q[run], np.inf))
            q[run] = np.where(known[pairs.state] & ~tried, np.nextafter(worst, -np.inf)[pairs.state], q[run])
            policy[run, pairs.first[:-1][pairs.live & ~known]] = 1
        return Estimates(q=q, policy=policy, notes=notes)


def _counted(
    seen: Experience, run: int, pairs: "Pairs", discount: float, bonus: float | None = None, hope: float = 0
) -> "MDP":
    """Return one run's counted model. Given a bonus, untried pairs are in it too, and end with the reward ``hope``."""
    from tabrl.model.build import from_outcomes

    outcomes = seen.outcomes[run, 1 : int(seen.used["outcomes"][run]) + 1]
    tries = seen.pairs["tries"][run, : len(pairs)]
    pair, next_state, reward, ends = (outcomes[name] for name in ("pair", "next_state", "reward", "ends"))
    columns = [pair, next_state, outcomes["times"] / tries[pair], reward, ends]
    if bonus is not None:
        new = np.flatnonzero(tries == 0)
        columns[3] = reward + bonus / tries[pair]
        extra: Any = new, pairs.state[new], np.ones(len(new)), np.full(len(new), hope), np.ones(len(new), np.bool_)
        columns = [np.concatenate(both) for both in zip(columns, extra)]
    pair, next_state, probability, reward, ends = columns
    state = pairs.state[pair]
    ends = ends | (np.bincount(state, minlength=len(pairs.states)) == 0)[next_state]
    next_state = np.where(ends, state, next_state)
    return from_outcomes(
        pairs.states,
        pairs.actions,
        state=state,
        action=pairs.action[pair],
        next_state=next_state,
        probability=probability,
        reward=reward,
        ends=ends,
        discount=discount,
    )


def _best_plan(model: "MDP", steps: int) -> Any:
    from tabrl.planning.solve import solve

    try:
        return solve(model, threads=1)
    except Error:  # at discount 1, a state from which no ending has been seen yet has no finite value
        return solve(model.with_discount(min(model.discount, 1 - 1 / min(steps + 1, 10**5))), threads=1)


@inline
def first_bonus(scale: Record) -> float:
    """Return the bonus of a pair that has been tried once."""
    return scale["caution"] * (scale["high"] - scale["low"] if scale["high"] > scale["low"] else 1.0)


@compiled
class OptimisticRule(NamedTuple):
    q: ActionValues
    model: Experience
    scale: Record
    discount: float

    def update(self, step: Step) -> None:
        """``Q(S,A) ← bonus + Σ p̂(outcome) (r̂ + γ max_a Q(S',a))``."""
        q, scale, own = self.q, self.scale, self.model.pairs[step.pair]
        self.model.observe(step)
        scale.low, scale.high = min(scale.low, step.reward), max(scale.high, step.reward)
        total, i = first_bonus(scale), own.head
        while i:
            outcome = self.model.outcomes[i]
            ahead = 0.0 if outcome.ends else self.discount * q.max(U(outcome.next_state))
            total, i = total + outcome.times * (outcome.reward + ahead), U(outcome.link)
        q.put(step, total / own.tries)
