"""Score a policy by following it, where there is no model to give its exact value."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tabrl._core import statistics
from tabrl._core.arrays import Floats
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_count
from tabrl._jit.decorators import compiled
from tabrl._jit.primitives import U
from tabrl.errors import InputError
from tabrl.io.archive.saveable import Stored
from tabrl.learning.builder import AgentBuilder
from tabrl.learning.following import Followed, Following, notes_of
from tabrl.learning.methods.base import Agent
from tabrl.learning.runner.batch import Batch
from tabrl.learning.runner.config import make_config
from tabrl.learning.runner.scheduler import RunScheduler
from tabrl.learning.transition import Step, faded
from tabrl.model.log import Log

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts(Printable, Stored):
    """The discounted return of each episode, in the source's units. A cut episode counts as far as it went."""

    returns: Floats  # (episodes,)
    discount: float
    cut_episodes: int
    unseen_states: int  # reached, but never met by a learned policy, which acts uniformly there
    seed: int
    notes: tuple[str, ...] = ()  # sentences on the source and the policy

    @property
    def value(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the mean, by Student's t."""
        _, low, high = statistics.mean(self.returns)
        return float(low), float(high)

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame({"episode": np.arange(len(self.returns)), "return": self.returns})

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        (low, high), count = self.interval, len(self.returns)
        notes = [
            *[f"{self.cut_episodes:,} roll-outs were cut, and count as far as they went."]
            * bool(self.cut_episodes),
            *[f"The policy never saw {self.unseen_states:,} of the states reached."]
            * bool(self.unseen_states),
            *[
                f"All returns were equal, which leaves a chance of up to {min(1, 3 / count):.2g} of another."
            ]
            * (low == high),
            *self.notes,
        ]
        facts = {
            f"value in {count:,} roll-outs": self.value,
            "its 95% interval": f"{low:.5g} to {high:.5g}",
        }
        return Summary(f"Roll-outs at discount {self.discount:g}", facts, notes=notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the share of episodes whose return is at most each value."""
        from tabrl.display.plots import plot_curves

        shares = np.linspace(0, 1, 501)
        curve = {"roll-outs": (shares, shares, shares)}
        return plot_curves(
            np.quantile(self.returns, shares),
            curve,
            ax,
            xlabel="return",
            ylabel="share of episodes",
        )


def rollout(
    source: Any,
    policy: Any,
    *,
    episodes: float = 1000,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: float | None = None,
) -> Rollouts:
    """Follow a policy on a model, a Gymnasium environment or a ``Simulator``, and average its discounted returns.

    The arguments are those of ``learn``. A policy from ``solve(horizon=…)`` is followed step by step, and its episodes
    stop at the horizon.

    Returns:
        The mean return as ``value``, its 95% ``interval``, and the ``returns``.

    Raises:
        InputError: The policy does not fit the source.
    """
    if isinstance(source, Log) or policy is None:
        raise InputError(
            "rollout needs a policy and a source that it can act in. For a log, use tabrl.estimate."
        )
    followed = Followed.of(source, policy, max_episode_steps)
    job = make_config(
        followed.source,
        Scoring(followed.steps),
        episodes=check_count("episodes", episodes, 2),
        max_episode_steps=followed.max_episode_steps,
        seed=seed,
        policy=followed.policy,
        discount=discount,
    )

    def work(batch: Batch, _: slice) -> Rollouts:
        batch.advance(0)
        pairs, unseen = batch.world.pairs(), 0
        if job.source.discovers and getattr(job.policy, "partial", False):
            unseen = sum(
                pairs.states[s] not in job.policy for s in np.flatnonzero(pairs.counts > 1)
            )
            if unseen == np.count_nonzero(pairs.counts > 1) > 0:
                raise InputError(
                    "The policy knows none of the states that were reached. Is it for this source?"
                )
        scorer = batch.agent.rule
        returns = job.source.sign * scorer.returns[0] + 0.0
        return Rollouts(
            returns, job.discount, int(scorer.cut[0, 0]), unseen, job.seed, notes_of(job)
        )

    return RunScheduler(job, range(1)).run(work, 1, "Rolling out")[0]


@dataclass(frozen=True, repr=False)
class Scoring(Following):
    """Adds up each episode's rewards."""

    def build(self, builder: AgentBuilder) -> Agent:
        scorer = Scorer(
            returns=builder.per_run(builder.job.budget),
            weight=builder.per_run(1),
            cut=builder.per_run(1),
            horizon=len(self.steps),
        )
        return Agent(scorer, self.acting(builder), None)


@compiled
class Scorer(NamedTuple):
    returns: Floats
    weight: Floats  # (1,) γ^t
    cut: Floats  # (1,) the number of episodes that stopped short
    horizon: int  # the step at which an episode is complete; 0 for none

    def update(self, step: Step) -> None:
        weight = self.weight[0] if step.time else 1.0
        self.returns[U(step.episode)] += weight * step.reward
        self.weight[0] = faded(weight, step.discount)
        if step.last and not step.terminated and step.time + 1 != self.horizon:
            self.cut[0] += 1
