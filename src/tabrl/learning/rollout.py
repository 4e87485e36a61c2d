"""Score a policy by following it, where there is no model to give its exact value."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from tabrl._core import statistics
from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Floats, frozen
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.io.archive.saveable import Stored
from tabrl.learning.approximation.encoding import Encoding
from tabrl.learning.approximation.policy import LinearPolicy, linear_policy_in
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import FirstBest, Softmax
from tabrl.learning.components.linear import PlainWeights
from tabrl.learning.components.schedules import Constant
from tabrl.learning.following import Followed, Following, follow, notes_of
from tabrl.learning.formatting import POINTS_DRAWN
from tabrl.learning.methods.base import Agent
from tabrl.learning.runner.config import make_config
from tabrl.learning.transition import Step, faded
from tabrl.model.log import Log
from tabrl.model.pairs import Pairs
from tabrl.model.policy import Policy

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts(Printable, Stored):
    """What ``rollout`` returns.

    Attributes:
        returns: (episodes,) the discounted return of each, in the source's units.
        discount: The discount of those returns.
        cut_episodes: How many were cut short. They count as far as they went.
        unseen_states: How many states were reached that a learned policy had never met. It acted
            uniformly there.
        seed: It repeats these episodes.
        notes: Sentences on the source and the policy.
    """

    returns: Floats
    discount: float
    cut_episodes: int
    unseen_states: int
    seed: int
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> float:
        """The mean of the ``returns``."""
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the mean, by Student's t."""
        _, low, high = statistics.mean(self.returns)
        return float(low), float(high)

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the returns.

        Returns:
            The columns ``episode, return``.
        """
        import polars as pl

        return pl.DataFrame({"episode": np.arange(len(self.returns)), "return": self.returns})

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the result, as it prints.

        Args:
            rows: Not used, since the summary has no table.

        Returns:
            The value, its interval, and what to bear in mind beside them.
        """
        count = len(self.returns)
        low, high = self.interval
        facts = {
            f"value in {count:,} roll-outs": self.value,
            "its 95% interval": f"{low:.5g} to {high:.5g}",
        }
        notes = []
        if self.cut_episodes:
            notes.append(
                f"{self.cut_episodes:,} roll-outs were cut, and count as far as they went."
            )
        if self.unseen_states:
            notes.append(f"The policy never saw {self.unseen_states:,} of the states reached.")
        if low == high:
            # The rule of three: a 95% bound on the probability of what has never been seen.
            chance = min(1, 3 / count)
            notes.append(
                f"All returns were equal, which leaves a chance of up to {chance:.2g} of another."
            )
        notes += self.notes
        return Summary(f"Roll-outs at discount {self.discount:g}", facts, notes=notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the share of episodes whose return is at most each value.

        Args:
            ax: Where to draw. By default, new axes.

        Returns:
            The axes.
        """
        from tabrl.display.plots import plot_curves

        shares = np.linspace(0, 1, POINTS_DRAWN + 1)
        quantiles = np.quantile(self.returns, shares)
        curve = {"roll-outs": (shares, shares, shares)}  # a line in a band of no width
        return plot_curves(quantiles, curve, ax, xlabel="return", ylabel="share of episodes")


def rollout(
    source: UserInput,
    policy: UserInput,
    *,
    episodes: float = 1000,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: float | None = None,
) -> Rollouts:
    """Follow a policy, and average its discounted returns.

    Args:
        source: An ``MDP``, a Gymnasium environment or a ``Simulator``.
        policy: Any policy argument. One from ``solve(horizon=…)`` is followed step by step, and
            its episodes stop at the horizon.
        episodes: How many to play, at least 2.
        discount: Needed for a source that has none, and otherwise replaces the source's.
        seed: It decides every draw. By default a new one, kept in the result.
        max_episode_steps: Where an episode is cut. By default 10,000, or ten times the states of a
            larger model.

    Returns:
        The mean return as ``value``, its 95% ``interval``, and the ``returns``.

    Raises:
        InputError: An argument is wrong, or the policy does not fit the source.
    """
    if isinstance(source, Log) or policy is None:
        raise InputError(
            "rollout needs a policy and a source that it can act in. For a log, use tabrl.estimate."
        )
    linear = linear_policy_in(policy)
    followed = Followed.of(source, linear or policy, max_episode_steps)
    config = make_config(
        followed.source,
        Scoring(followed.steps, linear),
        episodes=check_count("episodes", episodes, 2),
        max_episode_steps=followed.max_episode_steps,
        seed=seed,
        policy=followed.policy,
        discount=discount,
    )
    batch = follow(config, "Rolling out")

    unseen = 0
    if config.source.discovers and isinstance(config.policy, Policy) and config.policy.partial:
        unseen = _count_unseen(config.policy, batch.world.pairs())
    scorer = cast(Scorer, batch.agent.rule)
    return Rollouts(
        returns=config.source.sign * scorer.returns[0] + 0.0,
        discount=config.discount,
        cut_episodes=int(scorer.cut[0, 0]),
        unseen_states=unseen,
        seed=config.seed,
        notes=notes_of(config),
    )


def _count_unseen(policy: Policy, reached: Pairs) -> int:
    """Return how many states with a choice a policy does not know. Raise if that is all of them."""
    with_choice = np.flatnonzero(reached.counts > 1)
    unseen = sum(reached.states[state] not in policy for state in with_choice)
    if unseen and unseen == len(with_choice):
        raise InputError(
            "The policy knows none of the states that were reached. Is it for this source?"
        )
    return unseen


@dataclass(frozen=True, repr=False)
class Scoring(Following):
    """Adds up each episode's rewards."""

    linear: LinearPolicy | None = None  # the policy, if compiled code can follow it unaided

    needs_numbered_states = False

    def state_features(self) -> Encoding | None:
        return None if self.linear is None else self.linear.encoding

    def build(self, builder: AgentBuilder) -> Agent:
        scorer = Scorer(
            returns=builder.per_run(builder.job.budget),
            weight=builder.per_run(1),
            cut=builder.per_run(1),
            horizon=len(self.steps),
        )
        if self.linear is None:
            return Agent(scorer, self.acting(builder), None)
        assert builder.representation is not None
        self.linear.check_acts_in(builder.representation.actions)
        weights = PlainWeights(frozen(self.linear.weights.T.astype(np.float64).ravel()))
        scores = builder.representation.values(builder, weights, Constant(1.0), per_pair=True)
        if not self.linear.is_softmax:
            return Agent(scorer, FirstBest(), scores)
        shares = builder.per_run(builder.world.most_actions)
        return Agent(scorer, Softmax(Constant(1.0), shares), scores)


@compiled
class Scorer(NamedTuple):
    """``G ← G + γ^t R``."""

    returns: Floats  # (episodes,)
    weight: Floats  # (1,) γ^t
    cut: Floats  # (1,) the number of episodes that stopped short
    horizon: int  # the step at which an episode is complete; 0 for none

    def update(self, step: Step) -> None:
        weight = self.weight[0] if step.time else 1.0
        self.returns[U(step.episode)] += weight * step.reward
        self.weight[0] = faded(weight, step.discount)
        if step.last and not step.terminated and step.time + 1 != self.horizon:
            self.cut[0] += 1
