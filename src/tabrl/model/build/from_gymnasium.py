"""Models from the transition table of a Gymnasium environment."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from tabrl._core.labels import Labels, plain
from tabrl.errors import InputError
from tabrl.model.build.assemble import from_outcomes
from tabrl.model.build.environment_probe import rows_of, start_of, steps_fault, values_of
from tabrl.model.build.old_gym import refuse_old_gym
from tabrl.model.mdp import MDP

FORM = "P[state][action] must list (probability, next_state, reward, terminated), with one number as the reward."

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


def make_environment(name: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(name, **settings)
    except gymnasium.error.UnregisteredEnv as error:
        hint = f"If another package registers it, put that package first, as in gym:PACKAGE:{name}."
        raise InputError(f"Gymnasium cannot make {name!r}: {error} {hint}") from None
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, LookupError) as error:
        raise InputError(f"Gymnasium cannot make {name!r}: {error}") from None


def table_fault(env: Any) -> str | None:
    """Say why an environment has no table ``P`` that describes its ``step``, or return None."""
    refuse_old_gym(env)
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            f"Expected a single Gymnasium environment, its id, or its table P, not a {type(env).__name__}.",
        )
    owner = _owner(env)
    if owner is None:
        return "it has no transition table P"
    if not (
        isinstance(owner.observation_space, spaces.Discrete)
        and isinstance(owner.action_space, spaces.Discrete)
    ):
        return "its observations and actions are not both Discrete"
    for wrapper in _layers(env):
        if wrapper is owner:
            break
        if not any(
            type(wrapper).step is kind.step and type(wrapper).reset is kind.reset
            for kind in _ONLOOKERS
        ):
            return f"the wrapper {type(wrapper).__name__} can change what the table P says"
    if getattr(env.unwrapped, "fickle_passenger", False):
        return "its table P leaves out the fickle passenger"
    if _is_toy_text(owner):
        return None
    try:
        _outcomes(owner.P, *_labels_of(owner))  # the trial relies on the table's form
        return steps_fault(owner)
    except InputError as error:
        return f"its table P could not be checked. {str(error).removesuffix('.')}"


def from_gymnasium(env: Any, *, start: Any, **options: Any) -> MDP:
    if isinstance(env, str):
        with make_environment(env.removeprefix("gym:")) as made:
            return from_gymnasium(made, start=start, **options)
    if _is_table(env):
        return _model_of(env, *_labels_in(env), start=start, **options)
    if fault := table_fault(env):
        raise InputError(
            f"This environment has no exact model, because {fault}. Learn on the live environment "
            "instead, with tabrl.learn(env, discount=…) or `tabrl learn`.",
        )
    owner = _owner(env)
    notes: tuple[str, ...] = ()
    if start is None and _is_toy_text(owner) and hasattr(owner, "initial_state_distrib"):
        start = np.asarray(owner.initial_state_distrib)
    elif start is None:
        start, notes = start_of(owner)
    mdp = _model_of(owner.P, *_labels_of(owner), start=start, **options)
    return replace(mdp, time_limit=time_limit_of(env), notes=notes + mdp.notes)


def time_limit_of(env: gymnasium.Env[Any, Any]) -> int | None:
    """Return the fewest steps after which one of an environment's wrappers cuts an episode."""
    limits = (
        int(layer._max_episode_steps)
        for layer in _layers(env)
        if isinstance(layer, wrappers.TimeLimit)
    )
    return min(limits, default=None)


def _layers(env: Any) -> list[Any]:
    """Return an environment's wrappers from the outside in, and then its core."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    return layers


def _owner(env: Any) -> Any:
    """Return the outermost layer of an environment that has a table, or None."""
    return next((layer for layer in _layers(env) if _is_table(getattr(layer, "P", None))), None)


def _is_table(given: Any) -> bool:
    return isinstance(given, Mapping | list | tuple)


def _is_toy_text(env: Any) -> bool:
    """Whether an environment is one of Gymnasium's own, whose steps are drawn from the table."""
    return all(
        getattr(step, "__module__", "").startswith("gymnasium.envs.toy_text")
        for step in (env.step, env.reset)
    )


def _labels_of(env: Any) -> tuple[Labels, Labels]:
    return Labels(values_of(env.observation_space)), Labels(values_of(env.action_space))


def _labels_in(P: Any) -> tuple[Labels, Labels]:
    """Return the states and actions that a table shows. Integers come in rising order."""

    def keys(level: Any) -> list[Any]:
        if not _is_table(level):
            raise TypeError
        return list(level) if isinstance(level, Mapping) else list(range(len(level)))

    try:
        pairs = [(state, action) for state in keys(P) for action in keys(P[state])]
        entered = [plain(row[1]) for state, action in pairs for row in P[state][action]]
        shown = (
            dict.fromkeys([*map(plain, keys(P)), *entered]),
            dict.fromkeys(plain(action) for _, action in pairs),
        )
    except TypeError, LookupError:
        raise InputError(FORM) from None
    states, actions = (
        Labels(sorted(each) if set(map(type, each)) == {int} else each) for each in shown
    )
    return states, actions


def _model_of(P: Any, states: Labels, actions: Labels, **options: Any) -> MDP:
    # An environment pays on the step that enters a state, so a terminal state's own rows never count.
    return from_outcomes(
        states,
        actions,
        **_outcomes(P, states, actions),
        terminal_reward="ignored",
        **options,
    )


def _outcomes(P: Any, states: Labels, actions: Labels) -> dict[str, Any]:
    """Return a table's columns, as ``from_outcomes`` takes them."""
    try:
        lists = [rows_of(P, state, action) for state in states for action in actions]
        probability, successors, reward, ends = zip(*chain.from_iterable(lists), strict=True)
        probability_array, reward_array, ends_array = np.array(
            [probability, reward, ends],
            np.float64,
        )
        next_state = states.positions(Labels.of(successors))
    except TypeError, ValueError:
        raise InputError(FORM) from None
    state, action = np.divmod(np.repeat(np.arange(len(lists)), list(map(len, lists))), len(actions))
    unknown = next_state < 0
    # Some tables mark an ending by the state −1.
    matters = unknown & (ends_array == 0) & (probability_array != 0)
    if matters.any():
        row = int(matters.argmax())
        raise InputError(
            f"P[{states[state[row]]!r}][{actions[action[row]]!r}] leads to "
            f"{plain(successors[row])!r}, which is outside the observation space.",
        )
    return {
        "state": state,
        "action": action,
        "next_state": np.where(unknown, state, next_state),
        "probability": probability_array,
        "reward": reward_array,
        "ends": ends_array != 0,
    }
