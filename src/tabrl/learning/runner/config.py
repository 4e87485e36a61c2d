"""One request to learn, checked: the source, the method, and a budget that cannot hang."""

import functools
import math
import re
import secrets
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabrl._core.arrays import Integers, frozen
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError
from tabrl.learning.methods.base import Learner
from tabrl.learning.sources.base import Source
from tabrl.learning.sources.growing import OpenSource
from tabrl.learning.sources.log import LogSource
from tabrl.learning.sources.mdp import ModelSource
from tabrl.learning.sources.simulator import Simulator
from tabrl.learning.state import NEVER
from tabrl.model.build.old_gym import refuse_old_gym
from tabrl.model.log import Log
from tabrl.model.mdp import MDP

EPISODE_LIMIT = 10_000  # steps, or ten for each state of a larger model
DEFAULT_STEPS = 300_000
REPLAYED_STEPS, FEWEST_PASSES = 3_000_000, 10


@dataclass(frozen=True)
class RunConfig:
    source: Source
    method: Learner
    discount: float
    by_steps: bool  # whether the checkpoints count steps, or episodes
    checkpoints: Integers
    episode_limit: int
    policy: Any  # to learn about
    behavior: Any  # that acts
    seed: int
    runs: int = 1

    @functools.cached_property
    def budget(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def unit(self) -> str:
        """What the budget counts, which is also a field of a run's clock."""
        return "steps" if self.by_steps else "episodes"

    @property
    def may_never_return(self) -> bool:
        """Whether the driver runs only compiled code, some of which is the user's."""
        is_foreign = self.source.compiles_user_code or self.method.compiles_user_code
        return is_foreign and self.source.in_threads

    @functools.cached_property
    def method_name(self) -> str:
        return re.sub(
            r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", " ".join(repr(self.method).split())
        )

    @property
    def evaluated(self) -> Any:
        """The policy whose values are learned, unless the method looks for one."""
        if (
            self.policy is None
            and isinstance(self.source, LogSource)
            and self.method.follows_behavior()
        ):
            return self.source.logging_policy
        return self.policy

    @property
    def off_policy(self) -> bool:
        """Whether another policy acts than the one being learned about."""
        if isinstance(self.source, LogSource):
            return self.evaluated is not self.source.logging_policy
        return self.behavior is not None


def as_source(given: Any, method: Learner, discount: float | None = None) -> Source:
    anywhere = getattr(method, "exploring_starts", False)
    if isinstance(given, MDP):
        if given.horizon is not None and not method.continuing:
            raise InputError(
                f"This model has a horizon of {given.horizon:,} steps, which a learner cannot see "
                "in its states. Solve it, or learn from its log.",
            )
        return ModelSource(given, anywhere=anywhere)
    if anywhere:
        raise InputError(
            "Exploring starts need a model, which can start anywhere. Use an epsilon instead."
        )
    if isinstance(given, Log):
        if discount is None or method.continuing:
            return LogSource(given, None)
        return LogSource(given, check_number("discount", discount, 0, 1))
    if isinstance(given, Simulator):
        from tabrl.learning.sources.compiled import SimulatorSource

        return SimulatorSource(given)
    gymnasium: Any = sys.modules.get("gymnasium")
    if gymnasium and isinstance(given, gymnasium.Env | gymnasium.vector.VectorEnv):
        from tabrl.learning.sources.gymnasium import LiveSource

        return LiveSource(given)
    refuse_old_gym(given)
    if isinstance(given, dict):
        raise InputError("Make a model of a table P first, with MDP.from_gymnasium(P, discount=…).")
    raise InputError(
        f"The source must be an MDP, a Log, a Simulator or an environment from gymnasium.make, not {given!r:.80}."
    )


def make_config(
    given: Any,
    method: Learner,
    *,
    episodes: float | None,
    steps: float | None = None,
    max_episode_steps: float | None,
    seed: int | None,
    policy: Any,
    discount: float | None,
    behavior: Any = None,
    passes: float | None = None,
    checkpoints: Any = 1,
) -> RunConfig:
    if isinstance(given, MDP) and discount is not None and discount != given.discount:
        given = given.with_discount(discount)
    source = as_source(given, method, discount)
    if (
        discount := 1 if method.continuing else source.discount if discount is None else discount
    ) is None:
        raise InputError(
            "This source has no discount of its own. Pass discount=, such as 0.99, or 1 for none."
        )
    if (
        policy is None
        and not method.controls
        and source.model is not None
        and source.model.pairs.counts.max() == 1
    ):
        policy = "uniform"  # there is no choice to make
    _check_pairing(source, method, policy, behavior)
    if isinstance(source, OpenSource):
        policy, behavior = (
            None if each is None else source.policy(each) for each in (policy, behavior)
        )
    if policy is not None and behavior is not None:
        source.require_coverage(policy, behavior)
    if isinstance(source, LogSource) and method.continuing and source.dead_ends.any():
        state = source.log.states[source.log.next_state[source.dead_ends.argmax()]]
        raise InputError(
            f"The log enters {state!r} but never acts there, so it has no reward per step. Drop such rows."
        )

    if isinstance(source, LogSource):
        if any(setting is not None for setting in (episodes, steps, max_episode_steps)):
            raise InputError(
                "A log is replayed whole. Give passes=, or nothing to learn to convergence."
            )
        log = source.log
        passes = (
            max(FEWEST_PASSES, math.ceil(REPLAYED_STEPS / len(log))) if passes is None else passes
        )
        steps = check_count("passes", passes, high=10**9) * len(log)
        max_episode_steps = 1 if log.first_row is None else int(np.diff(log.first_row).max())
    elif passes is not None:
        raise InputError("passes= replays a log. For this source give episodes= or steps=.")
    if episodes is not None and steps is not None:
        raise InputError("Give episodes= or steps=, not both.")
    by_steps = episodes is None
    if episodes is None and steps is None:
        steps = DEFAULT_STEPS
    budget = check_count("steps", steps) if by_steps else check_count("episodes", episodes)
    if max_episode_steps is None:
        max_episode_steps = (
            NEVER
            if method.continuing and by_steps
            else max(EPISODE_LIMIT, 10 * source.known_states)
        )
    return RunConfig(
        source=source,
        method=method,
        discount=check_number("discount", discount, 0, 1),
        by_steps=by_steps,
        checkpoints=_checkpoints(checkpoints, budget),
        episode_limit=check_count("max_episode_steps", max_episode_steps),
        policy=policy,
        behavior=behavior,
        seed=secrets.randbits(32) if seed is None else check_count("seed", seed, 0, 2**128),
    )


def _checkpoints(given: Any, budget: int) -> Integers:
    """Return rising counts that end at the budget, from such a list or from how many to space evenly."""
    if np.ndim(given) == 0:
        count = min(check_count("checkpoints", given, high=10**6), budget)
        return frozen(np.array([budget * k // count for k in range(1, count + 1)], np.int64))
    return frozen(
        np.unique([*(check_count("Each checkpoint", each, high=budget) for each in given), budget])
    )


def _check_pairing(source: Source, method: Learner, policy: Any, behavior: Any) -> None:
    """Refuse what makes no sense, and say why."""
    name, is_log = type(method).__name__, isinstance(source, LogSource)
    if policy is not None and not method.evaluates:
        hint = " To have a policy of yours do the acting, pass it as behavior=." * (
            method.off_policy and not is_log
        )
        raise InputError(
            f"{name} looks for a policy, so it takes no policy=. TD and Sarsa evaluate one.{hint}"
        )
    if policy is None and not method.controls and not is_log:
        raise InputError(
            f'{name} learns the values of a given policy. Pass policy=, such as "uniform".'
        )
    if behavior is not None and is_log:
        raise InputError("A log has made its own choices, so it takes no behavior=.")
    if not method.off_policy and (
        behavior is not None or (is_log and (policy is not None or not method.evaluates))
    ):
        raise InputError(
            f"{name} learns only about the policy that acts, and here {'the log' if is_log else 'behavior='} decides "
            "that. Use an off-policy method, such as QLearning, ExpectedSarsa, TD or OffPolicyMonteCarlo."
        )
    if isinstance(source, LogSource) and method.multi_step and source.log.first_row is None:
        raise InputError(
            f"{name} needs whole episodes, and this log has no episode column. Use TD or QLearning."
        )
