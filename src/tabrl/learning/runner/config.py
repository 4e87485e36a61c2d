"""One request to learn, checked: the source, the method, and a budget that cannot hang."""

import functools
import math
import re
import secrets
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Integers, frozen
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError
from tabrl.learning.components.schedules import Schedule
from tabrl.learning.methods.base import Learner
from tabrl.learning.sources.base import ReplayedLog, Source
from tabrl.learning.sources.dispatch import as_source
from tabrl.learning.state import NEVER

# The default limit on an episode's steps, and its growth with a large model. A higher one cuts
# fewer honest episodes, and lets a policy that never ends waste more of the budget.
EPISODE_LIMIT = 10_000
EPISODE_STEPS_PER_STATE = 10

# Default budgets, which trade the time of a first try for how much it learns.
DEFAULT_STEPS = 300_000
REPLAYED_STEPS = 3_000_000  # of a log
FEWEST_PASSES = 10  # however long the log


@dataclass(frozen=True)
class RunConfig:
    """What all the runs of a job share."""

    source: Source
    method: Learner
    discount: float
    by_steps: bool  # whether the checkpoints count steps, or episodes
    checkpoints: Integers
    episode_limit: int
    policy: UserInput  # to learn about, or None
    behavior: UserInput  # the policy that acts, or None
    seed: int
    runs: int = 1
    compiled: bool = True  # or else the user's method runs as plain Python

    @functools.cached_property
    def budget(self) -> int:
        return int(self.checkpoints[-1])

    @functools.cached_property
    def features(self) -> UserInput:
        """Those of a state, over which the method learns; None if it has tables."""
        return self.method.state_features()

    @functools.cached_property
    def step_for_overlap(self) -> Schedule | None:
        return self.method.step_for_overlap()

    @property
    def unit(self) -> str:
        """What the budget counts, which is also a field of a run's clock."""
        return "steps" if self.by_steps else "episodes"

    @property
    def may_never_return(self) -> bool:
        """Whether the driver runs only compiled code, some of which is the user's."""
        has_user_code = self.source.compiles_user_code or self.method.compiles_user_code
        return has_user_code and self.in_threads

    @property
    def in_threads(self) -> bool:
        """Whether runs can go on side by side."""
        return self.source.in_threads and self.compiled

    @functools.cached_property
    def method_name(self) -> str:
        """The method's ``repr`` on one line, with plain names for any functions in it."""
        text = repr(self.method)
        if isinstance(self.features, np.ndarray | list | tuple):
            text = text.replace(repr(self.features), f"<{len(self.features):,} rows>")
        one_line = " ".join(text.split())
        return re.sub(r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", one_line)

    @property
    def evaluated(self) -> UserInput:
        """The policy whose values are learned, or None if the method looks for one."""
        replayed = self.source.replayed
        if self.policy is None and replayed is not None and self.method.follows_behavior():
            return replayed.logging_policy
        return self.policy

    @property
    def off_policy(self) -> bool:
        """Whether another policy acts than the one being learned about."""
        replayed = self.source.replayed
        if replayed is not None:
            return self.evaluated is not replayed.logging_policy
        return self.behavior is not None


class _Budget(NamedTuple):
    size: int
    by_steps: bool  # or else by episodes
    episode_limit: int


def make_config(
    given: UserInput,
    method: Learner,
    *,
    episodes: float | None,
    steps: float | None = None,
    max_episode_steps: float | None,
    seed: int | None,
    policy: UserInput,
    discount: float | None,
    behavior: UserInput = None,
    passes: float | None = None,
    checkpoints: UserInput = 1,
) -> RunConfig:
    """Check the arguments of ``learn``, and fill in their defaults."""
    source = as_source(
        given,
        discount,
        continuing=method.continuing,
        anywhere=method.starts_anywhere(),
        features=method.state_features(),
        needs_numbered_states=method.needs_numbered_states,
    )
    discount = _discount(source, method, discount)

    if policy is None and not method.controls and _offers_no_choice(source):
        policy = "uniform"
    _check_pairing(source, method, policy, behavior)
    if policy is not None:
        policy = source.policy(policy)
    if behavior is not None:
        behavior = source.policy(behavior)
    if policy is not None and behavior is not None:
        source.require_coverage(policy, behavior)

    if source.replayed is not None:
        if any(setting is not None for setting in (episodes, steps, max_episode_steps)):
            raise InputError(
                "A log is replayed whole. Give passes=, or nothing to learn to convergence."
            )
        budget = _replay_budget(source.replayed, passes)
    elif passes is not None:
        raise InputError("passes= replays a log. For this source give episodes= or steps=.")
    else:
        budget = _budget(source, method, episodes, steps, max_episode_steps)
    source.remember(method.steps_remembered(budget.episode_limit))

    if seed is None:
        seed = secrets.randbits(32)
    return RunConfig(
        source=source,
        method=method,
        discount=discount,
        by_steps=budget.by_steps,
        checkpoints=_checkpoints(checkpoints, budget.size),
        episode_limit=budget.episode_limit,
        policy=policy,
        behavior=behavior,
        seed=check_count("seed", seed, 0, 2**128),
    )


def _discount(source: Source, method: Learner, given: float | None) -> float:
    if method.continuing:
        return 1.0
    discount = source.discount if given is None else given
    if discount is None:
        raise InputError(
            "This source has no discount of its own. Pass discount=, such as 0.99, or 1 for none."
        )
    return check_number("discount", discount, 0, 1)


def _offers_no_choice(source: Source) -> bool:
    return source.model is not None and source.model.pairs.counts.max() == 1


def _budget(
    source: Source,
    method: Learner,
    episodes: float | None,
    steps: float | None,
    max_episode_steps: float | None,
) -> _Budget:
    if episodes is not None and steps is not None:
        raise InputError("Give episodes= or steps=, not both.")
    by_steps = episodes is None
    if not by_steps:
        size = check_count("episodes", episodes)
    elif steps is not None:
        size = check_count("steps", steps)
    else:
        size = DEFAULT_STEPS

    if max_episode_steps is not None:
        episode_limit = check_count("max_episode_steps", max_episode_steps)
    elif source.episode_limit is not None:
        episode_limit = source.episode_limit
    elif method.continuing and by_steps:
        episode_limit = NEVER
    else:
        episode_limit = max(EPISODE_LIMIT, EPISODE_STEPS_PER_STATE * source.known_states)
    return _Budget(size, by_steps, episode_limit)


def _replay_budget(replayed: ReplayedLog, passes: float | None) -> _Budget:
    log = replayed.log
    if passes is None:
        passes = max(FEWEST_PASSES, math.ceil(REPLAYED_STEPS / len(log)))
    steps = check_count("passes", passes, high=10**9) * len(log)
    longest_episode = 1 if log.first_row is None else int(np.diff(log.first_row).max())
    return _Budget(check_count("steps", steps), by_steps=True, episode_limit=longest_episode)


def _checkpoints(given: UserInput, budget: int) -> Integers:
    """Return rising counts that end at the budget, from a list or from how many to space evenly."""
    if np.ndim(given) == 0:
        count = min(check_count("checkpoints", given, high=10**6), budget)
        return frozen(np.array([budget * k // count for k in range(1, count + 1)], np.int64))
    listed = [check_count("Each checkpoint", each, high=budget) for each in given]
    return frozen(np.unique([*listed, budget]))


def _check_pairing(source: Source, method: Learner, policy: object, behavior: object) -> None:
    """Refuse what makes no sense, and say why."""
    name = type(method).__name__
    if policy is not None and not method.evaluates:
        message = f"{name} looks for a policy, so it takes no policy=. TD and Sarsa evaluate one."
        if method.off_policy and source.replayed is None:
            message += " To have a policy of yours do the acting, pass it as behavior=."
        raise InputError(message)
    if source.replayed is not None:
        _check_replaying(source.replayed, method, policy, behavior)
    elif policy is None and not method.controls:
        raise InputError(
            f'{name} learns the values of a given policy. Pass policy=, such as "uniform".'
        )
    elif behavior is not None and not method.off_policy:
        raise _on_policy_only(name, "behavior=")


def _check_replaying(
    replayed: ReplayedLog, method: Learner, policy: object, behavior: object
) -> None:
    name = type(method).__name__
    log = replayed.log
    if behavior is not None:
        raise InputError("A log has made its own choices, so it takes no behavior=.")
    evaluates_logging_policy = policy is None and method.evaluates
    if not (method.off_policy or evaluates_logging_policy):
        raise _on_policy_only(name, "the log")
    if method.multi_step and log.first_row is None:
        raise InputError(
            f"{name} needs whole episodes, and this log has no episode column. Use TD or QLearning."
        )
    if method.continuing and replayed.dead_ends.any():
        state = log.states[log.next_state[replayed.dead_ends.argmax()]]
        raise InputError(
            f"The log enters {state!r} but never acts there, so it has no reward per step. Drop "
            "such rows."
        )


def _on_policy_only(name: str, actor: str) -> InputError:
    return InputError(
        f"{name} learns only about the policy that acts, and here {actor} decides that. Use an "
        "off-policy method, such as QLearning, ExpectedSarsa, TD or OffPolicyMonteCarlo."
    )
