"""A check fails when it should."""

import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from tabrl.experiments.reproduce.sheet import Sheet


def passes(kind, *arguments, **options):
    sheet = Sheet("name", "title")
    getattr(sheet, kind)("label", *arguments, **options)
    return not sheet.failures


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=20), st.data())
def test_one_wrong_entry_fails_a_table(expected, data):
    measured = np.array(expected) + 5e-7
    assert passes("near", measured, expected)
    measured[data.draw(st.integers(0, len(expected) - 1))] += data.draw(
        st.sampled_from([2e-6, -2e-6, np.nan, np.inf])
    )
    assert not passes("near", measured, expected)


@pytest.mark.parametrize(
    ("offset", "passed"), [(0.99, True), (-0.99, True), (1.01, False), (-1.01, False)]
)
def test_a_mean_gets_four_standard_errors_of_the_difference(offset, passed):
    allowed = 4 * 3 * math.sqrt(1 / 100 + 1 / 400)
    assert passes("mean", np.full(100, 10 + offset * allowed), (10, 3, 400)) == passed


def test_a_share_of_all_runs_allows_only_rare_exceptions():
    assert passes("share", np.arange(1000) >= 5, 1.0, 1000)
    assert not passes("share", np.arange(1000) >= 6, 1.0, 1000)


@pytest.mark.parametrize(("measured", "passed"), [(0.5, False), (1, True), (math.nan, False)])
def test_a_bound(measured, passed):
    assert passes("between", measured, low=1) == passed
