"""Numeric states are put into bins, which a policy keeps."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

import tabrl
from tabrl import MDP, InputError, Log, Policy
from tabrl._core.bins import bin_label
from tabrl._core.labels import Labels, text_of


def patients(seed, rows=5000):
    """Treatment helps above a level of 0.5, and harms below it. The best policy earns 0.125."""
    rng = np.random.default_rng(seed)
    level = rng.random(rows)
    treated = rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "state": level,
            "ward": rng.choice(["north", "south"], rows),
            "action": np.where(treated, "treat", "wait"),
            "reward": treated * (level - 0.5) + rng.normal(0, 0.1, rows),
            "terminated": True,
        }
    )


def test_measurements_are_asked_about(shell):
    with pytest.raises(InputError, match=r"5,000 different states.*bins=10.*bins=0"):
        Log.from_table(patients(0))
    assert len(Log.from_table(patients(0), bins=0).states) == 5000
    patients(0).write_csv("log.csv", separator=";", decimal_comma=True)
    assert "--bins 10" in shell.error("improve log.csv --discount 1")
    found = shell.json("improve log.csv --discount 1 --bins -1,0.5")
    assert found["policy"] == {"[-1, 0.5)": {"wait": 1}, "[0.5, inf)": {"treat": 1}}


def test_a_number_of_bins_shares_the_rows_out():
    log = Log.from_table(patients(0), bins=8)
    assert log.pairs.total(log.visits) == pytest.approx([625] * 8, rel=0.02)
    skewed = patients(0).with_columns((pl.col("state") - 0.7).clip(0))
    log = Log.from_table(skewed, bins=5)
    assert log.pairs.total(log.visits)[0] == (skewed["state"] == 0).sum()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".tabrl"])
@pytest.mark.parametrize("parts", [["state"], ["state", "ward"], ["ward", "state"]])
def test_a_policy_acts_on_raw_values_even_from_a_file(parts, suffix, tmp_path):
    columns = {"state": parts}
    safer = tabrl.improve(patients(0), discount=1, bins=4, columns=columns)
    path = safer.save(tmp_path / f"policy{suffix}")
    for policy in safer.policy, Policy.load(path):
        for level, action in (-3, "wait"), (0.2, "wait"), (np.float32(0.9), "treat"), (70, "treat"):
            raw = tuple({"state": level, "ward": "north"}[part] for part in parts)
            assert policy.act(raw if len(raw) > 1 else raw[0]) == action
    found = tabrl.estimate(patients(1), path, discount=1, columns=columns, confidence=0.999)
    assert found.interval[0] < 0.125 < found.interval[1]
    with pytest.raises(InputError, match="fitted to this same log"):
        tabrl.estimate(patients(0), path, discount=1, columns=columns)


def test_models_learners_and_saved_logs_keep_the_bins(tmp_path):
    log = Log.from_table(patients(0), bins={"state": [0.5]})
    for result in tabrl.solve(MDP.from_log(log, discount=1)), tabrl.learn(log, discount=1):
        assert (result.policy[0.49], result.policy[0.5]) == ("wait", "treat")
    saved = Log.from_table(patients(1), bins=result.policy.bins).save(tmp_path / "log.csv")
    assert tabrl.estimate(saved, result.policy, discount=1).verdict == "better"


def test_a_function_of_raw_values_is_told_that_it_gets_bins():
    frame = pl.DataFrame({"s": np.linspace(-1, 1, 40), "a": [0, 1] * 20, "r": 1})
    with pytest.raises(TypeError, match="asked about each bin"):
        tabrl.estimate(frame, lambda x: int(x > 0), discount=1, one_step=True, bins=[0])


def test_a_policy_with_other_bins_is_refused():
    policy = tabrl.improve(patients(0), discount=1, bins=[0.25, 0.5, 0.75]).policy
    for bins in 4, [0.25, 0.6, 0.75]:
        with pytest.raises(InputError, match=r"bins=policy\.bins"):
            tabrl.estimate(Log.from_table(patients(1), bins=bins), policy, discount=1)


def test_a_binned_policy_is_evaluated_on_a_model_of_raw_states():
    policy = tabrl.improve(patients(0), discount=1, bins=[0.5]).policy
    mdp = MDP.from_function(
        dict.fromkeys([0.1, 0.3, 0.7, 0.9], 0.25),
        lambda _: ["treat", "wait"],
        lambda level, action: [(1, level, (action == "treat") * (level - 0.5), True)],
        discount=1,
    )
    assert tabrl.evaluate(mdp, policy).start_value == pytest.approx(0.15)


def test_vectors_and_next_states_share_the_bins():
    path = np.random.default_rng(0).normal(size=(201, 2))
    arrays = {
        "observations": path[:-1],
        "next_observations": path[1:],
        "a": [0] * 200,
        "r": [1] * 200,
    }
    log = Log.from_table(arrays, bins=[0])
    assert len(log.states) == 4
    assert log.next_state.tolist() == [log.states.index(point) for point in path[1:]]


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.sets(NUMBERS, max_size=5), NUMBERS, st.booleans())
def test_every_number_finds_its_bin(edges, number, as_text):
    ends = [-np.inf, *sorted(edges), np.inf]
    labels = [("a b", bin_label(low, high), 7) for low, high in pairwise(ends)]
    position = Labels(map(text_of, labels) if as_text else labels).index(("a b", number, 7))
    assert ends[position] <= number < ends[position + 1]
