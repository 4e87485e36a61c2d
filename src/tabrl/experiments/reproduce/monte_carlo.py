"""Chapter 5: Monte Carlo methods."""

import math
from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import chart, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, FEWEST_RUNS, Sheet, decades

KNOWN = ANSWERS["blackjack"]
# Steps; episodes here never last as long, and a tight limit keeps each run's memory small.
LONGEST = 63


def stick_on_20(state: tuple[int, int, Any]) -> str:
    return "stick" if state[0] >= 20 else "hit"


def by_hand(mdp: Any, tables: dict[str, Any]) -> list[float]:
    """Return (states,) entries from tables of the player's sum by the dealer's card."""
    return [
        tables["usable_ace" if ace else "no_usable_ace"][total - 12][card - 1]
        for total, card, ace in mdp.states
    ]


def blackjack(sheet: Sheet) -> None:
    mdp = problems.blackjack()
    cautious, best = tabrl.evaluate(mdp, stick_on_20, tol=1e-9), tabrl.solve(mdp, tol=1e-9)
    sheet.near("values of sticking on 20", cautious.values, by_hand(mdp, KNOWN["v_stick_on_20"]))
    sheet.near("optimal values", best.values, by_hand(mdp, KNOWN["v_optimal"]))
    sticks = [best.policy[state] == "stick" for state in mdp.states]
    sheet.near("whether to stick", sticks, by_hand(mdp, KNOWN["book"]["optimal_is_stick"]), 0)
    for rule, game in {"with": problems.blackjack(naturals=True), "without": mdp}.items():
        for name, result in {
            "stick_on_20": tabrl.evaluate(game, stick_on_20),
            "optimal": tabrl.solve(game),
        }.items():
            expected = KNOWN["game_value"][f"{name}_{rule}_natural_rule"]
            sheet.near(
                f"a fresh deal {rule} naturals, {name.replace('_', ' ')}",
                result.start_value,
                expected,
            )

    anywhere = mdp.with_start(dict.fromkeys(mdp.states, 1 / len(mdp.states)))
    # The first policy; each entry's first return erases it.
    leaning = 1e-9 * cautious.policy.probabilities
    methods = {
        ("exploring starts", "exploring_starts"): tabrl.MonteCarloControl(
            exploring_starts=True, initial=leaning
        ),
        ("ε = 1/√visits", "eps_1_over_sqrt_visits"): tabrl.MonteCarloControl(
            epsilon=tabrl.PerVisit(0.5)
        ),
        ("ε = 1/episode", "eps_1_over_episode"): tabrl.MonteCarloControl(
            epsilon=tabrl.PerEpisode()
        ),
    }
    episodes, wrong = [5 * n for n in decades(5 if sheet.quick else 6) if n >= 1000], {}

    def mistakes(learned: Any) -> Any:
        return (learned.q.argmax(axis=2) != best.policy.indices).sum(axis=1)

    for (name, key), method in methods.items():
        wrong[name], _ = sheet.follow(
            anywhere,
            method,
            mistakes,
            episodes=episodes,
            runs=FEWEST_RUNS,
            max_episode_steps=LONGEST,
        )
        for n in sorted({500_000, episodes[-1]}):
            expected = KNOWN["control"][f"{key} {n}"]["wrong_states"]
            sheet.mean(
                f"{name}: wrong states after {n:,} episodes",
                wrong[name][:, episodes.index(n)],
                expected,
            )
    predicted = sheet.learn(mdp, tabrl.MonteCarloPrediction(), policy=stick_on_20, episodes=500_000)
    hands = {"xlabel": "dealer's card, without and with a usable ace", "ylabel": "player's sum"}
    sheet.show(
        chart("Sticking on 20, from 500,000 episodes", mdp, predicted.values, **hands),
        chart("Optimal values", mdp, best.values, **hands),
        chart("Optimal policy", mdp, policy=best.policy, **hands),
        curves(
            "Monte Carlo control",
            episodes,
            wrong,
            xlabel="episodes",
            ylabel="wrong states of 200",
            xscale="log",
        ),
    )


def estimates(
    sheet: Sheet, mdp: Any, policy: Any, importance: Any, episodes: list[int], runs: int
) -> Any:
    """Return (runs, checkpoints) estimates of a policy's value from the start, while a uniform policy acts."""
    method, start = tabrl.MonteCarloPrediction(importance=importance), mdp.start.argmax()
    options = {"policy": policy, "behavior": "uniform", "runs": runs, "max_episode_steps": LONGEST}
    return sheet.follow(
        mdp, method, lambda learned: learned.values[:, start], episodes=episodes, **options
    )[0]


def blackjack_off_policy(sheet: Sheet) -> None:
    mdp = problems.blackjack().with_start((13, 2, True))
    exact, episodes, errors = tabrl.evaluate(mdp, stick_on_20, tol=1e-9), decades(4), {}
    sheet.near(
        "value of 13 with a usable ace against 2", exact.start_value, KNOWN["example_5_4_value"]
    )
    sheet.near(
        "the book's simulation of it", exact.start_value, KNOWN["book"]["example_5_4_value"], 0.0002
    )
    # Before 100 episodes the ordinary error is too heavy-tailed for a standard error.
    for name, counts in {
        "ordinary": (100, 1000, 10_000),
        "weighted": (1, 10, 100, 1000, 10_000),
    }.items():
        errors[name] = (
            estimates(sheet, mdp, exact.policy, name, episodes, sheet.runs(2000))
            - exact.start_value
        ) ** 2
        for n in counts:
            expected = KNOWN["off_policy_mse"][name][str(n)]
            sheet.mean(
                f"{name}: squared error at episode {n:,}",
                errors[name][:, episodes.index(n)],
                expected,
            )
    theory = (
        KNOWN["example_5_4_ordinary_is_variance"] / 10_000,
        KNOWN["off_policy_mse"]["ordinary"]["10000"][1],
    )
    sheet.mean(
        "ordinary: 10.1562 / n at episode 10,000", errors["ordinary"][:, -1], (*theory, math.inf)
    )
    axes: dict[str, Any] = {
        "xlabel": "episodes",
        "ylabel": "mean squared error",
        "xscale": "log",
        "yscale": "log",
    }
    sheet.show(curves("One blackjack state, from random play", episodes, errors, **axes))


def _ordinary_law(episodes: int) -> Any:
    """Draw ordinary estimates from their closed form: an episode adds 2^k with probability 0.1 · 0.9^(k−1) / 2^k."""
    k = np.arange(1, 50)
    chances = 0.1 * 0.9 ** (k - 1) / 2.0**k
    counts = np.random.default_rng(0).multinomial(episodes, [*chances, 1 - chances.sum()], 50_000)
    return counts[:, :-1] @ 2.0**k / episodes


def infinite_variance(sheet: Sheet) -> None:
    mdp, left = problems.infinite_variance(), {"s": "left"}
    sheet.near("value of going left", tabrl.evaluate(mdp, left, tol=1e-9).start_value, 1)
    runs, known = 100, ANSWERS["infinite_variance"]
    first = estimates(sheet, mdp, left, "weighted", [1, 10_000], runs)
    sheet.share("share of first episodes that count", first[:, 0] > 0, 1 / 11, math.inf)
    sheet.near("weighted estimate at episode 10,000", first[:, 1], 1)
    episodes = decades(4 if sheet.quick else 6)
    ordinary = estimates(sheet, mdp, left, "ordinary", episodes, runs)
    sheet.between(
        "median ordinary estimate at episode 10,000",
        np.median(ordinary[:, episodes.index(10_000)]),
        0.6,
        0.8,
    )
    # Its mean has no standard error, but the share below a level has.
    for n in sorted({100, 10_000, episodes[-1]}):
        law = _ordinary_law(n)
        for level in (*known["ordinary_quantiles_5_50_95"][str(n)], 1):
            below, share = ordinary[:, episodes.index(n)] < level, float((law < level).mean())
            sheet.share(
                f"share of ordinary estimates below {level} at episode {n:,}",
                below,
                share,
                len(law),
            )
    for name, table in {
        "Ordinary": ordinary,
        "Weighted": estimates(sheet, mdp, left, "weighted", episodes, 6),
    }.items():
        lines = {f"run {k}": run for k, run in enumerate(table[:6], 1)}
        axes = {"xlabel": "episodes", "ylabel": "estimate", "xscale": "log", "ylim": (0, 3)}
        sheet.show(
            curves(f"{name} importance sampling", episodes, lines, {"true value": 1}, **axes)
        )
