"""Families that are awkward for exact solvers, by their number of states, and how the time grows.

Usage: python benchmarks/hard_models.py
"""

import numpy as np
import scipy.sparse as sp
from timing import best_time, heading, line

import tabrl

SIZES = 1_000, 10_000, 100_000
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def model(successors, probability, reward, discount=1.0, **options):
    """Build from (states, actions, outcomes) successors. The other arrays broadcast."""
    n, actions, outcomes = successors.shape
    weights = np.broadcast_to(probability, successors.shape).ravel().astype(float)
    offsets = outcomes * np.arange(n * actions + 1)
    P = sp.csr_array((weights, successors.ravel().copy(), offsets), shape=(n * actions, n))
    P.sum_duplicates()
    R = np.broadcast_to(reward, (n, actions)).ravel().astype(float)
    state, action = np.divmod(np.arange(n * actions), actions)
    return tabrl.MDP.from_pairs(
        state, action, P, R, discount=discount, terminal_reward="ignored", **options
    )


def queue(n, discount=1.0, power=1):
    """A queue with three speeds of service, started empty. Holding costs the length to a power."""
    s = np.arange(n)
    moves = np.stack([np.minimum(s + 1, n - 1), np.maximum(s - 1, 0), s], 1)
    chances = np.array([[0.3, service, 0.7 - service] for service in (0.2, 0.4, 0.6)])
    cost = s[:, None].astype(float) ** power + [0, 5, 20]
    return model(moves[:, None].repeat(3, 1), chances, cost, discount, in_costs=True, start=0)


def ring(n, discount=1.0, seed=0):
    """Hop one or two places round a ring, for random rewards."""
    s = np.arange(n)
    hops = np.stack([(s + 1) % n, (s + 2) % n], 1)
    return model(hops[:, :, None], 1, np.random.default_rng(seed).random((n, 2)), discount)


def lollipop(n, seed=0):
    """Half of the states mix at random, and the other half form a corridor."""
    rng = np.random.default_rng(seed)
    half = n // 2
    s = np.arange(n)
    successors = rng.integers(half, size=(n, 2, 3))
    successors[0, :, 0] = half
    successors[half:] = np.stack([np.minimum(s + 1, n - 1), s - 1, s], 1)[half:, None]
    chances = np.full((n, 2, 3), 1 / 3)
    chances[half:, 1] = 0.35, 0.3, 0.35
    return model(successors, chances, rng.random((n, 2)))


def clusters(n, link=1e-6, seed=0):
    """Clusters of 100 states that mix fast, joined by rare jumps."""
    rng = np.random.default_rng(seed)
    successors = (np.arange(n) // 100 * 100)[:, None, None] + rng.integers(100, size=(n, 2, 4))
    successors[:, :, 3] = rng.integers(n, size=(n, 2))
    return model(successors, np.array([(1 - link) / 3] * 3 + [link]), rng.random((n, 2)))


def neighbours(n):
    """Return the (cells, 4) neighbours in the largest square grid of at most n cells."""
    side = int(n**0.5)
    cells = np.stack(np.divmod(np.arange(side**2), side), 1)
    return np.stack([np.clip(cells + move, 0, side - 1) @ [side, 1] for move in MOVES], 1)


def diffusion(n, discount=1.0, seed=0):
    """A random walk on a grid, which one action tilts a little, for random rewards."""
    around = neighbours(n)
    chances = np.array([[0.25, 0.25, 0.25, 0.25], [0.26, 0.25, 0.24, 0.25]])
    return model(
        around[:, None].repeat(2, 1),
        chances,
        np.random.default_rng(seed).random((len(around), 2)),
        discount,
    )


def slippery_grid(around, chances, holes, discount):
    """Reaching the last cell pays 1, and a hole ends the episode."""
    goal = len(around) - 1
    by_action = np.array([np.roll(chances, turn) for turn in range(4)])
    reward = (around == goal) @ by_action.T
    return model(
        around[:, None].repeat(4, 1), by_action, reward, discount, terminal=[*holes, goal], start=0
    )


def lake(n, discount=0.99, seed=0):
    """A large FrozenLake, whose values fall by orders of magnitude away from the goal."""
    around = neighbours(n)
    holes = 1 + np.flatnonzero(np.random.default_rng(seed).random(len(around) - 2) < 0.05)
    return slippery_grid(around, [1 / 3, 1 / 3, 0, 1 / 3], holes.tolist(), discount)


def plateau(n):
    """A grid with one hole. Nearly every value is 1 to rounding, and tied policies wander."""
    around = neighbours(n)
    side = int(n**0.5)
    return slippery_grid(around, [0.7, 0.1, 0.1, 0.1], [side // 3 * side + side // 2], 1.0)


def river(n, discount=1.0):
    """Drifting pays a little at the near bank, and swimming pays at the far one."""
    s = np.arange(n)
    moves = np.stack([np.maximum(s - 1, 0), s, np.minimum(s + 1, n - 1)], 1)
    reward = np.zeros((n, 2))
    reward[0, 0] = 0.005
    reward[-1, 1] = 1
    return model(
        moves[:, None].repeat(2, 1), np.array([[1, 0, 0], [0.05, 0.35, 0.6]]), reward, discount
    )


def layers(n, width=5, seed=0):
    """A long line of small components, each of which is left once in a thousand steps."""
    rng = np.random.default_rng(seed)
    s = np.arange(n)
    layer = s // width * width
    successors = layer[:, None, None] + rng.integers(width, size=(n, 2, 3))
    successors[:, :, 0] = (layer + (s + 1) % width)[:, None]
    successors[:, :, 2] = np.minimum(successors[:, :, 2] + width, n - 1)
    return model(successors, np.array([0.5, 0.499, 0.001]), rng.random((n, 2)), terminal=[n - 1])


def gambler(n):
    """Stake 1, 3 or 10 on a slightly unfair coin. At 100,000 states a chance can be 1e-170."""
    s = np.arange(n)
    stakes = np.array([1, 3, 10])
    successors = np.clip(s[:, None, None] + stakes[:, None] * [1, -1], 0, n - 1)
    return model(
        successors,
        np.array([0.49, 0.51]),
        0.49 * (successors[:, :, 0] == n - 1),
        terminal=[0, n - 1],
    )


AVERAGE = {"average": True}
FAMILIES = {
    "queue, average": (queue, AVERAGE),
    "ring, average": (ring, AVERAGE),
    "ring, discount 0.999999": (lambda n: ring(n, 0.999999), {}),
    "lollipop, average": (lollipop, AVERAGE),
    "clusters, average": (clusters, AVERAGE),
    "quadratic queue, discount 0.95": (lambda n: queue(n, 0.95, power=2), {}),
    "diffusion, average": (diffusion, AVERAGE),
    "lake, discount 0.99": (lake, {}),
    "plateau, discount 1": (plateau, {}),
    "river, average": (river, AVERAGE),
    "layers, discount 1": (layers, {}),
    "gambler, discount 1": (gambler, {}),
}


def seconds(mdp, method=None, **criterion):
    return best_time(lambda: tabrl.solve(mdp, method, **criterion))


if __name__ == "__main__":
    heading(
        "Awkward families",
        "|".join(["Family", *(f"{size:,} states, s" for size in SIZES), "Most growth for 10×"]),
    )
    for name, (make, criterion) in FAMILIES.items():
        times = [seconds(make(size), **criterion) for size in SIZES]
        line(name, *times, f"{max(np.divide(times[1:], times[:-1])):.0f}×")
