import json
import re
import shutil
import types

import gymnasium
import numpy as np
import pytest
from matplotlib.figure import Figure

import tabrl
from tabrl._core.fingerprint import fingerprint
from tabrl.experiments import tasks, workers

CLIFF, Q = tabrl.problems.cliff_walking(), tabrl.QLearning(alpha=0.5, epsilon=0.1)
NAME = "=<script>alert('$x_$')</script>"


def run(out, source=CLIFF, methods=Q, **options):
    return tabrl.compare(
        source, methods, out=out, **{"episodes": 20, "runs": 8, "measures": ["return"]} | options
    )


@pytest.fixture
def computed(monkeypatch):
    """The parts that are computed rather than recalled."""
    done, measure = [], tasks.measure
    monkeypatch.setattr(
        workers, "measure", lambda part, *rest: done.append(part) or measure(part, *rest)
    )
    return done


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    methods = {NAME: (Q, {"alpha": [0.1, 0.5]}), "_S": tabrl.Sarsa(alpha=0.5, epsilon=0.1)}
    study = tabrl.compare(CLIFF, methods, episodes=150, runs=8, seed=5, title=NAME)
    return study, study.save(tmp_path_factory.mktemp("saved") / "out")


def test_a_saved_study_loads_with_its_record(saved):
    study, folder = saved
    loaded = tabrl.load(folder)
    assert loaded.to_frame(curves=True).equals(study.to_frame(curves=True)) and repr(
        loaded
    ) == repr(study)
    record = json.loads((folder / "study.json").read_text("utf-8"))
    assert (record["seed"], record["episodes"], record["versions"]["tabrl"]) == (
        5,
        150,
        tabrl.__version__,
    )


def test_the_report_stands_alone_and_names_stay_text(saved):
    page = (saved[1] / "report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_plots_draw_the_statistics_on_the_callers_axes(saved):
    study, (left, right) = saved[0], Figure().subplots(1, 2)
    assert study.plot(left, "value_error") is left
    np.testing.assert_allclose(
        left.lines[1].get_ydata(), study.trial("_S").curves["value_error"].mean(0)
    )
    assert study.plot_sensitivity("alpha", "return", ax=right) is right
    np.testing.assert_allclose(right.lines[0].get_ydata(), study.summary("return")["mean"][:2])


def test_only_missing_or_damaged_parts_are_run_again(tmp_path, computed):
    first = run(tmp_path)
    lost, damaged, *_ = (tmp_path / "parts").iterdir()
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:100])
    (tmp_path / "summary.csv").write_text("my edits")
    computed.clear()
    assert run(tmp_path).to_frame().equals(first.to_frame()) and len(computed) == 2
    assert (tmp_path / "summary.csv").read_text() == "my edits"


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"methods": tabrl.QLearning(alpha=0.4, epsilon=0.1)},
        {"source": CLIFF.with_start((0, 0))},
    ],
)
def test_a_changed_experiment_is_refused_or_run_afresh(tmp_path, change):
    run(tmp_path)
    with pytest.raises(tabrl.InputError, match="overwrite=True"):
        run(tmp_path, **change)
    run(tmp_path, overwrite=True, **change)
    assert tabrl.load(tmp_path).to_frame().equals(run(None, **change).to_frame())


def test_the_users_files_are_left_alone(tmp_path, saved):
    (tmp_path / "runs.csv").write_text("mine")
    for attempt in (run, saved[0].save):
        with pytest.raises(tabrl.InputError, match=r"runs\.csv"):
            attempt(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("runs.csv", "mine")]


PROGRAM = """
import math
import numpy as np
import tabrl

TABLE = np.array([1.0, 2.0])
class Prices:
    TOLL = 3
def helper(x):
    return math.sqrt(x) + TABLE[0] + Prices.TOLL + neighbour.RATE
def make(bonus):
    def step(state, action, rng, scale=10):
        return state, helper(bonus) - 0.25, True
    return step
simulator = tabrl.Simulator(lambda rng: (0,), make(7), 2)
rule = tabrl.Rule(lambda q, step: q.move(step, helper(step.reward)))
"""


def names(program, rate=1):
    neighbour, scope = types.ModuleType("neighbour"), {"__name__": "mine"}
    neighbour.RATE = rate
    exec(program, scope := scope | {"neighbour": neighbour})
    return fingerprint(scope["simulator"]), fingerprint(scope["rule"])


@pytest.mark.parametrize(
    ("old", "new", "in_rule"),
    [
        *(("1.0, 2.0", "1.0, 2.5", True), ("TOLL = 3", "TOLL = 4", True), ("sqrt", "exp", True)),
        *(
            ("make(7)", "make(8)", False),
            ("scale=10", "scale=11", False),
            ("- 0.25", "+ 0.25", False),
        ),
    ],
)
def test_any_change_to_the_users_code_changes_its_name(old, new, in_rule):
    before, after = names(PROGRAM), names(PROGRAM.replace(old, new))
    assert before[0] != after[0] and (before[1] != after[1]) == in_rule


def test_the_same_code_keeps_its_name_unless_a_neighbour_changes():
    assert names(PROGRAM) == names("# a comment\n" + PROGRAM)
    assert set(names(PROGRAM)).isdisjoint(names(PROGRAM, rate=2))


def test_an_environment_is_named_by_its_contents():
    first, second, icy = (
        gymnasium.make("FrozenLake-v1", is_slippery=each) for each in (False, False, True)
    )
    assert fingerprint(first) == fingerprint(second) != fingerprint(icy)
    second.unwrapped.P[0][0] = [(1.0, 1, 5.0, False)]
    assert fingerprint(first) != fingerprint(second)


def test_a_policy_file_counts_by_its_contents(tmp_path):
    file, mdp = tmp_path / "acts.csv", tabrl.problems.gridworld_4x4()
    tabrl.Policy.uniform(mdp).save(file)
    run(tmp_path / "out", mdp, tabrl.TD(alpha=0.05), policy=file)
    tabrl.solve(mdp).policy.save(file)
    with pytest.raises(tabrl.InputError, match="other inputs"):
        run(tmp_path / "out", mdp, tabrl.TD(alpha=0.05), policy=file)


def reading(file):
    """Return a simulator whose reward is in a file, which no hash of its code can see."""
    name = str(file)

    def step(state, action, rng):
        return state, float(np.loadtxt(name)) + rng.random(), True

    return tabrl.Simulator(lambda rng: (0,), step, 2, discount=1, compiled=False)


@pytest.mark.parametrize("keeps_parts", [True, False])
def test_stored_work_is_refused_once_a_file_that_the_code_reads_changes(keeps_parts, tmp_path):
    price, out = tmp_path / "price.txt", tmp_path / "out"
    price.write_text("1")
    run(out, reading(price))
    if not keeps_parts:
        shutil.rmtree(out / "parts")
    price.write_text("100")
    with pytest.raises(tabrl.InputError, match="A file that your code reads has changed"):
        run(out, reading(price))
    assert tabrl.load(out).to_frame()["overall_return"].max() < 2
    run(out, reading(price), overwrite=True)
    assert tabrl.load(out).to_frame()["overall_return"].min() > 100


def test_one_run_is_enough_to_trust_the_rest(tmp_path, computed):
    price = tmp_path / "price.txt"
    price.write_text("1")
    first = run(tmp_path / "out", reading(price))
    computed.clear()
    assert run(tmp_path / "out", reading(price)).to_frame().equals(first.to_frame())
    assert [len(part.runs) for part in computed] == [1]


def test_a_policy_function_that_reads_a_file_is_checked_too(tmp_path):
    file = tmp_path / "action.txt"
    name = str(file)

    def acting(state):
        return str(np.loadtxt(name, str))

    file.write_text("up")
    run(tmp_path / "out", behavior=acting, max_episode_steps=5)
    file.write_text("right")
    with pytest.raises(tabrl.InputError, match="has changed"):
        run(tmp_path / "out", behavior=acting, max_episode_steps=5)
