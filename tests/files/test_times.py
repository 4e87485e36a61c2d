"""Dates and times put rows in order."""

import datetime

import pandas as pd
import polars as pl
import pytest

from tabrl import InputError
from tabrl.tables.columns import Column
from tabrl.tables.reader import read_table

DATES = [datetime.datetime(2024, 2, 1, 9, 30), datetime.datetime(2023, 12, 31), datetime.datetime(2024, 2, 1)]


def order(frame):
    return read_table(frame, [Column("step", "number")]).moments("step").argsort().tolist()


@pytest.mark.parametrize("library", [pl, pd])
@pytest.mark.parametrize(
    "cells",
    [
        [10.0, -1.0, 2.5],
        DATES,
        ["2024-02-01 09:30", "2023-12-31", "2024-02-01T00:00:00.25"],
        ["2024-02-01T09:30:00Z", "2024-02-01T10:00:00+02:00", "2024-02-01 09:00:00+00:00"],
    ],
)
def test_moments_give_the_order(library, cells):
    assert order(library.DataFrame({"step": cells})) == [1, 2, 0]


@pytest.mark.parametrize("cells", [["01/02/2024"], ["2024-01-31", "2024-31-01"]])
def test_other_dates_are_not_guessed(cells):
    with pytest.raises(InputError, match=cells[-1]):
        order(pl.DataFrame({"step": cells}))
