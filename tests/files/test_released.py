"""A saved file of each kind, from each released format, opens whole.

Never write these files again.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import tabrl

SAVED = Path(__file__).parent / "saved"
FORMATS = sorted(folder.name for folder in SAVED.iterdir())
KINDS = [
    "model",
    "policy",
    "solution",
    "horizon",
    "evaluation",
    "learned",
    "rollouts",
    "log",
    "estimate",
    "improvement",
    "study",
]


def cells_in(path):
    return re.split("[,\n]", path.read_text("utf-8"))


@pytest.fixture(params=FORMATS)
def load(request):
    return lambda kind: tabrl.load(SAVED / request.param / f"{kind}.tabrl")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_table_that_it_gave_when_saved(load, kind, tmp_path, request):
    saved = load(kind)
    expected = SAVED / request.node.callspec.params["load"] / f"{kind}.csv"
    now = saved.save(tmp_path / "now.csv")
    for new, old in zip(cells_in(now), cells_in(expected), strict=True):
        assert new == old or float(new) == pytest.approx(float(old), rel=1e-9, abs=1e-9)
    again = tabrl.load(saved.save(tmp_path / "again.tabrl"))  # in today's format
    assert repr(again) == repr(saved)
    assert again.to_frame().equals(saved.to_frame())


def test_what_was_saved_is_still_true_of_its_model(load):
    model = load("model")
    assert model.discount == 0.95
    assert model.in_costs
    assert model.states == ("good", "worn", "poor", "broken")
    np.testing.assert_allclose(load("solution").values, tabrl.solve(model).values, rtol=1e-5)
    np.testing.assert_allclose(load("horizon").values, tabrl.solve(model, horizon=3).values)
    np.testing.assert_allclose(
        load("evaluation").values, tabrl.evaluate(model, load("policy")).values, rtol=1e-5
    )
    learned = load("learned")
    assert learned.start_value == pytest.approx(
        tabrl.evaluate(model, learned.policy).start_value, rel=1e-5
    )
    assert load("study").true_value == pytest.approx(load("solution").start_value, rel=1e-5)
