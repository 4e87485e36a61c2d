"""Dates and times put rows in order."""

import datetime

import pandas as pd
import polars as pl
import pytest

from tabrl import InputError, Log
from tabrl.io.tables.columns import Column
from tabrl.io.tables.reader import read_table

DATES = [
    datetime.datetime(2024, 2, 1, 9, 30),
    datetime.datetime(2023, 12, 31),
    datetime.datetime(2024, 2, 1),
]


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


@pytest.mark.parametrize("cells", [["02/01/2024", "01/02/2024"], ["2024-01-31", "2024-31-01"]])
def test_other_dates_are_not_guessed(cells):
    with pytest.raises(InputError, match="|".join(cells)):
        order(pl.DataFrame({"step": cells}))


def rewards_in_order(times):
    frame = pl.DataFrame(
        {"episode": 1, "step": times, "state": "s", "action": "a", "reward": range(len(times))}
    )
    return Log.from_table(frame, endings="terminated").reward.tolist()


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m",
        "%m/%Y",
        "%b %Y",
        "%B %Y",
        "%Y-W%W",
        "day %j %Y",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d.%m.%y %H:%M",
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y",
        "%b %d, %Y",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_dates_as_spreadsheets_save_them(form):
    days = [(2024, 11, 2), (2024, 2, 25), (2025, 1, 1), (2024, 10, 3)]
    assert rewards_in_order([datetime.datetime(*day).strftime(form) for day in days]) == [
        1,
        3,
        0,
        2,
    ]


@pytest.mark.parametrize(
    "times",
    [
        pd.to_timedelta([50, 1, 26], unit="h"),
        pd.to_timedelta([50, 1, 26], unit="h").astype(str),
        [datetime.time(13), datetime.time(9, 5), datetime.time(9, 30, 0, 5)],
        ["13:00", "9:05", "09:30:15"],
        pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"]).tz_localize("Asia/Tokyo"),
        pd.PeriodIndex(["2025Q1", "2024Q2", "2024Q4"], freq="Q"),
        ["week 10", "week 8", "week 9"],
    ],
)
def test_durations_times_of_day_and_periods(times):
    frame = pd.DataFrame({"episode": 1, "step": times, "s": "s", "a": "a", "r": range(3)})
    assert Log.from_table(frame, endings="terminated", gaps="ignore").reward.tolist() == [1, 2, 0]


def test_day_or_month_first_is_asked_only_where_the_order_depends_on_it():
    assert rewards_in_order(["1/3/2024", "1/1/2024", "1/2/2024"]) == [1, 2, 0]
    with pytest.raises(InputError, match="day or the month first"):
        rewards_in_order(["1/2/2024", "2/1/2024"])
