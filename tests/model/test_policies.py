from dataclasses import replace

import numpy as np
import pytest

from tabrl import InputError, Policy, problems
from tabrl.model.policies.as_policy import as_policy

RULE = {0: "right", 1: "left", 2: "right"}


@pytest.fixture
def pairs():
    return problems.short_corridor().pairs


@pytest.mark.parametrize(
    "given",
    [
        RULE,
        {"2": "right", np.int64(1): {"left": 1, "right": 0}, 0: "right", 3: "anything"},
        [0, 1, 0, -1],
        np.array([[1, 0], [0, 1], [1, 0], [np.nan, 0]]),
        RULE.get,
    ],
)
def test_every_form_gives_the_same_policy(pairs, given):
    policy = as_policy(given, pairs)
    assert policy == RULE
    assert (policy.indices.tolist(), policy[3], policy(1)) == ([0, 1, 0, -1], None, "left")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({0: "right"}, "no action for 2"),
        (RULE | {1: "lefft"}, "Did you mean 'left'"),
        (RULE | {9: "left"}, "names 9"),
        (RULE | {"1": "right"}, "twice"),
        (RULE | {1: {"left": 0.5}}, "sum to 0.5"),
        (RULE | {1: {"left": 2, "right": -1}}, "probability -1"),
        ([0, 2, 0, 0], r"policy\[1\] is 2"),
        ([0, 1], "shape"),
        (np.zeros((4, 2)), "sum to 0"),
        (None, "NoneType"),
    ],
)
def test_a_bad_policy_is_explained(pairs, given, message):
    with pytest.raises(InputError, match=message):
        as_policy(given, pairs)


def test_a_partial_policy_is_uniform_elsewhere(pairs):
    policy = as_policy(replace(as_policy({0: "left"}), partial=True), pairs)
    assert policy.probabilities.tolist() == [[0, 1], [0.5, 0.5], [0.5, 0.5], [0, 0]]


def test_acting_follows_the_probabilities(pairs):
    policy, rng = (
        as_policy(RULE | {0: {"left": 0.2, "right": 0.8}}, pairs),
        np.random.default_rng(0),
    )
    assert np.mean([policy.act(0, rng) == "left" for _ in range(2000)]) == pytest.approx(
        0.2, abs=0.04
    )


@pytest.mark.parametrize("suffix", [".csv", ".tabrl"])
def test_a_saved_policy_reads_back(tmp_path, suffix):
    mdp = problems.cliff_walking()
    policy = Policy.uniform(mdp)
    assert as_policy(policy.save(tmp_path / f"policy{suffix}"), mdp.pairs) == policy


@pytest.mark.parametrize("name", ["policy.csv", "policy.xlsx", "policy.tabrl"])
@pytest.mark.parametrize("actions", [(-1, 2), ((0, 1), (1, 0)), ("007", "7")])
def test_a_saved_policy_acts_on_observations(tmp_path, name, actions):
    as_policy({((1, 2, 3, 4), 0): actions[0], ((1, 2, 3, 4), 1): actions[1]}).save(tmp_path / name)
    policy, board = Policy.load(tmp_path / name), np.array([[1, 2], [3, 4]])
    assert policy.act({"turn": np.int64(1), "board": board}) == actions[1]
    assert policy.act((board, 0)) == actions[0]
