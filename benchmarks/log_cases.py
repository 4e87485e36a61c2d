"""Logs whose truth is known, for the coverage study and the tests.

Each function returns a ``Case``. Policies are arrays (states, actions) over the numbers that the
log shows, or (steps, states, actions). ``logger`` is "good", "poor" or "contrary": it prefers the
best actions, has no useful preference, or prefers the worst.
"""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

import tabrl
from tabrl import MDP

LOGGERS = ("good", "poor", "contrary")


@dataclass(frozen=True)
class Case:
    draw: Callable[[int], pl.DataFrame]  # a log, from a seed
    value: Callable[[np.ndarray], float]  # a policy's true value
    logging: np.ndarray
    targets: dict[str, np.ndarray]
    discount: float
    needs_probabilities: bool = False  # without them, nothing in the log shows its bias

    @functools.cached_property
    def logged_value(self) -> float:
        return self.value(self.logging)

    def earned(self, improvement: tabrl.Improvement) -> float:
        """Return the true value of a policy, which acts as logged wherever it has no advice."""
        table = improvement.policy.to_frame()
        step = table["step"].to_numpy() if "step" in table.columns else np.zeros(len(table), int)
        policy = np.zeros((step.max() + 1, *self.logging.shape[-2:]))
        policy[step, table["state"], table["action"]] = table["probability"]
        policy = np.where(policy.any(axis=2, keepdims=True), policy, self.logging)
        return self.value(policy if "step" in table.columns else policy[0])


def model_of(P: np.ndarray, R: np.ndarray, start: object, discount: float) -> MDP:
    """What the rows of ``P`` lack of 1 is the chance of ending."""
    states, actions = np.shape(R)
    moves = np.zeros((states + 1, actions, states + 1))
    moves[:states, :, :states] = P
    moves[:, :, states] = (1 - moves.sum(axis=2)).round(12)
    rewards = np.vstack([R, np.zeros(actions)])
    ends = {"start": np.append(start, 0), "terminal": [states], "terminal_reward": "ignored"}
    return MDP.from_arrays(moves, rewards, discount=discount, layout="state-first", **ends)


def from_model(
    mdp: MDP,
    logging: np.ndarray,
    targets: dict[str, np.ndarray],
    episodes: int,
    *,
    limit: int | None = None,
    noise: float = 0.0,
    shown: np.ndarray | None = None,
    horizon: int | None = None,
) -> Case:
    """Log a model, of whose states the log has only the numbers ``shown``."""
    if shown is None:
        shown = np.arange(len(mdp.states)).clip(max=logging.shape[-2] - 1)

    def on_model(policy: np.ndarray) -> object:
        if policy.ndim == 3:
            return [on_model(step) for step in policy]
        return tabrl.Policy(mdp.pairs, mix=policy[shown[mdp.pairs.state], mdp.pairs.action])

    def draw(seed: int) -> pl.DataFrame:
        most = horizon or limit
        log = tabrl.collect(
            mdp, on_model(logging), episodes=episodes, max_episode_steps=most, seed=seed
        )
        frame = log.to_frame().with_columns(
            state=shown[log.pairs.state[log.pair]],
            action=log.pairs.action[log.pair].astype(np.int64),
            next_state=shown[log.next_state],
            reward=log.reward + noise * np.random.default_rng(seed).normal(size=len(log)),
        )
        if horizon is None:
            return frame
        return frame.with_columns(terminated=log.last).drop("truncated")

    def value(policy: np.ndarray) -> float:
        return tabrl.evaluate(mdp, on_model(policy), horizon=horizon, tol=1e-9).start_value

    return Case(draw, value, logging, targets, mdp.discount)


def extreme(mdp: MDP, habit: np.ndarray, sign: int = 1) -> np.ndarray:
    """Return the best of a habit's actions, or the worst. Ties go to the most habitual."""
    q = np.where(habit > 0, sign * tabrl.solve(mdp, tol=1e-10).q[: len(habit)], -np.inf)
    is_best = q >= q.max(axis=1, keepdims=True) - 1e-9
    return np.eye(habit.shape[1])[np.where(is_best, habit, -1).argmax(axis=1)]


def skilled(mdp: MDP, habit: np.ndarray, skill: float, episodes: int, **options: object) -> Case:
    """The log takes the best action with the chance ``skill``, or the worst if that is negative."""
    favourite = extreme(mdp, habit, 1 if skill >= 0 else -1)
    logging = abs(skill) * favourite + (1 - abs(skill)) * habit
    optimal = extreme(mdp, habit)
    targets = {"logging": logging, "optimal": optimal, "80/20 mix": 0.8 * logging + 0.2 * optimal}
    return from_model(mdp, logging, targets, episodes, **options)


def uniform(mdp: MDP) -> np.ndarray:
    return tabrl.Policy.uniform(mdp).probabilities


def sepsis(skill: float = 0.0, episodes: int = 10_000) -> Case:
    data = np.load(Path(os.environ["TABRL_DATA"], "icu_sepsis", "dynamics.npz"))
    ends = {"start": data["d_0"], "terminal": [713, 714, 715]}
    mdp = MDP.from_arrays(data["tx_mat"], data["r_mat"], discount=1, layout="state-first", **ends)
    case = skilled(mdp, data["expert_policy"][:713], skill, episodes)
    if skill:
        return case
    return replace(case, targets=case.targets | {"uniform": np.full((713, 25), 1 / 25)})


def blackjack(logger: str = "poor", episodes: int = 1000) -> Case:
    """The poor player sticks on 20 or 21, but does the opposite one time in five."""
    mdp = tabrl.problems.blackjack()
    if logger != "poor":
        return skilled(mdp, uniform(mdp), {"good": 0.8, "contrary": -0.6}[logger], episodes)
    sticks = np.array([total >= 20 for total, _, _ in mdp.states])
    habit = np.where(sticks[:, None] == (np.array(mdp.actions) == "stick"), 0.8, 0.2)
    return skilled(mdp, habit, 0.0, episodes)


def access_control(logger: str = "poor", episodes: int = 1000) -> Case:
    """Episodes are cut after 20 steps, when 36% of the value is still to come."""
    mdp = tabrl.problems.access_control(discount=0.95)
    skill = {"good": 0.8, "poor": 0.0, "contrary": -0.6}[logger]
    return skilled(mdp, uniform(mdp), skill, episodes, limit=20)


def _shares(logger: str, of_worse_action: tuple[float, float, float] = (0.2, 0.5, 0.7)) -> float:
    return of_worse_action[LOGGERS.index(logger)]


def _mix(share: float, states: int = 1) -> np.ndarray:
    """Take action 1 with this chance in every state."""
    return np.array([[1 - share, share]] * states)


def hidden_type(logger: str = "poor", episodes: int = 5000, offer_cost: float = 3.0) -> Case:
    """An offer keeps only flighty customers, and the log does not say who they are."""
    P = np.zeros((2, 2, 2))
    P[0, :, 0] = 0.92
    P[1, :, 1] = (0.4, 0.7)
    mdp = model_of(P, np.array([[10, 10 - offer_cost]] * 2), [0.4, 0.6], 0.95)
    share = _shares(logger)
    targets = {"more offers": _mix(share + 0.25), "logging": _mix(share)}
    return from_model(mdp, _mix(share), targets, episodes, shown=np.zeros(3, int))


def carry_over(logger: str = "poor", episodes: int = 5000, ending: float = 0.2) -> Case:
    """A promotion lifts this week's sales by 1 and cuts next week's, and the state omits it."""
    P = np.zeros((2, 2, 2))
    P[:, 0, 0] = P[:, 1, 1] = 1 - ending
    mdp = model_of(P, np.array([[5, 6], [3.5, 4.5]]), [1, 0], 1)
    share = _shares(logger)
    targets = {"more promotions": _mix(share + 0.25), "logging": _mix(share)}
    return from_model(mdp, _mix(share), targets, episodes, noise=1, shown=np.zeros(3, int))


def _one_step(
    state: np.ndarray, action: np.ndarray, reward: np.ndarray, chance: np.ndarray
) -> pl.DataFrame:
    columns = {"state": state, "action": action.astype(int), "reward": reward.astype(float)}
    return pl.DataFrame(columns | {"terminated": True, "behavior_prob": chance})


def late_launch(logger: str = "poor", rows: int = 20_000, harm: float = 0.015) -> Case:
    """A slightly harmful action is first offered halfway, when the season lifts all sales."""
    share = _shares(logger)

    def draw(seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        late = np.arange(rows) >= rows / 2
        offered = rng.random(rows) < share * late
        sale = rng.random(rows) < 0.1 + 0.06 * late - harm * offered
        chance = np.where(offered, share, 1 - share * late)
        return _one_step(rng.integers(3, size=rows), offered, sale, chance)

    def value(policy: np.ndarray) -> float:
        return 0.13 - harm * policy[:, 1].mean()

    targets = {"always": _mix(1, 3), "never": _mix(0, 3)}
    return Case(draw, value, _mix(share / 2, 3), targets, 1, needs_probabilities=True)


def untried_disaster(logger: str = "poor", episodes: int = 500, disaster: float = 1500) -> Case:
    """Nobody ever ran a poor machine, and doing so costs more than anything in the log."""
    P = np.zeros((3, 2, 3))
    P[:, 0] = [[0.9, 0.1, 0], [0, 0.8, 0.2], [0, 0, 1]]
    P[:, 1, 0] = 1
    mdp = model_of(P, -np.array([[0, 50], [10, 50], [disaster, 100]]), [1, 0, 0], 0.95)
    share = _shares(logger)
    logging = np.array([[1 - share, share], [0.5, 0.5], [0, 1]])
    targets = {"bold": np.array([[1, 0], [0.1, 0.9], [1, 0]])}
    return from_model(mdp, logging, targets, episodes, limit=24)


def rare_purchase(logger: str = "contrary", rows: int = 1000) -> Case:
    """A coupon costs 1, and triples a one-in-a-thousand purchase of 1,000."""
    share = 1 - _shares(logger, (0.1, 0.5, 0.9))

    def draw(seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        coupon = rng.random(rows) < share
        reward = 1000.0 * (rng.random(rows) < np.where(coupon, 0.003, 0.001)) - coupon
        chance = np.where(coupon, share, 1 - share)
        return _one_step(rng.integers(3, size=rows), coupon, reward, chance)

    return Case(
        draw, lambda policy: 1 + policy[:, 1].mean(), _mix(share, 3), {"always": _mix(1, 3)}, 1
    )


def churn_panel(logger: str = "poor", customers: int = 4000, months: int = 24) -> Case:
    """Customers join in any ``month``, and the record stops at the last."""
    moves = [
        [[0.85, 0.13, 0.02], [0.88, 0.11, 0.01]],
        [[0.15, 0.65, 0.2], [0.3, 0.6, 0.1]],
        [[0.05, 0.15, 0.8], [0.15, 0.3, 0.55]],
    ]
    staying = 1 - np.array([[0.02, 0.02], [0.06, 0.05], [0.2, 0.12]])
    rewards = np.array([[10, 6], [10, 6], [0, -2]])
    mdp = model_of(moves * staying[:, :, None], rewards, [0.6, 0.3, 0.1], 0.97)
    skill = {"good": 0.8, "poor": 0.0, "contrary": -0.6}[logger]
    case = skilled(mdp, _mix(0.2, 3), skill, customers, limit=months)

    def draw(seed: int) -> pl.DataFrame:
        frame = case.draw(seed).drop("next_state", "truncated")
        joined = np.random.default_rng(seed).integers(months, size=customers)
        frame = frame.with_columns(month=pl.col("step") + joined[frame["episode"]])
        return frame.filter(pl.col("month") < months)

    return replace(case, draw=draw)


def upgrade_trial(logger: str = "poor", episodes: int = 1000, price: float = 7) -> Case:
    """An upgrade doubles the margin, and every trial ends after 12 months."""
    P = np.zeros((2, 2, 2))
    P[0, 0, 0] = P[0, 1, 1] = P[1, :, 1] = 1
    mdp = model_of(P, np.array([[1, 1 - price], [2, 2]]), [1, 0], 0.99)
    share = 1 - _shares(logger, (0.1, 0.8, 0.95))
    logging = np.array([[1 - share, share], [0.5, 0.5]])
    targets = {"at once": np.array([[0, 1], [0.5, 0.5]]), "never": np.array([[1, 0], [0.5, 0.5]])}
    case = from_model(mdp, logging, targets, episodes, noise=1, horizon=12)
    return replace(case, draw=lambda seed: case.draw(seed).drop("next_state"))


# The cases below were written once the method was fixed, and no constant was chosen on them.


def delayed_bill() -> Case:
    """Borrowing pays 1 now and costs 1.6 three steps later. The log shows no debts."""
    P = np.zeros((8, 2, 8))
    for debts, borrows in np.ndindex(8, 2):
        P[debts, borrows, (2 * debts + borrows) % 8] = 0.9
    R = 3 + np.arange(2) - 1.6 * (np.arange(8)[:, None] >= 4)
    mdp = model_of(P, R, np.eye(8)[0], 1)
    targets = {"more loans": _mix(0.6), "fewer loans": _mix(0.2)}
    return from_model(mdp, _mix(0.4), targets, 800, noise=2, shown=np.zeros(9, int))


def big_spenders() -> Case:
    """Revenue is log-normal, and the log already shows each of 20 segments its best of 3 pages."""
    mean = np.exp(np.random.default_rng(0).normal(0, 0.25, (20, 3)))
    best = np.eye(3)[mean.argmax(axis=1)]
    logging = 0.85 * best + 0.05

    def draw(seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        state = rng.integers(20, size=4000)
        action = (rng.random((4000, 1)) > logging[state].cumsum(axis=1)).sum(axis=1).clip(max=2)
        reward = mean[state, action] * rng.lognormal(-(1.5**2) / 2, 1.5, 4000)
        return _one_step(state, action, reward, logging[state, action])

    targets = {"optimal": best, "uniform": np.full((20, 3), 1 / 3)}
    return Case(draw, lambda policy: (policy * mean).sum() / 20, logging, targets, 1)


def drifting_rollout() -> Case:
    """A slightly worse page is rolled out from 5% to 95% of visitors while sales double."""
    rows = 12_000
    time = np.linspace(0, 1, rows)
    share = 0.05 + 0.9 * time

    def draw(seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        new = rng.random(rows) < share
        sale = rng.random(rows) < 0.1 + 0.1 * time - 0.01 * new
        return _one_step(rng.integers(4, size=rows), new, sale, np.where(new, share, 1 - share))

    def value(policy: np.ndarray) -> float:
        return 0.15 - 0.01 * policy[:, 1].mean()

    targets = {"new page": _mix(1, 4), "old page": _mix(0, 4)}
    return Case(draw, value, _mix(0.5, 4), targets, 1, needs_probabilities=True)


def few_stores() -> Case:
    """Six stores hold up to 12 items for 500 days, and order 0, 4 or 8 nearly as they should."""
    demand = [0.15, 0.25, 0.25, 0.2, 0.1, 0.05]
    P = np.zeros((13, 3, 13))
    R = np.zeros((13, 3))
    for stock, order, wanted in np.ndindex(13, 3, len(demand)):
        held = min(stock + 4 * order, 12)
        sold = min(held, wanted)
        P[stock, order, held - sold] += demand[wanted]
        R[stock, order] += demand[wanted] * (5 * sold - 8 * order - 3 * (order > 0) - 0.2 * held)
    mdp = model_of(P, R, np.eye(13)[4], 0.95)
    return skilled(mdp, np.full((13, 3), 1 / 3), 0.85, 6, limit=500, noise=6)


def final_exam() -> Case:
    """Only the last of 8 steps pays, for skill and rest. The log studies early and rests late."""
    P = np.zeros((8, 5, 2, 2, 8, 5, 2))  # the step, the skill and being tired; then studying
    R = np.zeros((8, 5, 2, 2))
    for step, skill, tired in np.ndindex(7, 5, 2):
        learns = 0.3 if tired else 0.7
        P[step, skill, tired, 0, step + 1, skill, 0] = 1
        P[step, skill, tired, 1, step + 1, min(skill + 1, 4), 1] += learns
        P[step, skill, tired, 1, step + 1, skill, 1] += 1 - learns
    R[7] = (np.arange(5)[:, None] - 1.5 * np.arange(2))[:, :, None]
    mdp = model_of(P.reshape(80, 2, 80), R.reshape(80, 2), np.eye(80)[0], 1)
    logging = np.array([_mix(share, 10) for share in (0.9, 0.8, 0.7, 0.7, 0.7, 0.7, 0.1, 0.5)])
    alternating = np.array([[0, 1], [1, 0]] * 5)
    targets = {"logging": logging, "alternate": alternating, "always study": _mix(1, 10)}
    shown = np.arange(81) % 10
    return from_model(mdp, logging, targets, 1500, noise=0.5, shown=shown, horizon=8)
