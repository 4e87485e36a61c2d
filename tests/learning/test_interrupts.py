"""Ctrl-C loses no work, and always stops the process."""

import _thread
import itertools
import json
import signal
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pytest

import tabrl
from tabrl import InputError, QLearning, learn
from tabrl.cli.main import run
from tabrl.learning.runner import batch

LAKE = tabrl.MDP.from_gymnasium("FrozenLake-v1", discount=0.9)
SOURCES = {"model": lambda: LAKE, "environment": lambda: gymnasium.make("FrozenLake-v1")}


@pytest.fixture(autouse=True)
def _hearing_ctrl_c():
    """A shell starts a background job with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.fixture
def press(monkeypatch):
    """Return a function that has Ctrl-C pressed after so many more slices of about 50 steps."""
    drive = batch.drive
    monkeypatch.setattr(batch, "SLICE", 0)

    def after(slices, times=1):
        calls = itertools.count(1)

        def counted(runs, plan, begin, until, quota):
            reached = drive(runs, plan, begin, until, 50 if quota else 0)
            if quota and next(calls) == slices:
                for _ in range(times):
                    _thread.interrupt_main()
                    time.sleep(0.15)  # for the main thread to hear it
            return reached

        monkeypatch.setattr(batch, "drive", counted)

    return after


def interrupted(*arguments, **options):
    with pytest.raises(KeyboardInterrupt) as caught:
        learn(*arguments, **options)
    assert type(caught.value) is KeyboardInterrupt
    return caught.value.result


def assert_same(a, b):
    assert a.states == b.states
    for name in ("q", "policy_weights", "returns", "steps", "reward_per_step"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("method", [QLearning(), tabrl.ModelBased()])
@pytest.mark.parametrize("budget", [{"steps": 3000}, {"episodes": 300}])
@pytest.mark.parametrize(("runs", "slices"), [(None, 7), (4, 1), (4, 100)])
def test_a_run_that_is_interrupted_twice_ends_as_an_unbroken_one(
    source,
    method,
    budget,
    runs,
    slices,
    press,
    tmp_path,
):
    job = {"method": method, "discount": 0.9, "threads": 1, "checkpoints": 3} | budget
    whole = learn(SOURCES[source](), runs=runs, seed=2, **job)
    press(slices)
    part = interrupted(SOURCES[source](), runs=runs, seed=2, **job)
    assert "Interrupted" in repr(part)
    assert np.sum(part.steps) < np.sum(whole.steps)
    press(5)
    part = interrupted(SOURCES[source](), resume=part.save(tmp_path / "run.tabrl"), **job)
    assert_same(learn(SOURCES[source](), resume=part.save(tmp_path / "run.tabrl"), **job), whole)


@pytest.mark.parametrize("watched", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize(("threads", "cached"), [(1, 2**26), (2, 2**26), (2, 0)])
def test_threads_turns_and_watching_change_nothing(watched, threads, cached, press, monkeypatch):
    def watch(number, now):
        assert (now.steps == 250 * (number + 1)).all()

    monkeypatch.setattr(batch, "CACHED", cached)
    job = {"steps": 1000, "runs": 70, "seed": 0, "checkpoints": 4, "threads": threads}
    before, after = (watch if each else None for each in watched)
    press(333)
    part = interrupted(LAKE, QLearning(), watch=before, **job)
    assert_same(
        learn(LAKE, QLearning(), resume=part, watch=after, **job),
        learn(LAKE, QLearning(), **job),
    )


def test_only_runs_that_got_equally_far_are_shown(press, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_BYTES", 1)
    job = {"steps": 1000, "seed": 0, "threads": 1, "checkpoints": 1}
    press(70)
    part = interrupted(LAKE, QLearning(), runs=9, **job)
    assert "the first 3 of 9 runs" in repr(part)
    assert_same(part, learn(LAKE, QLearning(), runs=3, **job))
    with pytest.raises(InputError, match="Keep the budget as it was"):
        learn(LAKE, QLearning(), resume=part, **job | {"steps": 2000})


def test_a_run_that_had_just_finished_is_kept_whole(press):
    press(1)
    part = interrupted(LAKE, QLearning(), steps=20, seed=0, checkpoints=1)
    assert_same(learn(LAKE, QLearning(), steps=20, checkpoints=1, resume=part), part)


def test_a_second_ctrl_c_does_not_wait(press):
    press(3, times=2)
    assert interrupted(LAKE, QLearning()) is None


def test_watch_can_interrupt():
    def watch(number, now):
        if number == 2:
            raise KeyboardInterrupt

    assert interrupted(LAKE, QLearning(), steps=1000, watch=watch).steps == 30


@pytest.mark.parametrize(
    ("out", "saved"),
    [("run.tabrl", "run.tabrl"), ("run.csv", "run.csv.tabrl")],
)
def test_the_command_line_saves_what_resuming_needs(
    out,
    saved,
    press,
    tmp_path,
    monkeypatch,
    capsys,
):
    monkeypatch.chdir(tmp_path)
    command = ["learn", "cliff-walking", "--steps", "5000", "--seed", "0", "--json"]
    press(20)
    assert run([*command, "--out", out]) == 130
    assert f"--resume {saved}" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [saved]
    assert run([*command, "--out", out, "--resume", saved]) == 0
    resumed = json.loads(capsys.readouterr().out)
    assert run(command) == 0
    assert resumed == json.loads(capsys.readouterr().out)


def test_the_command_line_saves_before_it_rolls_out(press, tmp_path):
    press(150)
    command = ["learn", "cliff-walking", "q-learning", "--steps", "100", "--rollouts", "1000"]
    assert run([*command, "--out", str(tmp_path / "run.tabrl")]) == 130
    assert tabrl.load(tmp_path / "run.tabrl").steps == 100


ENDLESS = """
import signal, sys, threading, time
import tabrl
from tabrl.cli.main import run
from tabrl.learning.runner import batch

def reset(rng):
    return (0,)

def step(state, action, rng):
    while rng.random() < 2:
        pass
    return state, 0.0, True

simulator = tabrl.Simulator(reset, step, 2, discount=0.9)

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    drive = batch.drive
    def announced(*arguments):
        if arguments[-1] and not said:
            said.append(True)
            print("stepping", flush=True)
        return drive(*arguments)
    batch.drive = announced
    for attempt in (
        lambda: tabrl.learn(simulator, tabrl.QLearning(), runs=2, threads=2),
        lambda: tabrl.compare(simulator, tabrl.QLearning(), runs=4, threads=2),
    ):
        said = []
        try:
            attempt()
        except KeyboardInterrupt:
            print("stopped", flush=True)
    said = []
    sys.exit(run(["learn", f"{__file__}:simulator", "q-learning"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal to another process")
def test_a_compiled_simulator_that_loops_for_ever_is_stopped(tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    command = [sys.executable, tmp_path / "endless.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for presses in 2, 1, 2:
                while (line := process.stdout.readline()) and "stepping" not in line:
                    pass
                for _ in range(presses):
                    time.sleep(0.5)
                    process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
