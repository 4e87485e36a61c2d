"""Time every other door at a small size, a usual size and ten times that. Prints Markdown.

Usage: python benchmarks/growth.py [in_python] [at_the_command_line]

The model is a random walk with drift on a ring, with three actions of five outcomes each. A step
may end the episode.
"""

import shlex
import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from matplotlib.figure import Figure
from timing import best_time, heading, line, run_sections, timed
from waiting import command

import tabrl
from tabrl import MDP

SIZES = 300, 33_334, 333_334  # states; the last has 5 million outcomes
HEADER = "|".join(f"{15 * size:,} rows" for size in SIZES) + "|Growth, last two"
ACTIONS, OUTCOMES = ("wait", "push", "pull"), 5


def table(states):
    rng = np.random.default_rng(states)
    state, action, jump = np.indices((states, len(ACTIONS), OUTCOMES)).reshape(3, -1)
    following = (state + (jump - 2) * 7**action + action) % states
    chance = rng.dirichlet(np.ones(OUTCOMES), states * len(ACTIONS)).ravel()
    columns = {
        "state": state,
        "action": np.array(ACTIONS)[action],
        "next_state": following,
        "probability": chance,
    }
    return pl.DataFrame(
        columns
        | {
            "cost": rng.gamma(2, size=len(state)).round(2),
            "terminated": rng.random(len(state)) < 0.03,
        }
    )


def call_all(outcomes, states):
    for state in states:
        for action in range(3):
            for _ in outcomes(state, action):
                pass


def draw(result):
    figure = Figure()
    result.plot(figure.add_subplot())
    figure.savefig(tempfile.SpooledTemporaryFile(), format="png")  # noqa: SIM115


def doors(states, folder):
    """Yield each door's name and a call through it. Later ones read what earlier ones wrote."""
    frame = table(states)
    mdp = MDP.from_table(frame, discount=0.95)
    pairs, solution, steps = mdp.pairs, tabrl.solve(mdp), 15 * states
    P = sp.csr_matrix(
        (mdp.probability, mdp.next_state, mdp.first_outcome), shape=(len(pairs), states)
    )
    endless = MDP.from_pairs(pairs.state, pairs.action, P, mdp.reward, discount=0.95)
    by_action, rewards = (
        [P[a :: len(ACTIONS)] for a in range(len(ACTIONS))],
        mdp.reward.reshape(states, -1),
    )
    side, rng = round(states**0.5), np.random.default_rng(0)
    log, method = tabrl.collect(mdp, "uniform", steps=steps, seed=0), tabrl.QLearning()

    def outcomes(state, action):
        for jump in range(OUTCOMES):
            yield (
                1 / OUTCOMES,
                (state + (jump - 2) * 7**action + action) % states,
                -abs(state - jump) / states,
            )

    def stock(state, order):
        """Two shelves, of which one is refilled and the other runs down."""
        for demand in range(OUTCOMES):
            first, second = (
                (state[0] + order - demand) % side,
                min(max(state[1] + demand - 2, 0), side - 1),
            )
            yield 1 / OUTCOMES, (first, second), min(demand, state[0]) - 0.1 * first - 0.5 * order

    yield "`from_table`, frame", lambda: MDP.from_table(frame, discount=0.95)
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    yield "`from_table`, pandas", lambda: MDP.from_table(pandas, discount=0.95)
    yield (
        "`from_pairs`",
        lambda: MDP.from_pairs(pairs.state, pairs.action, P, mdp.reward, discount=0.95),
    )
    yield "`from_arrays`, sparse", lambda: MDP.from_arrays(by_action, rewards, discount=0.95)
    dense = rng.dirichlet(np.ones(side), (side, 15))
    yield (
        "`from_arrays`, dense",
        lambda: MDP.from_arrays(dense, dense[..., 0], discount=0.95, layout="state-first"),
    )
    for name, (start, function) in {"integers": (0, outcomes), "tuples": ((0, 0), stock)}.items():
        make = partial(MDP.from_function, start, lambda _: range(3), function, discount=0.95)
        yield f"`from_function`, {name}", make
        yield f"those functions alone, {name}", partial(call_all, function, make().states)
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(side, 0.95, seed=0))
    yield "`from_gymnasium`", lambda: MDP.from_gymnasium(lake, discount=0.95)
    drawn = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    yield "`gridworld`", lambda: tabrl.problems.gridworld(drawn, slip=0.2)
    yield "`from_log`", lambda: MDP.from_log(log, discount=0.95, terminal=~log.pairs.live)
    for suffix in ("csv", "parquet"):
        yield f"model to {suffix}", lambda suffix=suffix: mdp.save(folder / f"model.{suffix}")
        yield (
            f"model from {suffix}",
            lambda suffix=suffix: MDP.from_table(folder / f"model.{suffix}", discount=0.95),
        )
    yield (
        "solution to and from `.tabrl`",
        lambda: tabrl.load(solution.save(folder / "solution.tabrl")),
    )
    yield "policy to csv", lambda: solution.save(folder / "policy.csv")
    yield "`evaluate` a policy file", lambda: tabrl.evaluate(mdp, folder / "policy.csv")
    yield "policy to xlsx", lambda: solution.policy.save(folder / "policy.xlsx")
    yield "policy from xlsx", lambda: tabrl.Policy.load(folder / "policy.xlsx")
    rule = dict(solution.policy.items())
    yield "`evaluate` a dict", lambda: tabrl.evaluate(mdp, rule)
    yield "`evaluate` a function", lambda: tabrl.evaluate(mdp, rule.get)
    yield "`improve_greedily`", lambda: tabrl.improve_greedily(mdp, "uniform")
    yield "`policy_gradient`", lambda: tabrl.policy_gradient(mdp)
    yield "`solve`", lambda: tabrl.solve(mdp)
    yield "`solve`, discount 1", lambda: tabrl.solve(mdp.with_discount(1))
    for name, value in {"horizon": 20, "epsilon": 0.1, "temperature": 0.5}.items():
        yield f"`solve`, {name}", lambda name=name, value=value: tabrl.solve(mdp, **{name: value})
    yield "`solve`, average", lambda: tabrl.solve(mixed(endless), average=True)
    yield "visits", lambda: tabrl.evaluate(mdp, solution.policy).visits
    yield "print a solution", lambda: repr(tabrl.solve(mdp))
    yield "plot a solution", lambda: draw(solution)
    grid = tabrl.solve(tabrl.problems.gridworld(drawn, slip=0.2))
    yield "plot a grid", lambda: draw(grid)
    yield "`learn`, Q-learning", lambda: tabrl.learn(mdp, method, steps=steps, seed=0)
    yield "`learn`, the default", lambda: tabrl.learn(mdp, steps=steps, seed=0)
    yield "`learn` and print", lambda: repr(tabrl.learn(mdp, method, steps=steps, seed=0))
    learned = tabrl.learn(mdp, method, steps=steps, seed=0)
    yield "plot a learning curve", lambda: draw(learned)
    yield "`rollout`", lambda: tabrl.rollout(mdp, solution.policy, episodes=states // 2, seed=0)
    yield "`collect`", lambda: tabrl.collect(mdp, "uniform", steps=steps, seed=0)
    yield "log to and from csv", lambda: tabrl.Log.from_table(log.save(folder / "log.csv"))
    yield "`learn` from a log", lambda: tabrl.learn(log, method, discount=0.95)
    yield "`estimate`", lambda: tabrl.estimate(log, solution.policy, discount=0.95)
    panel = tabrl.collect(
        endless, "uniform", episodes=states, max_episode_steps=15, seed=0
    ).to_frame()
    panel = panel.select("episode", "step", pl.col("state") % 1000, "action", "reward").sample(
        fraction=1, shuffle=True, seed=0
    )
    judge = partial(tabrl.estimate, panel, "uniform", discount=0.95, endings="truncated")
    yield "`estimate`, a shuffled panel", judge
    yield "`improve`", lambda: tabrl.improve(log, discount=0.95)
    cliff, settings = tabrl.problems.cliff_walking(), {"episodes": 100, "runs": states // 30 + 2}
    yield "`compare` and report, a run per 450 rows", lambda: study(cliff, settings, folder)


def mixed(mdp):
    """The same moves, with a small chance of a return to state 0."""
    pairs, size = mdp.pairs, len(mdp.states)
    P = sp.csr_matrix(
        (0.99 * mdp.probability, mdp.next_state, mdp.first_outcome), shape=(len(pairs), size)
    )
    P += sp.csr_matrix(
        (np.full(len(pairs), 0.01), np.zeros(len(pairs)), np.arange(len(pairs) + 1)), shape=P.shape
    )
    return MDP.from_pairs(pairs.state, pairs.action, P, mdp.reward, discount=1)


def study(mdp, settings, folder):
    result = tabrl.compare(
        mdp, {"SARSA": tabrl.Sarsa(epsilon=0.1), "Q": tabrl.QLearning(epsilon=0.1)}, **settings
    )
    result.save(tempfile.mkdtemp(dir=folder))


def show(title, times):
    heading(title, "Seconds|" + HEADER)
    for name, seconds in times.items():
        line(name, *seconds, f"{seconds[-1] / seconds[-2]:.0f}×")


def in_python():
    matplotlib.use("agg")
    times = {}
    for states in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, call in doors(states, Path(folder)):
                times.setdefault(name, []).append(best_time(call, 1))
    show("In Python", times)


def at_the_command_line():
    times = {}
    for states in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            table(states).write_csv(Path(folder, "model.csv"))
            model, policy, log = (
                shlex.quote(str(Path(folder, f"{name}.csv"))) for name in ("model", "policy", "log")
            )
            for name, arguments in {
                "`solve --out`": f"solve {model} --discount 0.95 --out {policy}",
                "`solve --json`": f"solve {model} --discount 0.95 --json",
                "`evaluate`": f"evaluate {model} {policy} --discount 0.95",
                "`learn`": f"learn {model} q-learning --discount 0.95 --steps {15 * states}",
                "`collect`": f"collect {model} uniform --steps {15 * states} --out {log}",
                "`estimate`": f"estimate {log} {policy} --discount 0.95",
                "`improve`": f"improve {log} --discount 0.95",
            }.items():
                call = lambda arguments=arguments: command(arguments)  # noqa: E731
                times.setdefault(name, []).append(
                    best_time(call, 1) if states == SIZES[0] else timed(call)
                )
    show("At the command line, from CSV", times)


if __name__ == "__main__":
    run_sections(in_python, at_the_command_line)
