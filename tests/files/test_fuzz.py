"""Damaged files and odd frames give a result or a tabrl.Error, and nothing else.

FUZZ_CASES sets how many.
"""

import contextlib
import datetime
import decimal
import io
import os
import random
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tabrl
from tabrl import MDP, Log, Policy
from tabrl.io.tables.writer import write_table

CASES = int(os.environ.get("FUZZ_CASES", 60))
TABLE = {  # a model, a policy and a log at once
    "episode": [1, 1, 2],
    "step": [0, 1, 0],
    "state": ["a", "b", "c"],
    "action": ["go", "go", "stop"],
    "next_state": ["b", "c", "a"],
    "probability": [1.0, 1.0, 1.0],
    "reward": [1.5, -2.0, 1000.0],
    "terminated": [False, True, True],
    "behavior_prob": [0.5, 0.25, 1.0],
}
SCRAPS = [
    *"\"',;\t\n\r\0 %/.-(9",
    "",
    "1e999",
    "nan",
    "1,000",
    "9" * 30,
    "é",
    "\ufeff",
    "state",
    "2024-01-31",
    "[]",
    "null",
]
CELLS = [
    *(
        None,
        np.nan,
        np.inf,
        -1,
        0.5,
        2**63,
        2**200,
        True,
        "",
        "1/3",
        b"x",
        1j,
        pd.NA,
        pd.NaT,
        np.float32(1),
        np.int8(1),
    ),
    *(
        (1, 2),
        [1, None],
        {"a": 1},
        {1},
        np.arange(2),
        decimal.Decimal("0.5"),
        datetime.date(2024, 1, 31),
        "\ud800",
    ),
]
TYPES = [
    *(
        pl.Null,
        pl.String,
        pl.Binary,
        pl.Boolean,
        pl.Categorical,
        pl.Int8,
        pl.UInt64,
        pl.Int128,
        pl.Float32,
        pl.Date,
    ),
    *(
        pl.Datetime,
        pl.Duration,
        pl.Time,
        pl.Decimal(20, 3),
        pl.List(pl.Int64),
        pl.Struct({"x": pl.Int64}),
    ),
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        scrap = rng.choice(
            [rng.choice(SCRAPS).encode()] * 3 + [rng.randbytes(1), data[other : other + 20]]
        )
        data[at : at + rng.choice([0, 1, len(scrap), len(scrap), 8])] = scrap
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def mutated_inside(data, rng):
    """Damage one member of a zip, under a sound checksum."""
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(result := io.BytesIO(), "w") as new,
    ):
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, mutated(old.read(name), rng) if name == victim else old.read(name))
    return result.getvalue()


def read_all(source, **options):
    """Count the readers that accept a table. What they return must be fit for compiled code."""
    accepted = 0
    for read in (
        (lambda *a, **k: MDP.from_table(*a, discount=0.5, **k)),
        Policy.load,
        Log.from_table,
    ):
        with contextlib.suppress(tabrl.Error):
            result = read(source, **options)
            result.check_loaded()
            accepted += bool(repr(result))
    return accepted


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_damaged_tables(tmp_path, suffix):
    rng, path = random.Random(suffix), tmp_path / f"table{suffix}"
    write_table(pl.DataFrame(TABLE), path)
    assert read_all(path) == 3
    sound, accepted = path.read_bytes(), 0
    for case in range(CASES):
        path.write_bytes(
            (mutated_inside if suffix == ".xlsx" and case % 4 else mutated)(sound, rng)
        )
        accepted += read_all(path)
    assert 0 < accepted < 3 * CASES


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_odd_frames(library):
    rng, accepted = random.Random(library), 0
    for _ in range(CASES):
        frame = pd.DataFrame(TABLE) if library == "pandas" else pl.DataFrame(TABLE)
        for name in rng.sample(list(TABLE), rng.choice([1, 1, 3])):
            with contextlib.suppress(pl.exceptions.PolarsError, UnicodeError, OverflowError):
                if library == "pandas":
                    odd = rng.choice(CELLS)
                    cells = [rng.choice([cell, odd, odd]) for cell in TABLE[name]]
                    frame[name] = pd.Series(cells, dtype=rng.choice([object, None]))
                else:
                    column = rng.choice([frame[name], frame["step"]])
                    frame = frame.with_columns(
                        column.cast(rng.choice(TYPES), strict=False).alias(name)
                    )
        parts = {"state": ["state", "step"], "next_state": ["next_state", "episode"]}
        accepted += read_all(frame, columns=parts if rng.random() < 0.1 else None)
    assert 0 < accepted < 3 * CASES


@pytest.mark.parametrize("kind", ["model", "policy", "log", "solution"])
def test_damaged_archives(tmp_path, kind):
    rng, path, frame = random.Random(kind), tmp_path / "saved.tabrl", pl.DataFrame(TABLE)
    mdp = MDP.from_table(frame, discount=0.5)
    saved = {
        "model": mdp,
        "policy": Policy.load(frame),
        "log": Log.from_table(frame),
        "solution": tabrl.solve(mdp),
    }[kind]
    sound = saved.save(path).read_bytes()
    for _ in range(CASES):
        path.write_bytes(mutated(sound, rng))
        with contextlib.suppress(tabrl.Error):
            # Plain damage never passes for other data.
            assert tabrl.load(path).to_frame().equals(saved.to_frame())
        path.write_bytes(mutated_inside(sound, rng))
        with contextlib.suppress(tabrl.Error):
            assert type(loaded := tabrl.load(path)) is type(saved) and repr(loaded)
