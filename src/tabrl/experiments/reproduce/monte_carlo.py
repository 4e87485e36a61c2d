"""Chapter 5: Monte Carlo methods."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Floats, Integers
from tabrl.experiments.reproduce.panels import Panel, chart, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, FEWEST_RUNS, TOL, Answers, Sheet, decades
from tabrl.learning.results import Learned
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy

type Importance = Literal["ordinary", "weighted"]

BLACKJACK = ANSWERS["blackjack"]
# Steps; episodes here never last as long, and a tight limit keeps each run's memory small.
LONGEST_EPISODE = 63


def stick_on_20(state: tuple[int, int, bool]) -> str:
    total, _, _ = state
    return "stick" if total >= 20 else "hit"


def by_state(mdp: MDP, tables: Answers) -> list[float]:
    """Return (states,) entries from tables of the player's sum by the dealer's card."""

    def entry(state: UserLabel) -> float:
        total, card, has_ace = state
        table = tables["usable_ace" if has_ace else "no_usable_ace"]
        return table[total - 12][card - 1]

    return [entry(state) for state in mdp.states]


def blackjack(sheet: Sheet) -> None:
    mdp = problems.blackjack()
    known = BLACKJACK
    cautious = tabrl.evaluate(mdp, stick_on_20, tol=TOL)
    best = tabrl.solve(mdp, tol=TOL)
    sticks = [best.policy[state] == "stick" for state in mdp.states]
    sheet.near("values of sticking on 20", cautious.values, by_state(mdp, known["v_stick_on_20"]))
    sheet.near("optimal values", best.values, by_state(mdp, known["v_optimal"]))
    sheet.equal("whether to stick", sticks, by_state(mdp, known["book"]["optimal_is_stick"]))
    for rule, game in {"with": problems.blackjack(naturals=True), "without": mdp}.items():
        results = {"stick_on_20": tabrl.evaluate(game, stick_on_20), "optimal": tabrl.solve(game)}
        for key, result in results.items():
            label = f"a fresh deal {rule} naturals, {key.replace('_', ' ')}"
            sheet.near(label, result.start_value, known["game_value"][f"{key}_{rule}_natural_rule"])

    predicted = sheet.learn(mdp, tabrl.MonteCarloPrediction(), policy=stick_on_20, episodes=500_000)
    axes = {"xlabel": "dealer's card, without and with a usable ace", "ylabel": "player's sum"}
    sheet.show(chart("Sticking on 20, from 500,000 episodes", mdp, predicted.values, axes=axes))
    sheet.show(chart("Optimal values", mdp, best.values, axes=axes))
    sheet.show(chart("Optimal policy", mdp, policy=best.policy, axes=axes))
    sheet.show(_blackjack_control(sheet, mdp, first=cautious.policy, optimal=best.policy))


def _blackjack_control(sheet: Sheet, mdp: MDP, first: Policy, optimal: Policy) -> Panel:
    """Check and draw in how many states Monte Carlo control chooses wrongly."""
    anywhere = mdp.with_start(dict.fromkeys(mdp.states, 1 / len(mdp.states)))
    leaning = 1e-9 * first.probabilities  # each entry's first return erases this
    control = partial(tabrl.MonteCarloControl, alpha=tabrl.PerVisit())
    methods = (
        ("exploring starts", "exploring_starts", control(exploring_starts=True, initial=leaning)),
        ("ε = 1/√visits", "eps_1_over_sqrt_visits", control(epsilon=tabrl.PerVisit(0.5))),
        ("ε = 1/episode", "eps_1_over_episode", control(epsilon=tabrl.PerEpisode())),
    )

    def mistakes(learned: Learned) -> Integers:
        return (learned.q.argmax(axis=2) != optimal.indices).sum(axis=1)

    episodes = [5 * n for n in decades(5 if sheet.quick else 6) if n >= 1000]
    lines = {}
    for name, key, method in methods:
        lines[name], _ = sheet.follow(
            anywhere,
            method,
            mistakes,
            episodes,
            runs=FEWEST_RUNS,
            max_episode_steps=LONGEST_EPISODE,
        )
        for n in sorted({500_000, episodes[-1]}):
            wrong = lines[name][:, episodes.index(n)]
            expected = BLACKJACK["control"][f"{key} {n}"]["wrong_states"]
            sheet.mean(f"{name}: wrong states after {n:,} episodes", wrong, expected)
    axes = {"xlabel": "episodes", "ylabel": "wrong states of 200", "xscale": "log"}
    return curves("Monte Carlo control", episodes, lines, axes)


def off_policy_estimates(
    sheet: Sheet,
    mdp: MDP,
    policy: UserInput,
    importance: Importance,
    episodes: Sequence[int],
    runs: int,
) -> Floats:
    """Return (runs, checkpoints) estimates of a policy's start value, while a uniform one acts."""
    start = mdp.start.argmax()
    estimates, _ = sheet.follow(
        mdp,
        tabrl.MonteCarloPrediction(importance=importance),
        lambda learned: learned.values[:, start],
        episodes,
        runs=runs,
        policy=policy,
        behavior="uniform",
        max_episode_steps=LONGEST_EPISODE,
    )
    return estimates


def blackjack_off_policy(sheet: Sheet) -> None:
    mdp = problems.blackjack().with_start((13, 2, True))
    known = BLACKJACK
    exact = tabrl.evaluate(mdp, stick_on_20, tol=TOL)
    truth = exact.start_value
    sheet.near("value of 13 with a usable ace against 2", truth, known["example_5_4_value"])
    sheet.near("the book's simulation of it", truth, known["book"]["example_5_4_value"], 0.0002)

    # Before 100 episodes the ordinary error is too heavy-tailed for a standard error.
    checked: dict[Importance, tuple[int, ...]] = {
        "ordinary": (100, 1000, 10_000),
        "weighted": (1, 10, 100, 1000, 10_000),
    }
    episodes = decades(4)
    errors: dict[str, Floats] = {}
    for name, counts in checked.items():
        estimates = off_policy_estimates(sheet, mdp, exact.policy, name, episodes, sheet.runs(2000))
        errors[name] = (estimates - truth) ** 2
        for n in counts:
            label = f"{name}: squared error at episode {n:,}"
            expected = known["off_policy_mse"][name][str(n)]
            sheet.mean(label, errors[name][:, episodes.index(n)], expected)

    variance = known["example_5_4_ordinary_is_variance"] / 10_000
    _, sd, _ = known["off_policy_mse"]["ordinary"]["10000"]
    final = errors["ordinary"][:, -1]
    sheet.mean("ordinary: 10.1562 / n at episode 10,000", final, (variance, sd, math.inf))
    axes = {"xlabel": "episodes", "ylabel": "mean squared error", "xscale": "log", "yscale": "log"}
    sheet.show(curves("One blackjack state, from random play", episodes, errors, axes))


def infinite_variance(sheet: Sheet) -> None:
    mdp = problems.infinite_variance()
    known = ANSWERS["infinite_variance"]
    left = {"s": "left"}
    sheet.near("value of going left", tabrl.evaluate(mdp, left, tol=TOL).start_value, 1)
    first, last = off_policy_estimates(sheet, mdp, left, "weighted", [1, 10_000], runs=100).T
    sheet.share("share of first episodes that count", first > 0, 1 / 11, runs=math.inf)
    sheet.near("weighted estimate at episode 10,000", last, 1)

    episodes = decades(4 if sheet.quick else 6)
    ordinary = off_policy_estimates(sheet, mdp, left, "ordinary", episodes, runs=100)
    median = np.median(ordinary[:, episodes.index(10_000)])
    sheet.between("median ordinary estimate at episode 10,000", median, low=0.6, high=0.8)
    # Its mean has no standard error, but the share below a level has.
    for n in sorted({100, 10_000, episodes[-1]}):
        draws = _ordinary_in_closed_form(n)
        for level in (*known["ordinary_quantiles_5_50_95"][str(n)], 1):
            label = f"share of ordinary estimates below {level} at episode {n:,}"
            is_below = ordinary[:, episodes.index(n)] < level
            sheet.share(label, is_below, float((draws < level).mean()), runs=len(draws))

    weighted = off_policy_estimates(sheet, mdp, left, "weighted", episodes, runs=6)
    axes = {"xlabel": "episodes", "ylabel": "estimate", "xscale": "log", "ylim": (0, 3)}
    for name, estimates in {"Ordinary": ordinary, "Weighted": weighted}.items():
        lines = {f"run {k}": run for k, run in enumerate(estimates[:6], 1)}
        sheet.show(curves(f"{name} importance sampling", episodes, lines, axes, {"true value": 1}))


def _ordinary_in_closed_form(episodes: int) -> Floats:
    """Draw ordinary estimates: an episode adds 2^k with probability 0.1 · 0.9^(k−1) / 2^k."""
    k = np.arange(1, 50)
    probabilities = 0.1 * 0.9 ** (k - 1) / 2.0**k
    adds_nothing = 1 - probabilities.sum()
    counts = np.random.default_rng(0).multinomial(episodes, [*probabilities, adds_nothing], 50_000)
    return counts[:, :-1] @ 2.0**k / episodes
