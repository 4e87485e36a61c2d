import inspect
import json

import pytest

import tabrl
from tabrl.cli.main import run

FILE = """
source = "cliff-walking"
episodes = 3e1
runs = 6
measures = ["return", "value_error"]
[grid]
alpha = [0.1, 0.5]
epsilon = "linear(1, 0.05)"
[methods.q-learning]
[methods.Mine]
method = "q-learning"
alpha = [0.2, 0.3]
"""


def printed(capsys, *arguments):
    assert run(["compare", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_flags_a_file_and_python_agree(tmp_path, capsys):
    (file := tmp_path / "study.toml").write_text(FILE)
    flags = (
        "q-learning Mine=q-learning:alpha=[0.2,0.3] --alpha 0.1,0.5 --epsilon linear(1,0.05) "
        "--episodes 30 --runs 6"
    )
    q = tabrl.QLearning(epsilon=tabrl.Linear(1, 0.05))
    methods = {"q-learning": q, "Mine": (q, {"alpha": [0.2, 0.3]})}
    study = tabrl.compare(
        tabrl.problems.cliff_walking(), methods, grid={"alpha": [0.1, 0.5]}, episodes=30, runs=6
    )
    expected = study.summary("return", "value_error").to_dicts()
    assert printed(capsys, file)["summary"] == expected
    assert (
        printed(capsys, "cliff-walking", *flags.split(), "--measures", "return,value-error")[
            "summary"
        ]
        == expected
    )
    assert printed(capsys, file, "--runs", 2)["runs"] == 2


def test_a_file_finds_its_model_beside_it(tmp_path, capsys):
    (tmp_path / "model.csv").write_text(
        "state,action,next_state,probability,reward\na,go,a,1,1\na,rest,a,1,0\n"
    )
    (file := tmp_path / "study.toml").write_text(
        "source='model.csv'\ndiscount=0.5\nsteps=99\n[methods.q-learning]"
    )
    assert printed(capsys, file)["true_value"] == pytest.approx(2)


def test_an_option_replaces_its_own_key_and_no_other(tmp_path, capsys):
    (tmp_path / "model.csv").write_text(
        "state,action,next_state,probability,reward\na,go,a,1,1\nb,go,b,1,5\n"
    )
    file = tmp_path / "study.toml"
    file.write_text("source='model.csv'\ndiscount=0.5\nsteps=99\nstart='b'\n[methods.q-learning]")
    assert printed(capsys, file, "--encoding", "cp1252")["true_value"] == pytest.approx(10)
    assert printed(capsys, file, "--start", "a")["true_value"] == pytest.approx(2)
    by_episodes = printed(capsys, file, "--episodes", 2, "--max-episode-steps", 5)
    assert by_episodes["episodes"] == 2 and "steps" not in by_episodes


def test_each_keyword_is_a_flag_with_help_and_a_key(capsys):
    from tabrl.cli.options.schema import SCHEMA

    keywords = set(inspect.signature(tabrl.compare).parameters) - {"source", "methods"}
    assert keywords - set(SCHEMA.model_fields) == {"threads", "executor", "overwrite"}
    assert run(["compare", "--help"]) == 0
    shown = capsys.readouterr().out
    unlisted = {name for name in keywords if f"--{name.replace('_', '-')} " not in shown}
    assert unlisted == {"keep_curves", "executor"}
    assert "How often to replay a log." in shown


def test_every_fault_of_a_file_is_named_by_its_key(tmp_path, capsys):
    faulty = FILE.replace("runs = 6", "runs = true\nsed = 1").replace("0.3]", "3]\nepsilom = 0.1")
    (file := tmp_path / "study.toml").write_text(
        faulty.replace('"return"', '"retrun"') + "[methods.sarsaa]"
    )
    assert run(["compare", str(file)]) == 2
    keys = [line.split(":")[0].strip() for line in capsys.readouterr().err.splitlines()[1:]]
    assert set(keys) == {
        "runs",
        "sed",
        "measures",
        "methods.Mine.alpha",
        "methods.Mine.epsilom",
        "methods.sarsaa",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cliff-walking", "Name the methods"),
        ("cliff-walking sarsa sarsa", "same name"),
        ("cliff-walking sarsa --lam 0.5", "None of the methods"),
        ("cliff-walking sarsa:alpah=0.1", "Did you mean 'alpha'"),
        ("cliff-walking sarsa --grid alpha", "SETTING=VALUE"),
        ("missing.toml", "Cannot read missing.toml"),
    ],
)
def test_bad_arguments_are_explained(capsys, arguments, message):
    assert run(["compare", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
