"""What a study costs on a Dask cluster, against the same study in one process.

    python benchmarks/cluster.py [--states 40000] [--workers 2]

The cluster is started on this machine. Processor time is that of all its processes, after a first
study has loaded the kernels.
"""

import argparse

import distributed
import numpy as np
import psutil
import scipy.sparse

import tabrl

ACTIONS = 4
OUTCOMES = 5
LOCAL = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def random_model(states):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(states), OUTCOMES)
    chances = np.full(len(rows), 1 / OUTCOMES)
    matrices = [
        scipy.sparse.csr_array(
            (chances, (rows, rng.integers(states, size=len(rows)))), (states,) * 2
        )
        for _ in range(ACTIONS)
    ]
    return tabrl.MDP.from_arrays(matrices, rng.random((states, ACTIONS)), discount=0.9)


def study(mdp, **settings):
    grid = {"alpha": [0.05, 0.1, 0.2, 0.4, 0.8]}
    return tabrl.compare(
        mdp, tabrl.QLearning(), grid=grid, steps=100_000, measures=["reward"], **settings
    )


def processor_seconds():
    this = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in [this, *this.children(recursive=True)])


def bytes_sent():
    """Count all that goes over this machine's own network, so nothing else should be using it."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in counters.items() if name in ("lo", "lo0"))


def measured(mdp, runs, **settings):
    study(mdp, runs=4, **settings)
    seconds, sent = processor_seconds(), bytes_sent()
    table = study(mdp, runs=runs, **settings).to_frame()
    return table, processor_seconds() - seconds, bytes_sent() - sent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=40_000)
    parser.add_argument("--runs", type=int, default=128)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    mdp = random_model(options.states)
    size = mdp.next_state.nbytes + mdp.probability.nbytes + mdp.reward.nbytes
    here, local, _ = measured(mdp, options.runs, threads=options.workers)
    with (
        distributed.LocalCluster(n_workers=options.workers, threads_per_worker=1, **LOCAL) as dask,
        distributed.Client(dask) as client,
    ):
        there, remote, sent = measured(mdp, options.runs, executor=client.get_executor())
    assert there.equals(here)
    print("| Model | Sent | Processor time here | On Dask | Ratio |")
    print("| --- | --- | --- | --- | --- |")
    sizes = f"{size / 1e6:.0f} MB | {sent / 1e6:.0f} MB"
    print(f"| {sizes} | {local:.1f} s | {remote:.1f} s | {remote / local:.2f} |")


if __name__ == "__main__":
    main()
