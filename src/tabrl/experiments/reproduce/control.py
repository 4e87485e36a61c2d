"""Chapters 6, 8 and 10: learning to act."""

from functools import partial

import numpy as np

import tabrl
from tabrl import problems
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl.experiments.reproduce.panels import chart, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, NO_LIMIT, TOL, Sheet, all_optimal
from tabrl.learning.results import Learned
from tabrl.model.mdp import MDP
from tabrl.planning.results import Solution

EPSILON = 0.1
CLIFF_METHODS = {
    "sarsa": ("SARSA", tabrl.Sarsa),
    "q_learning": ("Q-learning", tabrl.QLearning),
    "expected_sarsa": ("Expected SARSA", tabrl.ExpectedSarsa),
}
# Relative, for the few runs of 100,000 episodes. SARSA's scatter widely at large step sizes.
LONG_RUN_TOLERANCE = 0.02
SARSA_TOLERANCES = {"0.7": 0.05, "0.9": 0.05, "1.0": 0.15}

PRIORITIES = (1, 2, 4, 8)
# The reward per step of some policies, by how soon a server can be released.
GAINS = {
    "slow": {
        "optimal": 2.673192,
        "best ε-soft": 2.569739,
        "accept everyone": 2.069974,
        "uniform": 1.657338,
    },
    "instant": {
        "optimal": 2.747642,
        "best ε-soft": 2.646894,
        "accept everyone": 2.181413,
        "uniform": 1.698242,
    },
}


def path_lengths(learned: Learned) -> Floats:
    """Return (runs,) the steps of each greedy path where every step pays −1, or 0 if it loops."""
    return np.where(learned.never_ends, 0, -learned.start_value).round()


def expected_steps(mdp: MDP, policy: UserInput, epsilon: float | None = None) -> float:
    return float(tabrl.evaluate(mdp, policy, epsilon=epsilon, tol=TOL).episode_length)


def windy_gridworld(sheet: Sheet) -> None:
    mdp = problems.windy_gridworld()
    known = ANSWERS["windy"]
    best = tabrl.solve(mdp, tol=TOL)
    soft = tabrl.solve(mdp, epsilon=EPSILON, tol=TOL)
    diagonal = tabrl.solve(problems.windy_gridworld(diagonal=True))
    exploring = expected_steps(mdp, all_optimal(best), EPSILON)
    sheet.near("shortest path", -best.start_value, known["book"]["shortest"])
    sheet.near("with diagonal moves", -diagonal.start_value, 7)
    sheet.near("steps of ε-greedy on q*", exploring, known["steps_eps_greedy_on_q_star"])
    sheet.near("steps of the best ε-soft policy", -soft.start_value, known["steps_best_eps_soft"])

    sarsa = tabrl.Sarsa(alpha=0.5, epsilon=EPSILON)
    learn = partial(sheet.learn, mdp, sarsa, max_episode_steps=NO_LIMIT)
    short = learn(steps=8000, runs=sheet.runs(1000))
    last_episodes = short.episodes[:, None] - np.arange(1, 21)
    last_20 = np.take_along_axis(short.lengths, last_episodes, axis=1).mean(axis=1)
    sheet.mean("episodes in 8,000 steps", short.episodes, known["episodes_in_8000_steps"])
    sheet.mean("length of the last 20 of those", last_20, known["length_of_last_20_episodes"])

    long = learn(episodes=1000, runs=sheet.runs(500))
    first_170 = long.lengths[:, :170].sum(axis=1)
    late = long.lengths[:, 500:].mean(axis=1)
    sheet.mean("steps for 170 episodes", first_170, known["steps_for_170_episodes"])
    sheet.mean("length of episodes 501 to 1,000", late, known["length_of_episodes_501_1000"])
    for name, length in {"is the shortest": 15, "loops": 0}.items():
        label = f"share whose greedy path then {name}"
        share = known["greedy_path_length_at_8000"][str(length)]
        sheet.share(label, path_lengths(short) == length, share, runs=2000)

    steps = np.arange(0, 8001, 50)
    finished = np.array([np.searchsorted(run.cumsum(), steps, "right") for run in long.lengths])
    axes = {"xlabel": "steps", "ylabel": "episodes finished"}
    sheet.show(curves("SARSA", steps, {"": finished}, axes))
    sheet.show(chart("Optimal policy", mdp, policy=best.policy))


def cliff_walking(sheet: Sheet) -> None:
    mdp = problems.cliff_walking()
    known = ANSWERS["cliff"]
    best = tabrl.solve(mdp, tol=TOL)
    soft = tabrl.solve(mdp, epsilon=EPSILON, tol=TOL)
    exploring = tabrl.evaluate(mdp, all_optimal(best), epsilon=EPSILON, tol=TOL).start_value
    sheet.near("optimal return", best.start_value, known["v_start"])
    sheet.near("q* at the start", best.q[mdp.start.argmax()], known["q_start"])
    sheet.near("return of ε-greedy on q*", exploring, known["return_eps_greedy_on_q_star"])
    sheet.near("return of the best ε-soft policy", soft.start_value, known["return_best_eps_soft"])
    sheet.near("steps of its greedy path", expected_steps(mdp, soft.policy.indices), 15)

    online = {}
    interim = {}
    asymptotic = {}
    for key, (name, _) in CLIFF_METHODS.items():
        _cliff_500_episodes(sheet, mdp, key, alpha=0.1)
        online[name] = _cliff_500_episodes(sheet, mdp, key, alpha=0.5)
        interim[name] = _cliff_interim(sheet, mdp, key)
        asymptotic[name] = _cliff_asymptotic(sheet, mdp, key)

    axes = {"xlabel": "episode", "ylabel": "return", "ylim": (-100, 0)}
    sheet.show(curves("α = 0.5", range(1, 501), online, axes))
    axes = {"xlabel": "α", "ylabel": "return per episode", "ylim": (-150, 0)}
    alphas = [float(alpha) for alpha in known["interim"]["sarsa"]]
    sheet.show(curves("The first 100 episodes", alphas, interim, axes))
    alphas = [float(alpha) for alpha in known["asymptotic"]["sarsa"]]
    sheet.show(curves("100,000 episodes", alphas, asymptotic, axes))


def _walk_cliff(
    sheet: Sheet, mdp: MDP, key: str, alpha: float, episodes: int, runs: int
) -> tuple[str, Learned]:
    """Return a label for a method at a step size, and what it learned."""
    name, kind = CLIFF_METHODS[key]
    method = kind(alpha=alpha, epsilon=EPSILON)
    learned = sheet.learn(mdp, method, episodes=episodes, runs=runs, max_episode_steps=NO_LIMIT)
    return f"{name}, α = {alpha}", learned


def _cliff_500_episodes(sheet: Sheet, mdp: MDP, key: str, alpha: float) -> Floats:
    """Check Example 6.6, and return (runs, episodes) the returns."""
    known = ANSWERS["cliff"]["example_6_6"][f"{key} {alpha}"]
    label, learned = _walk_cliff(sheet, mdp, key, alpha, episodes=500, runs=sheet.runs(1000))
    late = learned.returns[:, 400:].mean(axis=1)
    sheet.mean(f"{label}: return of episodes 401 to 500", late, known["return_episodes_401_500"])
    for length, share in known["greedy_path_length"].items():
        if share >= 0.01:  # rarer paths are too few to have a standard error
            path = f"has {length} steps" if int(length) else "loops"
            happened = path_lengths(learned) == int(length)
            sheet.share(f"{label}: share whose path {path}", happened, share, runs=1000)
    return learned.returns


def _cliff_interim(sheet: Sheet, mdp: MDP, key: str) -> Floats:
    """Check and return (runs, step sizes) the mean return of the first 100 episodes."""
    columns = []
    for alpha, expected in ANSWERS["cliff"]["interim"][key].items():
        label, learned = _walk_cliff(sheet, mdp, key, float(alpha), 100, sheet.runs(300))
        returns = learned.returns.mean(axis=1)
        sheet.mean(f"{label}: return of the first 100", returns, expected)
        columns.append(returns)
    return np.transpose(columns)


def _cliff_asymptotic(sheet: Sheet, mdp: MDP, key: str) -> Floats:
    """Check and return (runs, step sizes) the mean return of 100,000 episodes."""
    tolerances = SARSA_TOLERANCES if key == "sarsa" else {}
    columns = []
    for alpha, (expected, *_) in ANSWERS["cliff"]["asymptotic"][key].items():
        label, learned = _walk_cliff(sheet, mdp, key, float(alpha), 100_000, sheet.runs(4, 2))
        returns = learned.returns.mean(axis=1)
        tolerance = tolerances.get(alpha, LONG_RUN_TOLERANCE) * abs(expected)
        sheet.near(f"{label}: return of 100,000", returns.mean(), expected, tolerance)
        columns.append(returns)
    return np.transpose(columns)


def dyna_maze(sheet: Sheet) -> None:
    mdp = problems.dyna_maze()
    known = ANSWERS["dyna_maze"]
    best = tabrl.solve(mdp, tol=TOL)
    at_random = expected_steps(mdp, "uniform")
    exploring = expected_steps(mdp, all_optimal(best), EPSILON)
    sheet.near("optimal value, 0.95¹³", best.start_value, known["v_start"])
    sheet.near("shortest path", best.episode_length, known["shortest"])
    sheet.near("steps of a random walk", at_random, known["steps_uniform_random"])
    sheet.near("steps of ε-greedy on q*", exploring, known["steps_eps_greedy_on_q_star"])

    runs = sheet.runs(1000)
    lines = {}
    for planning in (0, 5, 50):
        name = f"{planning} planning steps"
        expected = known[str(planning)]
        method = tabrl.DynaQ(planning=planning, alpha=0.1, epsilon=EPSILON)
        steps = sheet.learn(mdp, method, episodes=50, runs=runs, max_episode_steps=NO_LIMIT).lengths
        for n in (1, 2, 3, 5, 10, 25):
            sheet.mean(f"{name}: length of episode {n}", steps[:, n - 1], expected["steps"][str(n)])
        late = steps[:, 40:].mean(axis=1)
        sheet.mean(f"{name}: length of episodes 41 to 50", late, expected["episodes_41_50"])
        lines[name] = steps[:, 1:]  # the first episode is a random walk for all of them

    sheet.show(curves("Dyna-Q", range(2, 51), lines, {"xlabel": "episode", "ylabel": "steps"}))
    sheet.show(chart("Optimal policy", mdp, policy=best.policy))


def access_control(sheet: Sheet) -> None:
    known = ANSWERS["access_control"]
    _solve_queue(sheet, "slow", "new_job_stays_one_step")
    best, soft = _solve_queue(sheet, "instant", "new_job_can_finish_at_once")
    mdp = best.mdp

    method = tabrl.DifferentialSarsa(alpha=0.01, beta=0.01, epsilon=EPSILON)
    learned = sheet.learn(mdp, method, steps=2_000_000, runs=sheet.runs(60), checkpoints=100)
    late = learned.reward_per_step[:, 50:].mean(axis=1)
    sheet.mean("reward per step of the second million", late, known["reward_per_step_second_half"])
    sheet.mean("final estimate of it", learned.gain, known["final_estimate"])

    axes: dict[str, object] = {"xlabel": "priority", "ylabel": "free servers"}
    sheet.show(chart("Optimal policy", mdp, policy=best.policy, axes=axes))

    free = range(11)
    values = {}
    for priority in PRIORITIES:
        states = [mdp.states.index((servers, priority)) for servers in free]
        values[f"priority {priority}"] = learned.values[:, states]
    axes = {"xlabel": "free servers", "ylabel": "differential value"}
    sheet.show(curves("Learned values", free, values, axes))

    millions = np.linspace(0.02, 2, 100)
    levels = {"optimal": best.start_value, "best ε-soft": soft.start_value}
    axes = {"xlabel": "millions of steps", "ylabel": "reward per step", "ylim": (2.3, 2.8)}
    sheet.show(curves("Learning", millions, {"": learned.reward_per_step}, axes, levels))


def _solve_queue(sheet: Sheet, release: str, key: str) -> tuple[Solution, Solution]:
    """Check one reading of the queue, and return its optimal and best ε-soft solutions."""

    def accept_everyone(state: tuple[int, int]) -> str:
        free, _ = state
        return "accept" if free else "reject"

    mdp = problems.access_control(instant=release == "instant")
    best = tabrl.solve(mdp, average=True, tol=TOL)
    soft = tabrl.solve(mdp, average=True, tol=TOL, epsilon=EPSILON)
    results = {
        "optimal": best,
        "best ε-soft": soft,
        "accept everyone": tabrl.evaluate(mdp, accept_everyone, average=True, tol=TOL),
        "uniform": tabrl.evaluate(mdp, "uniform", average=True, tol=TOL),
    }
    for name, result in results.items():
        sheet.near(f"{release} release: gain, {name}", result.start_value, GAINS[release][name])

    accepts = [
        [best.policy[free, priority] == "accept" for free in range(1, 11)]
        for priority in PRIORITIES
    ]
    expected = ANSWERS["access_control"][key]["accept_by_priority_and_free_1_to_10"]
    sheet.equal(f"{release} release: whether to accept", accepts, expected)
    return best, soft
