"""A shop's stock as a simulator, and a rule for ordering."""

import tabrl


def reset(rng):
    return (0,)


def step(state, order, rng):
    """An order costs 32 and comes at once. An item costs 1 a day to hold, and 9 a day to owe."""
    stock = max(state[0] + order - rng.poisson(5.0), -20)
    cost = 32 * (order > 0) + max(stock, 0) + 9 * max(-stock, 0)
    return (stock,), cost, False


shop = tabrl.Simulator(reset, step, 51, in_costs=True)


def reorder(state, s, S):
    """When the stock falls to s, order up to S."""
    return S - state[0] if state[0] <= s else 0
