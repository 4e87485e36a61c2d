"""Parts of the solver that need more states than brute force can try, against plain definitions."""

import hard_models
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import tabrl
from tabrl.planning.boundary import system_of
from tabrl.planning.graph.end_components import maximal_end_components, possible_loops
from tabrl.planning.graph.reachability import all_pairs
from tabrl.planning.graph.scc import components_of, digraph_of

seeds = st.integers(0, 2**32)


def local_model(seed, actions, discount, paid):
    """Up to 80 states in a row, with moves to near ones. The first is terminal."""
    rng = np.random.default_rng(seed)
    n = rng.integers(10, 80)
    reach = rng.integers(1, 6)
    moves = rng.integers(-reach, reach + 1, (n, actions, rng.integers(1, 4)))
    successors = np.clip(np.arange(n)[:, None, None] + moves, 0, n - 1)
    chances = rng.dirichlet(np.ones(moves.shape[2]), (n, actions))
    ending = (chances * (successors == 0)).sum(axis=2)
    reward = {"ending": ending, "steps": -1.0 * (rng.random((n, actions)) < 0.3)}[paid]
    return hard_models.model(successors, chances, reward, discount, terminal=[0])


def matrix_of(mdp):
    P = np.zeros((len(mdp.pairs), len(mdp.states)))
    rows = np.repeat(np.arange(len(mdp.pairs)), np.diff(mdp.first_outcome))
    np.add.at(P, (rows, mdp.next_state), mdp.probability)
    return P


@given(seeds)
def test_the_first_cut_at_loops_misses_none(seed):
    system = system_of(local_model(seed, 2, 1.0, "steps"), 1.0)
    possible = possible_loops(system, components_of(digraph_of(system)))
    assert not (maximal_end_components(system, all_pairs(system)).inside & ~possible).any()


@given(seeds)
def test_elimination_in_order_solves_the_equations(seed):
    mdp = local_model(seed, 1, 0.999, "steps")
    live = mdp.pairs.live
    chain = np.zeros((len(live), len(live)))
    chain[live] = matrix_of(mdp)
    reward = np.zeros(len(live))
    reward[live] = mdp.reward
    exact = np.linalg.solve(np.eye(len(live)) - 0.999 * chain, reward)
    method = tabrl.Adaptive(small=0, dense=0, without=("policy-sweeps", "gauss-seidel"))
    assert tabrl.solve(mdp, method).values == pytest.approx(exact, rel=1e-6, abs=1e-10)


@settings(max_examples=100)
@given(seeds, st.sampled_from([tabrl.Adaptive(), tabrl.Adaptive(small=0, dense=0, block=0)]))
def test_the_best_chance_of_ending_is_the_least_fixed_point(seed, method):
    """These models are full of free loops, which are merged and must be left by the right way."""
    mdp = local_model(seed, 2, 1.0, "ending")
    solution = tabrl.solve(mdp, method)
    q = mdp.reward + matrix_of(mdp) @ solution.values
    assert (q <= solution.values[mdp.pairs.state] * (1 + 3e-6)).all()
    earned = tabrl.evaluate(mdp, solution.policy)
    assert earned.values == pytest.approx(solution.values, rel=3e-6, abs=1e-200)
