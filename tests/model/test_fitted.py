"""A model that is fitted to a log keeps the log's horizon, and remembers the log."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, InputError, Log, Policy


def upgrade(state, action):
    if state == "premium":
        return [(1, "premium", 2)]
    return [(1, "premium", -6)] if action == "upgrade" else [(1, "basic", 1)]


TRIAL = MDP.from_function("basic", lambda _: ["wait", "upgrade"], upgrade, discount=1)


def trials(seed, episodes=300):
    """Every trial ends after 12 steps."""
    log = tabrl.collect(TRIAL, "uniform", episodes=episodes, max_episode_steps=12, seed=seed)
    return log.to_frame().drop("terminated").rename({"truncated": "terminated"})


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
def test_the_horizon_is_not_taken_for_a_chance_of_ending(dropped):
    model = MDP.from_log(trials(0).drop(dropped), discount=1)
    assert model.horizon == 12
    best = tabrl.solve(model, horizon=model.horizon)
    assert best.start_value == pytest.approx(-6 + 11 * 2)
    assert best.policy[0]["basic"] == "upgrade"
    assert best.policy[6]["basic"] == "wait"


def test_episodes_that_end_by_themselves_have_no_horizon():
    for problem in tabrl.problems.blackjack(), tabrl.problems.gridworld_4x4():
        logs = (tabrl.collect(problem, "uniform", episodes=n, seed=n) for n in range(2, 400, 9))
        assert {log.horizon for log in logs} == {None}


def test_outcomes_that_depend_on_the_step_are_not_pooled():
    paid_at_the_end = trials(0).with_columns(reward=pl.col("reward") * pl.col("terminated"))
    with pytest.raises(InputError, match="depends on the step"):
        MDP.from_log(paid_at_the_end, discount=1)
    columns = {"state": ["state", "step"], "next_state": None}
    assert tabrl.solve(MDP.from_log(paid_at_the_end, discount=1, columns=columns)).start_value == 2


def test_noise_does_not_pass_for_a_dependence_on_the_step():
    for seed in range(60):
        frame = trials(seed, episodes=10 + 5 * seed)
        windfall = 100.0 * (np.random.default_rng(seed).random(len(frame)) < 0.01)
        assert not Log.from_table(frame.with_columns(reward=windfall)).varies_by_step


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_the_fingerprint_follows_the_steps_and_not_the_file(suffix, tmp_path):
    frame = trials(0, episodes=30).with_columns(pl.col("reward") / 3)
    log = Log.from_table(frame)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0).drop("behavior_prob", "next_state")
    again = Log.from_table(Log.from_table(shuffled).save(tmp_path / f"log{suffix}"))
    assert MDP.from_log(again, discount=1).fitted_to == log.fingerprint
    assert Log.from_table(frame.with_columns(pl.col("reward") + 1)).fingerprint != log.fingerprint


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".tabrl"])
def test_a_saved_policy_remembers_its_log(suffix, tmp_path):
    policy = replace(Policy.uniform(TRIAL), fitted_to="log-0123456789012345")
    again = Policy.load(policy.save(tmp_path / f"policy{suffix}"))
    assert (again.fitted_to, again.notes) == (policy.fitted_to, ())
    assert tabrl.evaluate(TRIAL, again, horizon=2).policy.fitted_to == policy.fitted_to
