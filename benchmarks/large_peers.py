"""Lost sales in DynaPlex and in mdpax. Prints the least cost per period, and the seconds taken.

Usage: python benchmarks/large_peers.py dynaplex|mdpax LEAD
"""

import importlib
import sys
import time

import numpy as np
from scipy.stats import poisson


def dynaplex(lead, penalty=4.0, mean=5.0):
    """Its own model of the problem, which has the same bounds on orders."""
    from dynaplex.exactsolver import ExactSolver
    from dynaplex.modelling import DiscreteDist
    from dynaplex.models.lost_sales import LostSalesMDP

    model = LostSalesMDP(penalty, 1.0, lead, DiscreteDist.poisson(mean))
    return ExactSolver(model, epsilon=5e-6).solve().cost


def mdpax(lead, penalty=4.0, mean=5.0):
    """Relative value iteration over the whole box of states, as its interface asks."""
    import jax.numpy as jnp
    from mdpax.core.problem import Problem
    from mdpax.solvers import RelativeValueIteration

    ratio = penalty / (penalty + 1)
    most = int(poisson.ppf(ratio, mean * (lead + 1)))
    largest = int(poisson.ppf(ratio, mean))
    shape = (most + 1,) + (largest + 1,) * (lead - 1)
    demand = np.arange(int(poisson.ppf(1 - 1e-8, mean)) + 1)
    chance = poisson.pmf(demand, mean) / poisson.cdf(demand[-1], mean)

    class LostSales(Problem):
        name = "lost_sales"

        def _construct_state_space(self):
            return jnp.indices(shape).reshape(lead, -1).T

        def state_to_index(self, state):
            return jnp.ravel_multi_index(tuple(state), shape, mode="clip")

        def _construct_action_space(self):
            return jnp.arange(largest + 1)

        def _construct_random_event_space(self):
            return jnp.asarray(demand)

        def random_event_probability(self, state, action, event):
            return jnp.asarray(chance)[event[0]]

        def transition(self, state, action, event):
            surplus = state[0] - event[0]
            left = jnp.maximum(surplus, 0)
            next_state = jnp.concatenate([state[1:], action]).at[0].add(left)
            return next_state, -(left + penalty * (left - surplus))

    solver = RelativeValueIteration(LostSales(), epsilon=1e-5, verbose=0)
    return -float(solver.solve().info.gain)


if __name__ == "__main__":
    name, lead = sys.argv[1:]
    importlib.import_module(name)
    began = time.perf_counter()
    cost = {"dynaplex": dynaplex, "mdpax": mdpax}[name](int(lead))
    print(cost, time.perf_counter() - began)
