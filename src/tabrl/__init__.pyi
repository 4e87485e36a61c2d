# The public names. Type checkers read this file, and `__init__.py` imports each on first use.

from . import agents as agents, problems as problems
from .errors import ConvergenceError as ConvergenceError, Error as Error, InputError as InputError
from .experiments.compare import compare as compare
from .experiments.study import Study as Study
from .io.archive.saveable import load as load
from .learning.animation import animate as animate
from .learning.approximation.fourier import Fourier as Fourier
from .learning.approximation.policy import LinearPolicy as LinearPolicy
from .learning.approximation.results import LearnedFunction as LearnedFunction
from .learning.approximation.tiles import Tiles as Tiles
from .learning.bandit_results import LearnedBandit as LearnedBandit
from .learning.collect import collect as collect
from .learning.components.schedules import (
    Exponential as Exponential,
    Linear as Linear,
    PerEpisode as PerEpisode,
    PerVisit as PerVisit,
    Recent as Recent,
)
from .learning.exact_gradient import policy_gradient as policy_gradient
from .learning.learn import learn as learn
from .learning.methods import (
    TD as TD,
    ActorCritic as ActorCritic,
    DifferentialQLearning as DifferentialQLearning,
    DifferentialSarsa as DifferentialSarsa,
    DoubleQLearning as DoubleQLearning,
    DynaQ as DynaQ,
    ExpectedSarsa as ExpectedSarsa,
    LambdaReturn as LambdaReturn,
    ModelBased as ModelBased,
    MonteCarloControl as MonteCarloControl,
    MonteCarloPrediction as MonteCarloPrediction,
    NStepQLearning as NStepQLearning,
    NStepSarsa as NStepSarsa,
    NStepTD as NStepTD,
    OffPolicyMonteCarlo as OffPolicyMonteCarlo,
    PrioritizedSweeping as PrioritizedSweeping,
    QLambda as QLambda,
    QLearning as QLearning,
    Reinforce as Reinforce,
    Rule as Rule,
    Sarsa as Sarsa,
    SarsaLambda as SarsaLambda,
    TDLambda as TDLambda,
    TreeBackup as TreeBackup,
)
from .learning.results import Learned as Learned
from .learning.rollout import rollout as rollout
from .learning.scoring.results import RolloutComparison as RolloutComparison, Rollouts as Rollouts
from .learning.updates.first import first_updates as first_updates
from .learning.updates.table import Updates as Updates
from .model.log import Log as Log
from .model.mdp import MDP as MDP
from .model.policy import Policy as Policy
from .model.simulator import Simulator as Simulator
from .offline.estimate import estimate as estimate
from .offline.improve import improve as improve
from .offline.results import (
    Candidates as Candidates,
    Estimate as Estimate,
    Improvement as Improvement,
)
from .planning.constrained.result import LimitedSolution as LimitedSolution
from .planning.evaluate import evaluate as evaluate
from .planning.improve import improve_greedily as improve_greedily
from .planning.methods.settings import (
    Adaptive as Adaptive,
    LinearProgram as LinearProgram,
    ModifiedPolicyIteration as ModifiedPolicyIteration,
    PolicyIteration as PolicyIteration,
    ValueIteration as ValueIteration,
)
from .planning.results import Evaluation as Evaluation, Solution as Solution
from .planning.solve import solve as solve
from .uncertainty.results import Sensitivity as Sensitivity
from .uncertainty.sensitivity import sensitivity as sensitivity
from .uncertainty.variation import Variation as Variation, variation as variation

__version__: str

__all__: list[str]
