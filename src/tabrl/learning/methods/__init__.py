"""The learning methods. Each family's file holds its settings beside its compiled update."""

from tabrl.learning.methods.base import Learner
from tabrl.learning.methods.custom import Rule as Rule
from tabrl.learning.methods.differential import DifferentialQLearning, DifferentialSarsa
from tabrl.learning.methods.dyna import DynaQ
from tabrl.learning.methods.model_based import ModelBased
from tabrl.learning.methods.monte_carlo import (
    MonteCarloControl,
    MonteCarloPrediction,
    OffPolicyMonteCarlo,
)
from tabrl.learning.methods.n_step import NStepQLearning, NStepSarsa, NStepTD, TreeBackup
from tabrl.learning.methods.one_step import TD, DoubleQLearning, ExpectedSarsa, QLearning, Sarsa
from tabrl.learning.methods.policy_gradient import ActorCritic, Reinforce
from tabrl.learning.methods.sweeping import PrioritizedSweeping
from tabrl.learning.methods.td_lambda import LambdaReturn, QLambda, SarsaLambda, TDLambda

_IN_LISTED_ORDER: tuple[type[Learner], ...] = (
    ModelBased,
    DynaQ,
    PrioritizedSweeping,
    QLearning,
    DoubleQLearning,
    Sarsa,
    ExpectedSarsa,
    NStepSarsa,
    NStepQLearning,
    TreeBackup,
    SarsaLambda,
    QLambda,
    MonteCarloControl,
    OffPolicyMonteCarlo,
    Reinforce,
    ActorCritic,
    DifferentialSarsa,
    DifferentialQLearning,
    TD,
    NStepTD,
    TDLambda,
    LambdaReturn,
    MonteCarloPrediction,
)
METHODS = {method.name(): method for method in _IN_LISTED_ORDER}
