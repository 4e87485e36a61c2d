"""The actions that a plot shows, and their colours."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.patches import Patch

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import Floats, Integers
from tabrl._core.labels import text_of
from tabrl.display.protocols import PairsLike, PolicyLike
from tabrl.display.style import ACTION_SCALE, COLOURS, EMPTY, MOST_NAMES, add_colour_bar, literal
from tabrl.errors import InputError


def weights_shown(policy: UserInput, pairs: PairsLike) -> Floats:
    """Return (pairs,) the probabilities to draw. A state that the policy leaves out has none."""
    policy = getattr(policy, "policy", policy)
    if isinstance(policy, PolicyLike) and policy.pairs is pairs:
        return policy.weights
    if isinstance(policy, str) and policy == "uniform":
        return pairs.uniform_weights()
    weights = np.zeros(len(pairs))
    ongoing = pairs.ongoing
    for state, chosen in _entries(policy, pairs):
        if chosen is None or not ongoing[pairs.states.index(state)]:
            continue
        for action, p in chosen.items() if isinstance(chosen, Mapping) else [(chosen, 1.0)]:
            if p:
                weights[pairs.index(state, action)] = p
    return weights


def _entries(policy: UserInput, pairs: PairsLike) -> Iterable[tuple[UserLabel, UserInput]]:
    """Return states, each with its action or its ``{action: probability}``."""
    if hasattr(policy, "items"):  # a mapping, or a pandas series
        return list(policy.items())
    if callable(policy):
        return [(state, policy(state)) for state in compress(pairs.states, pairs.ongoing)]
    array = np.asarray(policy)
    if array.dtype.kind in "biuf":
        if array.shape == (len(pairs.states), len(pairs.actions)):
            return zip(pairs.states, (dict(zip(pairs.actions, row)) for row in array.tolist()))
        by_position = dict(enumerate(pairs.actions))
        if array.shape == (len(pairs.states),) and set(array[pairs.ongoing]) <= by_position.keys():
            return zip(pairs.states, map(by_position.get, array.tolist()))
    raise InputError(
        "A plot takes a Policy, a mapping, a function, (states,) action positions or (states, "
        "actions) probabilities. Read a table with tabrl.Policy.load first."
    )


def likeliest_actions(pairs: PairsLike, weights: Floats) -> Integers:
    """Return (states,) the position of each state's likeliest action, or −1 if it takes none."""
    acts = pairs.reduce(np.maximum, weights) > 0
    action = np.full(len(pairs.states), -1)
    action[acts] = pairs.action[pairs.first_best(weights)[acts]]
    return action


def short_names(actions: Sequence[UserLabel], letters: int) -> tuple[list[str], str]:
    """Return distinct names of so many letters for some actions, and a key to any that were cut.

    Numbers are never cut, since they would read as other numbers.
    """
    texts = [literal(action) for action in actions]
    are_numbers = all(isinstance(action, int | float) for action in actions)
    if are_numbers or all(len(text) <= letters for text in texts):
        return texts, ""
    names = [literal(text_of(action)[:letters]) for action in actions]
    if len(set(names)) < len(names):
        names = [f"#{number}" for number in range(1, len(names) + 1)]
    key = [f"{name} = {text}" for name, text in zip(names, texts) if name != text]
    return names, f"actions: {', '.join(key[:MOST_NAMES])}"


class ActionKey(NamedTuple):
    """Colours for the actions that a policy takes: one each if they are few, or else a scale."""

    level: Floats  # (states,) where each state's action lies on the scale; NaN without one
    scale: ScalarMappable
    names: list[str]  # of the levels from 0, or none if the scale is continuous

    @staticmethod
    def of(pairs: PairsLike, weights: Floats) -> ActionKey:
        likeliest = likeliest_actions(pairs, weights)
        acts = likeliest >= 0
        used, rank = np.unique(likeliest[acts], return_inverse=True)
        actions = [(pairs.moves or pairs.actions)[a] for a in used]
        level = np.full(len(pairs.states), np.nan)

        are_numbers = all(isinstance(action, int | float) for action in actions)
        if are_numbers and len(used) > len(COLOURS):
            level[acts] = np.array(actions)[rank]
            scale = ScalarMappable(Normalize(min(actions), max(actions)), ACTION_SCALE)
            return ActionKey(level, scale, [])

        level[acts] = rank
        colours = _colours(used, len(pairs.actions)).with_extremes(bad=EMPTY)
        scale = ScalarMappable(Normalize(-0.5, max(len(used), 1) - 0.5), colours)
        names = [literal(action, 30) for action in actions] if len(used) <= MOST_NAMES else []
        return ActionKey(level, scale, names)

    def explain(self, ax: Axes) -> None:
        """Put a legend or a colour bar beside the axes."""
        if not self.names:
            add_colour_bar(ax, self.scale, "action")
            return
        colours = self.scale.to_rgba(np.arange(len(self.names)))
        ax.legend(
            [Patch(color=colour) for colour in colours],
            self.names,
            title="action",
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )


def _colours(used: Integers, actions: int) -> Colormap:
    if len(used) > len(COLOURS):
        return colormaps[ACTION_SCALE]
    if not len(used):
        return ListedColormap(COLOURS[:1])
    if actions <= len(COLOURS):  # each keeps its colour, so that two policies can be compared
        return ListedColormap([COLOURS[a] for a in used])
    return ListedColormap(COLOURS[: len(used)])
