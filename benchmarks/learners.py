"""Time ``tabrl.learn``, curves included, beside a tuned JAX program and what most users have today.

Usage: python benchmarks/learners.py [threads] [against_jax] [short_runs] [large] [methods]
                                     [sources] [python]

Every section but the first runs pinned to one core. Speeds are millions of steps a second, the
best of a few runs.
"""

import os
import statistics

import gymnasium
import numpy as np
import scipy.sparse as sp
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from timing import best_time, heading, line, run_sections

import tabrl
from tabrl.learning.methods import METHODS

TASKS = {"CliffWalking-v1": 0, "FrozenLake8x8-v1": 200, "Taxi-v4": 200}  # with their time limits
USUAL = {"alpha": 0.1, "epsilon": 0.1}
RULES = {
    "q": tabrl.QLearning(**USUAL),
    "sarsa": tabrl.Sarsa(**USUAL),
    "double": tabrl.DoubleQLearning(**USUAL),
    "lambda": tabrl.SarsaLambda(lam=0.9, **USUAL),
}


def pin():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def model(name):
    return tabrl.MDP.from_gymnasium(name, discount=0.99)


def speed(source, method, steps, runs=None, repeats=3, **options):
    options = {"steps": steps, "runs": runs, "seed": 0, "threads": 1} | options
    return (
        steps
        * (runs or 1)
        / best_time(lambda: tabrl.learn(source, method, **options), repeats)
        / 1e6
    )


def padded(mdp):
    """Return a model as the baseline's (states, actions, outcomes) arrays."""
    pairs, counts = mdp.pairs, np.diff(mdp.first_outcome)
    pair = np.repeat(np.arange(len(pairs)), counts)
    place = pairs.state[pair], pairs.action[pair], np.arange(len(pair)) - mdp.first_outcome[pair]
    reward = mdp.reward[pair] if mdp.outcome_reward is None else mdp.outcome_reward
    ends = ~pairs.live[mdp.next_state] if mdp.ends is None else mdp.ends
    arrays = [
        np.zeros((len(mdp.states), len(mdp.actions), counts.max()), kind)
        for kind in (np.int32, float, float, bool)
    ]
    arrays[1][~pairs.live] = 1
    for array, column in zip(arrays, (mdp.next_state, mdp.probability, reward, ends)):
        array[place] = column
    return *arrays, mdp.start


def baseline(mdp, rule, steps, runs, limit):
    """Return the JAX program's speed at its best settings, and its mean reward per step."""
    from jax_baseline import make_trainer

    speeds, seeds = [], np.arange(runs)
    for layout in [{"width": 1}] + [{"width": min(runs, 256), "unroll": 4}] * (runs > 1):
        train = make_trainer(*padded(mdp), steps=steps, algo=rule, time_limit=limit, **layout)
        speeds.append(
            steps
            * runs
            / best_time(lambda train=train: train(seeds)[0].block_until_ready(), 2)
            / 1e6
        )
    return max(speeds), float(train(seeds)[1].mean()) / steps


def threads():
    heading("Two threads", "Task, 1,024 runs of Q-learning|One thread|Two threads|Gain")
    for name in TASKS:
        one, two = (
            speed(model(name), RULES["q"], 100_000, 1024, threads=count) for count in (1, 2)
        )
        line(name, one, two, f"{two / one:.2f}×")


def against_jax():
    pin()
    heading("Against JAX", "Method|Task|Runs|Steps each|JAX|tabrl|Lead|Reward per step: JAX|tabrl")
    leads = []
    for rule, method in RULES.items():
        for name, limit in TASKS.items():
            for runs, steps in ((1, 10_000_000), (1024, 50_000)):
                steps //= 5 if rule == "lambda" else 1
                mdp, cut = model(name), {"max_episode_steps": limit or None}
                peer, earned = baseline(mdp, rule, steps, runs, limit)
                own = speed(mdp, method, steps, runs, **cut)
                reward = tabrl.learn(
                    mdp, method, steps=steps, runs=runs, seed=0, **cut
                ).reward_per_step.mean()
                leads.append(own / peer)
                line(
                    method.name(),
                    name,
                    f"{runs:,}",
                    f"{steps:,}",
                    peer,
                    own,
                    f"{own / peer:.1f}×",
                    earned,
                    reward,
                )
    print(f"\nGeometric mean {statistics.geometric_mean(leads):.1f}×, least {min(leads):.1f}×.")


def short_runs():
    pin()
    heading("512 runs of 16,000 steps", "Method|Task|JAX|tabrl|Lead")
    tasks = {
        "Rainy Taxi": gymnasium.make("Taxi-v4", is_rainy=True),
        "A random lake": gymnasium.make("FrozenLake-v1", desc=generate_random_map(12, seed=3)),
    }
    for rule in "q", "double":
        for name, env in tasks.items():
            mdp = model(env)
            peer, _ = baseline(mdp, rule, 16_000, 512, 200)
            own = speed(mdp, RULES[rule], 16_000, 512, max_episode_steps=200)
            line(RULES[rule].name(), name, peer, own, f"{own / peer:.1f}×")


def random_model(states, actions, outcomes):
    rng, pairs = np.random.default_rng(0), states * actions
    entries = (
        rng.dirichlet(np.ones(outcomes), pairs).ravel(),
        rng.integers(states, size=pairs * outcomes),
    )
    P = sp.csr_matrix((*entries, np.arange(pairs + 1) * outcomes), shape=(pairs, states))
    return tabrl.MDP.from_pairs(
        *np.divmod(np.arange(pairs), actions), P, rng.normal(size=pairs), discount=0.99
    )


def large():
    pin()
    heading("Large models, Q-learning", "States|Actions|Outcomes|Runs|JAX|tabrl|Lead")
    for shape in ((1_000_000, 4, 3), (1000, 100, 3), (1000, 4, 500)):
        mdp = random_model(*shape)
        for runs, steps in ((1, 4_000_000), (16, 500_000)):
            own = speed(mdp, RULES["q"], steps, runs, 2, max_episode_steps=1000)
            peer = baseline(mdp, "q", steps // (50 if max(shape[1:]) >= 100 else 1), runs, 1000)[0]
            line(*(f"{size:,}" for size in shape), runs, peer, own, f"{own / peer:.1f}×")


def methods():
    pin()
    heading(
        "Every method",
        "Method|Usual settings: " + "|".join(TASKS) + "|Defaults, Taxi|Most times slower than Q",
    )
    models, reference = [model(name) for name in TASKS], None
    for name, kind in sorted(METHODS.items(), key=lambda item: item[0] != "q-learning"):
        if not kind.continuing:
            options = {"policy": None if kind.controls else "uniform", "max_episode_steps": 200}
            usual = kind(**{key: value for key, value in USUAL.items() if hasattr(kind, key)})
            speeds = [speed(mdp, usual, 3_000_000, repeats=2, **options) for mdp in models]
            reference = reference or speeds
            default = speed(models[-1], kind(), 3_000_000, repeats=2, **options)
            line(name, *speeds, default, f"{max(a / b for a, b in zip(reference, speeds)):.1f}")
    for kind in (tabrl.QLearning, tabrl.DifferentialSarsa, tabrl.DifferentialQLearning):
        queue = tabrl.problems.access_control()
        print(
            f"\n{kind.name()} on the access-control queue: "
            f"{speed(queue, kind(**USUAL), 3_000_000):.3g}.",
            end="",
        )
    print()


def reset(rng):
    return 0, 0, 0, 0


def step(state, action, rng):
    """Four queues of up to 999 jobs, so 10¹² states. One is served, and one may get a job."""
    new = rng.integers(0, 8)
    a, b, c, d = state
    a, b = (
        min(max(a - (action == 0), 0) + (new == 0), 999),
        min(max(b - (action == 1), 0) + (new == 1), 999),
    )
    c, d = (
        min(max(c - (action == 2), 0) + (new == 2), 999),
        min(max(d - (action == 3), 0) + (new == 3), 999),
    )
    return (a, b, c, d), -float(a + 2 * b + 3 * c + 4 * d), False


def bare_loop(env, actions):
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def sources():
    pin()
    heading("Live environments", "Environment|Bare `env.step` loop, µs|`learn`, µs|Ratio")
    for name in (*TASKS, "Blackjack-v1"):
        env, steps = gymnasium.make(name), 50_000
        actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
        bare = best_time(lambda env=env, actions=actions: bare_loop(env, actions), 5) / steps * 1e6
        own = 1 / speed(env, tabrl.QLearning(alpha=0.1, epsilon=1), steps, repeats=5, discount=0.99)
        line(name, bare, own, f"{own / bare:.2f}")
    heading("A simulator of 10¹² states", "Steps per episode|States visited|Million steps a second")
    queues = tabrl.Simulator(reset, step, 4, discount=0.95)
    for limit in (50, 1000):
        options = {"steps": 10_000_000, "max_episode_steps": limit}
        visited = len(tabrl.learn(queues, RULES["q"], seed=0, **options).states)
        line(f"{limit:,}", f"{visited:,}", speed(queues, RULES["q"], **options))


def plain_loop(env, steps):
    q, rng = np.zeros((env.observation_space.n, env.action_space.n)), np.random.default_rng(0)
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        action = int(rng.integers(q.shape[1]) if rng.random() < 0.1 else q[state].argmax())
        following, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += 0.1 * (
            reward + (not terminated) * 0.99 * q[following].max() - q[state, action]
        )
        state = env.reset()[0] if terminated or truncated else following


def python():
    from mdptoolbox.mdp import QLearning

    pin()
    heading(
        "Q-learning as most people run it",
        "Task|Plain Gymnasium loop|pymdptoolbox|tabrl|Lead over the better",
    )
    for name in TASKS:
        mdp, env, steps = model(name), gymnasium.make(name), 20_000
        following, chance, reward, *_ = padded(mdp)
        P = np.zeros((len(mdp.actions), len(mdp.states), len(mdp.states)))
        state, action, _ = np.indices(chance.shape)
        np.add.at(P, (action, state, following), chance / chance.sum(axis=2, keepdims=True))
        R = (chance * reward).sum(axis=2)
        loop = steps / best_time(lambda env=env, steps=steps: plain_loop(env, steps)) / 1e6
        toolbox = (
            steps
            / best_time(lambda P=P, R=R, steps=steps: QLearning(P, R, 0.99, steps).run())
            / 1e6
        )
        own = speed(mdp, RULES["q"], 10_000_000)
        line(name, loop, toolbox, own, f"{own / max(loop, toolbox):,.0f}×")


if __name__ == "__main__":
    run_sections(threads, against_jax, short_runs, large, methods, sources, python)
