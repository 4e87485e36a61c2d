import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tabrl
from tabrl._core import progress
from tabrl.cli.main import run
from tabrl.cli.options.specs import learning_method


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "always_notify", False)
    for name in "maintenance.csv", "current_rule.csv":
        shutil.copy(Path(__file__).parents[2] / "examples" / name, name)
    Path("counts.csv").write_text("From,Do,To,Seen,reward\na,go,a,3,1\na,go,end,1,1\n")
    Path("log.csv").write_text("s,a,r,sp\na,go,1,a\n")
    Path("mine.py").write_text(
        "import tabrl\nprint('hello')\nwalk = tabrl.problems.random_walk\ndef bad(): 1 / 0\n"
    )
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
    again, rule = (
        ask(f"evaluate maintenance.csv {file} {criterion}")
        for file in ("best.csv", "current_rule.csv")
    )
    assert (again["start_value"], again["possible_saving"]) == (pytest.approx(best, rel=1e-5), 0)
    assert rule["possible_saving"] == pytest.approx(rule["start_value"] - best)


def test_a_table_without_probabilities_is_a_log(ask):
    assert ask("learn log.csv q-learning --discount 0.5")["values"] == {
        "a": pytest.approx(2, abs=1e-3)
    }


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
    assert (
        learning_method("q-learning:alpha=0.5,epsilon=linear(1,0.05)")
        == learning_method(repr(method))
        == method
    )


def test_help_and_list_stay_light():
    code = (
        "import sys; from tabrl.cli.main import run; "
        "run(['--help']); run(['list']); print(*sys.modules)"
    )
    words = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {"cliff-walking", "q-learning"} <= words
    assert not words & {"numba", "polars", "scipy", "matplotlib"}


@pytest.fixture
def workbook():
    import xlsxwriter

    with xlsxwriter.Workbook("plan.xlsx") as book:
        for name, file in ("Model", "maintenance.csv"), ("Today", "current_rule.csv"):
            sheet = book.add_worksheet(name)
            for i, line in enumerate(
                Path(file).read_text().replace("state", "Condition", 1).splitlines()
            ):
                sheet.write_row(i, 0, line.split(","))
    return "--columns state=Condition --discount 0.95"


@pytest.mark.parametrize(
    "files",
    ["plan.xlsx plan.xlsx:Today", "plan.xlsx:Model plan.xlsx:Today", "plan.xlsx current_rule.csv"],
)
def test_a_rule_may_share_the_models_workbook_and_headers(ask, workbook, files):
    assert ask(f"evaluate {files} {workbook}") == ask(
        "evaluate maintenance.csv current_rule.csv --discount 0.95"
    )


def test_a_sheet_is_asked_for_and_its_workbook_is_not_overwritten(workbook, capsys):
    assert run(f"evaluate plan.xlsx plan.xlsx {workbook}".split()) == 2
    assert "book.xlsx:Sheet" in capsys.readouterr().err
    assert run(f"solve plan.xlsx:Model {workbook} --out plan.xlsx".split()) == 2
    assert "overwrite" in capsys.readouterr().err


def test_the_saving_and_the_start_are_explained(ask, capsys):
    command = "evaluate maintenance.csv current_rule.csv --discount 0.95"
    fields = ask(command)
    run(command.split())
    text = capsys.readouterr().out
    assert f"{100 * (1 - fields['optimal_start_value'] / fields['start_value']):.1f}% less" in text
    assert "any of the 4 states" in text
    run([*command.split(), "--start", "good"])
    assert "any of" not in capsys.readouterr().out


def test_a_class_of_ones_own_is_a_method_with_settings(ask):
    command = f"learn gridworld-4x4 {Path(__file__).parents[2]}/examples/maxmin_q.py:MaxminQ"
    result = ask(f"{command}:n=3,epsilon=1 --steps 500 --no-compiled")
    assert result["method"] == "MaxminQ(epsilon=1, n=3)"


def test_an_update_function_is_a_method(ask):
    Path("own_rule.py").write_text(
        "def greedy(q, s):\n    q.move(s, s.reward + s.discount * q.max(s.next_state))\n"
    )
    Path("e.toml").write_text(
        'source="gridworld-4x4"\nepisodes=5\nruns=2\n[grid]\nalpha=0.5\n[methods.M]\nmethod="own_rule.py:greedy"'
    )
    assert ask("learn gridworld-4x4 own_rule.py:greedy --steps 50000 --seed 0")[
        "start_value"
    ] == pytest.approx(-2)
    assert run(["compare", "e.toml"]) == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve cliff-walking --horizon 2.5", "whole number"),
        ("learn cliff-walking --seed 0.5", "whole number"),
        ("evaluate cliff-walking mine.py:bad", "takes a state"),
        ("learn cliff-walking mine.py:tabrl", "must be a learning method"),
        ("solve quits.py:model", "line 1: SystemExit"),
    ],
)
def test_near_misses_are_refused(command, message, capsys):
    Path("quits.py").write_text("raise SystemExit\n")
    assert run(command.split()) == 2
    assert message in capsys.readouterr().err


def test_a_rule_with_headers_and_an_encoding_of_its_own(tmp_path, capsys):
    (model := tmp_path / "m.csv").write_text(
        "state,action,next,p,cost\nhei\u00df,run,hei\u00df,1,2\nhei\u00df,cool,hei\u00df,1,1\n",
        "cp1252",
    )
    (rule := tmp_path / "r.csv").write_text("Condition,Do\nhei\u00df,run\n", "utf-8")
    arguments = ["evaluate", str(model), str(rule), "--discount", "0.08", "--encoding", "cp1252"]
    for advice, more in (
        ("--policy-columns", "state=Condition,action=Do"),
        ("--policy-encoding", "utf-8"),
    ):
        assert run(arguments) == 2 and advice in capsys.readouterr().err
        arguments += [advice, more]
    assert run(arguments) == 0
    out = capsys.readouterr().out
    assert "50% less" in out and "--discount 0.925926" in out


@pytest.mark.parametrize("command", ["solve", "learn"])
@pytest.mark.parametrize("rows", [10, 60_000, 150_000])
def test_a_byte_in_another_encoding_is_blamed_by_line(tmp_path, capsys, command, rows):
    text = "state,action,next,p,reward\n" + "".join(f"s\u00e9{i},a,s0,1,0\n" for i in range(rows))
    (model := tmp_path / "m.csv").write_bytes(text.encode() + b"caf\xe9,a,s0,1,0\n")
    assert run([command, str(model), "--discount", "0.9"]) == 2
    assert f"line {rows + 2}: the file is not UTF-8" in capsys.readouterr().err
