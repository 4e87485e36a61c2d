"""Lost sales and savings, each solved by a Numba program that uses the model's own structure."""

import numba
import numpy as np
from scipy.stats import norm, poisson


def _demand(lead, penalty, mean):
    """Morton's two bounds, and by stock: P(demand =), P(demand ≥) and the expected cost."""
    ratio = penalty / (penalty + 1)
    most, largest = int(poisson.ppf(ratio, mean * (lead + 1))), int(poisson.ppf(ratio, mean))
    d = np.arange(200)
    exactly, at_least = poisson.pmf(d, mean), poisson.sf(d - 1, mean)
    cost = np.array(
        [exactly @ (np.maximum(x - d, 0) + penalty * np.maximum(d - x, 0)) for x in range(most + 1)]
    )
    return most, largest, exactly, at_least, cost


@numba.njit
def _lost_sales_sweep(old, new, ordered, most, largest, exactly, at_least, cost):
    low, high, q, stride = np.inf, -np.inf, np.empty(largest + 1), len(ordered)
    for pipeline in range(stride):
        for stock in range(most - ordered[pipeline] + 1):
            choices = min(largest, most - ordered[pipeline] - stock) + 1
            q[:] = 0
            for left in range(stock + 1):
                chance, first = (
                    exactly[stock - left] if left else at_least[stock],
                    pipeline * (largest + 1) + left * stride,
                )
                for order in range(choices):
                    q[order] += chance * old[first + order]
            s = stock * stride + pipeline
            new[s] = cost[stock] + q[:choices].min()
            low, high = min(low, new[s] - old[s]), max(high, new[s] - old[s])
    return low, high


def lost_sales(lead=4, penalty=4.0, mean=5.0):
    """Return the least cost per period, by relative value iteration."""
    most, largest, *tables = _demand(lead, penalty, mean)
    ordered = sum(np.ix_(*[np.arange(largest + 1)] * (lead - 1))).ravel()
    old, new = np.zeros((2, (most + largest + 2) * len(ordered)))
    while True:
        low, high = _lost_sales_sweep(old, new, ordered, most, largest, *tables)
        old, new = new, old
        if high - low < 2e-6 * high:
            return (low + high) / 2


def _income(assets, incomes, persistence):
    """Return the asset grid, Tauchen's chain of incomes, and the cash in each state."""
    grid, spread = np.linspace(0.01, 5, assets), 0.1 / np.sqrt(1 - persistence**2)
    z = np.linspace(-3 * spread, 3 * spread, incomes)
    edges = np.concatenate([[-np.inf], (z[1:] + z[:-1]) / 2, [np.inf]])
    return (
        grid,
        np.diff(norm.cdf((edges - persistence * z[:, None]) / 0.1)),
        1.01 * grid[:, None] + np.exp(z),
    )


@numba.njit
def _savings_greedy(ahead, grid, cash, affordable, choice, reward):
    for y in range(cash.shape[1]):
        for w in range(cash.shape[0]):
            best = -np.inf
            for kept in range(affordable[w, y]):
                q = ahead[y, kept] - 1 / (cash[w, y] - grid[kept])
                if q > best:
                    best, choice[w, y] = q, kept
            reward[w, y] = -1 / (cash[w, y] - grid[choice[w, y]])


def savings(assets=1000, incomes=100, discount=0.98, persistence=0.9):
    """Return the (assets, incomes) optimal values, by modified policy iteration."""
    grid, chain, cash = _income(assets, incomes, persistence)
    affordable, y = np.searchsorted(grid, cash), np.arange(incomes)
    values, reward, choice = (
        np.zeros(cash.shape),
        np.zeros(cash.shape),
        np.zeros(cash.shape, np.int64),
    )
    while True:
        ahead = discount * chain @ values.T
        _savings_greedy(ahead, grid, cash, affordable, choice, reward)
        change = reward + ahead[y, choice] - values
        values += change
        if np.ptp(change) * discount / (1 - discount) < 1e-5:
            return values + discount / (1 - discount) * (change.max() + change.min()) / 2
        for _ in range(40):
            values = reward + (discount * chain @ values.T)[y, choice]
