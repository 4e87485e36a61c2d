"""Models from the transition table of a Gymnasium environment."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from tabrl.errors import InputError
from tabrl.labels import Labels
from tabrl.model.build import from_outcomes
from tabrl.model.checks import as_positions
from tabrl.model.mdp import MDP

# These wrappers watch or cut episodes, and change no transition.
_ONLOOKERS = (
    gymnasium.Wrapper,
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RenderCollection,
    wrappers.RecordVideo,
    wrappers.HumanRendering,
)
TRIAL_STEPS = 2000
TRIAL_RESETS = 200


def make_environment(name: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(name, **settings)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, LookupError) as error:
        raise InputError(f"Gymnasium cannot make {name!r}: {error}") from None


def table_fault(env: Any) -> str | None:
    """Say why ``env.unwrapped.P`` does not describe ``env.step``, or return None if it does."""
    if not isinstance(env, gymnasium.Env):
        return f"it is a {type(env).__name__}, not a single Gymnasium environment"
    core: Any = env.unwrapped
    if not isinstance(getattr(core, "P", None), Mapping | list | tuple):
        return "it has no transition table P"
    if not (isinstance(core.observation_space, spaces.Discrete) and isinstance(core.action_space, spaces.Discrete)):
        return "its observations and actions are not both Discrete"
    while isinstance(env, gymnasium.Wrapper):
        if not any(type(env).step is kind.step and type(env).reset is kind.reset for kind in _ONLOOKERS):
            return f"the wrapper {type(env).__name__} can change what the table P says"
        env = env.env
    if getattr(core, "fickle_passenger", False):
        return "its table P leaves out the fickle passenger"
    if all(getattr(step, "__module__", "").startswith("gymnasium.envs.toy_text") for step in (core.step, core.reset)):
        return None
    return _surprise(core)


def from_gymnasium(env: Any, *, start: Any, **options: Any) -> MDP:
    if isinstance(env, str):
        with make_environment(env.removeprefix("gym:")) as made:
            return from_gymnasium(made, start=start, **options)
    if fault := table_fault(env):
        raise InputError(
            f"This environment has no exact model, because {fault}. Learn on the live environment instead, "
            "with tabrl.learn(env, discount=…) or `tabrl learn`."
        )
    core = env.unwrapped
    states, actions = _values(core.observation_space), _values(core.action_space)
    lists = [_rows(core.P, s, a) for s in states for a in actions]
    try:
        if set(map(len, chain.from_iterable(lists))) != {4}:
            raise ValueError
        table = np.fromiter(chain.from_iterable(chain.from_iterable(lists)), np.float64).reshape(-1, 4)
    except (TypeError, ValueError):
        raise InputError(
            "P[state][action] must list (probability, next_state, reward, terminated), as numbers."
        ) from None
    state, action = np.divmod(np.repeat(np.arange(len(lists)), list(map(len, lists))), len(actions))
    probability, next_state, reward, ends = table.T
    mdp = from_outcomes(
        Labels(states),
        Labels(actions),
        state=state,
        action=action,
        next_state=as_positions("P's next states", next_state - states.start),
        probability=probability,
        reward=reward,
        ends=ends != 0,
        start=_start(core) if start is None else start,
        **options,
    )
    return replace(mdp, time_limit=time_limit_of(env))


def time_limit_of(env: gymnasium.Env[Any, Any]) -> int | None:
    """Return the fewest steps after which one of an environment's wrappers cuts an episode."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))
        env = env.env
    return min(limits, default=None)


def _values(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def _rows(P: Any, state: int, action: int) -> Sequence[Any]:
    try:
        return rows if isinstance(rows := P[state][action], list) else list(rows)
    except LookupError:
        return []


def _trial_copy(core: Any) -> Any:
    """Return a copy to try out, so that the user's environment keeps its state and its random stream."""
    try:
        trial = copy.deepcopy(core, {id(core.P): core.P})
    except (TypeError, copy.Error) as error:
        raise InputError(f"This environment cannot be copied, so its table P cannot be checked ({error}).") from None
    trial.render_mode = None
    return trial


def _surprise(core: Any) -> str | None:
    """Take random steps in a copy of the environment, and describe the first that its table rules out."""
    trial, rng, actions = _trial_copy(core), np.random.default_rng(0), _values(core.action_space)
    state, _ = trial.reset(seed=0)
    for draw in rng.random(TRIAL_STEPS):
        if not (legal := [action for action in actions if _rows(core.P, state, action)]):
            state, _ = trial.reset()
            continue
        action = legal[int(draw * len(legal))]
        successor, reward, terminated, truncated, _ = trial.step(action)
        if not any(
            p > 0 and to == successor and bool(ends) == bool(terminated) and abs(r - reward) <= 1e-6 * abs(r)
            for p, to, r, ends in _rows(core.P, state, action)
        ):
            return (
                f"action {action} in state {state} gave state {successor}, reward {reward} and "
                f"terminated={terminated}, which its table P rules out"
            )
        state = trial.reset()[0] if terminated or truncated else successor
    return None


def _start(core: Any) -> Any:
    """Return the start that the environment declares or, if all its resets agree, their one state."""
    declared = getattr(core, "initial_state_distrib", None)
    if declared is not None and core.reset.__module__.startswith("gymnasium.envs.toy_text"):
        return np.asarray(declared)
    trial = _trial_copy(core)
    seen = {int(trial.reset(seed=seed)[0]) for seed in range(TRIAL_RESETS)}
    if len(seen) == 1:
        return seen.pop()
    if declared is None or not np.asarray(declared)[np.array(list(seen)) - core.observation_space.start].all():
        raise InputError("This environment starts at random, in a way that it does not declare. Pass start=.")
    return np.asarray(declared)
