"""The ten-armed testbed of chapter 2.

A bandit is a task with one state. So sample averages are Q-learning with ``α = 1/N``, and the
gradient bandit is REINFORCE. The first steps of most methods have exact expectations, which are
computed here. Later ones are held to what the book says of them.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np
from scipy import integrate, stats

import tabrl
from tabrl import problems
from tabrl._core.arrays import Floats
from tabrl.experiments.reproduce.panels import Panel, curves
from tabrl.experiments.reproduce.sheet import Sheet
from tabrl.learning.bandit_results import LearnedBandit
from tabrl.learning.methods.base import Learner
from tabrl.learning.results import Learned

ARMS = 10
RUNS = 2000
FEWEST_RUNS = 1000  # for each gap between two curves to be six standard errors or more
CLEAR_GAP = 2  # standard errors, so that a true gap of six passes by four
STEPS = range(1, 1001)
QUICK_CHECKPOINTS = (*range(1, 20), *range(20, 1001, 20))  # single steps matter only at first
LATE = slice(-100, None)  # the steps that stand for the end of a curve
SAMPLE_AVERAGE = tabrl.PerVisit()


class Play(NamedTuple):
    """What a method did in each run."""

    rewards: Floats  # (runs, steps)
    is_best: Floats  # (runs, steps) 1 where it pulled the best arm; if quick, shares of 20 steps
    true_values: Floats  # (runs, arms)


def epsilon_greedy(epsilon: float) -> Learner:
    return tabrl.QLearning(alpha=SAMPLE_AVERAGE, epsilon=epsilon)


def optimistic(initial: float) -> Learner:
    return tabrl.QLearning(alpha=0.1, epsilon=0, initial=initial)


def upper_bound(c: float) -> Learner:
    return tabrl.QLearning(alpha=SAMPLE_AVERAGE, ucb=c)


def gradient(alpha: float, *, baseline: bool = True, mean: float = 0) -> Learner:
    """The baseline is the average of the earlier rewards, and the testbed's mean before any."""
    return tabrl.Reinforce(
        alpha=alpha, critic_alpha=SAMPLE_AVERAGE, baseline=baseline, initial=mean
    )


def bandit_epsilon(sheet: Sheet) -> None:
    """Greedy play gains a little at first, and then stays with a worse arm."""
    greedy, rare, often = (_play(sheet, epsilon_greedy(epsilon)) for epsilon in (0, 0.01, 0.1))
    _mean(sheet, "true value of the best arm", greedy.true_values.max(axis=1), best_of_normals())
    _mean(sheet, "greedy: reward at step 1", greedy.rewards[:, 0], 0)
    _mean(sheet, "greedy: share on the best arm at step 1", greedy.is_best[:, 0], 1 / ARMS)
    # It repeats an arm if that paid more than 0, and E[q; R > 0] = E[R⁺] / 2 for R ~ N(0, 2).
    _mean(sheet, "greedy: reward at step 2", greedy.rewards[:, 1], 1 / (2 * math.sqrt(math.pi)))
    sheet.between("greedy: late reward, about 1", greedy.rewards[:, LATE].mean(), 0.85, 1.2)
    share = greedy.is_best[:, LATE].mean()
    sheet.between("greedy: late share on the best arm, about a third", share, 0.25, 0.45)
    share = often.is_best[:, LATE].mean()
    sheet.between("ε = 0.1: late share on the best arm, never above 0.91", share, 0.72, 0.91)
    _ahead(sheet, "ε = 0.1 over 0.01: late share", often.is_best[:, LATE], rare.is_best[:, LATE])
    _ahead(sheet, "ε = 0.01 over 0: late share", rare.is_best[:, LATE], greedy.is_best[:, LATE])

    plays = {"ε = 0.1": often, "ε = 0.01": rare, "greedy": greedy}
    sheet.show(_rewards(plays))
    sheet.show(_shares(plays))


def bandit_optimism(sheet: Sheet) -> None:
    """A hopeful start tries every arm once, and then the one that paid most: hence the spike."""
    hopeful = _play(sheet, optimistic(5))
    plain = _play(sheet, tabrl.QLearning(alpha=0.1, epsilon=0.1))
    _check_spike(sheet, "optimistic", hopeful)
    early = slice(ARMS + 1, 4 * ARMS)
    _ahead(
        sheet, "plain over optimistic: early", plain.is_best[:, early], hopeful.is_best[:, early]
    )
    _ahead(sheet, "optimistic over plain: late", hopeful.is_best[:, LATE], plain.is_best[:, LATE])

    plays = {"Q₁ = 5, ε = 0": hopeful, "Q₁ = 0, ε = 0.1": plain}
    sheet.show(_rewards(plays))
    sheet.show(_shares(plays))


def bandit_ucb(sheet: Sheet) -> None:
    """UCB also tries every arm once, and then does better than ε-greedy."""
    ucb = _play(sheet, upper_bound(2))
    plain = _play(sheet, epsilon_greedy(0.1))
    _check_spike(sheet, "UCB", ucb)
    label = "UCB: share at step 11 over the next nine"
    _ahead(sheet, label, ucb.is_best[:, [ARMS]], ucb.is_best[:, ARMS + 1 : 2 * ARMS])
    _ahead(sheet, "UCB over ε-greedy: late reward", ucb.rewards[:, LATE], plain.rewards[:, LATE])

    plays = {"UCB, c = 2": ucb, "ε = 0.1": plain}
    sheet.show(_rewards(plays))
    sheet.show(_shares(plays))


def bandit_gradient(sheet: Sheet) -> None:
    """With true values near 4, the gradient bandit needs its baseline."""
    mean = 4
    for alpha in 0.1, 0.4:
        based = _play(sheet, gradient(alpha, mean=mean), mean)
        bare = _play(sheet, gradient(alpha, baseline=False), mean)
        plays = {"with a baseline": based, "without": bare}
        sheet.show(_shares(plays, f"Runs that pull the best arm, at α = {alpha}"))
        label = f"α = {alpha}: late share with a baseline over without"
        _ahead(sheet, label, based.is_best[:, LATE], bare.is_best[:, LATE])
    _mean(sheet, "reward at step 1", based.rewards[:, 0], mean)
    unshifted = _play(sheet, gradient(alpha))
    label = "with a baseline, share of steps that a shift by 4 leaves alone"
    sheet.near(label, (unshifted.is_best == based.is_best).mean(), 1, 1e-3)


def bandit_parameters(sheet: Sheet) -> None:
    """Each method does best at a middling setting, and UCB best of all."""
    families: dict[str, tuple[Callable[[float], Learner], range]] = {
        "ε-greedy, ε": (epsilon_greedy, range(-7, -1)),
        "gradient, α": (gradient, range(-5, 3)),
        "UCB, c": (upper_bound, range(-4, 3)),
        "optimistic, Q₁": (optimistic, range(-2, 3)),
    }
    powers = range(-7, 3)
    testbed = problems.ten_armed_testbed()
    lines = {}
    peaks = {}
    for name, (method, own_powers) in families.items():
        line = np.full((RUNS, len(powers)), np.nan)
        for power in own_powers:
            learned = sheet.learn(testbed, method(2.0**power), steps=len(STEPS), runs=RUNS)
            line[:, powers.index(power)] = learned.returns.mean(axis=1)
        lines[name] = line.mean(axis=0)
        peaks[name] = line[:, [np.nanargmax(lines[name])]]
        for end in own_powers[0], own_powers[-1]:
            label = f"{name}: best setting over {2.0**end:g}"
            _ahead(sheet, label, peaks[name], line[:, [powers.index(end)]])
    best = cast(LearnedBandit, learned).true_values.max(axis=1, keepdims=True)
    _ahead(sheet, "the best arm over UCB, at its best", best, peaks["UCB, c"])
    for name in "ε-greedy, ε", "gradient, α", "optimistic, Q₁":
        _ahead(sheet, f"UCB over {name}, each at its best", peaks["UCB, c"], peaks[name])

    axes = {
        "xlabel": "ε, α, c or Q₁",
        "ylabel": "reward per step",
        "xticks": powers,
        "xticklabels": [f"1/{2**-power}" if power < 0 else str(2**power) for power in powers],
    }
    sheet.show(curves("The first 1,000 steps", powers, lines, axes))


def best_of_normals() -> float:
    """Return the expected largest of ``ARMS`` standard normal numbers."""
    normal = stats.norm()
    return float(normal.expect(lambda x: x * ARMS * normal.cdf(x) ** (ARMS - 1)))


def chance_that_best_paid_most() -> float:
    """Return the chance that, after one pull of each arm, the best arm has the largest reward.

    For an arm with the value ``q`` that paid ``r``, each of the others must be below in both.
    """
    q = np.linspace(-7, 7, 1401)[:, None]
    r = np.linspace(-10, 10, 401)
    both_below = integrate.cumulative_trapezoid(
        stats.norm.pdf(q) * stats.norm.cdf(r - q), q[:, 0], axis=0, initial=0
    )
    density = stats.norm.pdf(q) * stats.norm.pdf(r - q)
    return float(np.trapezoid(np.trapezoid(ARMS * density * both_below ** (ARMS - 1), r), q[:, 0]))


def _play(sheet: Sheet, method: Learner, mean: float = 0) -> Play:
    def best_pulls(learned: Learned) -> Floats:
        return cast(LearnedBandit, learned).best_pulls

    testbed = problems.ten_armed_testbed(mean=mean)
    runs = sheet.runs(RUNS, FEWEST_RUNS)
    checkpoints = QUICK_CHECKPOINTS if sheet.quick else STEPS
    so_far, learned = sheet.follow(
        testbed, method, best_pulls, checkpoints, runs=runs, unit="steps", threads=1
    )
    true_values = cast(LearnedBandit, learned).true_values
    widths = np.diff(checkpoints, prepend=0)
    is_best = np.repeat(np.diff(so_far, prepend=0) / widths, widths, axis=1)
    return Play(learned.returns, is_best, true_values)


def _check_spike(sheet: Sheet, name: str, play: Play) -> None:
    once = (play.is_best[:, :ARMS].sum(axis=1) == 1).mean()
    # A first reward above 5, which has a chance of 0.0002, makes an optimist repeat that arm.
    sheet.between(f"{name}: share that pull the best arm once in 10 steps", once, 0.99, 1)
    # E[q | R] = R / 2, and the rewards have a standard deviation of √2.
    spike = best_of_normals() / math.sqrt(2)
    _mean(sheet, f"{name}: reward at step 11", play.rewards[:, ARMS], spike)
    label = f"{name}: share on the best arm at step 11"
    _mean(sheet, label, play.is_best[:, ARMS], chance_that_best_paid_most())


def _mean(sheet: Sheet, label: str, samples: Floats, exact: float) -> None:
    sheet.mean(label, samples, (exact, float(samples.std(ddof=1)), math.inf))


def _ahead(sheet: Sheet, label: str, one: Floats, other: Floats) -> None:
    """Check that one mean of (runs, steps) is clearly above another, on the same bandits."""
    gaps = one.mean(axis=1) - other.mean(axis=1)
    sheet.between(label, gaps.mean(), low=CLEAR_GAP * stats.sem(gaps))


def _rewards(plays: Mapping[str, Play]) -> Panel:
    lines = {name: play.rewards.mean(axis=0) for name, play in plays.items()}
    axes = {"xlabel": "step", "ylabel": "reward", "ylim": (-0.2, 1.7)}
    return curves("Average reward, and the best arm's", STEPS, lines, axes, {"": best_of_normals()})


def _shares(plays: Mapping[str, Play], title: str = "Runs that pull the best arm") -> Panel:
    lines = {name: play.is_best.mean(axis=0) for name, play in plays.items()}
    axes = {"xlabel": "step", "ylabel": "share of runs", "ylim": (0, 1)}
    return curves(title, STEPS, lines, axes)
