"""How much the total of one episode varies under a policy."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.arrays import Flags, Floats, Integers, ranges_of, sums_by
from tabrl._core.summary import ROWS_SHOWN, Printable, Summary
from tabrl._core.validation import check_count, check_number
from tabrl.errors import InputError
from tabrl.io.archive.saveable import Stored
from tabrl.model.data import unit_of
from tabrl.model.mdp import MDP
from tabrl.planning.analysis.long_run import solved
from tabrl.planning.bellman.operator import swept
from tabrl.planning.chains import mixed, stopped
from tabrl.planning.criteria.criterion import Criterion
from tabrl.planning.evaluate import evaluate
from tabrl.planning.graph.reachability import reaches
from tabrl.planning.graph.scc import closed_states, components_of, digraph_of
from tabrl.planning.results import Values
from tabrl.planning.solve import solve
from tabrl.planning.sparse import MarkovRewardProcess, SparseMDP
from tabrl.uncertainty.scope import check_start, written_out

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

PERCENTS = (1, 5, 25, 50, 75, 95, 99)
SAME_TOTAL = 1e-12  # totals that differ by this share of their size differ by rounding alone
# These trade precision for time.
MOST_BRANCHES = 2e6  # that are listed over all steps, before simulation takes over
MOST_EPISODES = 100_000  # which place the 95th percentile within 0.14 percentage points, mostly
FEWEST_EPISODES = 1000
MOST_STEPS = 3e7  # simulated
LONGEST_EPISODE = 300_000  # steps, at which the fewest episodes take ten times that
FADED = 1e-6  # the weight of a step at which a simulated episode is cut
LIFETIMES = 40  # of the longest mean episode, which one outlasts less than once in a million


@dataclass(frozen=True, eq=False, repr=False)
class Variation(Printable, Stored):
    """The distribution of an episode's discounted total, in the model's units.

    Attributes:
        mean: The start value.
        std: The standard deviation, which is always exact.
        totals: The totals that can happen, or those that were simulated, in rising order.
        chances: The probability of each.
        episodes: How many were simulated, or None if the distribution is exact.
    """

    mdp: MDP
    criterion: Criterion
    mean: float
    std: float
    totals: Floats
    chances: Floats
    episodes: int | None

    def percentile(self, percent: float) -> float:
        """Find the least total that is not exceeded in some share of episodes.

        Args:
            percent: That share, from 0 to 100.

        Returns:
            The total.

        Raises:
            InputError: The share is out of range.
        """
        share = check_number("percent", percent, 0, 100) / 100
        if share == 1:
            return float(self.totals[-1])
        below = np.cumsum(self.chances)
        return float(self.totals[np.searchsorted(below, (share - SAME_TOTAL) * below[-1])])

    @property
    def percentiles(self) -> dict[int, float]:
        """The 1st, 5th, 25th, 50th, 75th, 95th and 99th."""
        return {percent: self.percentile(percent) for percent in PERCENTS}

    @property
    def notes(self) -> list[str]:
        """Sentences on how the input was read, and on how the percentiles were found."""
        notes = [*self.mdp.notes, "The percentiles are exact."]
        if self.episodes is not None:
            notes[-1] = f"The percentiles come from {self.episodes:,} simulated episodes."
        starts = np.count_nonzero(self.mdp.start)
        if starts > 1:
            notes.append(f"Each episode starts in one of {starts:,} states, which adds variation.")
        return notes

    def to_frame(self) -> "pl.DataFrame":
        """Tabulate the distribution.

        Returns:
            The columns ``total, probability``.
        """
        import polars as pl

        return pl.DataFrame({"total": self.totals, "probability": self.chances})

    def describe(self, rows: int = ROWS_SHOWN) -> Summary:
        """Summarise the distribution, as printing it does.

        Args:
            rows: The most percentiles to list.

        Returns:
            The mean, the standard deviation and the percentiles.
        """
        table: list[tuple[int, float]] = list(self.percentiles.items())
        if self.episodes is not None:
            table = [(percent, float(f"{total:.4g}")) for percent, total in table]
        return Summary(
            title=f"How much the outcome varies: {self.criterion.describe(self.mdp)}",
            facts={"mean": self.mean, "standard deviation": self.std},
            columns=["percentile", self._name],
            rows=table[:rows],
            total_rows=len(table),
            notes=self.notes,
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a histogram of the total, with its 5th and 95th percentiles.

        Args:
            ax: The axes to draw on. The default is those of a new figure.

        Returns:
            The axes.
        """
        from tabrl.display.uncertainty import plot_distribution

        band = self.percentile(5), self.percentile(95)
        names = "mean", "90% of episodes"
        return plot_distribution(self.totals, self.chances, self.mean, band, names, self._name, ax)

    @property
    def _name(self) -> str:
        return f"total {unit_of(self.mdp.in_costs)}"


def variation(
    mdp: MDP, policy: UserInput = None, *, horizon: int | None = None, seed: int = 0
) -> Variation:
    """Find how much the total of one episode varies, at the model's discount.

    Args:
        mdp: The model. For a plain total over a horizon, give ``mdp.with_discount(1)``.
        policy: As for ``evaluate``, so it may be one for each step. The default is the best.
        horizon: Count this many steps.
        seed: Draws the episodes, where there are too many possible totals to list.

    Returns:
        The mean, the standard deviation and the percentiles.

    Raises:
        InputError: An argument is wrong, the total is not finite, or the model has steps or
            durations.
    """
    mdp = written_out(mdp, "variation")
    seed = check_count("seed", seed, 0)
    if policy is None:
        policy = solve(mdp, horizon=horizon).policy
    result = evaluate(mdp, policy, horizon=horizon)
    check_start(result)
    system = result.criterion.system(mdp).stored()
    std = math.sqrt(_variance(result, system))
    listed = _listed(result, system)
    episodes = None
    if listed is None:
        returns = _simulated(result, system, seed)
        episodes = len(returns)
        totals, counts = np.unique(returns, return_counts=True)
        listed = totals, counts / episodes
    return Variation(mdp, result.criterion, result.start_value, std, *listed, episodes)


def _rewards(mdp: MDP) -> Floats:
    """Return (outcomes,) the reward of each, in the user's units."""
    if mdp.outcome_reward is None:
        return mdp.sign * np.repeat(mdp.reward, mdp.row_sizes)
    return mdp.sign * mdp.outcome_reward


def _variance(result: Values, system: SparseMDP) -> float:
    """Return the variance: the total of squared TD errors, at the discount γ² (Sobel, 1982)."""
    mdp = result.mdp
    pair = np.repeat(np.arange(len(mdp.pairs)), mdp.row_sizes)
    reward = _rewards(mdp)
    noise = 0.0 if mdp.reward_std is None else mdp.reward_std**2

    def chain_at(step: int, now: Floats, later: Floats) -> MarkovRewardProcess:
        onward = system.discount * system.padded(later)[system.next_state]
        error = reward + onward - now[mdp.pairs.state[pair]]
        squares = sums_by(pair, system.probability * (error**2 + noise))
        squared = system.with_rewards(squares).with_discount(system.discount**2)
        return mixed(squared, result.policy_at(step).weights)

    values = np.where(np.isfinite(result.values), result.values, 0.0)  # the start reaches no other
    start = system.padded(mdp.start)
    if result.step_values is not None:
        variance = np.zeros(system.size)
        for step in reversed(range(len(result.step_values) - 1)):
            chain = chain_at(step, result.step_values[step], result.step_values[step + 1])
            variance = swept(chain, variance)
    else:
        chain = chain_at(0, values, values)
        if system.discount == 1:
            closed = _closed(chain)
            if start[reaches(chain, closed & (chain.reward > 0))].any():
                raise InputError(
                    "The policy may loop for ever on rewards that are 0 only on average, so the "
                    "total has no distribution. Use a discount below 1, or a horizon."
                )
            chain = stopped(chain, closed)
        variance = solved(chain)
    return max(float(start @ variance + mdp.start @ (values - result.start_value) ** 2), 0.0)


def _closed(chain: MarkovRewardProcess) -> Flags:
    graph = digraph_of(chain)
    return closed_states(graph, components_of(graph))


class _Branches(NamedTuple):
    """The ways in which an episode can have gone so far."""

    state: Integers
    total: Floats
    chance: Floats

    def merged(self) -> _Branches:
        """Join those that have the same state and total."""
        order = np.lexsort((self.total, self.state))
        state = self.state[order]
        total = self.total[order]
        is_apart = np.diff(total) > SAME_TOTAL * np.abs(total[1:])
        heads = np.flatnonzero(np.append(True, is_apart | (np.diff(state) != 0)))
        return _Branches(state[heads], total[heads], np.add.reduceat(self.chance[order], heads))


def _listed(result: Values, system: SparseMDP) -> tuple[Floats, Floats] | None:
    """Return every possible total with its chance, or None if they are too many."""
    mdp = result.mdp
    if mdp.reward_std is not None:
        return None
    reward = _rewards(mdp)
    first = system.first_outcome[system.first].astype(np.int64)
    starts = np.flatnonzero(mdp.start)
    going = _Branches(starts, np.zeros(len(starts)), mdp.start[starts])
    ended = []
    work = 0
    # Without a horizon, an episode that outlasts the number of states is on a cycle.
    for step in range(result.criterion.horizon or system.size):
        is_live = system.live[going.state]
        ended.append(_Branches._make(column[~is_live] for column in going))
        going = _Branches._make(column[is_live] for column in going)
        if not is_live.any():
            break
        counts = np.diff(first)[going.state]
        work += counts.sum() + system.outcomes
        if work > MOST_BRANCHES:
            return None
        weight = np.repeat(result.policy_at(step).weights, mdp.row_sizes) * system.probability
        outcome = ranges_of(counts, first[going.state])
        parent = np.repeat(np.arange(len(counts)), counts)[weight[outcome] > 0]
        outcome = outcome[weight[outcome] > 0]
        going = _Branches(
            state=system.next_state[outcome].astype(np.int64),
            total=going.total[parent] + system.discount**step * reward[outcome],
            chance=going.chance[parent] * weight[outcome],
        ).merged()
    if not result.criterion.horizon and system.live[going.state].any():
        return None
    state, total, chance = map(np.concatenate, zip(*ended, going))
    _, totals, chances = _Branches(np.zeros_like(state), total, chance).merged()
    return totals + 0.0, chances


def _simulated(result: Values, system: SparseMDP, seed: int) -> Floats:
    """Return the totals of as many episodes as time allows."""
    from tabrl.learning.rollout import rollout

    if result.criterion.horizon:
        steps = result.criterion.horizon
    elif system.discount < 1:
        steps = math.ceil(math.log(FADED) / math.log(max(system.discount, FADED)))
    else:
        chain = mixed(system, result.policy.weights)
        lengths = solved(stopped(chain, _closed(chain)).with_rewards(np.ones(system.size)))
        steps = math.ceil(LIFETIMES * lengths.max())
    length = max(min(steps, result.episode_length), 1)
    if length > LONGEST_EPISODE:
        raise InputError(
            f"Episodes count {length:,.0f} steps, too many to simulate. Count fewer steps."
        )
    episodes = int(np.clip(MOST_STEPS / length, FEWEST_EPISODES, MOST_EPISODES))
    mdp = replace(result.mdp, extras={})
    return rollout(
        mdp, result.policy, episodes=episodes, seed=seed, max_episode_steps=steps
    ).returns
