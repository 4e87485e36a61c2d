"""Find how sure the best policy of a model is."""

from dataclasses import replace

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_count
from tabrl.errors import InputError
from tabrl.model.mdp import MDP
from tabrl.planning.evaluate import evaluate
from tabrl.planning.solve import solve
from tabrl.uncertainty.basis import Basis
from tabrl.uncertainty.draws import draw
from tabrl.uncertainty.results import Sensitivity
from tabrl.uncertainty.scope import check_start, written_out

COVERED = "It covers the best policy for discounted, total and average reward."


def sensitivity(
    mdp: MDP,
    *,
    average: bool = False,
    baseline: UserInput = None,
    draws: int | None = None,
    over: int | None = None,
    seed: int = 0,
    **others: object,
) -> Sensitivity:
    """Find how wrong each number may be, which matter most, and how sure the best policy is.

    Args:
        mdp: The model.
        average: Maximise the long-run reward per step, as in ``solve``.
        baseline: A second policy, in any form that ``evaluate`` takes. The result's ``interval``
            is then for the saving against it.
        draws: How many models to draw, if this one came from counts or a log. The default is
            10,000, or fewer for a large model.
        over: Give the variation of the plain total over this many steps, in place of that of the
            discounted total.
        seed: Decides every draw.
        **others: The other criteria of ``solve``, which are refused.

    Returns:
        The best policy, with its ranges, derivatives and draws.

    Raises:
        InputError: An argument is wrong, or the model has a horizon, steps or durations. For
            average reward, also if episodes can end or the policy has several recurrent classes.
        ConvergenceError: Rounding error would blur the ranges.
    """
    mdp = written_out(mdp, "sensitivity")
    if mdp.horizon is not None and not average:
        others["horizon"] = mdp.horizon
    _refuse(others)
    seed = check_count("seed", seed, 0)
    if over is not None:
        over = check_count("over", over)
    if draws is not None:
        draws = check_count("draws", draws, 2)
        if mdp.counts is None:
            raise InputError(
                "Draws need to know how much evidence is behind each probability. Give the model "
                "a column 'count' in place of 'probability', or fit it to a log."
            )

    solution = solve(mdp, average=average)
    check_start(solution)
    dead = np.isinf(solution.values)
    basis = Basis.of(solution.policy, mdp, dead, average=average).improved()
    assert solution.policy.choice is not None
    choice = np.where(dead, solution.policy.choice, basis.choice[: len(dead)]) * mdp.pairs.live
    policy = replace(solution.policy, choice=choice)
    advice = evaluate(mdp, policy, average=average, warm_start=solution)

    other = None
    if baseline is not None:
        other = evaluate(mdp, baseline, average=average)
        if other.criterion.horizon:
            raise InputError("The baseline must be one policy, and not one for each step.")
        check_start(other)
    drawn = None
    if mdp.counts is not None:
        drawn = draw(basis, policy, None if other is None else other.policy, draws, seed)
    return Sensitivity(advice, other, drawn, over, seed)


def _refuse(others: dict[str, object]) -> None:
    for name, value in others.items():
        if value is None:
            continue
        message = f"sensitivity does not cover {name}. {COVERED}"
        if name == "horizon":
            message += " For how much the total varies within a horizon, use variation."
        raise InputError(message)
