"""Learning with features: speed, the cost of a live step, memory, and what the default learns.

Usage: python benchmarks/features.py [against_jax] [live] [memory] [marks] [other_tasks] [one_hot]

With no argument it runs the first three, in under two minutes. The others take some minutes each.
"""

import functools
import itertools
import sys
import tracemalloc

import gymnasium
import numpy as np
from gymnasium.wrappers import DiscretizeAction
from timing import best_time, heading, line, run_sections

import tabrl
from tabrl.learning.methods import METHODS

MARKS = {"CartPole-v1": 475, "MountainCar-v0": -110, "Acrobot-v1": -100}
TILINGS = 8
TILES = 8
ALPHA = 0.2
EPSILON = 0.05
SARSA = tabrl.Sarsa(features=tabrl.Tiles(TILINGS, TILES), alpha=ALPHA, epsilon=EPSILON)
TUNING_STEPS = 512_000  # over all runs


def jax_sarsa(steps, width, unroll):
    """Return the same learner as one scan, with its random numbers drawn beforehand.

    It steps ``width`` runs at a time, and gives each run's weights and count of episodes.
    """
    import jax
    import jax.numpy as jnp

    side = TILES + 1
    low = jnp.array([-1.2, -0.07])
    scale = TILES / jnp.array([1.8, 0.14])
    offsets = (jnp.arange(TILINGS)[:, None] * jnp.array([1, 3]) % TILINGS) / TILINGS
    first = jnp.arange(TILINGS) * side * side

    def tiles(position, velocity):
        shifted = (jnp.stack([position, velocity]) - low) * scale + offsets
        cells = jnp.minimum(shifted.astype(jnp.int32), TILES)
        return first + cells[:, 0] * side + cells[:, 1]

    def step(carry, draw):
        w, position, velocity, active, action, time, episodes = carry
        velocity += (action - 1) * 0.001 - 0.0025 * jnp.cos(3 * position)
        velocity = jnp.clip(velocity, -0.07, 0.07)
        position = jnp.clip(position + velocity, -1.2, 0.6)
        velocity = jnp.where((position <= -1.2) & (velocity < 0), 0, velocity)
        terminated = position >= 0.5
        over = terminated | (time == 199)
        position = jnp.where(over, -0.6 + 0.2 * draw, position)
        velocity = jnp.where(over, 0, velocity)
        following = tiles(position, velocity)
        q = w.at[following].get(mode="promise_in_bounds").sum(axis=0)
        chosen = jnp.where(draw < EPSILON, (draw * 3 / EPSILON).astype(jnp.int32), q.argmax())
        old = w.at[active, action].get(mode="promise_in_bounds").sum()
        # To spare a second look-up, a cut episode's last step is not learned from.
        error = jnp.where(over, terminated * (-1 - old), -1 + q[chosen] - old)
        change = ALPHA / TILINGS * error
        w = w.at[active, action].add(change, mode="promise_in_bounds", unique_indices=True)
        time = jnp.where(over, 0, time + 1)
        return (w, position, velocity, following, chosen, time, episodes + over), None

    def run(seed):
        draws = jax.random.uniform(jax.random.key(seed, impl="unsafe_rbg"), (steps,))
        w = jnp.zeros((TILINGS * side * side, 3))
        start = w, -0.5, 0.0, tiles(-0.5, 0.0), jnp.int32(1), 0, 0
        (w, *_, episodes), _ = jax.lax.scan(step, start, draws, unroll=unroll)
        return w, episodes

    batch_size = None if width == 1 else width
    return jax.jit(lambda seeds: jax.lax.map(run, seeds, batch_size=batch_size))


def jax_time(runs, steps, width, unroll):
    import jax

    train = jax_sarsa(steps, width, unroll)
    return best_time(lambda: jax.device_get(train(np.arange(runs))), 1)


def against_jax():
    columns = "Runs|JAX's width|unroll|JAX|tabrl, one thread|all threads|Lead"
    heading("Tile-coded SARSA on Mountain Car, million steps a second", columns)
    car = tabrl.problems.mountain_car()
    for runs, steps, widths in (1, 10_000_000, [1]), (256, 150_000, [1, 16, 256]):
        # JAX is tuned on short runs, since some layouts are very slow.
        layouts = itertools.product(widths, (1, 2))
        layout = min(layouts, key=lambda each, n=runs: jax_time(n, TUNING_STEPS // n, *each))
        peer = jax_time(runs, steps, *layout)
        learn = functools.partial(tabrl.learn, car, SARSA, steps=steps, runs=runs, seed=0)
        alone = best_time(functools.partial(learn, threads=1), 1)
        together = best_time(learn, 1)
        rates = [runs * steps / seconds / 1e6 for seconds in (peer, alone, together)]
        line(runs, *layout, *rates, f"{peer / together:.1f}×")

    _, [episodes] = jax_sarsa(TUNING_STEPS, 1, 1)(np.arange(1))
    own = tabrl.learn(car, SARSA, steps=TUNING_STEPS, seed=0).episodes
    print(f"\nBoth learn alike: {episodes:,} and {own:,} episodes in {TUNING_STEPS:,} steps.")


def bare_loop(env, steps):
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def live():
    heading("The default on a live environment, 60,000 steps", "Task|Bare loop, s|learn, s|Ratio")
    for name in MARKS:
        env = gymnasium.make(name)
        bare = best_time(functools.partial(bare_loop, env, 60_000), 1)
        own = best_time(functools.partial(tabrl.learn, env, discount=0.99, steps=60_000), 1)
        line(name, bare, own, f"{own / bare:.2f}")


def inventory():
    """Order up to 8 units, ten steps ahead. Holding one costs 1, and losing a sale 9."""

    def reset(rng):
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0

    def step(state, order, rng):
        stock, a, b, c, d, e, f, g, h, i, j = state
        left = stock - rng.poisson(4.0)
        cost = left if left > 0 else -9 * left
        return (max(left, 0.0) + a, b, c, d, e, f, g, h, i, j, float(order)), cost, False

    return tabrl.Simulator(reset, step, 9, in_costs=True, max_episode_steps=1000)


def puddle_world():
    """Cross a unit square to its far corner, round a round puddle that costs up to 40 a step."""

    def reset(rng):
        return 0.2 * rng.random(), 0.2 * rng.random()

    def step(state, action, rng):
        x = min(max(state[0] + (0.05, -0.05, 0.0, 0.0)[action] + rng.normal(0, 0.01), 0.0), 1.0)
        y = min(max(state[1] + (0.0, 0.0, 0.05, -0.05)[action] + rng.normal(0, 0.01), 0.0), 1.0)
        depth = max(0.0, 1 - np.hypot(x - 0.5, y - 0.5) / 0.3)
        return (x, y), -1 - 40 * depth, x + y > 1.9

    return tabrl.Simulator(reset, step, 4, max_episode_steps=500)


def memory():
    """The learning curve reserves 16 bytes a step up to 2²⁰ steps. Nothing else grows."""
    heading("Peak memory of the default, MB", "Task|100,000 steps|1,100,000|2,200,000")
    for name, task in ("cart-pole", tabrl.problems.cart_pole()), ("inventory", inventory()):
        peaks = []
        for steps in 10, 100_000, 1_100_000, 2_200_000:  # the first only compiles
            tracemalloc.start()
            tabrl.learn(task, discount=0.99, steps=steps, seed=0)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        line(name, *peaks[1:])


def scores(task, runs, episodes):
    """Return each run's mean undiscounted return, under the policy that the default learned."""
    learned = tabrl.learn(task, discount=0.99, runs=runs, seed=0)
    roll = functools.partial(tabrl.rollout, task, episodes=episodes, discount=1, seed=1)
    return np.array([roll(policy).value for policy in learned.policies])


def marks():
    heading("The default, 300,000 live steps", "Task|Pass mark|Runs that pass|Worst|Median")
    for name, mark in (MARKS | {"MountainCarContinuous-v0": 90}).items():
        env = gymnasium.make(name)
        if "Continuous" in name:
            env = DiscretizeAction(env, 3)
        got = scores(env, runs=10, episodes=100)
        line(name, mark, f"{np.sum(got >= mark)} of 10", got.min(), np.median(got))


def other_tasks():
    heading("The default on tasks that did not choose it", "Task|Random play|Runs")
    tasks = {
        "Pendulum-v1": DiscretizeAction(gymnasium.make("Pendulum-v1"), bins=3),
        "puddle world": puddle_world(),
        "inventory (cost)": inventory(),
    }
    for name, task in tasks.items():
        chance = tabrl.rollout(task, "uniform", episodes=30, discount=1, seed=1).value
        line(name, chance, ", ".join(f"{got:.0f}" for got in scores(task, runs=3, episodes=30)))


def by_hand(q, step):
    error = step.reward + step.discount * q.max(step.next_state) - q.get(step.pair)
    q.put(step, q.get(step.pair) + q.step_size(step) * error)


def one_hot():
    heading("One-hot features against the table", "Method|Largest difference")
    grid = tabrl.problems.gridworld_4x4()
    endless = tabrl.problems.gridworld_5x5()
    methods = [kind() for kind in METHODS.values() if kind.takes_features]
    methods += [kind(trace="true-online") for kind in (tabrl.TDLambda, tabrl.SarsaLambda)]
    for method in [*methods, tabrl.Rule(by_hand)]:
        mdp = endless if method.continuing else grid
        options = {"steps": 3000, "seed": 0, "policy": None if method.controls else "uniform"}
        table = tabrl.learn(mdp, method, **options)
        linear = tabrl.learn(mdp, method.with_settings(features=np.eye(len(mdp.states))), **options)
        line(f"`{method!r}`", f"{np.abs(table.values - linear.values).max():.1g}")


if __name__ == "__main__":
    sys.argv[1:] = sys.argv[1:] or ["against_jax", "live", "memory"]
    run_sections(against_jax, live, memory, marks, other_tasks, one_hot)
