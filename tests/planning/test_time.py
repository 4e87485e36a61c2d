"""Rows that hold at one step, and steps that have durations, against models with extra states."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

import tabrl
from tabrl import MDP, InputError

TABLES = Path(__file__).parents[1] / "model/tables"
COLUMNS = ["state", "action", "next_state", "probability", "reward", "wear"]
STATES = "xyz"


def frame(rows, *more):
    return pl.DataFrame(rows, [*COLUMNS, *more], orient="row", infer_schema_length=None)


def outcomes(rng):
    """Return random (next state, probability, reward, wear) for one pair."""
    return list(zip(STATES, rng.dirichlet(np.ones(3)), rng.normal(size=3), rng.random(3)))


def read(table, **options):
    return MDP.from_table(table, measures="wear", **options)


def test_data_that_change_by_year():
    mdp = MDP.from_table(TABLES / "by_year.csv", discount=1, start="ok")
    best = tabrl.solve(mdp, horizon=2)
    assert best.start_value == pytest.approx(240)
    assert [policy["ok"] for policy in best.policy] == ["run", "service"]
    assert best.shares == pytest.approx(np.array([[1, 0], [0.95, 0.05], [1, 0]]))
    assert best.step_measures["cost"] == pytest.approx([50, 190])
    assert mdp.outcomes("ok", "run", step=1) == [(0.5, "ok", 0, False), (0.5, "bad", 1000, False)]
    with pytest.raises(InputError, match="no rows for step 2"):
        tabrl.solve(mdp, horizon=3)
    with pytest.raises(InputError, match="horizon=2"):
        tabrl.solve(mdp.with_discount(0.9))


def test_years_are_counted_from_the_first():
    table = pl.read_csv(TABLES / "by_year.csv").with_columns(pl.col("step") + 2026)
    best = tabrl.solve(MDP.from_table(table, discount=1, start="ok"), horizon=2)
    assert best.start_value == pytest.approx(240)
    assert "step 2026" in best.notes[0]


def test_an_overhaul_is_cheaper_by_the_week():
    best = tabrl.solve(MDP.from_table(TABLES / "duration.csv", discount=1), average=True)
    assert best.policy["down"] == "overhaul"
    assert best.start_value == pytest.approx(50)
    assert best.shares == pytest.approx([0.5, 0.5])
    # Patching takes a week at 300 against the mean of 50, and works half of the time.
    assert best.values == pytest.approx([0, 400])
    assert best.q[1, 1:] == pytest.approx([250 + 200, 400])
    assert "cost per unit of time" in repr(best)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0.7, 1]), st.sampled_from([0, 0.2]))
def test_steps_agree_with_a_state_for_each_step(seed, discount, epsilon):
    rng = np.random.default_rng(seed)
    versions = {(s, "a", None): outcomes(rng) for s in STATES}
    for key in ((s, a, step) for s in STATES for a in "ab" for step in (0, 2, None)):
        if rng.random() < 0.5 or key == ("x", "a", 0):
            versions[key] = outcomes(rng)
    rows = [(s, a, *row, step) for (s, a, step), own in versions.items() for row in own]
    mdp = read(frame(rows, "step"), discount=discount, start="x")

    rows = [
        (f"{s}{t}", a, f"{to}{t + 1}" if t < 3 else "end", *numbers)
        for t in range(4)
        for s in STATES
        for a in "ab"
        for to, *numbers in versions.get((s, a, t), versions.get((s, a, None), []))
    ]
    written = read(frame(rows), discount=discount, start="x0", terminal="end")

    best = tabrl.solve(mdp, horizon=4, epsilon=epsilon)
    expected = tabrl.solve(written, epsilon=epsilon)
    assert best.measures == pytest.approx(expected.measures)
    assert best.start_value == pytest.approx(expected.start_value)
    assert best.value("y") == pytest.approx(expected.value("y0"))
    assert tabrl.evaluate(mdp, best.to_frame()).start_value == pytest.approx(best.start_value)
    uniform = tabrl.evaluate(written, "uniform").measures
    assert tabrl.evaluate(mdp, "uniform", horizon=4).measures == pytest.approx(uniform)
    limits = {"wear": uniform["wear"] + 1e-6}
    within = tabrl.solve(written, limits=limits).start_value
    assert tabrl.solve(mdp, horizon=4, limits=limits).start_value == pytest.approx(within)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0.6, 0.99, 1]), st.sampled_from([1, 2]))
def test_durations_agree_with_states_that_wait(seed, discount, shortest):
    rng = np.random.default_rng(seed)
    rows = [
        (s, a, *row, int(rng.integers(shortest, 5)))
        for s in STATES
        for a in "ab"
        for row in outcomes(rng)
    ]
    mdp = read(frame(rows, "duration"), discount=discount, start="x")

    def ahead(state, wait):
        return f"{state} in {wait}" if wait else state

    moves = [(s, a, ahead(to, d - 1), *numbers) for s, a, to, *numbers, d in rows]
    waits = [(ahead(s, d), "a", ahead(s, d - 1), 1.0, 0.0, 0.0) for s in STATES for d in (1, 2, 3)]
    written = read(frame(moves + waits), discount=discount, start="x")

    average = discount == 1
    best = tabrl.solve(mdp, average=average)
    expected = tabrl.solve(written, average=average)
    assert best.measures == pytest.approx(expected.measures)
    assert best.q == pytest.approx(expected.q[:3], abs=1e-6)
    uniform = tabrl.evaluate(written, "uniform", average=average).measures
    assert tabrl.evaluate(mdp, "uniform", average=average).measures == pytest.approx(uniform)
    keywords = {"average": average, "limits": {"wear": uniform["wear"]}}
    within = tabrl.solve(written, **keywords).measures
    assert tabrl.solve(mdp, **keywords).measures == pytest.approx(within)


@pytest.mark.parametrize(
    ("table", "options", "name"),
    [
        ("by_year.csv", {}, "'step'"),
        ("duration.csv", {}, "'duration'"),
        ("pavement.csv", {"measures": "deficient"}, "'deficient'"),
    ],
)
def test_the_verbs_that_sample_refuse_by_name(table, options, name):
    mdp = MDP.from_table(TABLES / table, discount=0.9, **options)
    for verb in (
        lambda: tabrl.learn(mdp, steps=10),
        lambda: tabrl.rollout(mdp, "uniform", episodes=2),
        lambda: tabrl.collect(mdp, "uniform", steps=10),
        lambda: tabrl.compare(mdp, [tabrl.QLearning()], steps=10, runs=2),
    ):
        with pytest.raises(InputError, match=name):
            verb()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".tabrl"])
@pytest.mark.parametrize("table", ["by_year.csv", "duration.csv", "counts.csv"])
def test_steps_durations_and_counts_are_saved(table, suffix, tmp_path):
    rows = pl.read_csv(TABLES / table)
    if "step" in rows.columns:
        rows = rows.with_columns(pl.col("step").replace(1, None))
    mdp = MDP.from_table(rows, discount=0.9)
    path = mdp.save(tmp_path / f"model{suffix}")
    again = tabrl.load(path) if suffix == ".tabrl" else MDP.from_table(path, discount=0.9)
    assert list(again.extras) == list(mdp.extras) != []
    assert repr(again) == repr(mdp)


def test_counts_are_kept():
    mdp = MDP.from_table(TABLES / "counts.csv", discount=0.95, start="good")
    assert mdp.counts[:5].tolist() == [160, 40, 13, 6, 1]
    assert tabrl.solve(mdp).start_value == pytest.approx(867.579909)
    assert (
        MDP.from_log(TABLES / "counts.csv", discount=0.95, endings="truncated").counts.sum() == 320
    )
    assert tabrl.problems.cliff_walking().counts is None


@pytest.mark.parametrize(
    ("rows", "last", "message"),
    [
        ([("x", "a", "x", 1, 5, 0, 0)], "duration", "row 0.*duration.* must be above 0"),
        ([("x", "a", "x", 1, 0, 0, 0), ("x", "a", "x", 1, 0, 0, 0.5)], "step", "whole number"),
        ([("x", "a", "x", 1, 0, 0, 0), ("x", "a", "x", 0.5, 0, 0, 1)], "step", "row 1.*sum to 0.5"),
        ([("x", "a", "x", 1, 1, 0, None), ("x", "a", "x", 1, -np.inf, 0, 1)], "step", "illegal at"),
    ],
)
def test_bad_times(rows, last, message):
    with pytest.raises(InputError, match=message):
        read(frame(rows, last), discount=0.9)


def test_criteria_that_would_ignore_time_are_refused():
    mdp = MDP.from_table(TABLES / "duration.csv", discount=0.9)
    with pytest.raises(InputError, match="differ in duration"):
        tabrl.solve(mdp, horizon=5)
    with pytest.raises(InputError, match="differ in duration"):
        tabrl.evaluate(mdp, "uniform", average=True, epsilon=0.1)
    rows = [("x", "a", "x", 1, 1, 0, None), ("x", "b", "x", 1, 2, 0, 0)]
    with pytest.raises(InputError, match=r"'b' in state 'x'.* at step 1"):
        tabrl.evaluate(read(frame(rows, "step"), discount=1), {"x": "b"}, horizon=2)
