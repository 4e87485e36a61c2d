"""Runs that a released version stopped go on. Never write their files again."""

from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest

import tabrl

STOPPED = Path(__file__).parent / "stopped" / "format-1"


def origin(rng):
    return (rng.integers(0, 5),)


def wander(state, action, rng):
    return (state[0] + rng.integers(-3, 4) + action,), rng.random(), rng.random() < 0.02


def lake():
    return tabrl.MDP.from_gymnasium("FrozenLake-v1", discount=0.9)


def log():
    rows = np.arange(60)
    columns = {
        "state": rows % 3,
        "action": rows % 2,
        "reward": rows % 5,
        "next_state": rows // 7 % 3,
    }
    return tabrl.Log.from_table(pl.DataFrame(columns | {"terminated": rows % 11 == 0}))


def job(name):
    """Return the arguments with which a file was made, but for ``stop_after=150``."""
    source, method, options = {
        "model": (lake, tabrl.DynaQ(), {"steps": 400, "runs": 2}),
        "environment": (lambda: gymnasium.make("FrozenLake-v1"), tabrl.QLearning(), {"steps": 400}),
        "simulator": (
            lambda: tabrl.Simulator(origin, wander, 2, compiled=False),
            tabrl.QLearning(),
            {"steps": 400},
        ),
        "log": (log, tabrl.QLearning(), {"passes": 5}),
        "model-based": (lake, tabrl.ModelBased(), {"steps": 400}),
    }[name]
    return {"source": source(), "method": method, "discount": 0.9, "seed": 4} | options


@pytest.mark.parametrize("name", ["model", "environment", "simulator", "log"])
def test_a_stopped_run_goes_on_as_if_unbroken_in_a_later_version(name, monkeypatch):
    monkeypatch.setattr(tabrl, "__version__", "99.0")
    resumed = tabrl.learn(**job(name), resume=STOPPED / f"{name}.tabrl")
    whole = tabrl.learn(**job(name))
    np.testing.assert_array_equal(resumed.q, whole.q)
    np.testing.assert_array_equal(resumed.returns, whole.returns)


def test_a_run_of_a_method_that_has_changed_opens_but_does_not_go_on():
    earlier = tabrl.load(STOPPED / "model-based.tabrl")
    assert earlier.steps == 150
    assert earlier.barely_tried is None
    assert earlier.loss == pytest.approx(tabrl.solve(lake()).start_value - earlier.start_value)
    with pytest.raises(tabrl.InputError, match="ModelBased learned in another way"):
        tabrl.learn(**job("model-based"), resume=earlier)
