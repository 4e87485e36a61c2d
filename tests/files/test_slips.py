"""Tables as people type them: empty cells that mean "as above", accounts' formats, and slips."""

import pytest

import tabrl
from tabrl import MDP, InputError

CLEAN = """state;action;next_state;probability;cost
light wear;run;light wear;0,7;0
light wear;run;failed;0,3;0
light wear;service;light wear;1;120
failed;replace;light wear;1;1500
failed;repair;light wear;0,5;400
failed;repair;failed;0,5;400
"""


@pytest.fixture
def read(tmp_path):
    def read(*changes, **options):
        text = CLEAN
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "model.csv").write_text(text, "utf-8")
        return MDP.from_table(tmp_path / "model.csv", discount=0.9, **options)

    return read


DITTO = [
    ("light wear;run;failed", ";;failed"),
    ("light wear;service", ";service"),
    ("failed;repair;light", ";repair;light"),
    ("failed;repair;failed", ";;failed"),
]
PERCENT = [
    ("probability", "Probability (%)"),
    ("0,7", "70"),
    ("0,3", "30"),
    ("0,5", "50"),
    (";1;", ";100;"),
]


@pytest.mark.parametrize(
    "changes",
    [
        DITTO,
        [DITTO[0], DITTO[3]],
        PERCENT,
        [(";0\n", "; -   € \n"), (";120", ";120,00 €")],
        [(";1500", ";CHF 1’500,00")],
    ],
)
def test_the_same_model(read, changes):
    assert read(*changes).to_frame().equals(read().to_frame())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            [("failed;replace", ";replace")],
            "line 5: column 'state' is empty",
        ),  # the other rows repeat theirs
        ([*DITTO, ("failed;replace", "failed;")], "column 'action' is empty"),
        (
            [("light wear;service", "ligth wear;service")],
            "line 4: nothing leads to the state 'ligth wear'",
        ),
        ([("failed;repair", "faild;repair")], "lines 6, 7: nothing leads to the state 'faild'"),
        (
            [("repair;failed", "repiar;failed")],
            "The rest is in .* line 7: state 'failed', action 'repiar'",
        ),
        ([("light wear;run;failed", "light waer;run;failed")], "The rest is in .* line 3"),
    ],
)
def test_slips_are_named(read, changes, message):
    with pytest.raises(InputError, match=message):
        read(*changes)


@pytest.mark.parametrize("options", [{"spellings": "keep"}, {"start": "faild"}])
def test_a_state_that_is_meant_may_resemble_another(read, options):
    assert (
        tabrl.solve(read(("failed;repair", "faild;repair"), **options)).policy["faild"] == "repair"
    )


@pytest.mark.parametrize(
    "names", [("Node A", "Node B"), ("Stage I", "Stage II"), ("stock 1", "stock -1")]
)
def test_numbered_states_are_no_slips(read, names):
    assert names[1] in read(("failed;repair", f"{names[1]};repair"), ("failed", names[0])).states


def test_a_cell_forgotten_in_a_table_sorted_by_action_is_not_filled(tmp_path):
    rows = [
        "state,action,next,p,cost",
        "new,run,worn,1,0",
        "worn,run,worn,1,5",
        ",replace,new,1,9",
        "new,rest,new,1,1",
    ]
    (tmp_path / "model.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match="line 4: column 'state' is empty"):
        MDP.from_table(tmp_path / "model.csv", discount=0.9)


def test_a_text_file_has_no_sheet(read):
    with pytest.raises(InputError, match="not a workbook"):
        read(sheet="Plan")
