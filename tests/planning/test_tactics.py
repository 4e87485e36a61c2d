"""The default method on the models that need its tactics, against plain policy iteration."""

import signal
import subprocess
import sys

import hard_models
import numpy as np
import pytest

import tabrl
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
