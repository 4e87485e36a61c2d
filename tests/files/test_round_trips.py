"""What tabrl writes stays text in a spreadsheet, and reads back unchanged."""

import csv
import unicodedata
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

import tabrl
from tabrl import MDP, InputError, Policy
from tabrl._core.labels import Labels
from tabrl.io.tables.columns import STATE
from tabrl.io.tables.labels import label_column
from tabrl.io.tables.reader import read_table
from tabrl.io.tables.writer import write_table
from tabrl.model.policies.as_policy import as_policy
from tabrl.model.policies.from_table import read_policies, read_policy

SUFFIXES = [".csv", ".tsv", ".xlsx", ".parquet"]
AWKWARD = [
    "=SUM(A1)",
    "+cmd",
    "-2+3",
    "@x",
    "'=a",
    "<b>",
    "-1",
    "007",
    "NA",
    " X O",
    "X O ",
    "",
    'a,b\n"c"',
    "{=A1}",
]


def ring(labels):
    """A model whose states and actions both carry the labels. Action i leads to state i."""
    n = len(labels)
    P, R = np.tile(np.eye(n), (n, 1, 1)), np.arange(1.0, n * n + 1).reshape(n, n) / 8
    return MDP.from_arrays(P, R, discount=0.5, layout="state-first", states=labels, actions=labels)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_model_reads_back(tmp_path, suffix):
    mdp = ring(AWKWARD)
    again = MDP.from_table(mdp.save(tmp_path / f"model [1]{suffix}"), discount=0.5)
    assert again.to_frame().equals(mdp.to_frame())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "labels",
    [
        AWKWARD,
        [5, -1, 10**17 + 1],
        [1.0, 1e-7, 0.1 + 0.2],
        [True, False],
        [(0, "a"), (1, (2, 3))],
        ["a", "A", 1],
    ],
)
def test_a_policy_reads_back_onto_its_model(tmp_path, suffix, labels):
    mdp = ring(labels)
    for policy in Policy.uniform(mdp), as_policy(np.arange(len(labels))[::-1], mdp.pairs):
        assert as_policy(
            policy.save(tmp_path / f"policy{suffix}"), mdp.pairs
        ).weights == pytest.approx(policy.weights)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(
    st.lists(
        st.text("'\"=-+@ \t\n,;1.a_é")
        | st.text(st.characters(codec="utf-8", exclude_categories=["Cc"])),
        min_size=1,
    )
)
def test_any_text_reads_back(tmp_path, suffix, texts):
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    write_table(pl.DataFrame({"state": texts, "n": 1}), tmp_path / f"t{suffix}")
    labels, (codes,) = read_table(tmp_path / f"t{suffix}", [STATE], spellings="keep").labels(
        "state"
    )
    assert [labels[code] for code in codes] == texts


def test_no_cell_becomes_a_formula(tmp_path):
    frame = pl.DataFrame({"=name": AWKWARD, "kind": pl.Series(AWKWARD, dtype=pl.Categorical)})
    write_table(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        assert {
            cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))
        } == {"-1"}
    write_table(frame, tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
        assert b">=SUM(A1)<" in book.read("xl/sharedStrings.xml")


@pytest.mark.parametrize("column", [np.zeros(2**20, np.int8), ["x" * 40_000]])
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, column):
    with pytest.raises(InputError, match=r"holds .* Use \.csv"):
        write_table(pl.DataFrame({"x": column}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_label_columns():
    assert label_column(Labels(range(3, 9)), np.array([2, -1, 0])).to_list() == [5, None, 3]
    assert label_column(Labels([1, 2**70, (1, "a"), None])).to_list() == [
        "1",
        str(2**70),
        "(1, a)",
        "None",
    ]


def test_a_policy_table_ignores_other_columns_and_terminal_states(tmp_path):
    model = pl.DataFrame({"s": [1, 1], "a": ["l", "r"], "sp": 2, "p": 1, "r": [1, 2]})
    pairs = MDP.from_table(model, discount=1, terminal=[2]).pairs
    (tmp_path / "p.csv").write_text(
        "State;Value;Action;Prob\n1;9;l;33,3%\n1;9;r;2/3\n2;0;l;0\n3;0;;\n"
    )
    assert read_policy(tmp_path / "p.csv", pairs)[1] == pytest.approx(
        {"l": 1 / 3, "r": 2 / 3}, abs=1e-3
    )
    with pytest.raises(InputError, match=r"line 4.*sum to 0"):
        read_policy(tmp_path / "p.csv")


def test_a_policy_per_step(tmp_path):
    (tmp_path / "p.csv").write_text("step,state,action\n10,x,stop\n2,x,go\n2,y,stop\n10,y,stop\n")
    assert list(map(dict, read_policies(tmp_path / "p.csv"))) == [
        {"x": "go", "y": "stop"},
        {"x": "stop", "y": "stop"},
    ]
    with pytest.raises(InputError, match="one policy per step"):
        read_policy(tmp_path / "p.csv")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".tabrl"])
@pytest.mark.parametrize(("solved_for", "judged_for"), [(None, None), (4, 4), (None, 4)])
def test_a_saved_solution_serves_as_its_policy(tmp_path, suffix, solved_for, judged_for):
    mdp = tabrl.problems.gridworld_5x5()
    solution = tabrl.solve(mdp, horizon=solved_for)
    saved = tabrl.evaluate(mdp, solution.save(tmp_path / f"solution{suffix}"), horizon=judged_for)
    assert saved.values == pytest.approx(
        tabrl.evaluate(mdp, solution.policy, horizon=judged_for).values
    )
