"""Three results of the theory, each judged against the exact solver."""

from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import NO_LIMIT, Sheet, decades


def improvement(sheet: Sheet) -> None:
    """From the uniform policy, ε-greedy improvement climbs in every state to the best ε-soft policy."""
    epsilon, rounds = 0.1, 5
    axes: dict[str, Any] = {
        "ylabel": "gap to the best ε-soft value",
        "yscale": "log",
        "ylim": (1e-6, 200),
    }
    tasks = {
        "5×5 gridworld": problems.gridworld_5x5(),
        "Maze": problems.dyna_maze(),
        "Car rental": problems.car_rental(),
    }
    for name, mdp in tasks.items():
        policies: list[Any] = ["uniform"]
        for _ in range(rounds):
            policies.append(tabrl.improve_greedily(mdp, policies[-1], epsilon))
        values = np.array([tabrl.evaluate(mdp, policy, tol=1e-10).values for policy in policies])
        best, fall = tabrl.solve(mdp, epsilon=epsilon, tol=1e-10), -np.diff(values, axis=0).min()
        sheet.near(f"{name}: largest fall of any value", max(fall, 0), 0)
        sheet.near(f"{name}: last values, against the best ε-soft", values[-1], best.values)
        gaps = (best.values - values)[:, mdp.pairs.live].clip(min=1e-9)
        lines = {
            "furthest state": gaps.max(axis=1),
            "mean": gaps.mean(axis=1),
            "nearest state": gaps.min(axis=1),
        }
        sheet.show(curves(name, range(rounds + 1), lines, xlabel="improvements", **axes))


def glie(sheet: Sheet) -> None:
    """SARSA reaches q* only if exploration and steps both fade: a constant ε leaves a bias, and a constant α noise."""
    mdp, epsilon, alpha = problems.gridworld(["G..", "...", "..."], slip=0.2), 0.2, 0.1
    best, soft = (
        tabrl.solve(mdp, tol=1e-9).pair_values,
        tabrl.solve(mdp, epsilon=epsilon, tol=1e-9).pair_values,
    )
    fading_epsilon, fading_alpha, episodes = (
        tabrl.PerVisit(0.4),
        tabrl.PerVisit(0.8),
        decades(6)[20:],
    )
    methods = {
        "GLIE, Robbins-Monro": tabrl.Sarsa(epsilon=fading_epsilon, alpha=fading_alpha),
        "constant ε": tabrl.Sarsa(epsilon=epsilon, alpha=fading_alpha),
        "constant α": tabrl.Sarsa(epsilon=fading_epsilon, alpha=alpha),
        "both constant": tabrl.Sarsa(epsilon=epsilon, alpha=alpha),
    }

    def distance(q: Any) -> Any:
        return np.sqrt(np.mean((q - best) ** 2, axis=-1))

    errors = {}
    for name, method in methods.items():
        errors[name], _ = sheet.follow(
            mdp,
            method,
            lambda part: distance(part.pair_values),
            episodes=episodes,
            runs=sheet.runs(20, 8),
        )
        before, last = errors[name][:, episodes.index(100_000)].mean(), errors[name][:, -1].mean()
        label = f"{name}: error after a million episodes"
        if name.startswith("GLIE"):
            sheet.between(label, last, high=0.1)
            sheet.between(f"{name}: share left of the error at 100,000", last / before, high=0.7)
        else:
            sheet.between(label, last, low=0.15)
            sheet.between(f"{name}: share left of the error at 100,000", last / before, low=0.8)
    bias = distance(soft)
    sheet.near(
        "constant ε: error, against the exact ε-soft bias",
        errors["constant ε"][:, -1].mean(),
        bias,
        0.02 * bias,
    )
    axes: dict[str, Any] = {
        "xlabel": "episodes",
        "ylabel": "root mean square of Q − q*",
        "xscale": "log",
        "yscale": "log",
    }
    sheet.show(curves("SARSA on a slippery 3×3 grid", episodes, errors, **axes))


def optimism(sheet: Sheet) -> None:
    """Q-learning that starts at 1, above every value of the maze, finds the shortest path with no exploring move."""
    mdp, episodes = problems.dyna_maze(), range(10, 301, 10)
    best, optimal, lengths = tabrl.solve(mdp, tol=1e-9).start_value, {}, {}
    starts = {"optimistic, greedy": (1, 0), "plain, greedy": (0, 0), "plain, ε = 0.1": (0, 0.1)}
    for name, (initial, epsilon) in starts.items():
        optimal[name], learned = sheet.follow(
            mdp,
            tabrl.QLearning(alpha=0.5, epsilon=epsilon, initial=initial),
            lambda part: part.start_value > best - 1e-6,
            episodes=episodes,
            runs=sheet.runs(400, 100),
            max_episode_steps=NO_LIMIT,
            threads=1,
        )
        label, share = f"{name}: share that end on a shortest path", optimal[name][:, -1].mean()
        sheet.between(label, share, *((1, 1) if initial else (0, 0.8)))
        lengths[name] = learned.lengths
    sheet.show(
        curves(
            "Runs whose greedy path is the shortest",
            episodes,
            optimal,
            xlabel="episodes",
            ylabel="share",
        ),
        curves(
            "What it costs", range(1, 301), lengths, xlabel="episode", ylabel="steps", yscale="log"
        ),
    )
