"""Lost sales in one library. Prints the least cost per period, and the seconds cold and warm.

Usage: python benchmarks/large_peers.py tabrl|dynaplex|mdpax LEAD PENALTY WIDTH [SETTING ...]

Each stops once its bounds on the cost are WIDTH apart. The cold time is that of a new process
after its imports, so it counts compiling the model. The warm time is that of a second run.
DynaPlex compiles in every run, so its time on the smallest model is taken from that.
"""

import importlib
import os
import sys
import time

import numpy as np
from scipy.stats import poisson
from timing import timed

MEAN = 5.0
IMPORTS = {
    "tabrl": ["tabrl.problems.large", "tabrl.planning.solve", "tabrl.model.build.from_function"],
    "dynaplex": ["dynaplex.exactsolver.facade", "dynaplex.models.lost_sales"],
    "mdpax": ["mdpax.solvers"],
}


def tabrl(lead, penalty, _width):
    """Return what builds the model and solves it. The default tolerance sets the width for all."""
    from tabrl import problems, solve

    def run():
        model = problems.lost_sales(lead=lead, penalty=penalty, mean=MEAN)
        return solve(model, average=True).start_value

    return run


def dynaplex(lead, penalty, width, sweeps):
    """Likewise, for its own model of the problem, which has the same bounds on orders."""
    from dynaplex.exactsolver import ExactSolver
    from dynaplex.modelling import DiscreteDist
    from dynaplex.models.lost_sales import LostSalesMDP

    def run():
        model = LostSalesMDP(penalty, 1.0, lead, DiscreteDist.poisson(MEAN))
        return ExactSolver(model, epsilon=width / 2, m=sweeps).solve().cost

    return run


def mdpax(lead, penalty, width, batch, devices):
    """Relative value iteration over the whole box of states, as its interface asks.

    A new solver would compile again, so each run uses the same one, and its list of states.
    """
    import jax
    import jax.numpy as jnp
    from mdpax.core.problem import Problem
    from mdpax.solvers import RelativeValueIteration

    jax.config.update("jax_num_cpu_devices", devices)
    ratio = penalty / (penalty + 1)
    most = int(poisson.ppf(ratio, MEAN * (lead + 1)))
    largest = int(poisson.ppf(ratio, MEAN))
    shape = (most + 1,) + (largest + 1,) * (lead - 1)
    demand = np.arange(int(poisson.ppf(1 - 1e-8, MEAN)) + 1)
    chance = poisson.pmf(demand, MEAN) / poisson.cdf(demand[-1], MEAN)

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

    solver = RelativeValueIteration(LostSales(), epsilon=width, max_batch_size=batch, verbose=0)

    def run():
        solver._initialize_solver_state_elements()
        found = solver.solve()
        jax.block_until_ready(found.policy)
        return -float(found.info.gain)

    return run


def main(name, lead, penalty, width, *settings):
    os.environ["JAX_PLATFORMS"] = "cpu"
    for module in IMPORTS[name]:
        importlib.import_module(module)
    library = {"tabrl": tabrl, "dynaplex": dynaplex, "mdpax": mdpax}[name]
    began = time.perf_counter()
    run = library(int(lead), float(penalty), float(width), *map(int, settings))
    cost = run()
    cold = time.perf_counter() - began
    warm = timed(run)
    if name == "dynaplex":
        warm -= timed(dynaplex(2, float(penalty), float(width), *map(int, settings)))
    print(cost, cold, warm)


if __name__ == "__main__":
    main(*sys.argv[1:])
