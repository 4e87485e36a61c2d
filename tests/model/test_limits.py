"""Input past a limit, and processes that cannot do the work, get a refusal and never hang."""

import subprocess
import sys
from itertools import count
from pathlib import Path

import polars as pl
import pytest

from tabrl import MDP, InputError
from tabrl._core import resources
from tabrl.model.build import plain_search

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's processes")


def printed_by(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


FORKS = """
import multiprocessing, polars, tabrl
from tabrl import MDP

def read(_): return len(MDP.from_table("maintenance.csv", discount=0.9).states)
def write(name): return walk.save(name).exists()

def in_child(work, argument=None):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(work, [argument]).get(60))
        except tabrl.InputError as error:
            print("'spawn'" in str(error) and "refused")

walk = tabrl.problems.random_walk()
in_child(read)
{}
in_child(read)
in_child(write, "x.csv")
in_child(write, "x.tabrl")
"""


@on_linux
@pytest.mark.parametrize("in_parent", ["read(0)", "polars.read_csv('maintenance.csv')"])
def test_a_forked_worker_works_or_names_spawn(shell, in_parent):
    assert printed_by(FORKS.format(in_parent)) == ["4", "refused", "refused", "True"]


@on_linux
def test_a_limit_set_by_ulimit_is_seen():
    script = """
import resource, numpy, psutil, tabrl
tabrl.problems.random_walk()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 300_000_000, -1))
try:
    P = numpy.broadcast_to(1 / 6000, (6000, 1, 6000))
    tabrl.MDP.from_arrays(P, numpy.ones(6000), discount=0.9)
except tabrl.InputError as error:
    print(error)
"""
    assert "`ulimit -v` allows" in printed_by(script)[0]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": "5000\n"}),
        ("0::/jobs/mine\n", {"jobs/memory.max": "5000\n", "jobs/mine/memory.max": "max\n"}),
        ("5:cpu:/\n4:memory:/docker/abc\n0::/\n", {"memory/memory.limit_in_bytes": "5000\n"}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {
        "proc/self/cgroup": membership
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(resources.cgroup_limits(tmp_path)) == [5000]


@pytest.fixture
def small_container(monkeypatch):
    monkeypatch.setattr(
        resources, "_lasting_limits", lambda: [resources._Limit(8 * 10**9, "this container allows")]
    )
    resources.total_memory.cache_clear()
    yield
    resources.total_memory.cache_clear()


def test_a_model_that_cannot_fit_is_refused_before_it_is_explored(small_container, monkeypatch):
    monkeypatch.setattr(plain_search, "FIRST_FORECAST", 100_000)
    calls = count()

    def outcomes(*_):
        next(calls)
        return [(1 / 30_000, state, 1) for state in range(30_000)]

    with pytest.raises(InputError, match=r"30,000 states so far.*this container allows 8\.0 GB"):
        MDP.from_function(0, lambda _: [0], outcomes, discount=0.9)
    assert next(calls) < 40


def test_a_model_that_is_large_only_at_first_is_built(small_container, monkeypatch):
    monkeypatch.setattr(plain_search, "FIRST_FORECAST", 10_000)

    def outcomes(state, _):
        return [(1, 0, 1)] if state else [(1 / 30_000, state, 1) for state in range(30_000)]

    assert len(MDP.from_function(0, lambda _: [0], outcomes, discount=0.9).states) == 30_000


@pytest.mark.parametrize(
    ("actions", "outcomes", "what"),
    [
        (lambda _: [0], lambda *_: ((1e-9, k % 3, 1) for k in count()), "outcomes"),
        (lambda _: [0], lambda *_: ((0.5 ** (k + 1), min(k, 3), 1) for k in count()), "outcomes"),
        (lambda _: count(), lambda *_: [(1, 0, 1)], "actions"),
        (lambda _: range(10**12), lambda *_: [(1, 0, 1)], "actions"),
    ],
)
def test_endless_functions_are_refused(monkeypatch, actions, outcomes, what):
    monkeypatch.setattr(plain_search, "MOST_BRANCHES", 5000)
    with pytest.raises(InputError, match=f"limit of 5,000 {what}"):
        MDP.from_function(0, actions, outcomes, discount=0.9, max_states=10)


@pytest.mark.parametrize("depth", [30, 1000, 50_000])
@pytest.mark.parametrize(
    "line",
    [
        lambda n: f"seed = {'[' * n}{']' * n}",
        lambda n: f"seed = {'{a=' * n}1{'}' * n}",
        lambda n: f"{'a.' * n}a = 1",
        lambda n: f"[grid{'.a' * n}]",
        lambda n: f"grid.alpha = '{'linear(' * n}1{')' * n}'",
    ],
)
def test_a_deep_experiment_file_is_refused(shell, line, depth):
    Path("study.toml").write_text(f"source = 'random-walk'\nmethods.sarsa = {{}}\n{line(depth)}")
    assert "limit of 20 levels" in shell.error("compare study.toml")


def test_a_deep_schedule_is_refused(shell):
    assert "limit of 20 levels" in shell.error(
        f"learn random-walk sarsa:alpha={'linear(' * 1000}1{')' * 1000}"
    )


@pytest.mark.parametrize("line", [1, 16])
def test_a_vast_line_is_refused(shell, line):
    lines = Path("maintenance.csv").read_text().splitlines()
    Path("model.csv").write_text("\n".join([*lines[: line - 1], "x" * 30_000_000]))
    assert f"line {line}: the line is longer than the limit of 1,048,576" in shell.error(
        "solve model.csv --average"
    )


def test_a_vast_cell_is_not_called_empty(shell):
    Path("model.csv").write_text("x" * 200_000)
    assert "limit of 131,072" in shell.error("solve model.csv --average")


def test_too_many_columns_are_refused(shell):
    header = ["s", "a", "sp", "p", "r", *(f"c{j}" for j in range(49_995))]
    Path("model.csv").write_text(f"{','.join(header)}\n{','.join(['1'] * 50_000)}\n")
    assert "50,000 columns, past the limit of 16,384" in shell.error("solve model.csv --average")
    with pytest.raises(InputError, match="limit of 16,384"):
        MDP.from_table(pl.DataFrame(schema=header), discount=0.9)
