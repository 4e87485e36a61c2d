"""Which measures suit a study's source, and the exact answers that they are taken against."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats
from tabrl._core.validation import check_choice
from tabrl.errors import Error, InputError
from tabrl.experiments.evaluator import Evaluator
from tabrl.experiments.measures import AGAINST_TRUTH, MEASURES, OF_POLICY, OF_VALUES, ONLINE
from tabrl.learning.runner.config import RunConfig
from tabrl.model.mdp import MDP

TRUTH_TOLERANCE = 1e-8  # below the digits that a study's tables show
ROUNDING = 1e-14  # a start value this small, relative to the largest value, is shown as 0


def make_evaluator(
    configs: Sequence[RunConfig], model: MDP | None, wanted: Sequence[str] | None
) -> tuple[Evaluator, list[str]]:
    """Choose the measures, or check those ``wanted``, and solve the model if they need it.

    Returns:
        The evaluator, and notes on any measures that had to be left out.
    """
    config = configs[0]
    average = any(each.method.continuing for each in configs)
    predicts = all(each.evaluated is not None for each in configs)
    model = _scoring_model(config, model)
    start = _start_distribution(config, model)

    obstacles = _obstacles(config, model, start, average)
    if wanted is None:
        left_out = _uninformative(config, model, predicts) | obstacles.keys()
        measures = tuple(name for name in MEASURES if name not in left_out)
    else:
        measures = _checked(wanted, obstacles)
    if not measures:
        raise InputError(
            "There is nothing to measure. "
            "Name some measures or, for a log, give a model= to score with."
        )

    evaluator = Evaluator(measures, model, average, start)
    if model is None or AGAINST_TRUTH.isdisjoint(measures):
        return evaluator, []
    try:
        values, start_value = _truth(model, config.evaluated if predicts else None, average)
    except Error as error:
        if wanted is not None:
            raise
        others = tuple(name for name in measures if name not in AGAINST_TRUTH)
        note = f"Regret and errors are left out, since the model has no exact answer. {error}"
        return replace(evaluator, measures=others or ("estimate",)), [note]
    return replace(evaluator, true_values=values, true_start_value=start_value), []


def _scoring_model(config: RunConfig, given: MDP | None) -> MDP | None:
    """Return the model that scores the runs: the one given, or else the source's own."""
    source = config.source
    if given is None:
        return source.model
    if not isinstance(given, MDP) or source.model is not None:
        raise InputError(
            "model= takes an MDP with which to score a source that is not itself a model."
        )
    if source.horizon or given.horizon:
        raise InputError(
            "model= cannot score policies that are planned for a horizon. Leave it out."
        )
    if given.sign != source.sign:
        raise InputError("The source and its model= must both be in rewards, or both in costs.")
    return given.with_discount(config.discount)


def _start_distribution(config: RunConfig, model: MDP | None) -> Floats | None:
    if model is not None:
        return model.start
    replayed = config.source.replayed
    if replayed is not None and replayed.log.episodes:
        return replayed.log.start
    return None


def _obstacles(
    config: RunConfig, model: MDP | None, start: Floats | None, average: bool
) -> dict[str, str]:
    """Return the measures that cannot be taken, each with the reason. Later reasons prevail."""
    reasons = {}
    if average and not config.by_steps:
        reasons["online_regret"] = "for reward per step it needs steps="
    if not average and (config.by_steps or config.discount < 1):
        reasons["online_regret"] = "it needs episodes= and discount 1"
    if average:
        reasons |= dict.fromkeys(OF_VALUES, "differential values are fixed only up to a constant")
    if start is None:
        reasons["estimate"] = "it needs a model, or a log with episodes"
    if model is None:
        reason = "it needs a model, as the source or as model="
        reasons |= dict.fromkeys(OF_POLICY | AGAINST_TRUTH, reason)
    if config.source.replayed is not None:
        reasons |= dict.fromkeys(ONLINE, "a log is only replayed")
    return reasons


def _uninformative(config: RunConfig, model: MDP | None, predicts: bool) -> set[str]:
    """Return the measures that would add nothing, and so are taken only when asked for."""
    names = {"return", "length"} if config.by_steps else {"reward"}
    if model is None:
        return names
    names.add("estimate")  # `overestimation` says the same, against the truth
    if predicts:
        names |= OF_POLICY | ONLINE  # every method follows the same policy
    if model.ends is None and model.pairs.live.all():
        names.add("never_ends")  # no policy does
    return names


def _checked(wanted: Sequence[str], obstacles: dict[str, str]) -> tuple[str, ...]:
    if isinstance(wanted, str):
        wanted = [wanted]
    measures = tuple(dict.fromkeys(wanted))
    for name in measures:
        check_choice("Each measure", name, MEASURES)
        if name in obstacles:
            raise InputError(f"Cannot measure {name} here: {obstacles[name]}.")
    return measures


def _truth(model: MDP, policy: UserInput, average: bool) -> tuple[Floats, float]:
    """Return the values, and that of the start, under a policy or else under the best one."""
    exact: tabrl.Solution | tabrl.Evaluation
    if policy is None:
        exact = tabrl.solve(model, tol=TRUTH_TOLERANCE, average=average, threads=1)
    else:
        exact = tabrl.evaluate(model, policy, tol=TRUTH_TOLERANCE, average=average, threads=1)
    if abs(exact.start_value) <= ROUNDING * np.abs(exact.values).max():
        return exact.values, 0.0
    return exact.values, float(exact.start_value)
