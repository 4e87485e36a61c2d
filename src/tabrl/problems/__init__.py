"""Built-in problems. Each is a function that returns an ``MDP``, a ``Simulator`` or bandits.

Most come from Sutton and Barto, *Reinforcement Learning: An Introduction*, second edition.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# A one-line description of each problem, under its name on the command line.
CATALOGUE = {
    "ten-armed-testbed": "Ten noisy arms; a simulator with a new bandit for each run",
    "gridworld-5x5": "An endless grid with two cells that pay and teleport",
    "gridworld-4x4": "Reach either of two corners in the fewest steps",
    "windy-gridworld": "Cross a grid against an upward wind",
    "cliff-walking": "The shortest path runs along a cliff",
    "dyna-maze": "A maze with a single reward, at the goal",
    "noisy-grid": "A 3×3 grid whose noisy rewards mislead Q-learning",
    "blackjack": "Hit or stick against a dealer with an endless deck",
    "gambler": "Stake on a biased coin until rich or ruined",
    "two-coins": "Pick one of two fair coins",
    "car-rental": "Move cars overnight between two rental lots",
    "access-control": "Admit customers to servers for the best average reward",
    "lost-sales": "Order stock that takes long to arrive, for the least average cost",
    "savings": "A household saves against a persistent income",
    "random-walk": "A five-state walk, for prediction",
    "random-walk-19": "A nineteen-state walk, for multi-step prediction",
    "infinite-variance": "One state that defeats ordinary importance sampling",
    "maximization-bias": "A noisy dead end that Q-learning overrates",
    "short-corridor": "Three states, in one of which left and right are swapped",
    "mountain-car": "Rock a weak car out of a valley; a simulator over floats",
    "cart-pole": "Balance a pole on a cart; a simulator over floats",
    "acrobot": "Swing up a two-link arm; a simulator over floats",
}
