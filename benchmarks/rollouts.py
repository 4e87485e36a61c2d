"""``rollout`` of a policy function on a simulator, against a loop written by hand in Numba.

    python benchmarks/rollouts.py [--steps 2e7]

Both use one core, except in the last column. Neither is charged for compiling.
"""

import argparse
import functools
import timeit

import numba
import numpy as np

import tabrl

EPISODE = 1000  # steps


def empty(rng):
    return (0,)


def sell(state, order, rng):
    stock = state[0] + order - rng.poisson(5.0)
    cost = 32.0 * (order > 0) + max(stock, 0) + 9.0 * max(-stock, 0)
    return (max(stock, -40),), cost, False


def reorder(state, s=3, S=20):
    return S - state[0] if state[0] <= s else 0


@numba.njit
def shop_by_hand(rng, episodes):
    costs = np.zeros(episodes)
    for episode in range(episodes):
        stock = 0
        total = 0.0
        for _ in range(EPISODE):
            order = 20 - stock if stock <= 3 else 0
            stock += order - rng.poisson(5.0)
            total += 32.0 * (order > 0) + max(stock, 0) + 9.0 * max(-stock, 0)
            stock = max(stock, -40)
        costs[episode] = total
    return costs


def idle(rng):
    return 0, 0


def serve(state, action, rng):
    first = max(state[0] - (action == 0), 0) + (rng.random() < 0.4)
    second = max(state[1] - (action == 1), 0) + (rng.random() < 0.4)
    return (first, second), first + 3.0 * second, False


def longer(state):
    return "first" if state[0] > state[1] else "second"


@numba.njit
def queues_by_hand(rng, episodes):
    costs = np.zeros(episodes)
    for episode in range(episodes):
        first = second = 0
        total = 0.0
        for _ in range(EPISODE):
            action = 0 if first > second else 1
            first = max(first - (action == 0), 0) + (rng.random() < 0.4)
            second = max(second - (action == 1), 0) + (rng.random() < 0.4)
            total += first + 3.0 * second
        costs[episode] = total
    return costs


def new(rng):
    return (0.0,)


def wear(state, replace, rng):
    worn = (0.0 if replace else state[0]) + rng.exponential(0.1)
    return (worn,), 5.0 * replace + worn * worn, False


def when_worn(state, limit=1.0):
    return state[0] > limit


@numba.njit
def machine_by_hand(rng, episodes):
    costs = np.zeros(episodes)
    for episode in range(episodes):
        worn = 0.0
        total = 0.0
        for _ in range(EPISODE):
            replace = worn > 1.0
            worn = (0.0 if replace else worn) + rng.exponential(0.1)
            total += 5.0 * replace + worn * worn
        costs[episode] = total
    return costs


CASES = {
    "(s, S) stock": (tabrl.Simulator(empty, sell, 61), reorder, shop_by_hand),
    "two queues": (tabrl.Simulator(idle, serve, ["first", "second"]), longer, queues_by_hand),
    "wear, in floats": (tabrl.Simulator(new, wear, 2), when_worn, machine_by_hand),
}


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=2e7)
    episodes = int(parser.parse_args().steps) // EPISODE
    print("| Task | By hand, ns a step | `rollout` | Ratio | On all cores |")
    print("| --- | --- | --- | --- | --- |")
    for name, (simulator, policy, by_hand) in CASES.items():
        own = functools.partial(
            tabrl.rollout,
            simulator,
            policy,
            episodes=episodes,
            discount=1,
            max_episode_steps=EPISODE,
            seed=0,
        )
        bare = functools.partial(by_hand, np.random.default_rng(0), episodes)
        result = own()
        low, high = result.interval
        assert not result.notes, result.notes
        assert abs(bare().mean() - result.value) < 2 * (high - low), "the two disagree"
        works = bare, functools.partial(own, threads=1), own
        hand, one, every = (1e9 * seconds(work) / (episodes * EPISODE) for work in works)
        print(f"| {name} | {hand:.1f} | {one:.1f} | {one / hand:.2f} | {every:.1f} |")


if __name__ == "__main__":
    main()
