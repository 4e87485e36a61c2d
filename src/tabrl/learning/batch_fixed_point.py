"""Where replaying a log for ever would lead, computed directly (Sutton and Barto, section 6.3).

Batch TD reaches the exact values of the model that the log suggests, and batch Monte Carlo the mean of its returns.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import Floats
from tabrl.learning.merge import BatchResult
from tabrl.learning.methods import (
    TD,
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    ModelBased,
    MonteCarloPrediction,
    QLearning,
)
from tabrl.learning.methods.base import Estimates, Learner
from tabrl.learning.methods.monte_carlo import SAMPLE_MEAN
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.sources.log import LogSource
from tabrl.model.log import Log
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import at_every_step

if TYPE_CHECKING:
    from tabrl.planning.results import Values

# The methods whose limit is that of the log's model.
CONTROL = (QLearning, DoubleQLearning, DynaQ, ModelBased)
PREDICTION = (TD, ExpectedSarsa)


def one_pass_method(log: Log, method: Learner) -> Learner | None:
    """Return a method whose first pass gives the limit of this one, if there is such."""
    if isinstance(method, MonteCarloPrediction) and not (
        method.on_cut == "bootstrap" and log.truncated.any()
    ):
        return replace(method, alpha=SAMPLE_MEAN)
    return None


def solved_limit(job: RunConfig) -> BatchResult | None:
    """Return the limit of a one-step method, from the exact solver."""
    source = job.source
    solvable = CONTROL if job.evaluated is None else PREDICTION
    if not (isinstance(source, LogSource) and isinstance(job.method, solvable)):
        return None
    is_logged = job.evaluated is source.logging_policy
    if source.horizon and not is_logged and not source.given.varies_by_step:
        # Every step's rows speak for every other step, so the model is that of the whole log.
        steps = () if job.evaluated is None else source.steps(job.evaluated)
        weights = [policy.weights for policy in steps]
        pairs = at_every_step(source.given.pairs, source.horizon)
        estimates = _exact(job, source.given, weights)
        evaluated = np.resize(np.concatenate(weights), len(pairs)) if weights else None
        return BatchResult(pairs, estimates, evaluated)
    weights = [] if job.evaluated is None else [source.weights(job.evaluated)]
    return BatchResult(source.log.pairs, _exact(job, source.log, weights))


def _exact(job: RunConfig, log: Log, evaluated: list[Floats]) -> Estimates:
    """Solve a log's model, or evaluate a policy's weights there. Steps are laid end to end."""
    from tabrl.model.build.from_log import fit_model
    from tabrl.planning.evaluate import evaluate
    from tabrl.planning.solve import solve

    model = fit_model(log, discount=job.discount)
    kept = model.pairs.live[log.pairs.state]  # the model drops a pair that only loops for nothing
    steps = range(model.horizon or 1)

    def on_log(tables: Iterable[Floats]) -> Floats:
        whole = np.zeros((len(steps), len(kept)))
        whole[:, kept] = list(tables)
        return whole

    if not evaluated:
        solution = solve(model, tol=1e-9)
        policy = on_log(solution.policy_at(step).weights for step in steps)
        policy += ~kept * log.frequencies
        q = on_log(_action_values(solution))
        return Estimates(q=q.reshape(1, -1), policy=policy.reshape(1, -1))
    policies = [Policy(model.pairs, mix=weights[kept]) for weights in evaluated]
    exact = evaluate(model, policies if len(policies) > 1 else policies[0], tol=1e-9)
    if isinstance(job.method, TD):
        values = exact.values if exact.step_values is None else exact.step_values[:-1]
        return Estimates(v=log.sign * values.reshape(1, -1))
    return Estimates(q=on_log(_action_values(exact)).reshape(1, -1))


def _action_values(result: "Values") -> Iterator[Floats]:
    """Yield (pairs,) the action values of each step, in stored units."""
    mdp = result.mdp
    if result.step_values is None:
        yield mdp.sign * result.pair_values
        return
    goes_on = mdp.probability if mdp.ends is None else mdp.probability * ~mdp.ends
    for ahead in mdp.sign * result.step_values[1:]:
        onward = np.add.reduceat(goes_on * ahead[mdp.next_state], mdp.first_outcome[:-1])
        yield mdp.reward + mdp.discount * onward
