"""Finite Markov decision processes: solve a model, learn from a simulator, judge a policy from a log.

Every public name is imported on first use, so that ``import tabrl`` and ``tabrl --help`` stay instant.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "errors": "Error InputError ConvergenceError",
    "storage": "load",
    "model.mdp": "MDP",
    "model.policy": "Policy",
    "planning.solve": "solve",
    "planning.evaluate": "evaluate",
    "planning.improve": "improve_greedily",
    "planning.results": "Solution Evaluation",
    "planning.methods": "ValueIteration PolicyIteration ModifiedPolicyIteration LinearProgram",
    "offline.log": "Log",
    "offline.collect": "collect",
    "offline.estimate": "estimate Estimate",
    "offline.improve": "improve Improvement",
    "experiments.compare": "compare",
    "experiments.study": "Study",
    "learning.learn": "learn",
    "learning.result": "Learned",
    "learning.schedules": "Linear Exponential PerEpisode PerVisit",
    "learning.simulator": "Simulator",
    "learning.gradient": "policy_gradient",
    "learning.methods": (
        "MonteCarloPrediction TD NStepTD TDLambda LambdaReturn MonteCarloControl OffPolicyMonteCarlo "
        "Sarsa ExpectedSarsa QLearning DoubleQLearning NStepSarsa NStepQLearning TreeBackup SarsaLambda QLambda "
        "Reinforce ActorCritic DifferentialSarsa DifferentialQLearning DynaQ ModelBased Rule"
    ),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = ["problems"]
__all__ += _HOME_OF


def __getattr__(name: str) -> Any:
    if name == "problems":
        return importlib.import_module("tabrl.problems")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'tabrl' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"tabrl.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
