"""An analyst's files and decisions, from the command line."""

from pathlib import Path

import polars as pl
import pytest
from shell import Shell

MATRICES = "run=matrix_run.csv,fix=matrix_fix.csv --costs matrix_costs.csv --discount 0.9"
HEADERLESS = (
    "moves_without_header.csv --columns state,action,next_state,probability "
    "--rewards rewards_without_header.csv --discount 0.5"
)
WORKBOOK = Path(__file__).parents[1] / "files/workbooks/machine.ods"
SHARES = "excellent=0.2,good=0.3,fair=0.25,poor=0.15,failed=0.1"


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    return Shell(Path(__file__).parents[1] / "model/tables", tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        ("wide.csv --discount 0.95 --start good", 867.579909),
        (f"{MATRICES} --start broken", 2580 / 59),
        (f"'{WORKBOOK}' --discount 0.9 --start ok", 900 / 59),
        (f"'{WORKBOOK}' --discount 0.9 --start ok --limits cost=20..", 20),
        (f"{HEADERLESS} --start high", 48 / 7),
        ("chain.csv --discount 1 --start well", 300),
        ("counts.csv --discount 0.95 --start good", 867.579909),
        ("by_year.csv --horizon 2 --start ok", 240),
        ("duration.csv --average", 50),
        ("pavement.csv --average --objective deficient --maximize", 1),
    ],
)
def test_each_layout_is_solved(shell, arguments, value):
    assert shell.json(f"solve {arguments}")["start_value"] == pytest.approx(value)


def test_a_log_with_one_cost_for_every_step(shell):
    shell.text("fit log_without_cost.csv --costs 1 --discount 1 --terminal clear --out m.tabrl")
    values = shell.json("solve m.tabrl")["values"]
    assert values == pytest.approx({"slow": 1, "jam": 3, "clear": 0})


def test_a_service_level(shell):
    best = shell.json("solve pavement.csv --average --limits deficient=0.002 --out best.csv")
    assert best["prices"]["deficient"] == pytest.approx(79.909, abs=5e-4)
    assert best["random_choices"]["fair"]["overlay"] == pytest.approx(0.0598, abs=5e-5)
    assert best["bound"] == pytest.approx(3.476545)
    followed = shell.json("evaluate pavement.csv best.csv --average --measures deficient")
    assert followed["measures"] == pytest.approx({"cost": 3.476545, "deficient": 0.002})


def test_a_budget_for_each_year(shell):
    command = f"solve pavement.csv --horizon 10 --objective deficient --start {SHARES}"
    assert "By step" in shell.text(f"{command} --step-limits cost=10 --by-step years.csv")
    years = pl.read_csv("years.csv")
    assert years["deficient"].mean() == pytest.approx(0.129050, abs=5e-7)
    assert years["cost"].max() == pytest.approx(10)
    assert "nearest" in shell.error(f"{command} --step-limits cost=0.1")


def test_learning_takes_a_wide_table_for_a_model(shell):
    assert "optimum" in shell.text("learn wide.csv --discount 0.95 --steps 200 --seed 0")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"solve {MATRICES} --out matrix_costs.csv", "overwrite"),
        (f"solve {MATRICES} --out matrix_fix.csv", "overwrite"),
        ("solve pavement.csv --average --limits defcient=1", "Did you mean 'deficient'"),
        ("solve pavement.csv --average --limits deficient=0,5", "NAME=MOST"),
        ("solve pavement.csv --average --by-step years.csv", "needs --horizon"),
        ("solve cliff-walking --costs 1", "does not apply"),
        ("solve cliff-walking --measures falls", "counts only 'reward'"),
        ("solve moves_without_header.csv --discount 0.5", "--columns state,action"),
        ("learn by_year.csv --discount 0.9", "'step'"),
    ],
)
def test_what_cannot_be_done_is_named(shell, command, message):
    assert message in shell.error(command)
