"""A model reads the same in every form in which people save it, or the message names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import tabrl
from tabrl import MDP, InputError

HEADER = "state,action,next_state,probability,reward"
ROWS = [
    ("dry", "wait", "dry", 0.75, 0),
    ("dry", "wait", "wet", 0.25, -1234.5),
    ("wet", "wait", "wet", 1, -20),
    ("wet", "pump", "dry", 0.125, 1500),
    ("wet", "pump", "wet", 0.875, 2.5),
]
CLEAN = HEADER + "\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="model.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return MDP.from_table(tmp_path / name, discount=0.9, **options)

    return read


@pytest.fixture
def read_book(tmp_path):
    def read(sheets, edit=None, **options):
        with xlsxwriter.Workbook(tmp_path / "model.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for i, row in enumerate(rows):
                    sheet.write_row(i, 0, row)
            if edit:
                edit(sheet)
        return MDP.from_table(tmp_path / "model.xlsx", discount=0.9, **options)

    return read


def rows_of(mdp):
    return [row[:5] for row in mdp.to_frame().rows()]


def one_pair(*probabilities):
    return HEADER + "".join(f'\ns,go,s,"{p}",{i + 1}' for i, p in enumerate(probabilities))


def rewards(*cells, separator=","):
    rows = [
        HEADER.split(","),
        *([f"s{i}", "go", "s0", "1", f'"{cell}"'] for i, cell in enumerate(cells)),
    ]
    return "\n".join(map(separator.join, rows))


FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "spaces before quotes": "\n".join(
        '"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()
    ),
    "title rows": 'Flood plan; "draft", 2\n\n,,,,\n# state: checked\n' + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\nwet", "\n\n , ,,,\n  \nwet") + ",,,,\n\n",
    "separator ends each row": HEADER + "\n" + CLEAN.partition("\n")[2].replace("\n", ",\n"),
    "other headers": CLEAN.replace(HEADER, ' S ,Action,"Next\nState",PROB.,Reward (EUR)'),
    "other columns": CLEAN.replace("\n", ',a 5" pipe\n'),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\u202f234").replace("1500", "1 500 €"),
    "thousands commas": CLEAN.replace("-1234.5", '"($1,234.50)"').replace("1500", '"1,500"'),
    "percentages and fractions": CLEAN.replace("0.75", "75 %")
    .replace("0.125", "1/8")
    .replace("0.875", "87.5%"),
    "other signs and digits": CLEAN.replace("-20", "−２０")
    .replace("-1234.5", "1234.5-")
    .replace("1500", "+1.5E3"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_rows(read, form):
    assert rows_of(read(FORMS[form])) == ROWS


FAULTS = {
    "line 3: column 'reward' has 'n/a'": CLEAN.replace("-1234.5", "n/a"),
    "line 3: column 'reward' has 'inf'": CLEAN.replace("-1234.5", "inf"),
    "line 3: column 'reward' has '--5'": CLEAN.replace("-1234.5", "--5"),
    "line 3: column 'reward' has '1/0'": CLEAN.replace("-1234.5", "1/0"),
    "line 3: column 'reward' has '1½'": CLEAN.replace("-1234.5", "1½"),
    "line 3: column 'reward' has '12,34'": CLEAN.replace("-1234.5", '"12,34"'),
    "line 6: column 'reward' has '2.5'": SEMICOLONS.replace("2,5", "2.5"),
    "line 4: column 'reward' is empty": CLEAN.replace(",-20", ""),
    "line 3: this row has 6 cells": CLEAN.replace("1234.5", "1234,5"),
    "line 3: a quote is not closed": CLEAN.replace("-1234.5", '"-1234.5'),
    "line 2: a quote is not closed": CLEAN.replace("\n", ",note\n", 1).replace(",0\n", ',0,"a\n')
    + '"b" c"',
    "line 7: column 'next_state' is empty.*total": CLEAN + "Total,,,3,248\n",
    "line 9: column 'reward' has 'x'": "title\n\n"
    + CLEAN.replace("dry", '"d\nry"', 1).replace(",2.5", ",x"),
    "line 4.*'Wet', but other cells have 'wet'": CLEAN.replace("wet,wait", "Wet,wait"),
    "line 4.*'#REF!', a spreadsheet's error": CLEAN.replace("wet,wait", "#REF!,wait"),
    "line 4.*'wett'.*Did you mean 'wet'.*terminal=": CLEAN.replace("wet,1,", "wett,1,"),
    "line 3.*probability.*-0.25": CLEAN.replace("0.25", "-0.25"),
    "other amounts are in": CLEAN.replace("1500", "$1500").replace("2.5", "2.5 €"),
    "no column for probability.*'odds'": CLEAN.replace("probability", "odds"),
    "no column for reward or cost": CLEAN.replace("reward", "money"),
    "both 'reward' and 'cost'": CLEAN.replace("reward", "reward,cost"),
    "several columns for reward": CLEAN.replace("reward", "reward,Reward"),
    "'terminted' that looks like terminated": CLEAN.replace("reward", "reward,terminted"),
    "line 2: column 'done' has 'maybe'": CLEAN.replace("reward", "reward,done").replace(
        ",0\n", ",0,maybe\n"
    ),
    "no rows of data": HEADER + "\n,,,,\n",
    "is empty": "",
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(read, message):
    with pytest.raises(InputError, match=message):
        read(FAULTS[message])


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [("1,234", ",", 1234, 1.234), ("1.234", ";", 1.234, 1234)],
)
def test_an_ambiguous_mark_is_never_guessed(read, cell, separator, point, comma):
    text = rewards(5, cell, separator=separator)
    with pytest.raises(InputError, match=r"line 3.*decimal="):
        read(text)
    assert read(text, decimal=".").reward[1] == point
    assert read(text, decimal=",").reward[1] == comma
    assert read(rewards(*[7] * 1500, "0.5", cell, separator=separator)).reward[-1] == point
    assert read(rewards(*[7] * 1500, "0,5", cell, separator=separator)).reward[-1] == comma


@pytest.mark.parametrize(
    "typed",
    [
        ["0.333"] * 3,
        ["1/3"] * 3,
        ["33.3%"] * 3,
        ["0,33"] * 3,
        ["3.33e-1"] * 3,
        ["1/3", "0.333", "33.3%"],
    ],
)
def test_typed_thirds_are_rescaled(read, typed):
    assert read(one_pair(*typed)).probability == pytest.approx(1 / 3, abs=3e-4)
    assert read(one_pair(*typed)).probability.sum() == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize(
    "typed",
    [
        ["0.999"],
        ["0.06", "0.4"],
        ["6", "0.4"],
        ["0.3"] * 3,
        ["0.330"] * 3,
        ["0.5", "0.49"],
        ["1/2", "49/100"],
    ],
)
def test_a_gap_that_rounding_cannot_explain_is_refused(read, typed):
    with pytest.raises(InputError, match=r"lines? 2.*state 's', action 'go'.*sum to"):
        read(one_pair(*typed))


def test_counts_need_normalize(read):
    with pytest.raises(InputError, match="normalize=True"):
        read(one_pair(30, 10))
    assert read(one_pair(30, 10), normalize=True).probability.tolist() == [0.75, 0.25]


def test_labels_stay_text(read):
    names = ["NA", "None", "007", "7", "true", "1e3"]
    assert list(read(HEADER + "".join(f"\n{name},go,7,1,1" for name in names)).states) == names


def test_numerals_come_in_rising_order(read):
    assert list(read(HEADER + "\n10,go,2,1,1\n2,go,-1,1,1\n-1,go,10,1,1").states) == [
        "-1",
        "2",
        "10",
    ]


def test_spellings(read):
    text = CLEAN.replace("wet,wait", "wet,Wait")
    assert rows_of(read(text, spellings="merge")) == ROWS
    assert list(read(text, spellings="keep").actions) == ["wait", "Wait", "pump"]
    accents = CLEAN.replace("dry", "se\u0301che", 1).replace("dry", "s\u00e9che")
    assert list(read(accents).states) == ["s\u00e9che", "wet"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_is_named_and_then_works(read, encoding):
    content = CLEAN.replace("dry", "sèche").encode(encoding)
    with pytest.raises(InputError, match="encoding="):
        read(content)
    assert read(content, encoding=encoding).states[0] == "sèche"


def test_columns_maps_headers_in_either_direction(read):
    text = CLEAN.replace(HEADER, "Level,Do,state,odds,gain")
    names = {
        "state": "level",
        "action": "Do",
        "next_state": "state",
        "odds": "probability",
        "reward": "gain",
    }
    assert rows_of(read(text, columns=names)) == ROWS
    with pytest.raises(InputError, match=r"no column 'gian'\. Did you mean 'gain'"):
        read(text, columns=names | {"reward": "gian"})


def test_columns_may_leave_out_the_unit_of_a_header(read):
    text = CLEAN.replace("reward", "Margin (€)")
    assert rows_of(read(text, columns={"reward": "margin"})) == ROWS
    with pytest.raises(InputError, match="has no column"):
        read(text, columns={"reward": "Margin ($)"})


def test_a_row_of_data_is_not_shown_as_the_header(read):
    with pytest.raises(InputError, match="Its columns are 'Region', 'Do', 'Then', 'Odds'"):
        read("Export\nRegion,Do,Then,Odds\nN,wait,S,1\nS,wait,N,1\n")


def test_a_state_from_several_columns(read):
    text = "x,y,action,x2,y2,p,r\n0,a,go,0,b,1,1\n0,b,go,1,a,1,2\n1,a,go,0,a,1,3"
    mdp = read(text, columns={"state": ["x", "y"], "next_state": ["x2", "y2"]}, start=(0, "b"))
    assert list(mdp.states) == [("0", "a"), ("0", "b"), ("1", "a")]
    assert (mdp.next_state.tolist(), mdp.start.tolist()) == ([1, 2, 0], [0, 1, 0])
    with pytest.raises(InputError, match="same number of columns"):
        read(text, columns={"state": ["x", "y"], "next_state": "x2"})


def test_endings_costs_and_noise(read):
    mdp = read(
        "s,a,sp,p,cost,done,reward_std\nx,go,x,0.5,1,,2\nx,go,x,0.25,3,YES,\nx,go,out,0.25,5,TRUE,0"
    )
    assert mdp.in_costs and mdp.terminal == ["out"]
    assert mdp.outcomes("x", "go") == [
        (0.5, "x", 1, False),
        (0.25, "x", 3, True),
        (0.25, "out", 5, True),
    ]
    assert mdp.reward_std.tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encodng": "ascii"}, "Did you mean 'encoding'"),
        ({"encoding": "klingon"}, "text encoding"),
        ({"decimal": ";"}, "decimal must be"),
        ({"columns": ["state"]}, "mapping"),
        ({"columns": {"stat": "x"}}, "Did you mean 'state'"),
        ({"name": "model.xlsx"}, "damaged"),
        ({"name": "model.parquet"}, "damaged"),
        ({"name": "model.xlsb"}, "Save it as .xlsx"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, **options)


def test_a_missing_file_suggests_its_neighbour(read, tmp_path):
    read(CLEAN)
    with pytest.raises(InputError, match=r"Did you mean 'model\.csv'"):
        MDP.from_table(tmp_path / "modle.csv", discount=0.9)


def test_a_file_too_large_for_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr("tabrl._core.resources.total_memory", lambda: 500)
    with pytest.raises(InputError, match=r"Reading .* memory"):
        read(CLEAN)


SHEET = [HEADER.split(","), *ROWS]


def test_the_sheet_with_the_columns_is_found(read_book):
    assert (
        rows_of(
            read_book(
                {"Notes": [["state", "draft"]], "Plan": [["Title"], [], *[["", *r] for r in SHEET]]}
            )
        )
        == ROWS
    )


def test_several_fitting_sheets_need_a_choice(read_book):
    sheets = {"Old": [SHEET[0], ROWS[2]], "New": SHEET}
    with pytest.raises(InputError, match=r"'Old', 'New'.*sheet="):
        read_book(sheets)
    assert rows_of(read_book(sheets, sheet="New")) == ROWS


def test_cells_of_a_sheet_keep_their_meaning(read_book):
    rows = [
        SHEET[0],
        (7, "go", "007", 1, 1.234),
        ("007", "go", "7", "100%", "0,5"),
        (2.5, "go", 7, 1, 1e-20 / 3),
    ]
    mdp = read_book({"Plan": rows})
    assert list(mdp.states) == ["7", "007", "2.5"]
    assert mdp.reward.tolist() == pytest.approx([1.234, 0.5, 1e-20 / 3], rel=1e-15, abs=0)


def test_merged_cells_repeat_their_value(read_book):
    rows = [SHEET[0], *[(None, *row[1:]) if row[0] == "wet" else row for row in ROWS]]
    assert (
        rows_of(read_book({"Plan": rows}, lambda sheet: sheet.merge_range("A4:A6", "wet"))) == ROWS
    )


def test_an_error_cell_is_not_taken_for_an_empty_one(read_book):
    with pytest.raises(InputError, match="row 3: column 'done' has '#N/A'"):
        read_book(
            {"Plan": [[*SHEET[0], "done"], *ROWS]},
            lambda sheet: sheet.write_formula("F3", "=NA()", None, "#N/A"),
        )


def test_a_stray_far_cell_is_refused_before_it_fills_memory(read_book):
    with pytest.raises(InputError, match="reaches XFD1048576"):
        read_book({"Plan": SHEET}, lambda sheet: sheet.write("XFD1048576", 1))


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(ROWS, SHEET[0], orient="row"),
        pl.LazyFrame(ROWS, SHEET[0], orient="row").cast(
            {"state": pl.Categorical, "probability": pl.Float32}
        ),
        pd.DataFrame(ROWS, columns=SHEET[0]),
        pd.DataFrame(ROWS, columns=SHEET[0]).convert_dtypes().astype({"action": "category"}),
        pd.DataFrame(ROWS, columns=SHEET[0], dtype=object).set_index(["state", "action"]),
    ],
)
def test_frames(frame):
    assert rows_of(MDP.from_table(frame, discount=0.9)) == ROWS


@pytest.mark.parametrize("library", [pl, pd])
@pytest.mark.parametrize(
    "labels", [[3, 2**40], [0.5, 1.5], [False, True], [(0, 1), (1, 0)], [" x", "x"]]
)
def test_frames_keep_the_types_of_labels(library, labels):
    columns = {"s": labels, "a": labels, "sp": labels[::-1], "p": [1, 1], "r": [1, 2]}
    mdp = MDP.from_table(library.DataFrame(columns), discount=0.9)
    assert repr(list(mdp.states)) == repr(labels)
    assert mdp.next_state.tolist() == [1, 0]


def test_integers_that_pandas_made_floats_are_the_same_labels():
    frame = pd.DataFrame({"s": [5, 3], "a": 0, "r": 1, "sp": [3, None], "done": [False, True]})
    assert repr(list(tabrl.Log.from_table(frame).states)) == "[3, 5]"


@pytest.mark.parametrize("third", [0.333, np.float32(1 / 3), np.float32(0.333)])
def test_thirds_in_frames_are_rescaled(third):
    frame = pd.DataFrame({"s": 0, "a": 0, "sp": 0, "p": np.full(3, third), "r": [1, 2, 3]})
    assert MDP.from_table(frame, discount=0.9).probability == pytest.approx(1 / 3, abs=1e-15)


def test_outside_tables(outside_data):
    for name in ("maintenance.csv", "maintenance_semicolons.csv"):
        solution = tabrl.solve(
            MDP.from_table(outside_data.parent / "inputs" / name, discount=0.95), tol=1e-10
        )
        assert solution.values == pytest.approx(
            [1561.643836, 1835.616438, 2159.705981, 3483.561644], abs=1e-6
        )
    published = {
        "machine": (1, -2.385044),
        "ruin": (5, 5.491624),
        "riverswim": (9, 58.358876),
        "inventory1": (10, 245.017668),
        "machine_replacement_mdp": (0, -5.338297),
    }
    for name, (state, value) in published.items():
        mdp = MDP.from_table(outside_data / "craam" / f"{name}.csv", discount=0.9)
        assert tabrl.solve(mdp, tol=1e-10).values[mdp.states.index(state)] == pytest.approx(
            value, abs=1e-6
        )
    with pytest.raises(InputError, match=r"100 models.*idoutcome"):
        MDP.from_table(
            outside_data / "craam" / "riverswim_multimodel.csv", discount=0.9, normalize=True
        )
