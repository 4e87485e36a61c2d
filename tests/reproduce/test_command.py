import json
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from matplotlib.image import imread

import tabrl
from tabrl.cli.main import run
from tabrl.experiments.reproduce import EXPERIMENTS, control


def test_it_prints_the_table_and_writes_it_with_the_figure(tmp_path, capsys):
    for _ in range(2):  # it may replace its own files
        assert run(["reproduce", "gambler", "--out", str(tmp_path / "new")]) == 0
    printed, table = capsys.readouterr().out, pl.read_csv(tmp_path / "new" / "gambler.csv")
    assert f"All {len(table)} checks pass." in printed
    assert table["passed"].all() and all(check in printed for check in table["check"])
    assert imread(tmp_path / "new" / "gambler.png").std() > 0.05


def test_a_chart_is_drawn(tmp_path):
    assert run(["reproduce", "gridworld-5x5", "--out", str(tmp_path)]) == 0
    assert imread(tmp_path / "gridworld-5x5.png").std() > 0.1


def test_a_wrong_solver_fails_the_command(monkeypatch, capsys):
    solve = tabrl.solve
    monkeypatch.setattr(
        tabrl,
        "solve",
        lambda mdp, **options: replace(s := solve(mdp, **options), values=s.values + 1e-5),
    )
    assert run(["reproduce", "gridworld-5x5"]) == 1
    assert "checks FAILED:\n  gridworld-5x5: optimal values" in capsys.readouterr().out


def test_a_wrong_learner_fails_the_command(monkeypatch, capsys):
    monkeypatch.setattr(tabrl, "Sarsa", tabrl.QLearning)
    monkeypatch.setitem(control.CLIFF_METHODS, "sarsa", ("SARSA", tabrl.QLearning))
    assert run(["reproduce", "windy-gridworld", "--quick", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["passed"] is False


def test_the_seed_decides_the_figures(capsys):
    def figures(seed):
        run(["reproduce", "optimism", "--quick", "--json", "--seed", seed])
        return json.loads(capsys.readouterr().out)["experiments"]

    assert figures("1") == figures("1") != figures("2")


@pytest.mark.parametrize("name", ["glie.png", "glie.csv"])
def test_it_leaves_other_files_alone(name, tmp_path, capsys):
    (tmp_path / name).write_text("mine")
    assert run(["reproduce", "all", "--out", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_misspelt_name_gets_a_suggestion(capsys):
    assert run(["reproduce", "gambeler"]) == 2
    assert "mean 'gambler'" in capsys.readouterr().err


def test_listing_imports_nothing_heavy():
    code = (
        "import sys; from tabrl.cli.main import run; "
        "run(['reproduce']); assert 'numpy' not in sys.modules"
    )
    listed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert [line.split()[0] for line in listed.splitlines()] == list(EXPERIMENTS)
