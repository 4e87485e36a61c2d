"""How many threads work, and what they hand back."""

import threading

import numpy as np
import pytest

import tabrl
from tabrl._core import blocks, resources
from tabrl._core.resources import even_cuts, in_threads, limiting_threads, thread_count

V1 = "4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, [1]),
        ("0::/a/b\n", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "max 100000\n"}, [3]),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, [4]),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_a_containers_quota_is_found(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(resources.cgroup_quotas(tmp_path)) == quotas


@pytest.mark.parametrize(("cores", "quotas", "count"), [(64, (8, 3), 3), (2, (8,), 2), (5, (), 5)])
def test_the_default_is_the_tightest_limit(monkeypatch, cores, quotas, count):
    monkeypatch.setattr(resources.os, "process_cpu_count", lambda: cores)
    monkeypatch.setattr(resources, "_lasting_quotas", lambda: quotas)
    assert thread_count(None) == count
    with limiting_threads(7):
        assert (thread_count(None), thread_count(9)) == (7, 9)


def test_as_many_threads_work_as_were_asked_for_and_start_no_more():
    meeting = threading.Barrier(3, timeout=60)

    def work(number):
        meeting.wait()
        return number, set(in_threads(lambda _: threading.get_ident(), range(4)))

    numbers, workers = zip(*in_threads(work, range(9), threads=3))
    assert numbers == tuple(range(9))
    assert len(set().union(*workers)) == 3


def test_the_first_error_is_raised():
    with pytest.raises(IndexError, match="5"):
        in_threads(lambda number: number < 5 or _fail(number), range(1000), threads=4)


def _fail(number):
    raise IndexError(number)


def test_cuts_share_the_outcomes_out():
    first_outcome = np.arange(0, 1_000_001, 100, dtype=np.uint32)
    assert even_cuts(first_outcome, 2) == [0, 5000, 10_000]
    assert even_cuts(first_outcome, 64) == [0, 2500, 5000, 7500, 10_000]
    assert even_cuts(first_outcome[:11], 64) == [0, 10]


def test_a_large_result_is_finished_on_the_threads_asked_for(monkeypatch):
    monkeypatch.setattr(blocks, "LARGE", 0)
    monkeypatch.setattr(blocks, "BLOCK", 1)
    monkeypatch.setattr(resources.os, "process_cpu_count", lambda: 8)
    monkeypatch.setattr(resources, "_pool", _fail)
    mdp = tabrl.problems.cliff_walking()
    assert tabrl.learn(mdp, tabrl.QLearning(), steps=100, runs=4, threads=1).q.shape[0] == 4
