"""The default method on the models that need its tactics, against plain policy iteration."""

import signal
import subprocess
import sys

import hard_models
import numpy as np
import pytest
import scipy.sparse as sp

import tabrl
from tabrl.planning.linear.absorbing import AbsorbingChain, dense_matrix
from tabrl.planning.linear.censoring import Reduction
from tabrl.planning.linear.gth import solve_dense
from tabrl.planning.tactics import Tactic


def headline(result):
    return result.values if result.gain is None else result.gain


@pytest.mark.parametrize("name", hard_models.FAMILIES)
def test_no_tactic_changes_an_answer(name):
    make, criterion = hard_models.FAMILIES[name]
    mdp = make(1000)
    reference = tabrl.solve(mdp, "policy-iteration", tol=1e-9, **criterion)
    first = tabrl.solve(mdp, tabrl.Adaptive(small=0, dense=16, block=200), **criterion)
    for tactic in (None, *first.tactics):
        method = tabrl.Adaptive(small=0, dense=16, block=200, without=tactic or ())
        found = tabrl.solve(mdp, method, **criterion)
        assert tactic not in found.tactics
        assert (
            np.abs(headline(found) - headline(reference))
            <= found.error_bounds + reference.error_bounds
        ).all()
        assert (found.error_bounds <= 1e-6 * np.abs(headline(reference))).all()


def test_a_model_without_cycles_takes_one_pass():
    s = np.arange(50_000)
    successors = np.minimum(s[:, None, None] + np.array([[1, 2], [1, 3]]), s[-1])
    solution = tabrl.solve(hard_models.model(successors, 0.5, -1.0, terminal=[s[-1]]))
    assert (solution.iterations, solution.tactics) == (1, (Tactic.TOPOLOGICAL_ORDER,))
    assert solution.values[-4:-1] == pytest.approx([-1.75, -1.5, -1])


@pytest.mark.parametrize("seed", range(6))
def test_a_plateau_is_proven_round_its_exact_value(seed):
    """Beyond a bridge that one crossing in four survives, every state is worth a quarter."""
    rng = np.random.default_rng(seed)
    slip = rng.choice([0.01, 0.06, 0.15])
    around = hard_models.neighbours(int(rng.integers(2500, 5000)))
    n = len(around)
    successors = np.vstack([around, np.full((2, 4), n)])[:, None].repeat(4, 1)
    chances = np.tile(slip + (1 - 4 * slip) * np.eye(4), (n + 2, 1, 1))
    bridge = int(rng.integers(n))
    successors[bridge] = n, n + 1, n + 1, n + 1
    chances[bridge] = 0.25
    reward = (chances * (successors == n)).sum(axis=2)
    solution = tabrl.solve(hard_models.model(successors, chances, reward, terminal=[n, n + 1]))
    assert (np.abs(solution.values - 0.25) <= solution.error_bounds)[:n].all()
    assert (solution.error_bounds <= 0.25e-6).all()


@pytest.mark.parametrize("seed", range(10))
def test_bypassing_corridors_keeps_every_value(seed):
    """A ring with a few jumps, numbered at random, against a dense solve."""
    rng = np.random.default_rng(seed)
    n = 60
    ring = rng.permutation(n)
    P = np.zeros((n, n))
    P[ring, np.roll(ring, 1)] = rng.random(n)
    P[ring, np.roll(ring, -1)] = rng.random(n)
    P[rng.integers(n, size=seed), rng.integers(n, size=seed)] += 1
    np.fill_diagonal(P, 0)
    leak = rng.random(n) * (np.arange(n) % 7 == 0)
    reward = rng.normal(size=n)
    exact = np.linalg.solve(np.diag(leak + P.sum(axis=1)) - P, reward)
    rows = sp.csr_array(P)
    first, to = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32)
    reduction = Reduction(AbsorbingChain(first, to, rows.data, leak, reward), exact)
    assert reduction.remove_corridors()
    rest = reduction.block
    assert rest.size < n / 2 + 2 * seed
    matrix = dense_matrix(rest, rest.reward[:, None])
    solve_dense(matrix)
    reduction.values = matrix[:, -1].copy()
    assert reduction.expanded() == pytest.approx(exact, rel=1e-9, abs=1e-9)


def test_an_unknown_tactic_is_refused():
    with pytest.raises(tabrl.InputError, match="Did you mean 'multigrid'"):
        tabrl.Adaptive(without="multigird")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("method", ["policy-iteration", "linear-program", "value-iteration"])
def test_ctrl_c_stops_a_long_solve(method):
    """Each of these would take far longer than the wait for the process."""
    code = f"""if True:
        import sys, threading
        sys.path = {sys.path}
        import hard_models, tabrl
        tabrl.solve(hard_models.ring(50, 0.9), {method!r})
        mdp = hard_models.clusters(60_000, link=1e-3).with_discount(1 - 1e-9)
        threading.Timer(0.5, print, ["solving"], {{"flush": True}}).start()
        while True:
            tabrl.solve(mdp, {method!r})
    """
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline() == b"solving\n"
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
