"""The table of first updates can be checked by hand, and is that of the compiled run."""

import json

import gymnasium
import numba
import numpy as np
import pytest
from recorded import GAMMA, close, make_case, returns

import tabrl
from tabrl.cli.main import run

CASE = make_case(3)
STEPS = sum(map(len, CASE.episodes))
GRID = tabrl.problems.gridworld(["S.H", "..G"], slip=0.3, discount=GAMMA)
EVERYTHING = 10_000


def replayed(method, case=CASE, **options):
    options = {"passes": 1, "seed": 0, "discount": GAMMA} | options
    return tabrl.first_updates(case.log, method, EVERYTHING, **options)


def final_values(updates, start, key=("state", "action")):
    """Follow the rows from some starting values. Each must begin where the last one left off."""
    tables = {}
    for row in updates.rows:
        table = tables.setdefault(row["table"], np.array(start, float))
        entry = tuple(np.ravel([row[name] for name in key]))
        close(row["before"], table[entry])
        if row["error"] is not None:
            close(row["after"], row["before"] + row["step_size"] * row["error"])
        if row["target"] is not None:
            close(row["error"], row["target"] - row["before"])
        table[entry] = row["after"]
    return np.mean(list(tables.values()), axis=0)


@pytest.mark.parametrize(
    ("kind", "settings", "options"),
    [
        (tabrl.QLearning, {}, {}),
        (tabrl.Sarsa, {}, {}),
        (tabrl.ExpectedSarsa, {}, {"policy": CASE.pi}),
        (tabrl.DoubleQLearning, {}, {}),
        (tabrl.NStepSarsa, {"n": 3}, {"policy": CASE.pi}),
        (tabrl.NStepQLearning, {"n": 3}, {}),
        (tabrl.TreeBackup, {"n": 3}, {}),
        (tabrl.SarsaLambda, {}, {}),
        (tabrl.SarsaLambda, {"trace": "true-online"}, {}),
        (tabrl.QLambda, {}, {}),
        (tabrl.DynaQ, {"planning": 2}, {}),
    ],
)
def test_the_rows_lead_to_the_action_values_of_the_compiled_run(kind, settings, options):
    method = kind(alpha=0.3, initial=CASE.q, **settings)
    close(final_values(replayed(method, **options), CASE.q), CASE.replay(method, **options).q)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (tabrl.TD(alpha=0.9), {"policy": CASE.pi}),
        (tabrl.NStepTD(alpha=0.3), {}),
        (tabrl.TDLambda(alpha=0.3), {}),
        (tabrl.TDLambda(alpha=0.3, offline=True), {}),
        (tabrl.LambdaReturn(alpha=0.3), {}),
        (tabrl.MonteCarloPrediction(), {}),
        (tabrl.MonteCarloPrediction(), {"policy": CASE.pi}),
    ],
)
def test_the_rows_lead_to_the_state_values_of_the_compiled_run(method, options):
    method = method.with_settings(initial=CASE.v)
    values = final_values(replayed(method, **options), CASE.v, key=["state"])
    close(values, CASE.replay(method, **options).values)


def test_a_run_on_a_model_draws_what_the_compiled_run_draws():
    options = {"steps": 150, "seed": 7, "first_run": 2}
    method = tabrl.QLearning()  # whose schedules span the budget
    updates = tabrl.first_updates(GRID, method, EVERYTHING, **options)
    last = {(row["state"], row["action"]): row["after"] for row in updates.rows}
    learned = tabrl.learn(GRID, method, **options).pair_values
    assert [last.get(GRID.pairs.label(pair), 0) for pair in range(len(learned))] == list(learned)


def test_a_student_can_work_out_each_target_in_costs():
    P = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
    mdp = tabrl.MDP.from_arrays(P, [[1, 2], [3, 4], [5, 6]], discount=GAMMA, in_costs=True)
    updates = tabrl.first_updates(mdp, tabrl.QLearning(alpha=0.5, initial=2), 60, seed=0)
    q = np.full((3, 2), 2.0)
    for row in updates.to_frame().rows(named=True):
        assert row["cost"] == 1 + 2 * row["state"] + row["action"]
        close(row["target"], row["cost"] + GAMMA * q[row["next_state"]].min())
        q[row["state"], row["action"]] = row["after"]
    close(final_values(updates, np.full((3, 2), 2.0)), q)


def test_a_late_update_names_the_step_whose_return_it_uses():
    case = make_case(5, cuts=False)
    moves = [move for episode in case.episodes for move in episode]
    targets = [G for episode in case.episodes for G in returns(episode)]
    rows = replayed(tabrl.MonteCarloPrediction(visit="every"), case).rows
    assert [row["taken_at"] for row in rows] == list(range(1, len(moves) + 1))
    assert [(row["state"], row["reward"]) for row in rows] == [(m.s, m.r) for m in moves]
    close([row["target"] for row in rows], targets)


def test_a_planning_update_shows_the_outcome_that_it_imagined():
    q = CASE.q.copy()
    rows = replayed(tabrl.DynaQ(alpha=0.3, planning=2, initial=q)).rows
    assert [row["cause"] for row in rows] == ["step", "planning", "planning"] * STEPS
    for row in rows:
        ahead = 0 if row["terminated"] else q[row["next_state"]].max()
        close(row["target"], row["reward"] + GAMMA * ahead)
        q[row["state"], row["action"]] = row["after"]


@pytest.mark.parametrize("kind", [tabrl.ActorCritic, tabrl.Reinforce])
def test_the_rows_of_a_policy_gradient_are_its_critic(kind):
    method = kind(alpha=0.1, critic_alpha=0.2)
    updates = tabrl.first_updates(GRID, method, EVERYTHING, episodes=8, seed=1)
    assert {row["step_size"] for row in updates.rows} == {0.2}
    values = final_values(updates, np.zeros((2, 3)), key=["state"]).ravel()
    close(values, tabrl.learn(GRID, method, episodes=8, seed=1).values)


def test_a_rule_of_ones_own_is_recorded_as_it_runs():
    @numba.njit
    def ahead(q, step):
        return q.mean(step.next_state)

    def halfway(q, step):
        q.move(step, step.reward + step.discount * ahead(q, step))
        q.put(step, q.get(step.pair) / 2)

    rows = tabrl.first_updates(GRID, tabrl.Rule(halfway, alpha=0.5), 2, seed=0).rows
    assert [(row["target"], row["after"]) for row in rows] == [(-1, -0.5), (None, -0.25)]
    assert [(row["cause"], row["step_size"]) for row in rows] == [("step", 0.5), ("step", None)]


def test_a_slip_in_a_rule_is_refused_as_in_a_run():
    def astray(q, step):
        q.move(step, q.get(-1))

    with pytest.raises(tabrl.InputError, match="other than a pair"):
        tabrl.first_updates(GRID, tabrl.Rule(astray))


def test_a_live_environment_may_outgrow_its_tables():
    env = gymnasium.make("FrozenLake-v1", desc=["S" + "F" * 2999], is_slippery=False)
    options = {"behavior": lambda _: 2, "discount": 1, "steps": 1200, "seed": 0}
    env = gymnasium.wrappers.TransformReward(env.unwrapped, lambda _: 1.0)
    rows = tabrl.first_updates(env, tabrl.QLearning(alpha=0.5), EVERYTHING, **options).rows
    assert [(row["state"], row["after"]) for row in rows] == [(s, 0.5) for s in range(1200)]


@pytest.mark.parametrize(
    ("source", "method", "message"),
    [
        (GRID, tabrl.ModelBased(), "all its values at once"),
        (GRID, tabrl.Reinforce(summed=True), "summed=True"),
        (GRID, "q-learning", "needs a learning method"),
        (gymnasium.make("CartPole-v1"), tabrl.Sarsa(features=tabrl.Tiles()), "not kept"),
    ],
)
def test_a_run_without_such_updates_is_refused(source, method, message):
    with pytest.raises(tabrl.InputError, match=message):
        tabrl.first_updates(source, method, discount=GAMMA)


def test_the_command_prints_and_saves_the_table(capsys, tmp_path):
    command = ["learn", "cliff-walking", "q-learning:alpha=0.5", "--seed=0", "--updates=3"]
    assert run([*command, "--json", "--out", str(tmp_path / "first.tabrl")]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert len(rows) == 3 and rows[0]["after"] == rows[0]["reward"] / 2
    assert tabrl.load(tmp_path / "first.tabrl").rows[0]["state"] == (3, 0)
    assert run([*command, "--runs=4"]) == 2
