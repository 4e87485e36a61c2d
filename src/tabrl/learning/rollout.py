"""Score policies by following them, where there is no model to give their exact values."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import overload

from tabrl._core.aliases import UserInput
from tabrl._core.grids import Grid
from tabrl._core.progress import progress
from tabrl._core.resources import check_memory, limiting_threads
from tabrl._core.validation import check_choice, check_count
from tabrl.errors import InputError
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.scoring.direct import Direct
from tabrl.learning.scoring.driven import config_of, drive
from tabrl.learning.scoring.entrants import Entrant, entrants_of
from tabrl.learning.scoring.plan import LEGS, Plan, Played
from tabrl.learning.scoring.results import RolloutComparison, Rollouts, label_of
from tabrl.learning.scoring.rule import is_function
from tabrl.model.log import Log
from tabrl.model.simulator import Simulator

SEEDS = 2**128


@overload
def rollout(
    source: UserInput, policy: UserInput, *, grid: None = None, **settings: UserInput
) -> Rollouts: ...
@overload
def rollout(source: UserInput, policy: None = None, **settings: UserInput) -> RolloutComparison: ...
@overload
def rollout(
    source: UserInput, policy: UserInput, *, grid: Grid | Sequence[Grid], **settings: UserInput
) -> RolloutComparison: ...
def rollout(  # type: ignore[misc]
    source: UserInput,
    policy: UserInput = None,
    *,
    policies: Mapping[str, UserInput] | None = None,
    grid: Grid | Sequence[Grid] | None = None,
    episodes: float = 1000,
    discount: float | None = None,
    average: bool = False,
    warm_up: float | None = None,
    seed: int | None = None,
    max_episode_steps: float | None = None,
    threads: int | None = None,
) -> Rollouts | RolloutComparison:
    """Follow a policy and average its discounted returns, or compare several on the same draws.

    On a ``Simulator``, a policy function is compiled and runs on all cores. One that cannot be is
    called in Python, with the same results.

    Args:
        source: An ``MDP``, a Gymnasium environment or a ``Simulator``.
        policy: Any policy argument. One from ``solve(horizon=…)`` is followed step by step, and
            its episodes stop at the horizon.
        policies: ``{name: policy}``, to compare several.
        grid: ``{parameter: values}`` for functions ``policy(state, parameter, …)``. Each is played
            at every combination of those that it has. A list of grids gives the points of all.
        episodes: How many each policy plays, at least 2.
        discount: Needed for a source that has none, and otherwise replaces the source's.
        average: Score the reward per step of a task that never ends.
        warm_up: With ``average``, the first steps of each episode, which do not count. By default
            a tenth.
        seed: It decides every draw. By default a new one, kept in the result.
        max_episode_steps: Where an episode is cut. By default 10,000, or ten times the states of a
            larger model.
        threads: By default all cores. It never changes a result.

    Returns:
        The mean return as ``value``, its 95% ``interval``, and the ``returns``. With ``policies``
        or ``grid``, a ``RolloutComparison``.

    Raises:
        InputError: An argument is wrong, a policy does not fit the source, or an episode ends
            under ``average``.
    """
    if isinstance(source, Log) or (policy is None and policies is None):
        raise InputError(
            "rollout needs a policy and a source that it can act in. For a log, use tabrl.estimate."
        )
    check_choice("average", average, (False, True))
    if average and discount is not None:
        raise InputError(
            "Average reward has no discount. Give discount= or average=True, not both."
        )
    if warm_up is not None and not average:
        raise InputError("warm_up= is for average=True. A return counts every step.")
    groups = entrants_of(policy, policies, grid)
    entrants = [entrant for group in groups for entrant in group]
    plan = Plan(
        source=source,
        episodes=check_count("episodes", episodes, 2),
        discount=discount,
        max_episode_steps=max_episode_steps,
        average=bool(average),
        warm_up=None if warm_up is None else check_count("warm_up", warm_up, 0),
        seed=secrets.randbits(32) if seed is None else check_count("seed", seed, 0, SEEDS),
        policies=len(entrants),
    )
    count = plan.episodes * plan.policies
    check_memory(8 * (LEGS + 2) * count, f"{count:,} roll-outs", "Play fewer episodes.")

    with limiting_threads(threads):
        if policies is None and grid is None:
            [result] = _score(plan, config_of(plan, policy), entrants)
            return result
        return _compare(plan, groups, rerun_best=grid is not None and len(entrants) > 1)


def _compare(plan: Plan, groups: list[list[Entrant]], *, rerun_best: bool) -> RolloutComparison:
    entrants = [entrant for group in groups for entrant in group]
    configs = []
    for first, *_ in groups:
        with _naming(first, plan):
            configs.append(config_of(plan, first.policy))
    if len({config.episode_limit for config in configs}) > 1:
        raise InputError("The policies' horizons differ. Give them all one max_episode_steps=.")
    results = [
        each for config, group in zip(configs, groups) for each in _score(plan, config, group)
    ]
    comparison = RolloutComparison(
        names=tuple(entrant.name for entrant in entrants),
        parameters=tuple(entrant.parameters for entrant in entrants),
        rollouts=tuple(results),
        in_costs=configs[0].source.sign < 0,
    )
    if not rerun_best:
        return comparison
    best = entrants[comparison.labels.index(comparison.best)]
    again = replace(plan, seed=(plan.seed + 1) % SEEDS)
    [fresh] = _score(again, config_of(again, best.policy), [best])
    return replace(comparison, fresh=fresh)


def _score(plan: Plan, config: RunConfig, group: list[Entrant]) -> list[Rollouts]:
    """Play one policy at each of its points. ``config`` is that of the first."""
    results: list[Rollouts] = []
    compiled, notes = _play_compiled(plan, config, group)
    for entrant, played in zip(group, compiled):
        with _naming(entrant, plan):
            if played is None:
                played = drive(config_of(plan, entrant.policy) if results else config)
                played = played._replace(notes=played.notes + notes)
            results.append(plan.result(config, played))
    return results


def _play_compiled(
    plan: Plan, config: RunConfig, group: list[Entrant]
) -> tuple[Sequence[Played | None], tuple[str, ...]]:
    """Return the episodes of each point, or None where the driver must play them, and why."""
    policies = [entrant.policy for entrant in group]
    left: list[Played | None] = [None] * len(group)
    source = plan.source
    if not (isinstance(source, Simulator) and source.compiled and is_function(policies[0])):
        return left, ()
    slow = "The policy was called in Python, on one core."
    try:
        direct = Direct(plan, config, policies)
    except Exception as error:  # if the function itself is at fault, the driver will say so
        reason = str(error) if isinstance(error, InputError) else f"It met {error!r:.200}."
        return left, (f"{slow} {reason}".strip(),)
    with progress("Rolling out") as report:
        return direct.play(report), (f"{slow} Compiled, it failed in some state.",)


@contextlib.contextmanager
def _naming(entrant: Entrant, plan: Plan) -> Iterator[None]:
    """Say which of several policies an error is about."""
    label = label_of(entrant.name, entrant.parameters)
    try:
        yield
    except Exception as error:
        if plan.policies > 1:
            if type(error) is InputError:
                error.args = (f"{label}: {error}",)
            else:
                error.add_note(f"The policy was {label}.")
        raise
