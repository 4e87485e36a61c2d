import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tabrl
from tabrl.cli.main import run
from tabrl.cli.specs import learning_method


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tabrl.progress, "always_notify", False)
    for name in "maintenance.csv", "current_rule.csv":
        shutil.copy(Path(__file__).parents[2] / "examples" / name, name)
    Path("counts.csv").write_text("From,Do,To,Seen,reward\na,go,a,3,1\na,go,end,1,1\n")
    Path("log.csv").write_text("s,a,r,sp\na,go,1,a\n")
    Path("mine.py").write_text("import tabrl\nprint('hello')\nwalk = tabrl.problems.random_walk\ndef bad(): 1 / 0\n")
    Path("typo.py").write_text("def (\n")


@pytest.fixture
def ask(capsys):
    def fields(command):
        assert run([*shlex.split(command), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return fields


COUNTS = "counts.csv --discount 1 --columns action=Do,probability=Seen"


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("solve cliff-walking --start '(2, 11)'", -1),
        ("solve gambler:p=1/4 --start 50", 0.25),
        ("solve gym:Taxi-v4:is_rainy=true --discount 0.99", 2.247629),
        ("solve gym:FrozenLake-v1 --horizon 100", 0.744190),
        ("solve access-control --average", 2.747642),
        ("solve mine.py:walk --method policy-iteration:evaluation=direct", 0.5),
        (f"solve {COUNTS} --normalize --terminal end", 4),
        ("evaluate short-corridor uniform --visits", -12),
        ("evaluate short-corridor optimal", -3),
        ("learn short-corridor q-learning:alpha=0.5 --episodes 1e3 --seed 0", -3),
    ],
)
def test_start_values(ask, command, value):
    assert ask(command)["start_value"] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("criterion", ["--discount 0.95", "--horizon 4", "--average"])
def test_a_solution_reads_back_and_beats_the_current_rule(ask, criterion):
    best = ask(f"solve maintenance.csv {criterion} --out best.csv")["start_value"]
    again, rule = (ask(f"evaluate maintenance.csv {file} {criterion}") for file in ("best.csv", "current_rule.csv"))
    assert (again["start_value"], again["possible_saving"]) == (pytest.approx(best, rel=1e-5), 0)
    assert rule["possible_saving"] == pytest.approx(rule["start_value"] - best)


def test_a_table_without_probabilities_is_a_log(ask):
    assert ask("learn log.csv q-learning --discount 0.5")["values"] == {"a": pytest.approx(2, abs=1e-3)}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve", "--help"),
        ("slove", "Did you mean 'solve'"),
        ("solve clif-walking", "Did you mean 'cliff-walking'"),
        ("solve maintenance.csv", "--discount"),
        ("solve missing.csv --discount 1", "missing.csv"),
        ("solve maintenance.csv --discount 0.9 --out ./maintenance.csv", "overwrite"),
        (f"solve {COUNTS}", "--normalize"),
        (f"solve {COUNTS} --normalize", "--terminal 'end'"),
        ("solve gambler --normalize", "does not apply"),
        ("solve gambler:q=1", "no setting 'q'"),
        ("solve gym:Blackjack-v1 --discount 1", "no transition table"),
        ("solve mine.py:bad", "mine.py, line 4: ZeroDivisionError"),
        ("solve typo.py:model", "typo.py, line 1"),
        ("learn gambler q-lerning", "Did you mean 'q-learning'"),
        ("learn gambler sarsa:alpha=linear(1", "brackets"),
    ],
)
def test_bad_input_exits_with_a_message(capsys, command, message):
    assert run(shlex.split(command)) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err


def test_an_interrupt_exits_with_130():
    Path("stop.py").write_text("raise KeyboardInterrupt\n")
    assert run(["solve", "stop.py:model"]) == 130


def test_a_spec_is_the_method_that_python_builds():
    method = tabrl.QLearning(alpha=0.5, epsilon=tabrl.Linear(1, 0.05))
    assert learning_method("q-learning:alpha=0.5,epsilon=linear(1,0.05)") == learning_method(repr(method)) == method


def test_help_and_list_stay_light():
    code = "import sys; from tabrl.cli.main import run; run(['--help']); run(['list']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"cliff-walking", "q-learning"} <= words
    assert not words & {"numba", "polars", "scipy", "matplotlib"}
