"""Three results of the theory, each judged against the exact solver."""

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Flags, Floats
from tabrl.experiments.reproduce.panels import curves
from tabrl.experiments.reproduce.sheet import EXACT, NO_LIMIT, TOL, Sheet, decades
from tabrl.learning.results import Learned


def improvement(sheet: Sheet) -> None:
    """From the uniform policy, ε-greedy improvement climbs everywhere to the best ε-soft one."""
    epsilon = 0.1
    rounds = 5
    tasks = {
        "5×5 gridworld": problems.gridworld_5x5(),
        "Maze": problems.dyna_maze(),
        "Car rental": problems.car_rental(),
    }
    axes = {
        "xlabel": "improvements",
        "ylabel": "gap to the best ε-soft value",
        "yscale": "log",
        "ylim": (1e-6, 200),
    }
    for name, mdp in tasks.items():
        policies: list[UserInput] = ["uniform"]
        for _ in range(rounds):
            policies.append(tabrl.improve_greedily(mdp, policies[-1], epsilon))
        values = np.array([tabrl.evaluate(mdp, policy, tol=1e-10).values for policy in policies])
        best = tabrl.solve(mdp, epsilon=epsilon, tol=1e-10)
        largest_fall = -np.diff(values, axis=0).min()
        sheet.near(f"{name}: largest fall of any value", max(largest_fall, 0), 0)
        sheet.near(f"{name}: last values, against the best ε-soft", values[-1], best.values)

        gaps = (best.values - values)[:, mdp.pairs.live].clip(min=1e-9)  # for the log scale
        lines = {
            "furthest state": gaps.max(axis=1),
            "mean": gaps.mean(axis=1),
            "nearest state": gaps.min(axis=1),
        }
        sheet.show(curves(name, range(rounds + 1), lines, axes))


def glie(sheet: Sheet) -> None:
    """SARSA reaches q* only if ε and α both fade. A constant ε leaves a bias, and α noise."""
    mdp = problems.gridworld(["G..", "...", "..."], slip=0.2)
    epsilon = 0.2
    alpha = 0.1
    fading_epsilon = tabrl.PerVisit(0.4)
    fading_alpha = tabrl.PerVisit(0.8)
    methods = {
        "GLIE, Robbins-Monro": tabrl.Sarsa(epsilon=fading_epsilon, alpha=fading_alpha),
        "constant ε": tabrl.Sarsa(epsilon=epsilon, alpha=fading_alpha),
        "constant α": tabrl.Sarsa(epsilon=fading_epsilon, alpha=alpha),
        "both constant": tabrl.Sarsa(epsilon=epsilon, alpha=alpha),
    }
    q_star = tabrl.solve(mdp, tol=TOL).pair_values

    def error_of(result: Learned | tabrl.Solution) -> Floats:
        return np.sqrt(np.mean((result.pair_values - q_star) ** 2, axis=-1))

    episodes = decades(6)[20:]
    errors = {}
    for name, method in methods.items():
        errors[name], _ = sheet.follow(mdp, method, error_of, episodes, runs=sheet.runs(20, 8))
        earlier = errors[name][:, episodes.index(100_000)].mean()
        last = errors[name][:, -1].mean()
        error_label = f"{name}: error after a million episodes"
        share_label = f"{name}: share left of the error at 100,000"
        if name.startswith("GLIE"):
            sheet.between(error_label, last, high=0.1)
            sheet.between(share_label, last / earlier, high=0.7)
        else:
            sheet.between(error_label, last, low=0.15)
            sheet.between(share_label, last / earlier, low=0.8)

    bias = float(error_of(tabrl.solve(mdp, epsilon=epsilon, tol=TOL)))
    last = errors["constant ε"][:, -1].mean()
    sheet.near("constant ε: error, against the exact ε-soft bias", last, bias, 0.02 * bias)
    axes = {
        "xlabel": "episodes",
        "ylabel": "root mean square of Q − q*",
        "xscale": "log",
        "yscale": "log",
    }
    sheet.show(curves("SARSA on a slippery 3×3 grid", episodes, errors, axes))


def optimism(sheet: Sheet) -> None:
    """Q-learning that starts above every value finds the shortest path with no exploring move."""
    mdp = problems.dyna_maze()
    optimum = tabrl.solve(mdp, tol=TOL).start_value
    methods = {
        "optimistic, greedy": tabrl.QLearning(alpha=0.5, epsilon=0, initial=1),
        "plain, greedy": tabrl.QLearning(alpha=0.5, epsilon=0, initial=0),
        "plain, ε = 0.1": tabrl.QLearning(alpha=0.5, epsilon=0.1, initial=0),
    }

    def is_optimal(learned: Learned) -> Flags:
        return learned.start_value > optimum - EXACT

    episodes = range(10, 301, 10)
    runs = sheet.runs(400, 100)
    optimal = {}
    lengths = {}
    for name, method in methods.items():
        optimal[name], learned = sheet.follow(
            mdp, method, is_optimal, episodes, runs=runs, max_episode_steps=NO_LIMIT, threads=1
        )
        lengths[name] = learned.lengths
        label = f"{name}: share that end on a shortest path"
        share = optimal[name][:, -1].mean()
        if name.startswith("optimistic"):
            sheet.between(label, share, low=1, high=1)
        else:
            sheet.between(label, share, low=0, high=0.8)

    axes = {"xlabel": "episodes", "ylabel": "share"}
    sheet.show(curves("Runs whose greedy path is the shortest", episodes, optimal, axes))
    axes = {"xlabel": "episode", "ylabel": "steps", "yscale": "log"}
    sheet.show(curves("What it costs", range(1, 301), lengths, axes))
