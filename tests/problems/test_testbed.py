"""Each run of the testbed has a bandit of its own, whatever the method and the batches."""

import numpy as np
import pytest
from scipy import stats

import tabrl

TESTBED = tabrl.problems.ten_armed_testbed()
AVERAGES = tabrl.QLearning(alpha=tabrl.PerVisit(), epsilon=0.1)


def test_true_values_are_normal_and_sample_averages_find_them():
    testbed = tabrl.problems.ten_armed_testbed(arms=4, mean=3, noise=2)
    result = tabrl.learn(testbed, AVERAGES.with_settings(epsilon=1), steps=400, runs=300, seed=0)
    assert stats.kstest(result.true_values.ravel(), stats.norm(3).cdf).pvalue > 0.001
    errors = (result.q[:, 0] - result.true_values) * np.sqrt(result.tries[:, 0]) / 2
    assert stats.kstest(errors.ravel(), stats.norm.cdf).pvalue > 0.001


def test_without_noise_the_counts_follow_from_the_rewards():
    testbed = tabrl.problems.ten_armed_testbed(noise=0)
    result = tabrl.learn(testbed, AVERAGES, steps=200, runs=20, seed=1)
    best = result.true_values.max(axis=1, keepdims=True)
    assert result.best_pulls.tolist() == (result.returns == best).sum(axis=1).tolist()
    np.testing.assert_allclose(result.regret, (best - result.returns).sum(axis=1))


def test_a_run_is_the_same_alone_in_threads_and_resumed(tmp_path):
    options = {"steps": 3000, "seed": 5}
    whole = tabrl.learn(TESTBED, AVERAGES, runs=40, threads=2, **options)
    alone = tabrl.learn(TESTBED, AVERAGES, first_run=37, **options)
    assert alone.true_values.tolist() == whole.true_values[37].tolist()
    assert alone.q.tolist() == whole.q[37].tolist()

    part = tabrl.learn(TESTBED, AVERAGES, runs=40, stop_after=700, **options)
    resumed = tabrl.learn(TESTBED, AVERAGES, resume=part.save(tmp_path / "a.tabrl"), **options)
    assert resumed.regret.tolist() == whole.regret.tolist()
    other = tabrl.problems.ten_armed_testbed(mean=1)
    with pytest.raises(tabrl.InputError, match="another source"):
        tabrl.learn(other, AVERAGES, resume=part, **options)


@pytest.mark.parametrize("setting", [{"arms": 1}, {"noise": -1}, {"mean": np.nan}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(tabrl.InputError, match=next(iter(setting))):
        tabrl.problems.ten_armed_testbed(**setting)
