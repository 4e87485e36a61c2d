import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

import tabrl
from tabrl import MDP, InputError, Log


def read(tmp_path, text):
    path = tmp_path / "log.csv"
    path.write_text(text.replace(" ", "\n"), "utf-8")
    return Log.from_table(path)


@pytest.fixture(scope="module")
def log():
    return tabrl.collect(
        tabrl.problems.gridworld_4x4(), "uniform", episodes=40, max_episode_steps=9, seed=0
    )


def numbers(estimate):
    return [*estimate.interval, *estimate.difference_interval, *estimate.estimators.values()]


@given(st.integers(0, 2**32))
def test_shuffled_rows_give_the_same_estimate(log, seed):
    frame = log.to_frame()
    shuffled = Log.from_table(frame.sample(fraction=1, shuffle=True, seed=seed))
    assert shuffled.to_frame().equals(frame)
    first, second = (tabrl.estimate(each, "uniform", discount=0.9) for each in (log, shuffled))
    assert numbers(second) == pytest.approx(numbers(first))


def test_interleaved_episodes_need_no_step_column(log):
    frame = log.to_frame()
    assert Log.from_table(frame.sort("step", "episode").drop("step")).to_frame().equals(frame)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".tabrl"])
def test_a_saved_log_gives_the_same_estimate(log, tmp_path, suffix):
    again = tabrl.estimate(log.save(tmp_path / f"log{suffix}"), "uniform", discount=1)
    assert numbers(again) == pytest.approx(numbers(tabrl.estimate(log, "uniform", discount=1)))


@pytest.mark.parametrize(
    "missing",
    [["terminated"], ["truncated"], ["terminated", "truncated"], ["episode"], ["episode", "step"]],
    ids=str,
)
def test_cuts_and_episodes_are_recovered_from_the_other_columns(log, missing):
    assert 0 < log.truncated.sum() < log.episodes
    assert Log.from_table(log.to_frame().drop(missing)).to_frame().equals(log.to_frame())


def test_a_done_column_that_includes_the_time_limit_is_told_apart(log):
    frame = log.to_frame().with_columns(done=pl.col("terminated") | pl.col("truncated"))
    assert Log.from_table(frame.drop("terminated", "truncated")).to_frame().equals(log.to_frame())


def test_ids_differ_by_letter_case_but_not_by_the_width_of_digits(tmp_path):
    assert read(tmp_path, "episode,s,a,r,done a1,s,x,0,0 a１,s,x,0,1 A1,s,x,0,1").episodes == 2


@pytest.mark.parametrize("clock", ["step", "idle"])
def test_ids_in_two_cases_do_not_quietly_split_an_episode(tmp_path, clock):
    rows = "c1,0,s,x,1,0 C1,1,s,x,2,0 c1,2,s,x,4,1 d,0,s,x,8,1"
    with pytest.raises(InputError, match=r"lines 3, 4: 'episode' has ids.*spellings='merge'"):
        read(tmp_path, f"episode,{clock},s,a,r,terminated {rows}")
    log = Log.from_table(tmp_path / "log.csv", spellings="merge")
    assert (log.episodes, log.reward.tolist()) == (2, [1, 2, 4, 8])
    assert log.terminated.tolist() == [False, False, True, True]


def test_ids_in_two_cases_that_share_a_step_are_two_episodes(tmp_path):
    rows = "a,0,s,x,1,s,0 a,1,s,x,2,s,0 A,0,s,x,4,s,0 A,1,s,x,8,s,1"
    assert read(tmp_path, f"episode,step,s,a,r,sp,terminated {rows}").episodes == 2


def test_a_blank_next_state_is_an_ending(tmp_path):
    assert read(tmp_path, "s,a,r,sp a,x,0,b b,x,1,").terminated.tolist() == [False, True]


def test_the_fitted_model_says_where_the_log_runs_out(tmp_path):
    with pytest.warns(UserWarning, match="never acts in: 'b'"):
        MDP.from_log(read(tmp_path, "episode,s,a,r,sp,terminated 1,a,x,1,b,false"), discount=0.9)


def test_a_time_limit_in_a_new_state_is_no_ending(tmp_path):
    rows = "1,a,x,0,end 2,a,x,0,a 2,a,x,0,a 3,a,x,0,a 3,a,x,0,new 4,a,x,0,a 4,a,x,0,end"
    frame = read(tmp_path, f"episode,s,a,r,sp {rows}").to_frame()
    assert frame.filter("truncated")["episode"].to_list() == [1, 2]


def test_without_next_states_a_time_limit_moves_one_step_earlier_for_all(log):
    frame, shorter = log.to_frame(), Log.from_table(log.to_frame().drop("next_state"))
    columns = ["episode", "state", "action", "terminated"]
    assert (
        shorter.to_frame().select(columns).equals(frame.filter(pl.col("step") < 8).select(columns))
    )
    assert "left out" in shorter.notes[0]


def test_endings_that_pile_up_at_the_last_step_are_a_horizon(log):
    frame = log.to_frame().select("episode", "state", "action", "reward")
    bare = Log.from_table(frame, endings="terminated")
    assert bare.terminated.sum() == log.episodes
    assert "over 9 steps" in str(tabrl.estimate(bare, "uniform", discount=1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episode,s,a,r,behavior_prob 1,a,x,0,0.5 2,a,y,0,0", "line 3.*above 0"),
        ("episode,s,a,r,behavior_prob 1,a,x,0,1.5 2,a,y,0,0.5", "line 2.*at most 1"),
        ("episode,s,a,r,behavior_prob 1,a,x,0,1 2,a,y,0,1", "always 1.*'a'"),
        ("episode,step,s,a,r 1,0,a,x,0 2,0,a,x,0 1,0,b,x,0", "lines 2, 4.*same step twice"),
        ("episode,s,a,r,sp 1,a,x,0,b 1,c,x,0,d", "lines 2, 3.*moves to 'b'"),
        ("episode,s,a,r,terminated 1,a,x,0,true 1,a,x,0,true", "line 2.*goes on"),
        ("s,a,r a,x,0 b,x,1", "what followed"),
        ("s,a,r,sp,terminated a,x,0,,false b,x,1,a,false", "line 2.*next_state is empty"),
        ("episode,s,a 1,a,x", "reward or cost"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_the_fitted_model_is_that_of_batch_td(tmp_path):
    rows = ["0,A,go,0", "0,B,go,0", "1,B,go,0", *(f"{e},B,go,1" for e in range(2, 8))]
    model = MDP.from_log(read(tmp_path, " ".join(["episode,s,a,r", *rows])), discount=1)
    assert tabrl.solve(model).values == pytest.approx([0.75, 0.75])
    assert model.start == pytest.approx([1 / 8, 7 / 8])
    assert model.reward_std.max() == pytest.approx(np.sqrt(3 / 16))


def test_the_fitted_model_keeps_costs_and_only_logged_actions(tmp_path):
    model = MDP.from_log(read(tmp_path, "s,a,cost,sp a,x,1,b a,y,5,end b,x,2,end"), discount=1)
    solution = tabrl.solve(model)
    assert solution.values == pytest.approx([3, 2, 0])
    assert len(model.pairs) == 3
