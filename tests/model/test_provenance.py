"""What a model remembers of how it was given."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest

import tabrl
from tabrl import MDP, InputError
from tabrl.io.archive.migrations import migrated

TRAP = pl.DataFrame(
    [
        ("home", "road", "goal", 1.0, 5.0),
        ("home", "cliff", "lost", 1.0, 1.0),
        ("lost", "stay", "lost", 1.0, 0.0),
        ("goal", "stay", "goal", 1.0, 0.0),
    ],
    ["state", "action", "next_state", "probability", "cost"],
    orient="row",
)


def test_a_start_is_given_or_the_default():
    mdp = MDP.from_table(TRAP, discount=1)
    assert not mdp.start_given
    assert not mdp.with_discount(0.5).start_given
    assert mdp.with_start("home").start_given
    assert not mdp.with_start("home").with_start(None).start_given
    assert MDP.from_table(TRAP, discount=1, start="home").with_discount(0.5).start_given
    assert MDP.from_gymnasium("FrozenLake-v1", discount=1).start_given


def test_where_a_file_does_not_say_the_start_itself_tells():
    saved = tabrl.load(Path(__file__).parents[1] / "files/saved/format-1/model.tabrl")
    assert saved.start_given == (np.ptp(saved.start) > 0)
    for start, is_given in ("worn", True), (None, False):
        fields = {"pairs": saved.pairs, "start": saved.with_start(start).start}
        assert migrated("MDP", fields, version=1)["start_given"] is is_given


def test_an_ending_that_was_not_declared_beside_others_is_remembered():
    marked = TRAP.with_columns(terminated=pl.col("action") == "road")
    for mdp in (
        MDP.from_table(TRAP, discount=1, terminal="goal"),
        MDP.from_table(marked, discount=1),
    ):
        assert [mdp.states[s] for s in mdp.with_start("home").absorbing] == ["lost"]
    assert MDP.from_table(TRAP, discount=1).absorbing is None
    assert MDP.from_table(TRAP, discount=1, terminal=["goal", "lost"]).absorbing is None
    assert MDP.from_gymnasium("FrozenLake-v1", discount=1, terminal=15).absorbing is None


def test_the_shortest_time_limit_is_remembered():
    lake = gymnasium.make("FrozenLake8x8-v1")
    assert MDP.from_gymnasium(lake, discount=1).with_discount(0.9).time_limit == 200
    assert MDP.from_gymnasium(gymnasium.wrappers.TimeLimit(lake, 30), discount=1).time_limit == 30
    assert MDP.from_gymnasium(gymnasium.wrappers.TimeLimit(lake, 300), discount=1).time_limit == 200
    assert MDP.from_gymnasium("CliffWalking-v1", discount=1).time_limit is None


def test_how_a_model_was_given_is_told_but_does_not_stop_a_run_from_resuming():
    lake = MDP.from_gymnasium("FrozenLake-v1", discount=0.9)
    part = tabrl.learn(replace(lake, time_limit=None), tabrl.QLearning(), steps=200, stop_after=50)
    whole = tabrl.learn(
        replace(lake, notes=("Read with care.",)), tabrl.QLearning(), steps=200, resume=part
    )
    assert "Read with care." in whole.notes


def test_all_of_it_is_saved_and_notes_are_printed(tmp_path):
    mdp = replace(
        MDP.from_table(TRAP, discount=1, terminal="goal"), time_limit=7, notes=("Read with care.",)
    )
    back = tabrl.load(mdp.save(tmp_path / "model.tabrl"))
    assert (back.start_given, back.absorbing.tolist(), back.time_limit) == (False, [1], 7)
    assert "Read with care." in repr(back)


@pytest.mark.parametrize(
    "damage",
    [
        {"start_given": 1},
        {"absorbing": np.array([9], np.uint32)},
        {"absorbing": np.array([0], np.uint32)},
        {"time_limit": 0},
        {"notes": (1,)},
    ],
)
def test_damage_to_it_is_found(tmp_path, damage):
    path = replace(MDP.from_table(TRAP, discount=1), **damage).save(tmp_path / "model.tabrl")
    with pytest.raises(InputError, match="damaged"):
        tabrl.load(path)
