"""Models from the transition table of a Gymnasium environment."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from tabrl._core.aliases import Label, UserInput
from tabrl._core.labels import Labels, plain
from tabrl.errors import InputError
from tabrl.model.build.assembly import assemble
from tabrl.model.build.draft import OutcomeTable
from tabrl.model.build.environment_probe import (
    Environment,
    TransitionTable,
    rows_of,
    start_of,
    steps_fault,
    values_of,
)
from tabrl.model.build.old_gym import refuse_old_gym
from tabrl.model.build.options import ModelOptions
from tabrl.model.data import ModelArrays
from tabrl.model.pairs import Pairs, pairs_shown

FORM = (
    "P[state][action] must list (probability, next_state, reward, terminated), with one number as "
    "the reward."
)

# These wrappers watch or truncate episodes, and change no transition.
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


def from_gymnasium(env: UserInput, options: ModelOptions) -> ModelArrays:
    """See ``MDP.from_gymnasium``."""
    if isinstance(env, str):
        with make_environment(env.removeprefix("gym:")) as made:
            return from_gymnasium(made, options)
    # An environment pays on the step that enters a state, so a terminal state's rows never count.
    options = options._replace(terminal_reward="ignored")
    if _is_table(env):
        states, actions = _labels_in(env)
        return assemble(_outcomes(env, states, actions).draft(), options)
    fault = table_fault(env)
    if fault:
        raise InputError(
            f"This environment has no exact model, because {fault}. Learn on the live environment "
            "instead, with tabrl.learn(env, discount=…) or `tabrl learn`.",
        )
    owner = _owner(env)
    start = options.start
    notes: tuple[str, ...] = ()
    if start is None and _is_toy_text(owner) and hasattr(owner, "initial_state_distrib"):
        start = np.asarray(owner.initial_state_distrib)
    elif start is None:
        start, notes = start_of(owner)
    model = assemble(_outcomes_of(owner).draft(), options._replace(start=start))
    pairs = on_map_of(env, model.pairs)
    return replace(model, pairs=pairs, time_limit=time_limit_of(env), notes=notes + model.notes)


def on_map_of(env: Environment, pairs: Pairs) -> Pairs:
    """Return some pairs of an environment with its map, if it has one."""
    mapped = mapped_pairs(env)
    if mapped is None:
        return pairs
    return replace(pairs, terrain=mapped.terrain, moves=mapped.moves)


def mapped_pairs(env: Environment) -> Pairs | None:
    """Return the pairs of a FrozenLake or a CliffWalking, with its map. Others have none."""
    from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

    *outer, core = _layers(env)
    keeps_numbers = all(
        _only_looks_on(wrapper) or isinstance(wrapper, gymnasium.RewardWrapper) for wrapper in outer
    )
    if not (keeps_numbers and _is_toy_text(core)):
        return None
    if isinstance(core, FrozenLakeEnv):
        cells = np.char.replace(np.asarray(core.desc).astype(str), "F", ".")
        moves = "left", "down", "right", "up"
    elif isinstance(core, CliffWalkingEnv):
        cells = np.where(core._cliff, "C", ".")
        cells.flat[core.start_state_index] = "S"
        cells[-1, -1] = "G"
        moves = "up", "right", "down", "left"
    else:
        return None
    usual = spaces.Discrete(cells.size), spaces.Discrete(len(moves))
    if (env.observation_space, env.action_space) != usual:
        return None  # a subclass has changed what they mean
    is_acted_in = np.isin(cells.ravel(), ["G", "H", "C"], invert=True)
    state, action = np.nonzero(np.outer(is_acted_in, np.ones(len(moves))))
    pairs, _ = pairs_shown(Labels(range(cells.size)), Labels(range(len(moves))), state, action)
    return replace(pairs, terrain=tuple(map("".join, cells.tolist())), moves=moves)


def make_environment(name: str, **settings: UserInput) -> gymnasium.Env[UserInput, UserInput]:
    """Return the environment with an id, or say why Gymnasium cannot make it."""
    try:
        return gymnasium.make(name, **settings)
    except gymnasium.error.UnregisteredEnv as error:
        hint = f"If another package registers it, put that package first, as in gym:PACKAGE:{name}."
        raise InputError(f"Gymnasium cannot make {name!r}: {error} {hint}") from None
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, LookupError) as error:
        raise InputError(f"Gymnasium cannot make {name!r}: {error}") from None


def table_fault(env: object) -> str | None:
    """Say why an environment has no table ``P`` that describes its ``step``, or return None."""
    refuse_old_gym(env)
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            "Expected a single Gymnasium environment, its id, or its table P, not a "
            f"{type(env).__name__}.",
        )
    owner = _owner(env)
    if owner is None:
        return "it has no transition table P"
    both_spaces = owner.observation_space, owner.action_space
    if not all(isinstance(space, spaces.Discrete) for space in both_spaces):
        return "its observations and actions are not both Discrete"
    for wrapper in _layers(env):
        if wrapper is owner:
            break
        if not _only_looks_on(wrapper):
            return f"the wrapper {type(wrapper).__name__} can change what the table P says"
    if getattr(env.unwrapped, "fickle_passenger", False):
        return "its table P leaves out the fickle passenger"
    if _is_toy_text(owner):
        return None
    try:
        _outcomes_of(owner)  # the trial relies on the table's form
        return steps_fault(owner)
    except InputError as error:
        return f"its table P could not be checked. {str(error).removesuffix('.')}"


def time_limit_of(env: Environment) -> int | None:
    """Return the fewest steps after which one of an environment's wrappers truncates an episode."""
    timers = [layer for layer in _layers(env) if isinstance(layer, wrappers.TimeLimit)]
    return min((int(timer._max_episode_steps) for timer in timers), default=None)


def _layers(env: Environment) -> list[Environment]:
    """Return an environment's wrappers from the outside in, and then its core."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    return layers


def _owner(env: Environment) -> Environment:
    """Return the outermost layer of an environment that has a table, or None."""
    return next((layer for layer in _layers(env) if _is_table(getattr(layer, "P", None))), None)


def _only_looks_on(wrapper: Environment) -> bool:
    own = type(wrapper)
    return any(own.step is kind.step and own.reset is kind.reset for kind in _ONLOOKERS)


def _is_table(given: object) -> bool:
    return isinstance(given, Mapping | list | tuple)


def _is_toy_text(env: Environment) -> bool:
    """Whether an environment is one of Gymnasium's own, whose steps are drawn from the table."""
    modules = (getattr(method, "__module__", "") for method in (env.step, env.reset))
    return all(module.startswith("gymnasium.envs.toy_text") for module in modules)


def _labels_in(P: TransitionTable) -> tuple[Labels, Labels]:
    """Return the states and actions that a table shows."""
    try:
        pairs = [(state, action) for state in _keys(P) for action in _keys(P[state])]
        entered = [plain(row[1]) for state, action in pairs for row in P[state][action]]
        states = _distinct(chain(map(plain, _keys(P)), entered))
        actions = _distinct(plain(action) for _, action in pairs)
    except TypeError, LookupError:
        raise InputError(FORM) from None
    return states, actions


def _keys(level: UserInput) -> Iterable[Label]:
    """Return what may index a table, or its entry for one state."""
    if not _is_table(level):
        raise TypeError
    return level.keys() if isinstance(level, Mapping) else range(len(level))


def _distinct(labels: Iterable[UserInput]) -> Labels:
    """Return labels in the order of their first appearance, or integers in rising order."""
    distinct = dict.fromkeys(labels)
    are_integers = set(map(type, distinct)) == {int}
    return Labels(sorted(distinct) if are_integers else distinct)


def _outcomes_of(env: Environment) -> OutcomeTable:
    states = Labels(values_of(env.observation_space))
    actions = Labels(values_of(env.action_space))
    return _outcomes(env.P, states, actions)


def _outcomes(P: TransitionTable, states: Labels, actions: Labels) -> OutcomeTable:
    """Return a table's rows as columns. No line here runs once for each outcome."""
    try:
        lists = [rows_of(P, state, action) for state in states for action in actions]
        probabilities, successors, rewards, flags = zip(*chain.from_iterable(lists), strict=True)
        probability, reward, terminated = np.array([probabilities, rewards, flags], np.float64)
        next_state = states.positions(Labels.of(successors))
    except TypeError, ValueError:
        raise InputError(FORM) from None
    pair = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    state, action = np.divmod(pair, len(actions))
    is_unknown = next_state < 0
    # Some tables mark an ending by the state −1.
    is_lost = is_unknown & (terminated == 0) & (probability != 0)
    if is_lost.any():
        row = int(is_lost.argmax())
        raise InputError(
            f"P[{states[state[row]]!r}][{actions[action[row]]!r}] leads to "
            f"{plain(successors[row])!r}, which is outside the observation space.",
        )
    return OutcomeTable(
        states,
        actions,
        state=state,
        action=action,
        next_state=np.where(is_unknown, state, next_state),
        probability=probability,
        reward=reward,
        ends=terminated != 0,
    )
