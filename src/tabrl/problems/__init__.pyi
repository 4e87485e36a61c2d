# Type checkers and the reference read this file, and `__init__.py` imports each name on first use.

from .bandits import ten_armed_testbed as ten_armed_testbed
from .chains import (
    infinite_variance as infinite_variance,
    maximization_bias as maximization_bias,
    random_walk as random_walk,
    random_walk_19 as random_walk_19,
    short_corridor as short_corridor,
)
from .control import acrobot as acrobot, cart_pole as cart_pole, mountain_car as mountain_car
from .games import blackjack as blackjack, gambler as gambler, two_coins as two_coins
from .grids import (
    cliff_walking as cliff_walking,
    dyna_maze as dyna_maze,
    gridworld_4x4 as gridworld_4x4,
    gridworld_5x5 as gridworld_5x5,
    noisy_grid as noisy_grid,
    windy_gridworld as windy_gridworld,
)
from .large import lost_sales as lost_sales, savings as savings
from .maps import gridworld as gridworld
from .operations import access_control as access_control, car_rental as car_rental

CATALOGUE: dict[str, str]
