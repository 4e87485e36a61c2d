"""Real processes that die midway."""

import pickle
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import tabrl
from tabrl.cli.main import run
from tabrl.experiments import shipping

STUDY = [
    "compare",
    "cliff-walking",
    "q-learning:epsilon=0.1",
    "--alpha",
    "0.1,0.2,0.3,0.4,0.5",
    "--episodes",
    "500",
]
STUDY += ["--runs", "200", "--measures", "return,value"]
PARTS = 24
LOCAL = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def wait_for(condition):
    for _ in range(100_000):
        if condition():
            return
        time.sleep(0.002)
    pytest.fail("The wait did not end.")


def finished(folder):
    return {file: file.stat().st_mtime_ns for file in (folder / "parts").glob("*.tabrl")}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert run([*STUDY, "--out", str(folder), "--threads", "1"]) == 0
    assert len(finished(folder)) == PARTS
    return tabrl.load(folder).to_frame(curves=True)


def test_a_killed_study_resumes(tmp_path, expected):
    arguments = [*STUDY, "--out", str(tmp_path)]
    with subprocess.Popen([sys.executable, "-m", "tabrl", *arguments, "--threads", "1"]) as process:
        try:
            wait_for(lambda: len(finished(tmp_path)) >= 3 or process.poll() is not None)
        finally:
            process.kill()
    before = finished(tmp_path)
    assert 3 <= len(before) < PARTS
    assert run([*arguments, "--threads", "2"]) == 0
    assert before.items() <= finished(tmp_path).items()
    assert tabrl.load(tmp_path).to_frame(curves=True).equals(expected)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes, on this machine alone."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, **LOCAL) as scheduler:
        command = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            scheduler.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        command += [
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [
            subprocess.Popen([*command, "--local-directory", tmp_path / "dask"]) for _ in range(2)
        ]
        try:
            wait_for(lambda: len(scheduler.scheduler.workers) == 2)
            yield scheduler, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_model_goes_once_to_each_worker_even_a_late_one(monkeypatch):
    distributed = pytest.importorskip("distributed")
    size = 5000
    moves = np.random.default_rng(0).integers(size, size=(size, 2, 4)).tolist()
    mdp = tabrl.MDP.from_function(
        0, lambda _: [0, 1], lambda s, a: [(0.25, to, a) for to in moves[s][a]], discount=0.9
    )
    settings = {"grid": {"alpha": [0.1, 0.2, 0.3]}, "steps": 100, "runs": 8, "measures": ["reward"]}
    loads = []

    def counting(load):
        loads.append(len(load))
        return pickle.loads(load)

    class Weighing(distributed.SchedulerPlugin):
        """Notes the size of each task."""

        def transition(self, key, start, finish, *_, **__):
            if finish == "processing":
                task_bytes.append(len(cloudpickle.dumps(cluster.scheduler.tasks[key].run_spec)))

    task_bytes = []
    spy = types.SimpleNamespace(**vars(pickle) | {"loads": counting})
    monkeypatch.setattr(shipping, "pickle", spy)
    with (
        distributed.LocalCluster(
            n_workers=0, processes=False, threads_per_worker=2, **LOCAL
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor(1) as aside,
    ):
        cluster.scheduler.add_plugin(Weighing())
        executor = client.get_executor()
        study = aside.submit(tabrl.compare, mdp, tabrl.QLearning(), executor=executor, **settings)
        wait_for(lambda: cluster.scheduler.tasks or study.done())
        cluster.scale(2)
        found = study.result(timeout=300).to_frame()
        plugins = [*cluster.scheduler.worker_plugins]
        plugins += [name for worker in cluster.workers.values() for name in worker.plugins]
    assert found.equals(tabrl.compare(mdp, tabrl.QLearning(), **settings).to_frame())
    assert len(task_bytes) >= 16 and max(task_bytes) < 2000
    assert 1 <= len(loads) <= 2 and max(loads) < 1.1 * len(pickle.dumps(mdp))
    assert not any(name.startswith("tabrl") for name in plugins)


def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(tmp_path, expected, cluster):
    (scheduler, workers), folder, done_at_death = cluster, tmp_path / "study", []

    def kill_one():
        wait_for(lambda: len(finished(folder)) >= 3)
        workers[0].kill()
        done_at_death.append(len(finished(folder)))

    threading.Thread(target=kill_one, daemon=True).start()
    assert run([*STUDY, "--out", str(folder), "--cluster", scheduler.scheduler_address]) == 0
    assert done_at_death[0] < PARTS and len(scheduler.scheduler.workers) == 1
    assert tabrl.load(folder).to_frame(curves=True).equals(expected)

    (script := tmp_path / "code" / "coin.py").parent.mkdir()  # which the workers cannot import
    script.write_text(
        "import tabrl\n"
        "def step(state, action, rng): return state, rng.normal() + action, True\n"
        "def reset(rng): return (0,)\n"
        "coin = tabrl.Simulator(reset, step, 2, discount=1, compiled=False)\n"
    )
    (script.parent / "helpers.py").write_text(
        "import numba\n@numba.njit\ndef half(x): return x / 2\n"
    )
    (rules := script.parent / "rules.py").write_text(
        "from helpers import half\n"
        "def own(q, step, share): q.move(step, share * half(step.reward))\n"
    )
    own = [
        "compare",
        f"{script}:coin",
        "q-learning",
        f"{rules}:own:share=2",
        "--episodes",
        "20",
        "--runs",
        "6",
        "--out",
    ]
    assert run([*own, str(tmp_path / "here")]) == 0
    assert run([*own, str(tmp_path / "there"), "--cluster", scheduler.scheduler_address]) == 0
    assert (
        tabrl.load(tmp_path / "here").to_frame().equals(tabrl.load(tmp_path / "there").to_frame())
    )
