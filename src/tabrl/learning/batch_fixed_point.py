"""Where replaying a log for ever would lead, computed directly (Sutton and Barto, section 6.3).

Batch TD reaches the exact values of the model that the log suggests, and batch Monte Carlo the
mean of its returns.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.arrays import Flags, Floats
from tabrl.learning.merge import BatchResult
from tabrl.learning.methods.base import Estimates, Learner
from tabrl.learning.runner.config import RunConfig
from tabrl.model.log import Log
from tabrl.model.mdp import MDP
from tabrl.model.policy import Policy
from tabrl.model.time_indexed import at_every_step

if TYPE_CHECKING:
    from tabrl.planning.results import Values

TOLERANCE = 1e-9  # of the exact solver; far below any error that a log's counts leave


def one_pass_method(log: Log, method: Learner) -> Learner | None:
    """Return a method whose first pass gives the limit of this one, if there is such."""
    return method.limit_in_one_pass(has_cut_episodes=bool(log.truncated.any()))


def solved_limit(config: RunConfig) -> BatchResult | None:
    """Return a method's limit on a log, if the exact solver can give it."""
    method = config.method
    policy = config.evaluated
    replayed = config.source.replayed
    is_solvable = method.solves_log_model if policy is None else method.evaluates_log_model
    if replayed is None or not is_solvable:
        return None

    horizon = config.source.horizon
    if not horizon or policy is replayed.logging_policy or replayed.given.varies_by_step:
        weights = [] if policy is None else [replayed.weights(policy)]
        return BatchResult(replayed.log.pairs, _exact(config, replayed.log, weights))

    # Every step's rows speak for every other step, so the model is that of the whole log.
    pairs = at_every_step(replayed.given.pairs, horizon)
    if policy is None:
        return BatchResult(pairs, _exact(config, replayed.given, []))
    weights = [step.weights for step in replayed.steps(policy)]
    at_each_step = np.resize(np.concatenate(weights), len(pairs))
    return BatchResult(pairs, _exact(config, replayed.given, weights), at_each_step)


def _exact(config: RunConfig, log: Log, evaluated: list[Floats]) -> Estimates:
    """Solve a log's model, or evaluate there a policy's weights, for all steps or for each."""
    from tabrl.planning.evaluate import evaluate
    from tabrl.planning.solve import solve

    model = MDP.from_log(log, discount=config.discount)
    kept = model.pairs.live[log.pairs.state]  # the model drops a pair that only loops for nothing

    if not evaluated:
        solution = solve(model, tol=TOLERANCE)
        steps = range(model.horizon or 1)
        policy = _on_log((solution.policy_at(step).weights for step in steps), kept)
        policy += ~kept * log.frequencies
        q = _on_log(_action_values(solution), kept)
        return Estimates(q=_as_one_run(q), policy=_as_one_run(policy))

    policies = [Policy(model.pairs, mix=weights[kept]) for weights in evaluated]
    given = policies if len(policies) > 1 else policies[0]
    exact = evaluate(model, given, tol=TOLERANCE)
    if config.method.controls:  # so it learns action values
        return Estimates(q=_as_one_run(_on_log(_action_values(exact), kept)))
    values = exact.values if exact.step_values is None else exact.step_values[:-1]
    return Estimates(v=_as_one_run(log.sign * values))


def _on_log(tables: Iterable[Floats], kept: Flags) -> Floats:
    """Return (steps, the log's pairs) from each step's table over the pairs ``kept`` in a model."""
    rows = list(tables)
    whole = np.zeros((len(rows), len(kept)))
    whole[:, kept] = rows
    return whole


def _as_one_run(table: Floats) -> Floats:
    """Lay the steps of a table end to end, behind an axis of runs."""
    return table.reshape(1, -1)


def _action_values(result: "Values") -> Iterator[Floats]:
    """Yield (pairs,) the action values of each step, in rewards to be maximised."""
    mdp = result.mdp
    if result.step_values is None:
        yield mdp.sign * result.pair_values
        return
    goes_on = mdp.probability if mdp.ends is None else mdp.probability * ~mdp.ends
    for ahead in mdp.sign * result.step_values[1:]:
        onward = np.add.reduceat(goes_on * ahead[mdp.next_state], mdp.first_outcome[:-1])
        yield mdp.reward + mdp.discount * onward
