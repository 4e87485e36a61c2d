import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from tabrl._core import statistics

samples = st.lists(st.integers(-1000, 1000), min_size=8, max_size=60, unique=True).map(
    lambda x: np.array(x, float)
)


@given(samples)
def test_agrees_with_scipy(x):
    (mean, *ends), (median, *between), (iqm, *around) = statistics.describe(x)
    assert (mean, median, iqm) == pytest.approx((x.mean(), np.median(x), stats.trim_mean(x, 0.25)))
    assert ends == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval())
    assert between == pytest.approx(stats.quantile_test(x).confidence_interval())
    assert around[0] <= iqm <= around[1]


@given(samples)
def test_missing_runs_are_left_out(x):
    padded = np.stack([np.append(x, [np.nan] * 3), np.append([np.nan] * 3, x)])
    for row in statistics.describe(padded).transpose(2, 0, 1):
        np.testing.assert_allclose(row, statistics.describe(x), atol=1e-9)


def test_intervals_cover_the_truth():
    table = statistics.describe(np.random.default_rng(0).normal(size=(4000, 40)))
    covered = ((table[:, 1] <= 0) & (table[:, 2] >= 0)).mean(1)
    assert np.all((covered > 0.935) & (covered < 0.975))


@pytest.mark.parametrize("ones", [0, 3, 20])
def test_shares_have_wilsons_interval(ones):
    _, *ends = statistics.share(1.0 * (np.arange(20) < ones))
    assert ends == pytest.approx(stats.binomtest(ones, 20).proportion_ci(method="wilson"))


def test_an_infinite_run_is_never_dropped():
    mean, median, iqm = statistics.describe(np.array([-np.inf, *range(1, 9)]))
    assert mean.tolist() == [-np.inf] * 3
    assert (median[0], iqm[0]) == (4, 4)


def test_one_run_has_no_interval():
    table = statistics.describe(np.array([3.0]))
    assert table[:, 0].tolist() == [3, 3, 3] and np.isnan(table[:, 1:]).all()


def test_pairing_finds_a_small_gap_under_shared_noise():
    rng = np.random.default_rng(1)
    first = rng.normal(0, 100, 50)
    second = first - 1 + rng.normal(0, 1, 50)
    gap = statistics.paired(first, second)
    assert gap.sign == 1
    assert gap.mean[1:] == pytest.approx(stats.ttest_rel(first, second).confidence_interval())


def test_infinite_differences_fall_back_on_the_sign_test():
    assert statistics.paired(np.array([-np.inf, 1, 1]), np.array([0, 1, 1.0])).sign == 0
    assert statistics.paired(np.array([-np.inf] * 8), np.zeros(8)).sign == -1
    assert statistics.paired(np.array([-np.inf] * 8), np.array([-np.inf] * 8))[2:] == (0, 0, 0)
