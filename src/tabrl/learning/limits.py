"""Where replaying a log for ever would lead, computed directly (Sutton and Barto, section 6.3).

Batch TD reaches the exact values of the model that the log suggests, and batch Monte Carlo the mean of its returns.
"""

from dataclasses import replace

import numpy as np

from tabrl.learning.job import Job
from tabrl.learning.method import Estimates, Learner
from tabrl.learning.methods import (
    TD,
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    ModelBased,
    MonteCarloPrediction,
    QLearning,
)
from tabrl.learning.methods.monte_carlo import SAMPLE_MEAN
from tabrl.learning.sources.replay import LogSource
from tabrl.model.log import Log
from tabrl.model.policy import Policy


def one_pass_method(log: Log, method: Learner) -> Learner | None:
    """Return a method whose first pass gives the limit of this one, if there is such."""
    if isinstance(method, MonteCarloPrediction) and not (method.on_cut == "bootstrap" and log.truncated.any()):
        return replace(method, alpha=SAMPLE_MEAN)
    return None


def solved_limit(job: Job) -> Estimates | None:
    """Return the limit of a one-step method, from the exact solver."""
    from tabrl.model.fit import fit_model
    from tabrl.planning.evaluate import evaluate
    from tabrl.planning.solve import solve

    source, method = job.source, job.method
    solvable = TD | ExpectedSarsa if job.evaluated is not None else QLearning | DoubleQLearning | DynaQ | ModelBased
    if not (isinstance(source, LogSource) and isinstance(method, solvable)):
        return None
    log, model = source.log, fit_model(source.log, discount=job.discount)
    kept = model.pairs.live[log.pairs.state]  # the model drops a pair that only loops for nothing

    def on_log(table: np.ndarray) -> np.ndarray:
        whole = np.zeros((1, len(kept)))
        whole[0, kept] = table
        return whole

    if job.evaluated is None:
        solution = solve(model, tol=1e-9)
        policy = on_log(solution.policy_at(0).weights) + ~kept * source.logging_policy.weights
        return Estimates(q=on_log(log.sign * solution.pair_values), policy=policy)
    exact = evaluate(model, Policy(model.pairs, mix=source.weights(job.evaluated)[kept]), tol=1e-9)
    if isinstance(method, TD):
        return Estimates(v=log.sign * exact.values[None])
    return Estimates(q=on_log(log.sign * exact.pair_values))
