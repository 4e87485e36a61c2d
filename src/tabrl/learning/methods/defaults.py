"""What ``learn`` uses, given no method, on states that hold floats.

``benchmarks/features.py marks`` measures them, and docs/features.md says what chose them.
"""

from tabrl.learning.approximation.tiles import Tiles
from tabrl.learning.components.schedules import Linear
from tabrl.learning.methods.td_lambda import SarsaLambda, TDLambda

TILES = Tiles(tilings=32, variables=4)
STEP_SIZE = Linear(0.2, 0)
LAMBDA = 0.9

CONTROL_WITH_FEATURES = SarsaLambda(
    features=TILES, alpha=STEP_SIZE, epsilon=Linear(0.1, 0), lam=LAMBDA, persist=0.1
)
PREDICTION_WITH_FEATURES = TDLambda(features=TILES, alpha=STEP_SIZE, lam=LAMBDA, trace="replacing")
