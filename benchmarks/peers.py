"""The fastest exact solvers on PyPI, on the models of workloads.py.

Needs quantecon 0.13, stormpy 2.0 and mdpsolver 0.10.
An adapter takes a model and returns ``solve(method, tolerance) -> values``. The tolerance is
absolute.
"""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp


def quantecon(m):
    from quantecon.markov import DiscreteDP

    dense = m.P.nnz > 0.5 * m.P.shape[0] * m.P.shape[1]
    model = DiscreteDP(m.R, m.P.toarray() if dense else m.P, m.gamma, m.s_idx, m.a_idx)

    def solve(method, tolerance):
        """Methods: "pi", "vi", or "mpi-K" with K evaluation sweeps."""
        name, _, sweeps = method.partition("-")
        return model.solve(name, epsilon=tolerance, max_iter=10**7, k=int(sweeps or 20)).v

    return solve


def mdpsolver(m):
    """A second solve of one loaded model may start warm, so load afresh for each timing."""
    import mdpsolver as library

    def split(items, cuts):
        return [items[i:j] for i, j in pairwise(cuts)]

    model = library.model()
    model.mdp(
        discount=m.gamma,
        rewards=split(m.R.tolist(), m.offsets),
        tranMatProbs=split(split(m.P.data.tolist(), m.P.indptr), m.offsets),
        tranMatColumns=split(split(m.P.indices.tolist(), m.P.indptr), m.offsets),
    )

    def solve(method, tolerance):
        """Methods: "mpi-K" with K evaluation sweeps, and "mpi-K-parallel"."""
        name, sweeps, *parallel = method.split("-")
        model.solve(name, tolerance, parIterLim=int(sweeps), parallel=bool(parallel))
        return np.array(model.getValueVector())

    return solve


def storm_model(P, R, offsets, goals=()):
    from stormpy import datastructures, models

    n, entries = P.shape[1], P.tocoo()
    builder = datastructures.SparseMatrixBuilder[float](P.shape[0], n, P.nnz, True, True, n)
    builder.add_next_values(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), offsets[:-1].tolist()
    )
    labels = models.StateLabeling(n)
    for name, states in (("init", [0]), ("goal", goals)):
        labels.add_label(name)
        for state in states:
            labels.add_label_to_state(name, state)
    rewards = {"": models.SparseRewardModel[float](optional_state_action_reward_vector=R.tolist())}
    return models.SparseMdp[float](
        models.SparseModelComponents[float](builder.build(), labels, rewards)
    )


def _storm_values(model, formula, method, tolerance):
    """Methods: "default", "pi", or "sound", the only one of the three whose error is bounded."""
    import stormpy
    from stormpy.environments import MinMaxMethod

    settings = None
    if method == "sound":
        settings = stormpy.Environment()
        settings.solver().force_soundness = True
    if method == "pi":
        settings = stormpy.Environment()
        settings.solver().force_soundness = False
        settings.solver().min_max().method = MinMaxMethod.POLICY_ITERATION
        settings.solver().min_max().precision = stormpy.Rational(tolerance)
        settings.solver().min_max().relative_termination_criterion = False
    result = stormpy.model_checking(
        model, stormpy.parse_property(formula), environment=settings, extract_scheduler=True
    )
    return np.array(result.get_value_vector())


def storm(m):
    model = storm_model(m.P, m.R, m.offsets)
    return lambda method, tolerance: _storm_values(
        model, f"Rmax=? [Cdiscount={m.gamma}]", method, tolerance
    )


def storm_sink(m):
    """Discounting rewritten as a cost until a sink, which opens Storm's policy iteration."""
    n, top = m.n_states, m.R.max()
    leak = sp.csr_matrix(np.full((len(m.R), 1), 1 - m.gamma))
    P = sp.bmat([[m.gamma * m.P, leak], [None, sp.eye(1)]], format="csr")
    model = storm_model(P, np.append(top - m.R, 0), np.append(m.offsets, len(m.R) + 1), [n])
    return lambda method, tolerance: (
        top / (1 - m.gamma) - _storm_values(model, 'Rmin=? [F "goal"]', method, tolerance)[:n]
    )


def storm_total(m):
    """Total reward until an absorbing state, for rewards that are never positive."""
    absorbing = np.flatnonzero(np.maximum.reduceat(-m.R, m.offsets[:-1]) == 0)
    model = storm_model(m.P, -m.R, m.offsets, absorbing.tolist())
    return lambda method, tolerance: -_storm_values(model, 'Rmin=? [F "goal"]', method, tolerance)


def storm_average(m):
    model = storm_model(m.P, m.R, m.offsets)
    return lambda method, tolerance: _storm_values(model, "Rmax=? [LRA]", method, tolerance)


DISCOUNTED = [
    *((quantecon, method) for method in ("mpi-5", "mpi-20", "mpi-50", "mpi-100", "mpi-500", "pi")),
    (storm, "default"),
    (storm_sink, "pi"),
    *((mdpsolver, method) for method in ("mpi-10", "mpi-100-parallel")),
]
# The winners of a wider search, at the sizes in workloads.LARGE (else the default size).
BEST = {
    "garnet": (quantecon, "mpi-5"),
    "maze": (storm, "default"),
    "inventory": (quantecon, "mpi-50"),
    "tandem": (quantecon, "mpi-100"),
    "forest": (storm, "default"),
    "dense": (quantecon, "pi"),
    "tiny": (mdpsolver, "mpi-10"),
}
