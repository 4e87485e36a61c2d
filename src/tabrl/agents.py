"""What a learning method is made of. The built-in methods use the same parts.

A method is a frozen dataclass of settings, derived from ``Control``, ``Prediction`` or ``Learner``.
Its ``build`` takes tables and policies from an ``AgentBuilder``, puts them in a ``NamedTuple`` that
has a method ``update(self, step)``, and returns an ``Agent``.
"""

from tabrl.learning.builder import AgentBuilder
from tabrl.learning.components.exploration import EpsilonGreedy
from tabrl.learning.components.predecessors import LearnedModel
from tabrl.learning.components.queue import PriorityQueue
from tabrl.learning.methods.base import Agent, Control, Estimates, Learner, Prediction
from tabrl.learning.methods.ranges import (
    Backups,
    Count,
    Epsilon,
    Fraction,
    NonNegative,
    PositiveRate,
    StepSize,
)
from tabrl.learning.protocols import (
    ActionScores,
    ActionSelector,
    ActionValueFunction,
    Rate,
    StateValueFunction,
    TargetPolicy,
    UpdateRule,
)
from tabrl.learning.rng import Random
from tabrl.learning.transition import At, Step

__all__ = [
    "ActionScores",
    "ActionSelector",
    "ActionValueFunction",
    "Agent",
    "AgentBuilder",
    "At",
    "Backups",
    "Control",
    "Count",
    "Epsilon",
    "EpsilonGreedy",
    "Estimates",
    "Fraction",
    "LearnedModel",
    "Learner",
    "NonNegative",
    "PositiveRate",
    "Prediction",
    "PriorityQueue",
    "Random",
    "Rate",
    "StateValueFunction",
    "Step",
    "StepSize",
    "TargetPolicy",
    "UpdateRule",
]
