"""Chapters 6, 8 and 10: learning to act."""

from functools import partial
from typing import Any

import numpy as np

import tabrl
from tabrl import problems
from tabrl.experiments.reproduce.panels import chart, curves
from tabrl.experiments.reproduce.sheet import ANSWERS, NO_LIMIT, Sheet, all_optimal

EPSILON = 0.1


def path_lengths(learned: Any) -> Any:
    """Return (runs,) the steps of each greedy path where every step pays −1, or 0 if it loops."""
    return np.where(learned.never_ends, 0, -learned.start_value).round()


def steps_of(mdp: Any, policy: Any, epsilon: float | None = None) -> float:
    return float(tabrl.evaluate(mdp, policy, epsilon=epsilon, tol=1e-9).episode_length)


def windy_gridworld(sheet: Sheet) -> None:
    mdp, known = problems.windy_gridworld(), ANSWERS["windy"]
    best, soft = tabrl.solve(mdp, tol=1e-9), tabrl.solve(mdp, epsilon=EPSILON, tol=1e-9)
    sheet.near("shortest path", -best.start_value, known["book"]["shortest"])
    sheet.near(
        "with diagonal moves", -tabrl.solve(problems.windy_gridworld(diagonal=True)).start_value, 7
    )
    sheet.near(
        "steps of ε-greedy on q*",
        steps_of(mdp, all_optimal(best), EPSILON),
        known["steps_eps_greedy_on_q_star"],
    )
    sheet.near("steps of the best ε-soft policy", -soft.start_value, known["steps_best_eps_soft"])

    sarsa = partial(
        sheet.learn, mdp, tabrl.Sarsa(alpha=0.5, epsilon=EPSILON), max_episode_steps=NO_LIMIT
    )
    short, long = (
        sarsa(steps=8000, runs=sheet.runs(1000)),
        sarsa(episodes=1000, runs=sheet.runs(500)),
    )
    last_20 = np.take_along_axis(short.lengths, short.episodes[:, None] - np.arange(1, 21), axis=1)
    sheet.mean("episodes in 8,000 steps", short.episodes, known["episodes_in_8000_steps"])
    sheet.mean(
        "length of the last 20 of those", last_20.mean(axis=1), known["length_of_last_20_episodes"]
    )
    sheet.mean(
        "steps for 170 episodes", long.lengths[:, :170].sum(axis=1), known["steps_for_170_episodes"]
    )
    sheet.mean(
        "length of episodes 501 to 1,000",
        long.lengths[:, 500:].mean(axis=1),
        known["length_of_episodes_501_1000"],
    )
    for name, length in {"is the shortest": 15, "loops": 0}.items():
        expected = known["greedy_path_length_at_8000"][str(length)]
        sheet.share(
            f"share whose greedy path then {name}", path_lengths(short) == length, expected, 2000
        )
    steps = np.arange(0, 8001, 50)
    finished = np.array([np.searchsorted(run.cumsum(), steps, "right") for run in long.lengths])
    sheet.show(
        curves("SARSA", steps, {"": finished}, xlabel="steps", ylabel="episodes finished"),
        chart("Optimal policy", mdp, policy=best.policy),
    )


def cliff_walking(sheet: Sheet) -> None:
    mdp, known = problems.cliff_walking(), ANSWERS["cliff"]
    best, soft = tabrl.solve(mdp, tol=1e-9), tabrl.solve(mdp, epsilon=EPSILON, tol=1e-9)
    exploring = tabrl.evaluate(mdp, all_optimal(best), epsilon=EPSILON, tol=1e-9).start_value
    sheet.near("optimal return", best.start_value, known["v_start"])
    sheet.near("q* at the start", best.q[mdp.start.argmax()], known["q_start"])
    sheet.near("return of ε-greedy on q*", exploring, known["return_eps_greedy_on_q_star"])
    sheet.near("return of the best ε-soft policy", soft.start_value, known["return_best_eps_soft"])
    sheet.near("steps of its greedy path", steps_of(mdp, soft.policy.indices), 15)

    methods = {
        "SARSA": tabrl.Sarsa,
        "Q-learning": tabrl.QLearning,
        "Expected SARSA": tabrl.ExpectedSarsa,
    }

    def run(name: str, alpha: float, episodes: int, runs: int) -> Any:
        method = methods[name](alpha=alpha, epsilon=EPSILON)
        return sheet.learn(mdp, method, episodes=episodes, runs=runs, max_episode_steps=NO_LIMIT)

    online, interim, limit = {}, {}, {}
    for name in methods:
        key = name.lower().replace(" ", "_").replace("-", "_")
        for alpha in (0.1, 0.5):
            learned, expected = (
                run(name, alpha, 500, sheet.runs(1000)),
                known["example_6_6"][f"{key} {alpha}"],
            )
            label, online[name] = f"{name}, α = {alpha}", learned.returns
            late = learned.returns[:, 400:].mean(axis=1)
            sheet.mean(
                f"{label}: return of episodes 401 to 500", late, expected["return_episodes_401_500"]
            )
            for length, share in expected["greedy_path_length"].items():
                if share >= 0.01:  # rarer paths are too few to have a standard error
                    path = f"has {length} steps" if int(length) else "loops"
                    sheet.share(
                        f"{label}: share whose path {path}",
                        path_lengths(learned) == int(length),
                        share,
                        1000,
                    )
        early, whole = [], []
        for alpha, expected in known["interim"][key].items():
            early.append(run(name, float(alpha), 100, sheet.runs(300)).returns.mean(axis=1))
            sheet.mean(f"{name}, α = {alpha}: return of the first 100", early[-1], expected)
        for alpha, (mean, *_) in known["asymptotic"][key].items():
            whole.append(run(name, float(alpha), 100_000, sheet.runs(4, 2)).returns.mean(axis=1))
            share = (
                {"0.7": 0.05, "0.9": 0.05, "1.0": 0.15}.get(alpha, 0.02)
                if name == "SARSA"
                else 0.02
            )
            sheet.near(
                f"{name}, α = {alpha}: return of 100,000", whole[-1].mean(), mean, share * abs(mean)
            )
        interim[name], limit[name] = np.transpose(early), np.transpose(whole)

    by_alpha = partial(curves, xlabel="α", ylabel="return per episode", ylim=(-150, 0))
    sheet.show(
        curves("α = 0.5", range(1, 501), online, xlabel="episode", ylabel="return", ylim=(-100, 0)),
        by_alpha("The first 100 episodes", list(map(float, known["interim"]["sarsa"])), interim),
        by_alpha("100,000 episodes", list(map(float, known["asymptotic"]["sarsa"])), limit),
    )


def dyna_maze(sheet: Sheet) -> None:
    mdp, known, lengths = problems.dyna_maze(), ANSWERS["dyna_maze"], {}
    best = tabrl.solve(mdp, tol=1e-9)
    sheet.near("optimal value, 0.95¹³", best.start_value, known["v_start"])
    sheet.near("shortest path", best.episode_length, known["shortest"])
    sheet.near("steps of a random walk", steps_of(mdp, "uniform"), known["steps_uniform_random"])
    sheet.near(
        "steps of ε-greedy on q*",
        steps_of(mdp, all_optimal(best), EPSILON),
        known["steps_eps_greedy_on_q_star"],
    )
    for planning in (0, 5, 50):
        name, expected = f"{planning} planning steps", known[str(planning)]
        method = tabrl.DynaQ(planning=planning, alpha=0.1, epsilon=EPSILON)
        steps = sheet.learn(
            mdp, method, episodes=50, runs=sheet.runs(1000), max_episode_steps=NO_LIMIT
        ).lengths
        for episode in (1, 2, 3, 5, 10, 25):
            sheet.mean(
                f"{name}: length of episode {episode}",
                steps[:, episode - 1],
                expected["steps"][str(episode)],
            )
        sheet.mean(
            f"{name}: length of episodes 41 to 50",
            steps[:, 40:].mean(axis=1),
            expected["episodes_41_50"],
        )
        lengths[name] = steps[:, 1:]
    sheet.show(
        curves("Dyna-Q", range(2, 51), lengths, xlabel="episode", ylabel="steps"),
        chart("Optimal policy", mdp, policy=best.policy),
    )


def access_control(sheet: Sheet) -> None:
    known, priorities = ANSWERS["access_control"], (1, 2, 4, 8)
    for instant, name, key in (
        (False, "slow", "stays_one_step"),
        (True, "instant", "can_finish_at_once"),
    ):
        mdp, expected = problems.access_control(instant=instant), known[f"new_job_{key}"]
        solve = partial(tabrl.solve, mdp, average=True, tol=1e-9)
        evaluate = partial(tabrl.evaluate, mdp, average=True, tol=1e-9)
        best, soft = solve(), solve(epsilon=EPSILON)
        results = (
            best,
            soft,
            evaluate(lambda state: "accept" if state[0] else "reject"),
            evaluate("uniform"),
        )
        gains = (
            (2.747642, 2.646894, 2.181413, 1.698242)
            if instant
            else (2.673192, 2.569739, 2.069974, 1.657338)
        )
        for policy, result, gain in zip(
            ("optimal", "best ε-soft", "accept everyone", "uniform"), results, gains
        ):
            sheet.near(f"{name} release: gain, {policy}", result.start_value, gain)
        accepts = [
            [best.policy[free, priority] == "accept" for free in range(1, 11)]
            for priority in priorities
        ]
        sheet.near(
            f"{name} release: whether to accept",
            accepts,
            expected["accept_by_priority_and_free_1_to_10"],
            0,
        )

    method = tabrl.DifferentialSarsa(alpha=0.01, beta=0.01, epsilon=EPSILON)
    learned = sheet.learn(mdp, method, steps=2_000_000, runs=sheet.runs(60), checkpoints=100)
    late = learned.reward_per_step[:, 50:].mean(axis=1)
    sheet.mean("reward per step of the second million", late, known["reward_per_step_second_half"])
    sheet.mean("final estimate of it", learned.gain, known["final_estimate"])
    free, levels = range(11), {"optimal": best.start_value, "best ε-soft": soft.start_value}
    values = {
        f"priority {p}": learned.values[:, [mdp.states.index((n, p)) for n in free]]
        for p in priorities
    }
    millions, earned = np.linspace(0.02, 2, 100), {"": learned.reward_per_step}
    sheet.show(
        chart("Optimal policy", mdp, policy=best.policy, xlabel="priority", ylabel="free servers"),
        curves("Learned values", free, values, xlabel="free servers", ylabel="differential value"),
        curves(
            "Learning",
            millions,
            earned,
            levels,
            xlabel="millions of steps",
            ylabel="reward per step",
            ylim=(2.3, 2.8),
        ),
    )
