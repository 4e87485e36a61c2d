"""A policy for each step of a horizon is followed step by step."""

import gymnasium
import polars as pl
import pytest

import tabrl
from tabrl import MDP, InputError


def invest(state, action):
    """Growing pays nothing now and more at every later step, so it is right only early on."""
    return [(1, min(state + 1, 9), 0) if action == "grow" else (1, state, state)]


FARM = MDP.from_function(1, lambda _: ["grow", "reap"], invest, discount=1)
BEST = tabrl.solve(FARM, horizon=5)  # grow twice, then reap 3 three times


@pytest.mark.parametrize("form", ["solution", "policy", "list", "frame", ".csv", ".tabrl"])
def test_each_form_is_followed_to_its_horizon(form, tmp_path):
    forms = {
        "solution": BEST,
        "policy": BEST.policy,
        "list": list(map(dict, BEST.policy)),
        "frame": BEST.to_frame(),
    }
    policy = forms[form] if form in forms else BEST.save(tmp_path / f"best{form}")
    score = tabrl.rollout(FARM, policy, episodes=3)
    assert (score.returns.tolist(), score.cut_episodes) == ([9, 9, 9], 0)
    log = tabrl.collect(FARM, policy, episodes=2).to_frame()
    assert log["action"].to_list() == ["grow", "grow", "reap", "reap", "reap"] * 2


def test_a_table_that_gives_each_state_once_is_one_policy():
    rule = pl.DataFrame({"step": range(9), "state": range(1, 10), "action": "reap"})
    assert tabrl.rollout(FARM, rule, episodes=2, max_episode_steps=20).value == 20


def test_an_episode_may_be_shorter_than_the_horizon_but_not_longer():
    score = tabrl.rollout(FARM, BEST, episodes=2, max_episode_steps=3)
    assert (score.value, score.cut_episodes) == (3, 2)
    with pytest.raises(InputError, match="actions for 5 steps"):
        tabrl.rollout(FARM, BEST, max_episode_steps=6)


def test_a_random_policy_logs_the_chances_of_its_own_step():
    policy = [dict.fromkeys(FARM.states, {"grow": p, "reap": 1 - p}) for p in (0.25, 0.9)]  # noqa: RUF024
    log = tabrl.collect(FARM, policy, episodes=3000, seed=0).to_frame()
    grown = (
        log.filter(pl.col("action") == "grow").group_by("behavior_prob").len().sort("behavior_prob")
    )
    assert grown["behavior_prob"].to_list() == [0.25, 0.9]
    assert grown["len"].to_numpy() / 3000 == pytest.approx([0.25, 0.9], abs=0.03)


def test_a_live_environment_earns_the_value_within_its_time_limit():
    lake = gymnasium.make("FrozenLake-v1", max_episode_steps=20)
    best = tabrl.solve(MDP.from_gymnasium(lake, discount=1), horizon=20)
    assert tabrl.rollout(lake, best, episodes=4000, discount=1, seed=0).value == pytest.approx(
        best.start_value, abs=0.02
    )


def test_the_command_line_collects_by_step(shell):
    FARM.save("farm.csv")
    shell.text("solve farm.csv --horizon 5 --out best.csv")
    assert (
        shell.json("collect farm.csv best.csv --start 1 --episodes 2 --out log.csv")["steps"] == 10
    )
    assert pl.read_csv("log.csv")["reward"].sum() == 18
