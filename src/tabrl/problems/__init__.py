"""Built-in models. Each is a function that returns an ``MDP``, and is imported on first use.

Most come from Sutton and Barto, *Reinforcement Learning: An Introduction*, second edition.
"""

import lazy_loader

_PROBLEMS = {
    "gridworld_5x5": ("grids", "An endless grid with two cells that pay and teleport"),
    "gridworld_4x4": ("grids", "Reach either of two corners in the fewest steps"),
    "windy_gridworld": ("grids", "Cross a grid against an upward wind"),
    "cliff_walking": ("grids", "The shortest path runs along a cliff"),
    "dyna_maze": ("grids", "A maze with a single reward, at the goal"),
    "noisy_grid": ("grids", "A 3×3 grid whose noisy rewards mislead Q-learning"),
    "blackjack": ("games", "Hit or stick against a dealer with an endless deck"),
    "gambler": ("games", "Stake on a biased coin until rich or ruined"),
    "two_coins": ("games", "Pick one of two fair coins"),
    "car_rental": ("operations", "Move cars overnight between two rental lots"),
    "access_control": ("operations", "Admit customers to servers for the best average reward"),
    "random_walk": ("chains", "A five-state walk, for prediction"),
    "random_walk_19": ("chains", "A nineteen-state walk, for multi-step prediction"),
    "infinite_variance": ("chains", "One state that defeats ordinary importance sampling"),
    "maximization_bias": ("chains", "A noisy dead end that Q-learning overrates"),
    "short_corridor": ("chains", "Three states, in one of which left and right are swapped"),
}
_HOMES = {"maps": ["gridworld"]}
for _name, (_home, _) in _PROBLEMS.items():
    _HOMES.setdefault(_home, []).append(_name)
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_HOMES)

CATALOGUE = {name.replace("_", "-"): description for name, (_, description) in _PROBLEMS.items()}
"""A one-line description of each problem, under its name on the command line."""
