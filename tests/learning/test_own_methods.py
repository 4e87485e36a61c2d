"""Methods of the user's own. Most run as plain Python here, which compiles far less."""

import ast
import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numba
import numpy as np
import pytest
from recorded import close, make_case

import tabrl
from tabrl import MDP, InputError, learn
from tabrl.agents import Agent, At, Control, Estimates, Prediction
from tabrl.learning.methods import sweeping

EXAMPLES = Path(__file__).parents[2] / "examples"
settings = dataclass(frozen=True, repr=False, kw_only=True)


def example(file, name):
    return runpy.run_path(str(EXAMPLES / file))[name]


MaxminQ = example("maxmin_q.py", "MaxminQ")
SpeedyQ = example("speedy_q.py", "SpeedyQ")
Successors = example("successors.py", "Successors")

_rng = np.random.default_rng(0)
P = _rng.dirichlet([0.5] * 5, (3, 5))
RANDOM = MDP.from_arrays(P, _rng.normal(size=(5, 3)), discount=0.8)


@pytest.mark.parametrize("file", ["maxmin_q.py", "speedy_q.py", "successors.py"])
def test_an_example_is_short_and_public(file):
    text = (EXAMPLES / file).read_text("utf-8")
    assert len(text.splitlines()) < 40
    homes = {node.module for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)}
    assert {home for home in homes if home.startswith("tabrl")} <= {"tabrl", "tabrl.agents"}


@pytest.mark.parametrize("method", [MaxminQ(), SpeedyQ()])
def test_an_example_reaches_the_optimal_values_and_is_the_same_uncompiled(method):
    close(learn(RANDOM, method, steps=2_000_000, seed=0).q, tabrl.solve(RANDOM).q, 0.04)
    short = {"steps": 300, "runs": 2, "seed": 1}
    plain = learn(RANDOM, method, compiled=False, **short)
    assert np.array_equal(plain.q, learn(RANDOM, method, **short).q)


def test_speedy_q_follows_its_recurrence_where_each_step_is_an_iteration():
    loop = MDP.from_arrays([[[1.0]]], [1.0], discount=0.9)
    q_old = q = 0.0
    for k in range(50):
        target = k * (1 + 0.9 * q) - (k - 1) * (1 + 0.9 * q_old)
        q_old, q = q, q + (target - q) / (k + 1)
    close(learn(loop, SpeedyQ(), steps=50, compiled=False).q, [[q]])


def test_the_successors_are_the_inverse_of_the_chain(tmp_path):
    result = learn(RANDOM, Successors(), policy="uniform", steps=2_000_000, runs=2, seed=0)
    exact = np.linalg.inv(np.eye(5) - 0.8 * P.mean(axis=0))
    close(result.extras["successors"], [exact, exact], 0.03)
    close(result.values[0], tabrl.evaluate(RANDOM, "uniform").values, 0.06)
    loaded = tabrl.load(result.save(tmp_path / "m.tabrl"))
    assert np.array_equal(loaded.extras["successors"], result.extras["successors"])


@numba.njit
def target_of(q, step):
    return step.reward + step.discount * q.max(step.next_state)


class Counting(NamedTuple):
    """Its methods have the names of tabrl's, and other arguments."""

    q: object
    tries: np.ndarray
    moves: np.ndarray

    def update(self, step):
        self.move(step)
        self.get(step.pair, by=1)
        self.moves[step.state, step.next_state] += 1

    def move(self, step):
        self.q.move(step, target_of(self.q, step))

    def get(self, pair, by=0):
        self.tries[pair] += by


@settings
class QLearning(tabrl.QLearning):
    def build(self, builder):
        q = builder.action_values(self.initial, self.alpha)
        tries = builder.table("pairs", dtype=int, name="tries")
        moves = builder.table("states", "states", dtype="u2", name="moves")
        return Agent(Counting(q, tries, moves), self.behavior(builder), q)


def origin(rng):
    return (0,)


def onward(state, action, rng):
    return (state[0] + 1 + action,), rng.random(), state[0] > 1700


SOURCES = {
    "model": lambda: (RANDOM, {"steps": 400, "runs": 2}),
    "log": lambda: (make_case(0).log, {"passes": 10}),
    "environment": lambda: (gymnasium.make("FrozenLake-v1"), {"steps": 400, "runs": 2}),
    "growing": lambda: (tabrl.Simulator(origin, onward, 2, compiled=False), {"steps": 1500}),
}


@pytest.mark.parametrize(
    ("name", "compiled"), [("model", True), *((name, False) for name in SOURCES)]
)
def test_a_copy_of_q_learning_has_its_numbers_on_every_source_and_resumes(name, compiled, tmp_path):
    source, budget = SOURCES[name]()
    job = {"discount": 0.9, "seed": 3} | budget
    part = learn(source, QLearning(), stop_after=150, compiled=False, **job)
    own = learn(
        source, QLearning(), resume=part.save(tmp_path / "r.tabrl"), compiled=compiled, **job
    )
    assert np.array_equal(own.q, learn(source, tabrl.QLearning(), **job).q)
    tries, moves = own.extras["tries"], own.extras["moves"]
    assert tries.shape == own.q.shape
    assert np.array_equal(tries.sum(axis=(-2, -1)), own.steps)
    assert np.array_equal(tries.sum(axis=-1), moves.sum(axis=-1))
    if name == "growing":
        state, following = np.ravel(list(own.states))[np.array(moves.nonzero())]
        assert len(own.states) > 1024
        assert set(following - state) == {0, 1, 2}


def test_a_namesake_is_never_taken_for_the_built_in():
    study = tabrl.compare(RANDOM, [QLearning(), tabrl.QLearning()], steps=100, runs=2, seed=0)
    assert "own-q-learning" in str(study)
    part = learn(RANDOM, tabrl.QLearning(), steps=100, stop_after=50)
    with pytest.raises(InputError, match="and now own QLearning"):
        learn(RANDOM, QLearning(), steps=100, resume=part)
    assert not QLearning.solves_log_model  # which would answer without running it


def method_of(make, base=Control):
    """Return a method whose agent is ``make(builder, q, policy)``."""

    class Mine(base):
        def build(self, builder):
            q = builder.action_values(0, 0.5)
            return make(builder, q, self.behavior(builder) if base is Control else None)

    return Mine()


def updating(function):
    """Return a method whose rule has this update, and one of each kind of part."""

    class Parts(NamedTuple):
        q: object
        by_pair: np.ndarray
        by_state: np.ndarray
        rate: object
        policy: object

        update = function

    def make(builder, q, policy):
        tables = builder.table("pairs"), builder.table("states", dtype=int)
        return Agent(Parts(q, *tables, builder.pair_rate(tabrl.PerVisit()), policy), policy, q)

    return method_of(make)


def test_changed_code_does_not_resume():
    def doubling(factor):
        return updating(lambda self, step: self.q.move(step, factor * step.reward))

    job = {"steps": 20, "compiled": False}
    part = learn(RANDOM, doubling(2), stop_after=10, **job)
    assert learn(RANDOM, doubling(2), resume=part, **job).steps == 20
    with pytest.raises(InputError, match="your method's code"):
        learn(RANDOM, doubling(3), resume=part, **job)


def test_a_rule_whose_function_has_changed_does_not_resume():
    def doubling(factor):
        return tabrl.Rule(lambda q, step: q.move(step, factor * step.reward))

    job = {"steps": 20, "compiled": False}
    part = learn(RANDOM, doubling(2), stop_after=10, **job)
    assert learn(RANDOM, doubling(2), resume=part, **job).steps == 20
    with pytest.raises(InputError, match="your method's code"):
        learn(RANDOM, doubling(3), resume=part, **job)


POTENTIAL = np.arange(16.0)


def shaped(q, step):
    q.put(step, POTENTIAL[step.state])


def seeks_a_goal(q, step):
    q.put(step, step.next_state == 15)


@pytest.mark.parametrize("update", [shaped, seeks_a_goal])
def test_a_number_given_as_states_are_met_is_not_taken_for_an_observation(update):
    with pytest.raises(InputError, match=f"{update.__name__}.*numbers its states as it meets"):
        learn(gymnasium.make("FrozenLake-v1"), tabrl.Rule(update), steps=10, discount=0.9)


def test_on_a_model_a_state_indexes_what_is_known_of_it():
    result = learn(RANDOM, tabrl.Rule(shaped, epsilon=1), steps=1000, seed=0)
    assert result.values.tolist() == [0, 1, 2, 3, 4]


def test_a_study_of_costs_heads_them_as_costs():
    costs = MDP.from_table(EXAMPLES / "maintenance.csv", discount=0.9)
    study = tabrl.compare(costs, [tabrl.QLearning()], steps=100, runs=2, seed=0)
    assert "overall reward (a cost)" in str(study)


@numba.njit
def add_one(table, index):
    table[index] += 1


def overruns_in_a_helper(self, step):
    if step.time == 7:
        add_one(self.by_pair, step.pair + 1000)


def writes_to_another_state(self, step):
    self.q.put(At(step.next_state, step.pair), 1.0)


def counts_by_the_wrong_index(self, step):
    self.by_pair[step.state] += 1


def rates_by_the_wrong_index(self, step):
    self.rate.visit(step.state)


def changes_a_field(self, step):
    self.q = 0


def cuts_a_float(self, step):
    self.by_state[step.state] += step.reward


@pytest.mark.parametrize(
    ("update", "culprit", "offset", "message"),
    [
        (overruns_in_a_helper, add_one.py_func, 2, "IndexError"),
        (writes_to_another_state, None, 1, "not one of that state's"),
        (counts_by_the_wrong_index, None, 1, "over pairs is given a state"),
        (rates_by_the_wrong_index, None, 1, "over pairs is given a state"),
        (changes_a_field, None, 1, "A field cannot change"),
        (cuts_a_float, None, 1, "integers is given a float"),
    ],
)
def test_a_slip_in_compiled_code_is_blamed_on_its_line(update, culprit, offset, message):
    line = (culprit or update).__code__.co_firstlineno + offset
    with pytest.raises(InputError, match=f"test_own_methods.py, line {line}: .*{message}"):
        learn(RANDOM, updating(update), steps=100, seed=0)


def test_a_state_is_an_integer_to_numpy():
    def update(self, step):
        s = step.state
        self.by_state[:] += np.arange(len(self.by_state)) == s
        self.q.move(step, target=np.sqrt(s) + min(s, step.next_state) - self.by_state[s] + (s - 9))

    job = {"steps": 50, "seed": 0}
    plain = learn(RANDOM, updating(update), compiled=False, **job)
    assert np.array_equal(learn(RANDOM, updating(update), **job).q, plain.q)


def test_uncompiled_code_keeps_its_traceback():
    with pytest.raises(IndexError) as caught:
        learn(RANDOM, updating(overruns_in_a_helper), steps=100, compiled=False)
    assert [entry.name for entry in caught.traceback[-2:]] == ["overruns_in_a_helper", "add_one"]


def test_a_log_gives_no_probability_that_it_does_not_know():
    def asks(self, step):
        for pair in range(*self.q.span(step.state)):
            self.policy.probability(self.q, step.state, pair)

    with pytest.raises(InputError, match="only of the pair last chosen"):
        learn(make_case(0).log, updating(asks), discount=0.9, passes=1, compiled=False)


class Idle(NamedTuple):
    held: object = 0

    def update(self, step):
        pass


class Turns(NamedTuple):
    """Takes each state's actions in turn."""

    visits: np.ndarray
    beyond: int = 0

    def choose(self, q, state, rng):
        first, end = q.span(state)
        self.visits[state] += 1
        return first + self.visits[state] % (end - first) + self.beyond


def test_a_policy_of_ones_own_acts_under_a_built_in_rule():
    class InTurn(tabrl.QLearning):
        def exploration(self, builder):
            return Turns(builder.table("states", dtype=int))

    bandit = MDP.from_arrays(np.ones((3, 1, 1)), [[0.0, 1, 2]], discount=0)
    for compiled in True, False:
        result = learn(bandit, InTurn(), episodes=6, max_episode_steps=1, compiled=compiled)
        assert result.returns.tolist() == [1, 2, 0, 1, 2, 0]


class ReadsAhead(NamedTuple):
    def update(self, step):
        print(step.next_pair)


def turns(builder, beyond=0):
    return Turns(builder.table("states", dtype=int), beyond)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda b, q, pi: Idle(), r"must return Agent"),
        (lambda b, q, pi: Agent(Idle, pi, q), "rule must be an instance"),
        (lambda b, q, pi: Agent(Idle(), q, pi), "behavior must be an instance"),
        (lambda b, q, pi: Agent(Idle(), pi, b.table("pairs")), "table must be"),
        (lambda b, q, pi: Agent(Idle(q), pi), "action values as its third"),
        (lambda b, q, pi: Agent(Idle(np.zeros(15)), pi, q), "Idle.held is an array that all runs"),
        (lambda b, q, pi: Agent(Idle([q, q]), pi, q), "cannot hold a list"),
        (lambda b, q, pi: Agent(Idle(tabrl.PerVisit()), pi, q), "pair_rate"),
        (lambda b, q, pi: Agent(Idle(b.trajectory()), pi, q), "checks no index"),
        (lambda b, q, pi: Agent(Idle(b.table("pair")), pi, q), "Did you mean 'pairs'"),
        (lambda b, q, pi: Agent(Idle(b.table(2, initial=0.5, dtype=int)), pi, q), "cannot start"),
        (lambda b, q, pi: Agent(ReadsAhead(), pi, q), "looks_ahead=True"),
        (lambda b, q, pi: Agent(Idle(), turns(b, beyond=3), q), r"choose\(\): It must return"),
    ],
)
def test_a_slip_in_building_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        learn(RANDOM, method_of(make), steps=10, compiled=False)


def test_a_method_cannot_overlook_the_policies_that_it_is_given():
    own_way = method_of(lambda b, q, pi: Agent(Idle(), turns(b), q))
    with pytest.raises(InputError, match="must do the acting"):
        learn(make_case(0).log, own_way, discount=0.9)
    unweighted = method_of(lambda b, q, pi: Agent(Idle(), b.behavior(), q), Prediction)
    with pytest.raises(InputError, match="never asks for policy="):
        learn(RANDOM, unweighted, policy=[0] * 5, behavior="uniform")


@pytest.mark.parametrize(
    ("estimates", "message"),
    [
        (Estimates(q=np.zeros(15)), r"shape \(runs, pairs\)"),
        (Estimates(v=np.zeros((1, 5))), "v with a policy"),
        (Estimates(v=np.zeros((1, 5)), policy=np.ones((1, 15))), "sum to 1"),
    ],
)
def test_what_is_read_must_make_a_result(estimates, message):
    class Misread(tabrl.QLearning):
        def read(self, agent, builder):
            return estimates

    with pytest.raises(InputError, match=rf"read\(\).*{message}"):
        learn(RANDOM, Misread(), steps=10)


def test_a_setting_that_would_be_ignored_is_refused():
    class Undecorated(Control):
        n: int = 2

    @settings
    class Unannotated(Control):
        alpha = 0.5

    with pytest.raises(InputError, match="Put @dataclass"):
        Undecorated()
    with pytest.raises(InputError, match="needs an annotation"):
        Unannotated()
    with pytest.raises(InputError, match="takes_features = True"):
        MaxminQ(features=tabrl.Tiles())


def test_prioritized_sweeping_works_as_a_users_file(tmp_path):
    source = Path(sweeping.__file__).read_text("utf-8").replace("@compiled\n", "")
    lines = [line for line in source.splitlines() if "_jit" not in line]
    public = [
        f"from tabrl.agents import{line.partition(' import')[2]}" if "from tabrl" in line else line
        for line in lines
    ]
    (tmp_path / "copy.py").write_text("\n".join(public), "utf-8")
    copy = runpy.run_path(str(tmp_path / "copy.py"))["PrioritizedSweeping"]
    built_in = learn(RANDOM, tabrl.PrioritizedSweeping(), steps=200, seed=0)
    for compiled in True, False:
        assert np.array_equal(
            learn(RANDOM, copy(), steps=200, seed=0, compiled=compiled).q, built_in.q
        )
