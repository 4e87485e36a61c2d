"""The experiments of Sutton and Barto's *Reinforcement Learning: An Introduction*, checked.

Each is a function that fills a ``Sheet`` through tabrl's public interface. What it must reach is
in ``answers.json``: figures from the book, or from programs written apart from this library. A
sampled figure is ``[mean, sd, runs]``.
"""

import importlib
from typing import TYPE_CHECKING

from tabrl._core.validation import check_count
from tabrl.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    from tabrl.experiments.reproduce.sheet import Sheet

# The experiments of each module. A module is imported only when one of them runs.
_CHAPTERS = {
    "bandits": {
        "bandit-epsilon": "ε-greedy methods on the ten-armed testbed (Figure 2.2)",
        "bandit-optimism": "Optimistic starting values (Figure 2.3)",
        "bandit-ucb": "Upper confidence bounds (Figure 2.4)",
        "bandit-gradient": "The gradient bandit, with and without a baseline (Figure 2.5)",
        "bandit-parameters": "A parameter study of the bandit methods (Figure 2.6)",
    },
    "planning": {
        "gridworld-5x5": "A random and an optimal policy (Figures 3.2 and 3.5)",
        "gridworld-4x4": "Iterative policy evaluation (Figure 4.1)",
        "car-rental": "Policy iteration on Jack's car rental (Figure 4.2)",
        "gambler": "The gambler's problem (Figure 4.3)",
    },
    "monte_carlo": {
        "blackjack": "Monte Carlo prediction and control (Figures 5.1 and 5.2)",
        "blackjack-off-policy": "Ordinary and weighted importance sampling (Figure 5.3)",
        "infinite-variance": "An estimate with infinite variance (Figure 5.4)",
    },
    "walks": {
        "random-walk": "TD against Monte Carlo (Examples 6.2 to 6.4)",
        "n-step": "n-step TD on the 19-state walk (Figure 7.2)",
        "traces": "λ-returns and eligibility traces (Figures 12.3, 12.6 and 12.8)",
    },
    "control": {
        "windy-gridworld": "SARSA in the wind (Example 6.5)",
        "cliff-walking": "SARSA, Q-learning and Expected SARSA (Example 6.6, Figure 6.3)",
        "dyna-maze": "Planning speeds up learning (Figure 8.2)",
        "access-control": "Differential SARSA on a queue (Figure 10.5)",
    },
    "bias": {
        "two-coins": "The larger of two estimates is too large",
        "maximization-bias": "Q-learning against Double Q-learning (Figure 6.5)",
        "noisy-grid": "Overestimation under noisy rewards (van Hasselt, 2010)",
    },
    "approximation": {
        "thousand-states": "State aggregation on the 1,000-state walk (Figures 9.1 and 9.2)",
        "mountain-car": "SARSA with tile coding (Figures 10.1 and 10.2)",
        "baird": "Off-policy TD diverges on Baird's counterexample (Figure 11.2)",
    },
    "gradients": {"short-corridor": "Policy gradients (Example 13.1, Figures 13.1 and 13.2)"},
    "demonstrations": {
        "improvement": "ε-greedy improvement never lowers a value",
        "glie": "GLIE with Robbins-Monro steps reaches q*, and constant settings do not",
        "optimism": "Optimistic starts against plain ones",
    },
}
EXPERIMENTS = {name: title for chapter in _CHAPTERS.values() for name, title in chapter.items()}


def check_name(name: str) -> None:
    """Refuse a name that is not one of ``EXPERIMENTS``."""
    if name not in EXPERIMENTS:
        hint = suggestion(name, EXPERIMENTS)
        names = listing(EXPERIMENTS, len(EXPERIMENTS))
        raise InputError(f"There is no experiment {name!r}.{hint} There are {names}.")


def reproduce(name: str, *, seed: int = 0, quick: bool = False) -> "Sheet":
    """Run an experiment.

    Args:
        name: One of ``EXPERIMENTS``.
        seed: It decides every random draw.
        quick: Take as few runs as the tolerances allow, and leave out the longest Monte Carlo runs.

    Returns:
        The experiment's checks, passed or not, and its figure.

    Raises:
        InputError: There is no such experiment, or the seed is not a whole number from 0.
    """
    from tabrl.experiments.reproduce.sheet import Sheet

    check_name(name)
    sheet = Sheet(name, EXPERIMENTS[name], check_count("seed", seed, 0), quick)
    chapter = next(chapter for chapter, names in _CHAPTERS.items() if name in names)
    module = importlib.import_module(f"{__name__}.{chapter}")
    experiment = getattr(module, name.replace("-", "_"))
    experiment(sheet)
    return sheet
