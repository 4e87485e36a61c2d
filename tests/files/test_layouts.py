"""Models as their owners keep them: matrices, wide tables, and amounts in a second table."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from scipy import sparse
from shell import Shell

import tabrl
from tabrl import MDP, InputError

STATES = ["ok", "worn", "broken"]
RUN = [["run", *STATES], ["ok", 0.8, 0.2, 0], ["worn", 0, 0.6, 0.4], ["broken", 0, 0, 1]]
FIX = [["fix", *STATES], *([state, 1, 0, 0] for state in STATES)]
COSTS = [["state", "run", "fix"], ["ok", 0, 10], ["worn", 2, 10], ["broken", 20, 30]]
LONG_COSTS = [
    [state, action, cost]
    for state, *costs in COSTS[1:]
    for action, cost in zip(["run", "fix"], costs)
]
FILES = {"run": "matrix_run.csv", "fix": "matrix_fix.csv"}
# V(ok) = 0.9 (0.8 V(ok) + 0.2 V(worn)), and fixing costs 10 or 30 plus 0.9 V(ok).
MACHINE = {"ok": 900 / 59, "worn": 1400 / 59, "broken": 2580 / 59}


@pytest.fixture(autouse=True)
def shell(tmp_path, monkeypatch, capsys):
    return Shell(Path(__file__).parents[1] / "model/tables", tmp_path, monkeypatch, capsys)


def values(source, discount=0.9, **options):
    best = tabrl.solve(MDP.from_table(source, discount=discount, **options))
    return pytest.approx(dict(zip(best.mdp.states, best.values)))


def book(**sheets):
    with xlsxwriter.Workbook("book.xlsx") as file:
        for name, rows in sheets.items():
            sheet = file.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return "book.xlsx"


def csv(rows, name="table.csv"):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return name


def changed(rows, i, j, cell):
    rows = [list(row) for row in rows]
    rows[i][j] = cell
    return rows


def transposed(rows):
    return list(zip(*rows))


def test_a_wide_table():
    assert values("wide.csv", 0.95) == {"good": 867.579909, "worn": 1095.890411}
    for frame in pl.read_csv("wide.csv"), pd.read_csv("wide.csv"):
        assert values(frame, 0.95) == {"good": 867.579909, "worn": 1095.890411}


@pytest.mark.parametrize(
    "read",
    [str, pl.read_csv, pd.read_csv, lambda name: pd.read_csv(name, index_col=0).rename_axis(None)],
)
def test_matrices_as_files_and_frames(read):
    matrices = {action: read(name) for action, name in FILES.items()}
    assert values(matrices, costs=read("matrix_costs.csv")) == MACHINE


def test_a_workbook_of_matrices_needs_no_option():
    assert values(book(run=RUN, fix=FIX, costs=COSTS)) == MACHINE
    assert values(book(Kosten=COSTS, run=RUN, fix=FIX), costs="Kosten") == MACHINE
    sheets = {"run": "book.xlsx:run", "fix": "book.xlsx:fix"}
    assert values(sheets, costs="book.xlsx:Kosten") == MACHINE


def test_a_workbook_as_people_make_it():
    def dressed(rows):
        return [["Pump, 2026"], [], *(["", *row] for row in rows), [], ["", "Source: the workshop"]]

    run = [[None, "to ok", "to worn", "to broken", "Total"], ["ok", "80%", 0.2, "-", 1]]
    run += [["worn", None, 0.6, 0.4, 1], ["broken", None, None, 1, 1]]
    fix = [["from \\ to", "Broken", "Ok"], *([state, None, 1] for state in STATES[::-1])]
    sheets = {"Read me": [["Made by", "us"]], "run": dressed(run), "fix": dressed(fix)}
    source = book(**sheets, **{"Costs (EUR)": dressed(changed(COSTS, 0, 0, None))})
    assert values(source) == MACHINE
    assert "Sheets that were not used: 'Read me'." in MDP.from_table(source, discount=0.9).notes


@pytest.mark.parametrize("names", [["S", "A", "R"], ["p", "to", "cost"], [1, 2, 3], [0, 1, 2]])
def test_states_may_be_named_like_columns_or_numbers(names):
    name = dict(zip(STATES, names))

    def renamed(rows):
        return [[name.get(cell, cell) for cell in row] for row in rows]

    source = book(run=renamed(RUN), fix=renamed(FIX), costs=renamed(COSTS))
    assert values(source) == {str(name[state]): value for state, value in MACHINE.items()}


@pytest.mark.parametrize(
    "costs",
    [
        transposed(COSTS),
        [["Zustand", "Maßnahme", "Euro"], *LONG_COSTS],
        [["action", "cost", "state"], *([a, cost, s] for s, a, cost in LONG_COSTS)],
        [["state", "action", *STATES], *([s, a, cost, cost, cost] for s, a, cost in LONG_COSTS)],
        LONG_COSTS,
    ],
)
def test_costs_in_any_shape(costs):
    assert values(FILES, costs=csv(costs)) == MACHINE
    assert values(book(run=RUN, fix=FIX, costs=costs)) == MACHINE


def test_costs_by_action_or_as_one_number():
    assert values(FILES, rewards=1) == dict.fromkeys(STATES, 10)
    by_action = {"run": dict(zip(STATES, [0, 2, 20])), "fix": pd.Series([10, 10, 30], STATES)}
    assert values(FILES, costs=by_action) == MACHINE
    assert values(FILES, costs={"run": 3, "fix": 2}) == dict.fromkeys(STATES, 20)


def test_an_empty_row_or_an_infinite_cost_makes_an_action_illegal():
    fix = changed(FIX, 1, 1, None)
    mdp = MDP.from_table(book(run=RUN, fix=fix, costs=changed(COSTS, 3, 1, "inf")), discount=0.9)
    assert [mdp.legal_actions(state) for state in STATES] == [["run"], ["run", "fix"], ["fix"]]
    assert "sheet 'fix', row 2" in mdp.notes[0]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"run": changed(RUN, 2, 3, "n/a")}, "sheet 'run', row 3: column 'broken' has 'n/a'"),
        ({"run": changed(RUN, 2, 3, 0.3)}, "sheet 'run', row 3: state 'worn', action 'run'.* 0.9"),
        ({"run": changed(RUN, 2, 3, "=1-C3")}, "cell D3"),
        ({"run": transposed(changed(changed(RUN, 2, 1, 0), 3, 1, 0))}, "Transpose"),
        ({"run": [*RUN, ["Total", 0.8, 0.8, 1.4]]}, "row 5.*totals"),
        ({"run": [[*row, None, *other] for row, other in zip(RUN, FIX)]}, "several columns"),
        ({"run": [*RUN, [], *FIX]}, "sheet 'run', row 6"),
        ({"sell": [row[1:] for row in FIX]}, "sheet 'sell' has the states along a row"),
        ({"fix": changed(FIX, 3, 0, "brokn")}, "'brokn'"),
        ({"fix": [["no", "matrix"]]}, "no one column for the cost"),
        ({"costs": [[*row, 5] for row in COSTS]}, "column '5' holds numbers"),
        ({"costs": changed(COSTS, 2, 2, "ten")}, "sheet 'costs', row 3: column 'fix' has 'ten'"),
        ({"costs": changed(COSTS, 2, 2, None)}, "no cost for state 'worn', action 'fix'"),
        ({"costs": changed(COSTS, 2, 0, "wron")}, "row 3.*'wron'.*Did you mean 'worn'"),
        ({"costs": changed(COSTS, 0, 2, "fixx")}, "Did you mean 'fix'"),
        ({"costs": [*COSTS, ["ok", 1, 10]]}, "rows 2, 5: two costs are given for the same state"),
        ({"costs": [["state", "reward"], *([s, 1] for s in STATES)]}, "Give it as rewards="),
        ({"costs": [["step", "state", "cost"], *([0, s, 1] for s in STATES)]}, "for the step"),
        ({"rewards": COSTS}, "both rewards and costs"),
    ],
)
def test_a_fault_in_a_workbook_is_named_where_its_owner_made_it(sheets, message):
    with pytest.raises(InputError, match=message):
        MDP.from_table(book(**{"run": RUN, "fix": FIX, "costs": COSTS} | sheets), discount=0.9)


@pytest.mark.parametrize("rows", [[[0, 1, 0], [1, 0, 0], [0, 0, 1]], [[1, 0], [0, 1]]])
def test_bare_numbers_are_not_taken_for_labels(rows):
    with pytest.raises(InputError, match="no column for state"):
        MDP.from_table(csv(rows), costs=1, discount=0.9)
    with pytest.raises(InputError, match="from_arrays"):
        MDP.from_table({"run": np.array(rows)}, costs=1, discount=0.9)


def test_titles_may_have_several_cells():
    run = [["From", "plant A", "spring"], *RUN]
    assert values(book(run=run, fix=FIX, costs=[["Costs", "EUR"], *COSTS])) == MACHINE


def test_a_second_source_of_costs_is_refused():
    with pytest.raises(InputError, match="column for the cost"):
        MDP.from_table("wide.csv", rewards=1, discount=0.9)
    with pytest.raises(InputError, match="costs= or rewards="):
        MDP.from_table(FILES, discount=0.9)


def test_tables_without_a_header():
    options = {
        "columns": ["state", "action", "next_state", "probability"],
        "rewards": "rewards_without_header.csv",
    }
    frame = pd.read_csv("moves_without_header.csv", header=None)
    for source in "moves_without_header.csv", frame, book(moves=frame.to_numpy().tolist()):
        assert values(source, 0.5, **options) == {"low": 16 / 7, "high": 48 / 7}
    with pytest.raises(InputError, match="If there is no header"):
        MDP.from_table("moves_without_header.csv", rewards=1, discount=0.5)


CHAIN = [["", "well", "ill", "dead"], ["well", 0.9, 0.1, 0], ["ill", 0, 0.5, 0.5]]
ILLNESS = {"well": 300, "ill": 200, "dead": 0}


def test_a_chain_has_no_actions():
    assert values("chain.csv", 1) == ILLNESS
    costs = {"well": 10, "ill": 100}
    assert values(csv(CHAIN), 1, costs=costs, terminal="dead") == ILLNESS
    with pytest.raises(InputError, match=r"terminal=\['dead'\]"):
        MDP.from_table(csv(CHAIN), discount=1, costs=costs)

    P = np.array([[0.9, 0.1, 0], [0, 0.5, 0.5], [0, 0, 1]])
    for matrix in P, P.tolist(), sparse.csr_array(P), pd.DataFrame(P, [*ILLNESS], [*ILLNESS]):
        mdp = MDP.from_arrays(matrix, [10, 100, 0], discount=1)
        assert tabrl.solve(mdp).values == pytest.approx([300, 200, 0])


def test_what_a_terminal_state_pays_is_not_lost_with_its_row():
    costs = csv([["state", "cost"], ["well", 10], ["ill", 100], ["dead", 7]], "costs.csv")
    beside = [
        [*row, cost] for row, cost in zip([*CHAIN, ["dead", "", "", ""]], ["cost", 10, 100, 7])
    ]
    for source, options in (csv(CHAIN), {"costs": costs}), (csv(beside, "beside.csv"), {}):
        with pytest.raises(InputError, match="terminal_reward"):
            MDP.from_table(source, discount=1, terminal="dead", **options)
        paid = values(source, 1, terminal="dead", terminal_reward="paid", **options)
        assert paid == {"well": 307, "ill": 207, "dead": 7}


def test_rescaling_hides_neither_actions_nor_next_states():
    counts = pl.read_csv("counts.csv").rename({"action": "Maßnahme"})
    with pytest.raises(InputError, match=r"no column for action\. If it is 'Maßnahme'"):
        MDP.from_table(counts, discount=0.9)
    matrix = csv([CHAIN[0], ["well", 9, 1, 0], ["ill", 0, 5, 5]])
    with pytest.raises(InputError, match="'dead' holds numbers"):
        MDP.from_table(matrix, discount=0.9, costs=1, normalize=True)


@pytest.mark.parametrize("actions", [2, 3])
def test_arrays_with_the_action_last(actions):
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(3), (3, actions))
    for R in rng.random((3, actions)), rng.random(P.shape):
        expected = MDP.from_arrays(P, R, layout="state-first", discount=0.9)
        last = R.swapaxes(1, 2) if R.ndim == 3 else R
        mdp = MDP.from_arrays(P.swapaxes(1, 2), last, layout="action-last", discount=0.9)
        assert mdp.to_frame().equals(expected.to_frame())
    with pytest.raises(InputError, match="action-last"):
        MDP.from_arrays(P.swapaxes(1, 2), R, discount=0.9)


def test_unicode_text_and_compressed_text():
    text = Path("wide.csv").read_text().replace("good", "güt")
    Path("wide.txt").write_bytes(text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"))
    Path("wide.csv.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    for name in "wide.txt", "wide.csv.gz":
        assert values(name, 0.95) == {"güt": 867.579909, "worn": 1095.890411}


@pytest.mark.parametrize("suffix", [".xls", ".ods"])
def test_older_and_open_workbooks(suffix):
    assert values(Path(__file__).parent / f"workbooks/machine{suffix}") == MACHINE


@pytest.mark.parametrize(
    ("suffix", "advice"),
    [
        (".npz", "NumPy.*from_arrays"),
        (".mat", "MATLAB.*action-last"),
        (".rda", "R data.*write.csv"),
        (".tra", "PRISM.*columns="),
        (".pomdp", "POMDP.*table"),
    ],
)
def test_another_format_is_named_with_the_way_in(suffix, advice):
    Path(f"model{suffix}").write_bytes(b"\xff\x00")
    with pytest.raises(InputError, match=advice):
        MDP.from_table(f"model{suffix}", discount=0.9)


def test_measures_and_durations_may_stand_beside_the_costs_or_on_sheets():
    wear = [[*row, more] for row, more in zip(COSTS, ["wear", 0, 1, 2])]
    weeks = [["action", "duration"], ["run", 1], ["fix", 2]]
    long = [["state", "action", "cost", "duration", "wear"]]
    long += [[s, a, cost, 1 + (a == "fix"), STATES.index(s)] for s, a, cost in LONG_COSTS]
    for sheets in (
        {"costs": long},
        {"costs": wear, "Durations": weeks},
        {"costs": COSTS, "duration": weeks, "Wear": [row[::3] for row in wear]},
    ):
        mdp = MDP.from_table(
            book(run=RUN, fix=FIX, **sheets), discount=1, measures=["wear", "cost"]
        )
        # A cycle has five weeks in "ok", and then one repair of two weeks.
        best = tabrl.solve(mdp, average=True)
        assert best.measures == pytest.approx({"cost": 10 / 7, "wear": 1 / 7})


def test_a_cost_beside_a_reward_is_a_measure_of_which_less_is_better():
    table = pl.read_csv("wide.csv").with_columns(reward=100)
    mdp = MDP.from_table(table, discount=0.95, start="good", measures="cost")
    assert tabrl.solve(mdp).start_value == pytest.approx(2000)
    assert tabrl.solve(mdp, objective="cost").start_value == pytest.approx(867.579909)


def test_a_log_whose_costs_are_kept_apart():
    costs = csv([["state", "cost"], ["slow", 1], ["jam", 1], ["closed", 9]])
    for given in 1, costs:
        mdp = MDP.from_log("log_without_cost.csv", costs=given, discount=1, terminal="clear")
        best = tabrl.solve(mdp)
        assert [best.value("slow"), best.value("jam")] == pytest.approx([1, 3])
    with pytest.raises(InputError, match="from_log"):
        MDP.from_table("log_without_cost.csv", costs=1, discount=1)


@pytest.mark.parametrize("first", [0, 1])
def test_states_and_actions_that_are_both_numbers(first):
    number = dict(zip([*STATES, "run", "fix"], first + np.array([0, 1, 2, 0, 1])))

    def numbered(rows, corner=""):
        return changed([[number.get(cell, cell) for cell in row] for row in rows], 0, 0, corner)

    expected = {str(number[state]): value for state, value in MACHINE.items()}
    wide = [["state", "action", *numbered(RUN)[0][1:]]]
    wide += [
        [s, first + a, *row] for a, rows in enumerate([RUN, FIX]) for s, *row in numbered(rows)[1:]
    ]
    costs = csv(numbered(COSTS, "state"), "costs.csv")
    assert values(csv(wide), costs=costs) == expected
    matrices = {first: csv(numbered(RUN), "run.csv"), first + 1: csv(numbered(FIX), "fix.csv")}
    assert values(matrices, costs=costs) == expected
    frames = {first + a: pd.read_csv(name, index_col=0) for a, name in enumerate(matrices.values())}
    assert values(frames, costs=costs) == {int(state): value for state, value in expected.items()}
