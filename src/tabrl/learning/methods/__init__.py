"""The learning methods. Each family's file holds its settings, and beside them the compiled update."""

from tabrl.learning.method import Learner
from tabrl.learning.methods.actors import ActorCritic, Reinforce
from tabrl.learning.methods.custom import Rule as Rule
from tabrl.learning.methods.differential import DifferentialQLearning, DifferentialSarsa
from tabrl.learning.methods.dyna import DynaQ
from tabrl.learning.methods.lambdas import LambdaReturn, QLambda, SarsaLambda, TDLambda
from tabrl.learning.methods.model_based import ModelBased
from tabrl.learning.methods.monte_carlo import MonteCarloControl, MonteCarloPrediction, OffPolicyMonteCarlo
from tabrl.learning.methods.n_step import NStepQLearning, NStepSarsa, NStepTD, TreeBackup
from tabrl.learning.methods.one_step import TD, DoubleQLearning, ExpectedSarsa, QLearning, Sarsa

METHODS: dict[str, type[Learner]] = {
    method.name(): method
    for method in (
        *(ModelBased, DynaQ, QLearning, DoubleQLearning, Sarsa, ExpectedSarsa),
        *(NStepSarsa, NStepQLearning, TreeBackup, SarsaLambda, QLambda, MonteCarloControl, OffPolicyMonteCarlo),
        *(Reinforce, ActorCritic, DifferentialSarsa, DifferentialQLearning),
        *(TD, NStepTD, TDLambda, LambdaReturn, MonteCarloPrediction),
    )
}
