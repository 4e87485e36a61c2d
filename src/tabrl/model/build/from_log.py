"""The name under which ``learning`` asks for ``MDP.from_log``."""

from tabrl.model.mdp import MDP

fit_model = MDP.from_log
