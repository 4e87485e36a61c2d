"""Save a policy's episode as an animation."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserInput
from tabrl._core.labels import text_of
from tabrl._core.paths import PathLike, as_path
from tabrl._core.validation import check_number
from tabrl.errors import InputError, listing
from tabrl.learning.collect import collect
from tabrl.learning.following import Followed
from tabrl.learning.rollout import rollout
from tabrl.learning.sources.dispatch import is_environment
from tabrl.model.log import Log
from tabrl.model.mdp import MDP
from tabrl.model.pairs import Pairs
from tabrl.model.policies.as_policy import as_policy

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".gif", ".webp", ".png")
MOST_STEPS = 500  # by default, which is a whole episode of CartPole
MAP_FPS = 4  # slow enough to follow each move
MOST_FPS = 50  # browsers slow down a faster GIF
NOTHING_TO_DRAW = (
    "An animation needs a grid, whose states are (row, column) and whose actions are moves such as "
    '"up", or an environment that renders. Make that with gymnasium.make(ID, '
    'render_mode="rgb_array"), or on the command line as gym:ID:render_mode=rgb_array.'
)


def animate(
    source: UserInput,
    policy: UserInput,
    path: PathLike,
    *,
    seed: int | None = None,
    max_episode_steps: float | None = None,
    fps: float | None = None,
) -> Path:
    """Follow a policy for one episode, and save that as an animation.

    Args:
        source: A model of a grid, Gymnasium's FrozenLake or CliffWalking, or any environment that
            was made with ``render_mode="rgb_array"``, which then draws itself.
        policy: Any policy argument.
        path: A name that ends in .gif, .webp or .png.
        seed: It decides every draw. By default each call plays a new episode.
        max_episode_steps: Where the episode is cut. By default at the source's own limit, or 500.
        fps: Steps per second, at most 50. By default 4 on a map, and otherwise the environment's.

    Returns:
        The path.

    Raises:
        InputError: The source has nothing to draw, the policy does not fit it, or the file cannot
            be written.
    """
    from tabrl.display.film import save_film

    file = as_path(path)
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {file}: its name must end in {listing(SUFFIXES)}.")
    if policy is None:
        raise InputError('animate needs a policy to follow, such as "uniform".')
    if fps is not None:
        fps = check_number("fps", fps, 0.1, MOST_FPS)
    if max_episode_steps is None:
        max_episode_steps = _default_limit(source, policy)

    if is_environment(source) and source.render_mode == "rgb_array":
        frames = _rendered(source, policy, seed, max_episode_steps)
        own_fps = min(source.metadata.get("render_fps") or MAP_FPS, MOST_FPS)
    else:
        frames = _mapped(source, policy, seed, max_episode_steps)
        own_fps = MAP_FPS
    save_film(frames, file, fps or own_fps)
    return file


def _default_limit(source: UserInput, policy: UserInput) -> float:
    horizon = Followed.of(source, policy, None).max_episode_steps
    time_limit = source.time_limit if isinstance(source, MDP) else None
    return min(filter(None, (horizon, time_limit, MOST_STEPS)))


def _rendered(env: UserInput, policy: UserInput, seed: int | None, limit: float) -> "list[Image]":
    from tabrl.learning.filming import Camera

    camera = Camera(env)
    # A roll-out takes every form of policy, and at least two episodes.
    rollout(camera, policy, episodes=2, discount=1, seed=seed, max_episode_steps=limit)
    return camera.frames


def _mapped(source: UserInput, policy: UserInput, seed: int | None, limit: float) -> "list[Image]":
    from tabrl.display.charts import chart_of
    from tabrl.display.film import frames_on_map

    pairs = _pairs_of(source)
    chart = None if pairs is None else chart_of(pairs)
    if pairs is None or chart is None or not chart.is_grid:
        raise InputError(NOTHING_TO_DRAW)
    log = collect(source, policy, episodes=1, seed=seed, max_episode_steps=limit)
    start = log.pairs.state[log.pair[0]]
    states = pairs.states.positions(log.states)[np.append(start, log.next_state)]

    followed = Followed.of(source, policy, limit)
    weights = np.zeros(len(pairs))  # no one set of arrows shows a policy that changes by step
    if not followed.steps:
        weights = as_policy(followed.policy, pairs, extra_states=True).weights
    return list(frames_on_map(chart, pairs, weights, states, _captions(log, pairs)))


def _pairs_of(source: UserInput) -> Pairs | None:
    if isinstance(source, MDP):
        return source.pairs
    if not is_environment(source):
        return None
    from tabrl.model.build.from_gymnasium import mapped_pairs

    return mapped_pairs(source)


def _captions(log: Log, pairs: Pairs) -> list[str]:
    """Return a line for the start, and one for each step."""
    unit, sign = ("cost", -1) if log.in_costs else ("reward", 1)
    rewards = sign * log.reward + 0.0
    names = pairs.moves or pairs.actions
    actions = pairs.actions.positions(log.actions)[log.pairs.action[log.pair]]
    captions = ["start"]
    for t, (action, reward, total) in enumerate(zip(actions, rewards, rewards.cumsum()), 1):
        captions.append(
            f"step {t}: {text_of(names[action])}, {unit} {reward:.4g}, total {total:.4g}"
        )
    captions[-1] += ", ended" if log.terminated[-1] else ", cut short"
    return captions
