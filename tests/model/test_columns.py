"""Sums that miss 1, and columns that a model does not use."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import tabrl
from tabrl import MDP, InputError


def changed(name, *changes):
    text = Path(name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path("model.csv").write_text(text, "utf-8")
    return "model.csv"


def test_a_missing_row_is_suspected_and_rescaling_is_not_offered(shell):
    message = shell.error("solve missing_stay.csv --discount 0.9")
    assert all(
        part in message for part in ("line 2", "0.98 is missing", "staying put", "'dry' to 'dry'")
    )
    assert "normalize" not in message
    mended = changed("missing_stay.csv", ("oil,pump", "dry,drill,dry,0.98,0\noil,pump"))
    assert shell.json(f"solve {mended} --discount 0.9")["values"]["dry"] == pytest.approx(
        15.254, abs=5e-4
    )
    assert "scaled up" in MDP.from_table("missing_stay.csv", discount=0.9, normalize=True).notes[0]


@pytest.mark.parametrize(
    ("row", "advice"), [([0.5, 0.25], "0.25 is missing. Correct"), ([0.5, 0.75], "0.25 too much")]
)
def test_a_slip_in_a_probability_is_no_count(row, advice):
    with pytest.raises(InputError, match=advice) as caught:
        MDP.from_pairs([0, 1], [0, 0], [row, [0, 1]], [1, 1], discount=0.9)
    assert "normalize" not in str(caught.value)


@pytest.mark.parametrize("normalize", ["", "--normalize"])
@pytest.mark.parametrize("header", ["Year", "Planjahr", "scenario"])
def test_rows_that_may_differ_by_step_are_asked_about(shell, header, normalize):
    model = changed("by_year.csv", ("step", header))
    for command in f"solve {model} --horizon 2", f"learn {model} --discount 0.9":
        message = shell.error(f"{command} --start ok {normalize}")
        assert f"differ by the column '{header}'" in message
        assert "normalize" not in message
    declared = f"solve {model} --horizon 2 --start ok --columns step={header}"
    assert shell.json(declared)["start_value"] == pytest.approx(240)


COUNTS = [(",0.95,", ",95,"), (",0.05,", ",5,"), (",0.5,", ",50,")]
AS_ABOVE = [("0,ok,run,bad", ",ok,run,bad"), ("1,ok,run,bad", ",ok,run,bad")]
ONLY_ONE_PAIR = [("1,ok,service,ok,1,200\n1,bad,fix,ok,1,0\n", "")]


@pytest.mark.parametrize("changes", [COUNTS, AS_ABOVE, ONLY_ONE_PAIR])
def test_stacked_models_are_found_by_their_contents(shell, changes):
    model = changed("by_year.csv", ("step", "Lage"), *changes)
    for source in model, pl.read_csv(model), pd.read_csv(model, dtype={"Lage": object}):
        if changes is not AS_ABOVE or source is model:
            with pytest.raises(InputError, match="'Lage'"):
                MDP.from_table(source, discount=0.9, normalize=True)


@pytest.mark.parametrize("header", ["period", "Fiscal year", "timeStep", "stage_no"])
def test_an_action_of_one_step_only_is_not_taken_for_one_of_all_steps(shell, header):
    Path("model.csv").write_text(f"{header},s,a,sp,p,r\n0,x,wait,x,1,1\n1,x,sell,x,1,9\n")
    assert repr(header) in shell.error("solve model.csv --horizon 2")


def test_rows_are_pooled_only_on_request(shell):
    assert (
        shell.json("solve by_year.csv --horizon 2 --start ok --columns step= --normalize")[
            "start_value"
        ]
        == 400
    )


@pytest.mark.parametrize("normalize", ["", "--normalize"])
@pytest.mark.parametrize("header", ["weeks", "sojourn_time", "Dauer", "Repair time (h)"])
def test_what_may_be_a_duration_is_asked_about(shell, header, normalize):
    model = changed("duration.csv", ("duration (weeks)", header))
    assert f"'{header}' may say how long" in shell.error(f"solve {model} --average {normalize}")


def test_a_duration_can_be_named_ignored_or_the_cost(shell):
    assert (
        shell.json("solve duration.csv --average --columns duration=")["policy"]["down"] == "patch"
    )
    model = changed("duration.csv", ("duration (weeks)", "kesto"))
    declared = shell.json(f"solve {model} --average --columns duration=kesto")
    assert declared["policy"]["down"] == "overhaul"
    model = changed("duration.csv", ("cost,duration (weeks)", "price,duration"))
    assert MDP.from_table(model, discount=0.9, columns={"duration": "cost"}).reward.tolist() == [
        -4,
        -1,
        -8,
    ]


def test_columns_that_change_nothing_are_only_named(shell):
    rows = pl.read_csv("maintenance.csv").with_columns(
        (pl.col("probability") * 100).round(),
        duration=1,
        year=pl.col("state").rank("dense"),
        note=pl.col("next_state") + "!",
        id=pl.int_range(pl.len()),
        tags=pl.concat_list("state", "action"),
    )
    mdp = MDP.from_table(rows, discount=0.95, start="good", normalize=True)
    assert tabrl.solve(mdp).start_value == pytest.approx(867.579909)
    assert "not used: 'year', 'note', 'id', 'tags'." in repr(mdp)


def test_unused_columns_are_named_for_every_kind_of_table(shell):
    model = changed("maintenance.csv", ("cost\n", "cost,downtime,,\n"), (",1800\n", ",1800,3,x,\n"))
    assert (
        MDP.from_table(model, discount=0.9).notes[0].endswith("'downtime' and 1 without a header.")
    )
    assert MDP.from_table("maintenance.csv", discount=0.9).notes == ()
    Path("rule.csv").write_text("state,action,owner\nworn,run,x\npoor,run,y\n")
    assert "'owner'" in repr(tabrl.Policy.load("rule.csv"))
    printed = shell.text(f"collect {model} rule.csv --steps 9 --out log.csv")
    assert "'downtime'" in printed
    assert "'owner'" in printed
    pl.read_csv("log.csv").with_columns(shift=1).write_csv("log.csv")
    assert "'shift'" in repr(tabrl.Log.from_table("log.csv"))
    shell.text("solve maintenance.csv --average --out best.csv")
    assert tabrl.Policy.load("best.csv").notes == ()


def workbook(edit, **options):
    with xlsxwriter.Workbook("model.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "=1+1")
        sheet = book.add_worksheet("Plan")
        sheet.write_row("A1", ["state", "action", "next_state", "probability", "reward", "check"])
        sheet.write_row("A2", ["s", "work", "s", 1, 10, "=SUM(D2)"])
        sheet.write_row("A3", ["s", "rest", "s", 1, 1])
        edit(sheet)
        if options:
            book.set_calc_mode(**options)
    return "solve model.xlsx --discount 0.5"


@pytest.mark.parametrize("options", [{}, {"mode": "manual"}])
@pytest.mark.parametrize(
    ("edit", "cell"),
    [
        (lambda sheet: sheet.write("E2", "=2*5"), "E2"),
        (lambda sheet: sheet.write("B3", '="rest"'), "B3"),
        (lambda sheet: sheet.write_formula("E3", "=2*5", None, ""), "E3"),
        (lambda sheet: sheet.write_array_formula("E2:E3", "{=D2:D3*10}"), "E2"),
    ],
)
def test_a_formula_that_was_never_calculated_is_not_0(shell, edit, cell, options):
    message = shell.error(workbook(edit, **options))
    assert all(
        part in message for part in (f"cell {cell}", "never been calculated", "Open", "save")
    )


def test_a_formula_with_its_value_is_read(shell):
    command = workbook(lambda sheet: sheet.write_formula("E2", "=2*5", None, 10))
    assert shell.json(command)["start_value"] == pytest.approx(20)


def test_a_formula_that_a_spreadsheet_found_to_be_0_is_read(shell, monkeypatch):
    # Which asks for a calculation.
    monkeypatch.setattr(xlsxwriter.Workbook, "_write_calc_pr", lambda book: None)
    assert shell.json(workbook(lambda sheet: sheet.write("E2", "=5-5")))[
        "start_value"
    ] == pytest.approx(2)
