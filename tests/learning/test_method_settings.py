"""Each setting of each method is held to the range that its annotation declares."""

import pytest

import tabrl
from tabrl import InputError
from tabrl.learning.methods import METHODS

# These are checked against a source's states and actions, once it is known.
SHAPED = {"initial", "theta", "features", "critic_features"}


@pytest.mark.parametrize("method", METHODS.values())
@pytest.mark.parametrize("value", [-1, "many", float("nan")])
def test_no_setting_goes_unchecked(method, value):
    for name in set(method().setting_names()) - SHAPED:
        with pytest.raises(InputError, match=f"^{name} must be"):
            method(**{name: value})


@pytest.mark.parametrize(
    ("method", "name", "allowed", "refused"),
    [
        (tabrl.QLearning, "alpha", 1, 1.1),
        (tabrl.QLearning, "alpha", tabrl.Linear(1, 0), tabrl.Linear(0, 1)),
        (tabrl.QLearning, "epsilon", tabrl.Linear(0, 1), tabrl.Linear(0, 2)),
        (tabrl.QLearning, "temperature", 100, 0),
        (tabrl.Reinforce, "alpha", 100, 0),
        (tabrl.NStepTD, "n", 1, None),
        (tabrl.MonteCarloControl, "batch", None, 0),
        (tabrl.DynaQ, "planning", 0, 10**7),
        (tabrl.TDLambda, "trace", "true-online", "dutch"),
        (tabrl.QLambda, "trace", "replacing", "true-online"),
    ],
)
def test_the_edges_of_the_ranges(method, name, allowed, refused):
    assert getattr(method(**{name: allowed}), name) == allowed
    with pytest.raises(InputError, match=f"^{name}"):
        method(**{name: refused})
