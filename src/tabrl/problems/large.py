"""Two standard models whose transitions soon become too many to store."""

import math
from collections.abc import Iterator

import numpy as np

from tabrl._core.validation import check_count, check_number
from tabrl.model.mdp import MDP

# Past this lead time, lost sales has 150 million transitions or more at the usual settings.
LONGEST_STORED_LEAD = 5
INCOME_SHOCK = 0.1  # the standard deviation of each period's change in log income
INCOME_RANGE = 3  # long-run standard deviations on each side
INTEREST = 0.01
ASSET_RANGE = 0.01, 5.0


def lost_sales(
    *, lead: int = 2, penalty: float = 4.0, mean: float = 5.0, discount: float = 1.0
) -> MDP:
    """Zipkin's (2008) inventory. The state is the stock, then the orders that are on their way.

    Demand is Poisson. A unit left over costs 1, and a sale lost costs the penalty. Orders are
    capped by Morton's (1969) bounds, which no best policy exceeds. Solve it with ``average=True``.

    Args:
        lead: The periods that an order takes to arrive. From 6 on, outcomes are not stored.
        penalty: The cost of a lost sale.
        mean: The mean demand in a period.
        discount: From 0 to 1.

    Returns:
        The model, in costs.

    Raises:
        InputError: If a setting is out of range, or the model cannot fit in memory.
    """
    from scipy.stats import poisson

    lead = check_count("lead", lead, low=2, high=20)
    penalty = check_number("penalty", penalty, 0, 1e6, above=True)
    mean = check_number("mean", mean, 0, 1e3, above=True)
    critical_ratio = penalty / (penalty + 1)
    most_in_all = int(poisson.ppf(critical_ratio, mean * (lead + 1)))
    largest_order = int(poisson.ppf(critical_ratio, mean))

    stocks = np.arange(most_in_all + 1)
    exactly = poisson.pmf(stocks, mean)
    at_least = poisson.sf(stocks - 1, mean)
    sales = np.cumsum(at_least) - 1
    cost = (stocks - sales) + penalty * (mean - sales)

    def actions(state: tuple[int, ...]) -> range:
        return range(min(largest_order, most_in_all - sum(state)) + 1)

    def outcomes(state: tuple[int, ...], order: int) -> Iterator[tuple[float, object, float]]:
        stock = state[0]
        later = state[2:] + (order,)  # noqa: RUF005, since Numba cannot unpack into a tuple
        for sold in range(stock + 1):
            p = exactly[sold] if sold < stock else at_least[stock]
            yield p, (stock - sold + state[1],) + later, cost[stock]  # noqa: RUF005

    return MDP.from_function(
        (0,) * lead,
        actions,
        outcomes,
        discount=discount,
        in_costs=True,
        compiled=lead > 3,  # a smaller model takes less time to build than to compile
        store=lead <= LONGEST_STORED_LEAD,
    )


def savings(
    *, assets: int = 100, incomes: int = 10, persistence: float = 0.9, discount: float = 0.98
) -> MDP:
    """A household chooses its next assets. The state is the positions of its assets and income.

    Consuming ``c`` pays ``−1/c``, assets earn 1%, and log income follows Tauchen's (1986) chain.
    Pairs that keep the same assets at the same income share their outcomes.

    Args:
        assets: The points of the grid of assets, from 0.01 to 5.
        incomes: The levels of income.
        persistence: The autocorrelation of log income.
        discount: From 0 to 1.

    Returns:
        The model, which starts with the least of both.

    Raises:
        InputError: If a setting is out of range, or the model cannot fit in memory.
    """
    from scipy.special import ndtr

    assets = check_count("assets", assets, low=2, high=100_000)
    incomes = check_count("incomes", incomes, low=2, high=1000)
    persistence = check_number("persistence", persistence, 0, 0.99)
    spread = INCOME_RANGE * INCOME_SHOCK / math.sqrt(1 - persistence**2)
    log_income = np.linspace(-spread, spread, incomes)
    edges = np.concatenate([[-np.inf], (log_income[1:] + log_income[:-1]) / 2, [np.inf]])
    chain = np.diff(ndtr((edges - persistence * log_income[:, None]) / INCOME_SHOCK))
    grid = np.linspace(*ASSET_RANGE, assets)
    cash = (1 + INTEREST) * grid[:, None] + np.exp(log_income)
    affordable = np.searchsorted(grid, cash)

    def actions(state: tuple[int, int]) -> range:
        return range(affordable[state])

    def after(state: tuple[int, int], kept: int) -> tuple[tuple[int, int], float]:
        consumption = cash[state] - grid[kept]
        return (kept, state[1]), -1 / consumption

    def outcomes(post: tuple[int, int]) -> Iterator[tuple[float, tuple[int, int], float]]:
        kept, income = post
        for next_income in range(incomes):
            yield chain[income, next_income], (kept, next_income), 0.0

    is_large = affordable.sum() > 1_000_000  # pairs, which take as long to build as to compile
    return MDP.from_function(
        (0, 0), actions, outcomes, after=after, discount=discount, compiled=bool(is_large)
    )
