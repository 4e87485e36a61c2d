"""Where a table settles a reading it is taken. Where two differ, both are named."""

import re

import log_cases as cases
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st

import tabrl
from tabrl import MDP, InputError, Log

CHURN = cases.churn_panel(customers=600)
BARE = ["state", "action", "reward"]
CALENDARS = {
    "Monat": pl.col("month"),
    "yyyymm": 202400 + pl.col("month") // 12 * 100 + pl.col("month") % 12 + 1,
    "billing_cycle": pl.format("C{}", "month"),
    "fecha": pl.date(2024, 1, 31).dt.offset_by(pl.format("{}mo", "month")),
    "Periode": pl.date(2024, 1, 1).dt.offset_by(pl.format("{}mo", "month")).dt.strftime("%m.%Y"),
    "期間": pl.date(2024, 1, 1).dt.offset_by(pl.format("{}mo", "month")).dt.strftime("%b %Y"),
}


@pytest.fixture(scope="module")
def panel():
    return CHURN.draw(0)


def same(first, second):
    return first.to_frame().equals(second.to_frame())


def asked(source, *readings, **options):
    """Check that reading a table is refused, with these options in the message."""
    with pytest.raises(InputError) as refusal:
        Log.from_table(source, **options)
    for reading in readings:
        assert reading in str(refusal.value)


@pytest.mark.parametrize("order", ["newest first", "shuffled"])
@pytest.mark.parametrize("flags", [[], ["terminated"]])
@pytest.mark.parametrize("header", CALENDARS)
def test_a_time_column_is_found_by_its_contents(panel, header, flags, order):
    frame = panel.sort("month", descending=True)
    if order == "shuffled":
        frame = panel.sample(fraction=1, shuffle=True, seed=0)
    frame = frame.select("episode", *BARE, *flags, **{header: CALENDARS[header]}).with_row_index()
    asked(frame, f"columns={{'step': {header!r}}}", "columns={'step': None}")
    log = Log.from_table(frame, columns={"step": header}, endings=None if flags else "calendar")
    truth = CHURN.value(CHURN.targets["optimal"]) - CHURN.logged_value
    low, high = tabrl.estimate(log, CHURN.targets["optimal"], discount=0.97).difference_interval
    assert low < truth < high


def test_shuffled_months_with_short_years_are_asked_about(panel):
    months = pl.date(2023, 7, 1).dt.offset_by(pl.format("{}mo", "month")).dt.strftime("%b-%y")
    frame = panel.sample(fraction=1, shuffle=True, seed=0).select("episode", *BARE, Monat=months)
    asked(frame, "columns={'step': 'Monat'}", endings="terminated")
    asked(frame, "a time such as 2024-01-31", columns={"step": "Monat"})


@pytest.mark.parametrize("header", CALENDARS)
def test_a_plainly_ordered_panel_needs_no_option(panel, header):
    expected = Log.from_table(panel.select("episode", "step", *BARE, "terminated"))
    frame = panel.select("episode", *BARE, "terminated", **{header: CALENDARS[header]})
    assert same(Log.from_table(frame), expected)
    assert same(Log.from_table(frame.rename({header: "step"})), expected)
    assert header in Log.from_table(frame).notes[-1]


@pytest.mark.parametrize("time", [{}, {"month": "month"}, {"step": "month"}, {"step": "step"}])
@pytest.mark.parametrize("header", ["Kunde", "cust_id"])
@pytest.mark.parametrize("ids", [pl.col("episode"), pl.format("K-{}", "episode")])
def test_a_column_of_episodes_is_found_by_its_contents(panel, ids, header, time):
    frame = panel.sort("month", "episode").select(*BARE, "terminated", **{header: ids}, **time)
    asked(frame, f"columns={{'episode': {header!r}}}")
    log = Log.from_table(frame, columns={"episode": header})
    assert log.episodes == pytest.approx(Log.from_table(panel).episodes, rel=0.02)


def test_customers_whom_no_flag_divides_are_not_run_together(panel):
    frame = panel.select(*BARE, "terminated", Kunde="episode")
    asked(frame, "'episode': 'Kunde'")
    asked(frame.drop("terminated"), "'episode': 'Kunde'", endings="truncated")
    assert Log.from_table(frame.with_columns(step=panel["step"])).episodes > 550


def test_a_year_and_a_month_in_columns_of_their_own(panel):
    calendar = {"Jahr": 2024 + pl.col("month") // 12, "Monat": pl.col("month") % 12 + 1}
    frame = panel.select("episode", *BARE, "terminated", **calendar)
    expected = Log.from_table(frame)
    newest_first = frame.sort("Jahr", "Monat", descending=True, maintain_order=True)
    for header in calendar:
        asked(newest_first.drop(header, "terminated"), "looks like one", endings="truncated")
    named = newest_first.select("episode", *BARE, Zeit=pl.format("Mär {}", "Jahr"))
    asked(named, "'Zeit' looks like one", endings="truncated")
    assert same(Log.from_table(newest_first, columns={"step": list(calendar)}), expected)


def test_a_count_of_steps_that_starts_anew_shows_an_unmarked_cut(panel):
    frame = panel.select(*BARE, "terminated")
    for clock in "step", "month":
        asked(frame.with_columns(Takt=panel[clock]), "columns={'step': 'Takt'}")
    weekday = np.arange(len(frame)) % 7
    assert same(Log.from_table(frame.with_columns(Takt=weekday)), Log.from_table(frame))


def test_unmarked_last_rows_are_asked_about(panel, shell):
    frame = panel.select("episode", "step", *BARE)
    asked(frame, "endings='terminated'", "endings='truncated'")
    assert Log.from_table(frame, endings="terminated").terminated.sum() == 600
    assert not Log.from_table(frame, endings="truncated").terminated.any()

    flagged = frame.with_columns(churned=panel["terminated"])
    asked(flagged, "columns={'terminated': 'churned'}")
    flagged.write_csv("panel.csv")
    refusal = shell.error("estimate panel.csv uniform --discount 0.97")
    assert "--columns terminated='churned'" in refusal and "--endings truncated" in refusal
    found = shell.json("estimate panel.csv uniform --discount 0.97 --columns terminated=churned")
    assert found["horizon"] is None


@pytest.mark.parametrize("columns", [[], ["next_state"], ["done"], ["done", "next_state"]])
def test_episodes_of_one_length_may_have_a_horizon_or_a_time_limit(columns):
    log = tabrl.collect(
        tabrl.problems.access_control(),
        "uniform",
        episodes=30,
        max_episode_steps=12,
        seed=0,
    )
    frame = log.to_frame().rename({"truncated": "done"}).select("episode", *BARE, *columns)
    asked(frame, "horizon=12", "endings='truncated'")
    assert Log.from_table(frame, horizon=12).horizon == 12
    assert not Log.from_table(frame, endings="truncated").terminated.any()


@pytest.mark.parametrize("header", ["terminated", "done"])
@pytest.mark.parametrize("clock", ["step", "Monat"])
def test_a_flag_on_every_last_row_may_only_mark_the_end_of_the_calendar(panel, header, clock):
    bare = panel.select("episode", *BARE, **{clock: "month"})
    frame = bare.with_columns(pl.col(clock).eq(pl.col(clock).max().over("episode")).alias(header))
    asked(frame, f"last {clock!r}", "endings='calendar'", "endings='terminated'")
    options = {"columns": {"step": clock}, "endings": "calendar"}
    assert same(Log.from_table(frame, **options), Log.from_table(bare, **options))
    assert Log.from_table(frame, endings="terminated").terminated.sum() == 600


def test_empty_next_states_at_a_common_last_step_may_be_unknown(panel):
    following = pl.col("state").shift(-1).over("episode")
    bare = panel.select("episode", *BARE, step="month")
    frame = bare.with_columns(next_state=following)
    asked(frame, "endings='terminated'", "endings='calendar'")
    assert same(Log.from_table(frame, endings="calendar"), Log.from_table(bare, endings="calendar"))

    whole = tabrl.collect(tabrl.problems.random_walk(), "uniform", episodes=200, seed=0)
    frame = whole.to_frame().select("episode", *BARE, next_state=following)
    assert Log.from_table(frame).terminated.sum() == 200


@pytest.mark.parametrize("flags", [[], ["terminated"]])
def test_next_states_that_were_shifted_across_episodes(panel, flags):
    frame = panel.select("episode", *BARE, *flags, following=pl.col("state").shift(-1))
    frame = frame.rename({"following": "next_state"})
    asked(frame, "columns={'next_state': None}", "columns={'next_state': 'next_state'}")
    as_one_run = Log.from_table(frame, columns={"next_state": "next_state"}, endings="truncated")
    assert len(as_one_run) >= len(frame) - 2


def test_episodes_that_surely_come_round_to_their_start_were_not_shifted():
    step = np.arange(200)
    columns = {"episode": step // 8, "s": step % 4, "a": 0, "r": 1, "sp": (step + 1) % 4}
    assert Log.from_table(pl.DataFrame(columns | {"terminated": False})).truncated.sum() == 25


def test_a_shorter_horizon_counts_only_the_first_steps(shell):
    case = cases.upgrade_trial()
    Log.from_table(case.draw(0)).save("log.tabrl")
    pl.DataFrame({"state": [0, 1], "action": [1, 0]}).write_csv("upgrade.csv")
    found = shell.json("estimate log.tabrl upgrade.csv --discount 1 --horizon 3 --confidence 0.999")
    assert found["horizon"] == 3 and found["interval"][0] < -6 + 2 + 2 < found["interval"][1]
    assert tabrl.load(Log.from_table(case.draw(0), horizon=20).save("far.tabrl")).horizon == 20


@pytest.mark.parametrize("header", ["step", *CALENDARS])
def test_skipped_steps_are_asked_about(panel, header):
    frame = panel.filter(pl.col("reward") != 0)
    frame = frame.select("episode", *BARE, "terminated", **{header: CALENDARS.get(header, "step")})
    if header != "step":
        asked(frame, f"columns={{'step': {header!r}}}", "skips")
    columns = {"step": header}
    asked(frame, "gaps='cut'", "gaps='ignore'", columns=columns)
    unordered = Log.from_table(frame, columns={"step": None})
    assert same(Log.from_table(frame, columns=columns, gaps="ignore"), unordered)


def test_cutting_at_random_gaps_keeps_the_estimate_right():
    frame = cases.churn_panel(customers=20_000).draw(0)
    kept = (np.random.default_rng(0).random(len(frame)) > 0.1) | (frame["step"] == 0).to_numpy()
    options = {"discount": 0.97, "confidence": 0.999, "gaps": "cut"}
    found = tabrl.estimate(frame.filter(kept), CHURN.logging, **options)
    assert found.interval[0] < CHURN.logged_value < found.interval[1]


def test_weekends_and_irregular_times_are_no_gaps(panel):
    frame = panel.select("episode", *BARE, "terminated")
    expected = Log.from_table(frame)
    weekdays = np.busday_offset("2024-01-01", panel["month"].to_numpy())
    moments = np.random.default_rng(0).exponential(60, len(panel)).cumsum()
    for time in weekdays, moments:
        assert same(Log.from_table(frame.with_columns(time=time)), expected)


def test_one_step_decisions_with_a_tied_time(shell):
    asked("clicks_tied_time.csv", "one_step=True", "lines 101, 102")
    assert "--one-step" in shell.error("estimate clicks_tied_time.csv uniform --discount 1")
    found = shell.json("estimate clicks_tied_time.csv uniform --discount 1 --one-step")
    assert (found["episodes"], found["logged_value"]) == (200, pytest.approx(0.2))


@pytest.mark.parametrize("ends", ["terminals timeouts", "terminations truncations"])
@pytest.mark.parametrize("form", [dict, pl.DataFrame, pd.DataFrame])
def test_the_headers_of_offline_datasets(form, ends):
    log = tabrl.collect(
        tabrl.problems.random_walk(),
        "uniform",
        episodes=50,
        max_episode_steps=9,
        seed=0,
    )
    names = ["observations", "actions", "rewards", "next_observations", *ends.split()]
    state = log.pairs.state[log.pair]
    arrays = (
        state,
        log.pairs.action[log.pair],
        log.reward,
        log.next_state,
        log.terminated,
        log.truncated,
    )
    again = Log.from_table(form(dict(zip(names, arrays))))
    assert log.truncated.any() and np.array_equal(again.truncated, log.truncated)
    assert np.array_equal(again.first_row, log.first_row)


def test_a_dict_of_arrays_with_vectors_and_extras():
    arrays = {
        "observations": np.array([[0, 0], [0, 1], [0, 0]]),
        "actions": np.array([[1], [0], [1]]),
        "rewards": [0, 1.5, 2],
        "terminals": np.array([0.0, 1.0, 1.0], np.float32),
        "infos/qpos": np.zeros((3, 2, 2)),
        "metadata": {"algorithm": "random"},
    }
    log = Log.from_table(arrays)
    assert (list(log.states), list(log.actions), log.episodes) == ([(0, 0), (0, 1)], [0, 1], 2)
    assert log.notes[-1].endswith("not used: 'infos/qpos', 'metadata'.")
    asked(arrays | {"rewards": [0, 1]}, "'rewards' has 2")


class ArrowTable:
    """What any library of Arrow tables offers."""

    def __init__(self, frame):
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def test_arrow_tables_and_folders_of_parts(panel, tmp_path, shell):
    frame = panel.drop("step", "month")
    expected = Log.from_table(frame)
    assert same(Log.from_table(ArrowTable(frame)), expected)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    for k, part in enumerate(frame.iter_slices(300)):
        part.write_parquet(tmp_path / f"parts/part-{k}.parquet")
    assert same(Log.from_table("parts"), expected)
    assert shell.json("improve parts --discount 0.97")["steps"] == len(expected)
    panel.drop("step").write_parquet(tmp_path / "months", partition_by="month")
    assert same(Log.from_table("months", columns={"step": "month"}), expected)


def test_a_row_with_a_count_stands_for_that_many_steps(shell):
    log = Log.from_table("counts.csv")
    counted = MDP.from_table(
        "counts.csv",
        discount=0.95,
        columns={"probability": "count"},
        normalize=True,
    )
    assert len(log) == 320
    assert tabrl.solve(MDP.from_log(log, discount=0.95)).values == pytest.approx(
        tabrl.solve(counted).values,
    )
    assert shell.json("improve counts.csv --discount 0.95")["steps"] == 320

    frame = pl.read_csv("counts.csv")
    asked(
        frame.rename({"count": "Anzahl"}),
        "columns={'count': 'Anzahl'}",
        "columns={'count': None}",
    )
    asked(pl.concat([frame, frame]), "columns={'count': 'count'}", "columns={'count': None}")
    asked(frame.with_columns(pl.col("count") / 3), "row 0", "whole number")
    asked(frame.with_columns(pl.col("count") * 10**13), "memory")


def test_a_count_within_longer_episodes_is_something_else(panel):
    log = Log.from_table(panel.with_columns(count=3))
    assert len(log) == len(Log.from_table(panel)) and "'count'" in log.notes[-1]


def test_rows_that_hold_the_action_before_their_state(shell):
    asked("action_before.csv", "action_before=True", "action_before=False")
    log = Log.from_table("action_before.csv", action_before=True)
    best = tabrl.solve(MDP.from_log(log, discount=1))
    assert (best.policy["middle"], best.start_value) == ("push", 8)
    assert shell.json("improve action_before.csv --discount 1 --action-before")["policy"][
        "middle"
    ] == {"push": 1}
    assert shell.json("improve action_before.csv --discount 1 --no-action-before")["steps"] == 60

    # Empty cells in the first rows, or in the last, leave only one reading.
    frame = pl.read_csv("action_before.csv")
    cells = pl.col("action", "reward")
    for table in (
        frame.with_columns(pl.when(pl.col("state") != "start").then(cells)),
        frame.with_columns(cells.shift(-1).over("episode")),
    ):
        assert same(Log.from_table(table), log)
    asked(frame.with_columns(pl.when(pl.col("state") != "middle").then(cells)), "row 1", "is empty")


def test_propensities_that_change_are_found_by_their_contents():
    frame = cases.late_launch().draw(0).rename({"behavior_prob": "Chance der Aktion"})
    asked(
        frame,
        "columns={'behavior_prob': 'Chance der Aktion'}",
        "columns={'behavior_prob': None}",
    )


@pytest.mark.parametrize(
    "command",
    ["estimate {} uniform --start 1", "improve {}", "learn {}", "fit {}"],
)
def test_every_command_prints_the_notes_and_the_unused_columns(shell, command):
    pl.read_csv("unmarked_endings.csv").with_columns(shift=pl.lit("night")).write_csv("log.csv")
    command = f"{command.format('log.csv')} --discount 0.9"
    for printed in shell.text(command), " ".join(shell.json(command)["notes"]):
        assert "never acted in counts as an ending" in printed and "'shift'" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endings": "ended"}, "endings must be one of"),
        ({"ending": "terminated"}, "Did you mean 'endings'"),
        ({"horizon": 0}, "horizon must be"),
        ({"gaps": True}, "gaps must be"),
        ({"one_step": True, "horizon": 3}, "leave out horizon"),
        ({"bins": [3, 1]}, "rising order"),
        ({"bins": {"age": 3}}, "made of 'state'"),
    ],
)
def test_bad_options_are_named(panel, options, message):
    asked(panel, message, **options)


OPTIONAL = ["episode", "step", "next_state", "terminated", "truncated"]


@given(
    st.sets(st.sampled_from(OPTIONAL)),
    st.booleans(),
    st.sampled_from([None, 6]),
    st.integers(0, 99),
)
def test_whatever_is_left_out_a_log_is_read_rightly_or_asked_about(hidden, backwards, limit, seed):
    """Columns lose their known headers, and the rows may come newest first."""
    mdp = tabrl.problems.gridworld_4x4()
    log = tabrl.collect(mdp, "uniform", episodes=60, max_episode_steps=limit, seed=seed)
    frame = log.to_frame().rename({name: f"Spalte {k}" for k, name in enumerate(sorted(hidden))})
    try:
        read = Log.from_table(frame.reverse() if backwards else frame).to_frame()
    except InputError as refusal:
        assert re.search("columns=|endings=|one_step=", str(refusal))
        return
    steps = ["state", "action", "terminated"]
    known = ["next_state"] if "next_state" not in hidden else []
    assert read.join(log.to_frame(), steps + known, "anti").is_empty()
    moves = read.filter(~pl.col("terminated"))
    assert moves.join(log.to_frame(), [*steps, "next_state"], "anti").is_empty()
