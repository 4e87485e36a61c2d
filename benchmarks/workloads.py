"""Seeded MDP families in a solver-neutral state-action form (numpy and scipy only).

Every generator takes ``size`` first and returns an ``MDP``. Rewards are maximised.
Pairs are sorted by state, then action; the actions of a state are 0, 1, ..., k-1.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.stats import poisson


@dataclass(frozen=True)
class MDP:
    s_idx: np.ndarray  # (pairs,) state of each pair
    a_idx: np.ndarray  # (pairs,) action of each pair
    P: sp.csr_matrix  # (pairs, states) transition probabilities
    R: np.ndarray  # (pairs,) expected reward
    gamma: float

    @property
    def n_states(self):
        return self.P.shape[1]

    @property
    def offsets(self):
        """The pairs of state s are offsets[s]:offsets[s + 1]."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.s_idx, minlength=self.n_states))])


def _pairs(n_actions):
    """State and action of every pair, given the number of actions in each state."""
    s = np.repeat(np.arange(len(n_actions)), n_actions)
    return s, np.arange(len(s)) - (np.cumsum(n_actions) - n_actions)[s]


def _assemble(s, a, successors, probs, reward, gamma):
    """Build an MDP from (pairs, k) successors; repeats are merged and zeros dropped."""
    pairs, k = successors.shape
    data = np.array(np.broadcast_to(probs, (pairs, k)), dtype=float).ravel()
    P = sp.csr_matrix(
        (data, successors.ravel(), np.arange(pairs + 1) * k), shape=(pairs, s[-1] + 1)
    )
    P.sum_duplicates()
    P.eliminate_zeros()
    return MDP(s, a, P, np.asarray(reward, dtype=float), gamma)


def garnet(size=100_000, actions=8, branching=10, gamma=0.99, seed=0):
    """Random sparse model with ``size`` states. Successors are drawn with replacement."""
    rng = np.random.default_rng(seed)
    s, a = _pairs(np.full(size, actions))
    successors = rng.integers(size, size=(len(s), branching))
    probs = rng.dirichlet(np.ones(branching), size=len(s))
    return _assemble(s, a, successors, probs, rng.random(len(s)), gamma)


def maze(size=300, walls=0.2, slip=0.2, gamma=0.999, seed=0):
    """Largest open region of a size x size grid with random walls; -1 per step.

    A move veers to either side with probability slip / 2. The absorbing goal is the
    cell nearest the centre, so that no fixed sweep order is accidentally ideal.
    """
    rng = np.random.default_rng(seed)
    free = np.pad(rng.random((size, size)) >= walls, 1).ravel()
    width = size + 2
    cells = np.flatnonzero(free)
    target = cells[:, None] + np.array([-width, 1, width, -1])
    moves = (np.cumsum(free) - 1)[np.where(free[target], target, cells[:, None])]
    n = len(cells)
    graph = sp.csr_matrix((np.ones(4 * n), moves.ravel(), 4 * np.arange(n + 1)), shape=(n, n))
    region = connected_components(graph, directed=False)[1]
    keep = region == np.bincount(region).argmax()
    cells, moves = cells[keep], (np.cumsum(keep) - 1)[moves[keep]]
    goal = np.argmin(abs(cells // width - width // 2) + abs(cells % width - width // 2))
    moves[goal] = goal
    s, a = _pairs(np.full(len(cells), 4))
    successors = moves[s[:, None], (a[:, None] + [0, 1, 3]) % 4]
    return _assemble(
        s, a, successors, [1 - slip, slip / 2, slip / 2], np.where(s == goal, 0, -1), gamma
    )


def inventory(size=120, gamma=0.995, seed=0):
    """Lost sales, lead time two. State: (stock, order in transit); ragged actions.

    Stock + in transit + new order may not exceed ``size``. Demand is truncated Poisson.
    The seed perturbs the lost-sale penalty.
    """
    penalty = np.random.default_rng(seed).uniform(8, 10)
    holding, setup, mean = 0.2, size / 4, size / 8
    stock, transit = _pairs(size + 1 - np.arange(size + 1))
    first = np.searchsorted(stock, np.arange(size + 1))
    s, order = _pairs(size + 1 - stock - transit)
    demand = np.arange(int(poisson.ppf(1 - 1e-6, mean)) + 1)
    probs = poisson.pmf(demand, mean)
    probs /= probs.sum()
    surplus = stock[:, None] - demand
    left = np.maximum(surplus, 0)
    cost = (holding * left + penalty * (left - surplus)) @ probs
    successors = first[left + transit[:, None]][s] + order[:, None]
    return _assemble(s, order, successors, probs, -cost[s] - setup * (order > 0), gamma)


def tandem(size=200, gamma=0.999, seed=0):
    """Two uniformised queues in series, each holding ``size``. Action 1 admits an arrival.

    A full first queue can only reject. The seed perturbs the three rates.
    """
    rates = np.array([0.32, 0.35, 0.33]) * np.random.default_rng(seed).uniform(0.99, 1.01, 3)
    rates /= rates.sum()
    width = size + 1
    s, admit = _pairs(np.where(np.arange(width**2) // width < size, 2, 1))
    q1, q2 = np.divmod(s, width)
    served_1 = np.where((q1 > 0) & (q2 < size), s - width + 1, s)
    successors = np.stack([s + width * admit, served_1, s - (q2 > 0)], axis=1)
    reward = rates[0] * admit - (q1 + 1.5 * q2) / (2 * size)
    return _assemble(s, admit, successors, rates, reward, gamma)


def forest(size=1_000_000, fire=0.01, gamma=0.99, seed=0):
    """Ageing chain: action 0 waits (a fire resets the age), action 1 harvests and resets.

    The timber price follows an S-shaped growth curve with 1% seeded noise.
    """
    age = np.arange(size)
    noise = np.random.default_rng(seed).uniform(0.99, 1.01, size)
    price = 100 * (1 - np.exp(-age / 30)) ** 3 * noise
    s, cut = _pairs(np.full(size, 2))
    older = np.where(cut, 0, np.minimum(s + 1, size - 1))
    successors = np.stack([np.zeros_like(s), older], axis=1)
    return _assemble(s, cut, successors, [fire, 1 - fire], np.where(cut, price[s] - 5, 0), gamma)


def dense(size=1000, actions=50, gamma=0.99, seed=0):
    """Random model in which every transition has positive probability."""
    rng = np.random.default_rng(seed)
    s, a = _pairs(np.full(size, actions))
    probs = rng.dirichlet(np.ones(size), size=len(s))
    successors = np.tile(np.arange(size, dtype=np.int32), (len(s), 1))
    return _assemble(s, a, successors, probs, rng.random(len(s)), gamma)


def savings(size=400, incomes=7, gamma=0.96):
    """A household with persistent income picks its next assets from a grid, for log utility."""
    assets, level = np.linspace(0, 20, size), np.arange(incomes)
    drift = np.exp(-((level - 0.9 * level[:, None] - 0.05 * (incomes - 1)) ** 2))
    drift /= drift.sum(axis=1, keepdims=True)
    cash = (1.03 * assets[:, None] + np.exp(np.linspace(-0.7, 0.7, incomes))).ravel()
    s, kept = _pairs(np.searchsorted(assets, cash))
    successors = kept[:, None] * incomes + level
    return _assemble(s, kept, successors, drift[s % incomes], np.log(cash[s] - assets[kept]), gamma)


def network(size=14, gamma=0.995, seed=0):
    """A ring of machines, uniformised. Each fails sooner beside a failed one. Repair one."""
    rng = np.random.default_rng(seed)
    s, repaired = _pairs(np.full(2**size, size))
    bits = 1 << np.arange(size)
    down = (s[:, None] & bits) > 0
    failing = rng.uniform(0.01, 0.03, size) * (1 + np.roll(down, 1, axis=1))
    rates = np.where(down, 0.3 * (np.arange(size) == repaired[:, None]), failing)
    probs = np.column_stack([rates, 1.2 - rates.sum(axis=1)]) / 1.2
    return _assemble(
        s, repaired, s[:, None] ^ np.append(bits, 0), probs, ~down @ rng.uniform(1, 2, size), gamma
    )


def mountain_car(size=300, gamma=0.999):
    """The classic task on a square grid of positions and velocities, by bilinear interpolation."""
    s, push = _pairs(np.full(size**2, 3))
    x, v = np.linspace(-1.2, 0.6, size)[s // size], np.linspace(-0.07, 0.07, size)[s % size]
    arrived = x >= 0.5
    v = np.clip(v + 0.001 * (push - 1) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
    x = np.clip(x + v, -1.2, 0.6)
    point = np.stack([(x + 1.2) / 1.8, (v * (x > -1.2) + 0.07) / 0.14]) * (size - 1)
    corner = np.minimum(point.astype(int), size - 2)
    dx, dv = np.clip(point - corner, 0, 1)
    successors = np.where(
        arrived[:, None],
        s[:, None],
        (corner[0] * size + corner[1])[:, None] + [0, 1, size, size + 1],
    )
    probs = np.column_stack([(1 - dx) * (1 - dv), (1 - dx) * dv, dx * (1 - dv), dx * dv])
    return _assemble(s, push, successors, probs, np.where(arrived, 0, -1), gamma)


def pricing(size=400, periods=200, prices=12, gamma=0.999):
    """Sell seats within a season, at one of several prices, to Poisson demand. Seasons repeat."""
    s, price = _pairs(np.full((size + 1) * periods, prices))
    seats, period = np.divmod(s, periods)
    fare, demand = np.linspace(50, 300, prices), np.arange(10)
    probs = poisson.pmf(demand, 6 * np.exp(-fare / 150)[:, None])
    probs = (probs / probs.sum(axis=1, keepdims=True))[price]
    sold = np.minimum(demand, seats[:, None])
    successors = np.where(
        period[:, None] == periods - 1,
        size * periods,
        (seats[:, None] - sold) * periods + period[:, None] + 1,
    )
    return _assemble(s, price, successors, probs, fare[price] * (probs * sold).sum(axis=1), gamma)


def reservoir(size=150, inflows=25, releases=15, gamma=0.998):
    """Release water for power that rises with the reservoir's head. Inflow is persistent."""
    s, release = _pairs(np.full(size * inflows, releases))
    level, inflow = np.divmod(s, inflows)
    used, change = np.minimum(2 * release, level), np.arange(-3, 4)
    coming = np.clip(inflow[:, None] + change, 0, inflows - 1)
    successors = np.minimum((level - used)[:, None] + coming, size - 1) * inflows + coming
    probs = np.exp(-(change**2) / 4)
    return _assemble(
        s, release, successors, probs / probs.sum(), np.sqrt(used) * (1 + level / size), gamma
    )


def tiny(size=100, gamma=0.95, seed=0):
    """A small garnet, for measuring call overhead."""
    return garnet(size, actions=4, branching=5, gamma=gamma, seed=seed)


SUITE = {f.__name__: f for f in (garnet, maze, inventory, tandem, forest, dense, tiny)}
FURTHER = {f.__name__: f for f in (savings, network, mountain_car, pricing, reservoir)}
LARGE = {
    "garnet": 300_000,
    "maze": 500,
    "inventory": 180,
    "tandem": 500,
}  # the sizes at which to compare
SEARCHED = {
    "garnet": 60_000,
    "maze": 250,
    "inventory": 110,
    "forest": 300_000,
    "dense": 500,
}  # for searching the peers


def shuffled(m, seed=0):
    """The same model with its states numbered at random."""
    new = np.random.default_rng(seed).permutation(m.n_states)
    rows = np.argsort(new[m.s_idx], kind="stable")
    P = m.P[rows]
    P = sp.csr_matrix((P.data, new[P.indices], P.indptr), shape=P.shape)
    P.sort_indices()
    return replace(m, s_idx=new[m.s_idx][rows], a_idx=m.a_idx[rows], P=P, R=m.R[rows])
