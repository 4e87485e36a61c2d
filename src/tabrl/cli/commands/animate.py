"""``tabrl animate``."""

from pathlib import Path
from typing import Annotated

import tabrl
from tabrl.cli.options.files import SourceOptions, files_read
from tabrl.cli.options.sources import load_model, load_policy, load_source
from tabrl.cli.output import WHOLE, Count, Discount, check_out, say
from tabrl.learning.animation import SUFFIXES


def animate(
    source: str,
    policy: str,
    *,
    out: Path,
    discount: Discount = None,
    seed: Annotated[int | None, WHOLE] = None,
    max_episode_steps: Count = None,
    fps: float | None = None,
    live: bool = False,
    options: SourceOptions | None = None,
) -> None:
    """Follow a policy for one episode, and save that as an animation.

    Args:
        source: A grid, as a built-in name, gym:ID, a file or my_model.py:name. Or an environment
            that draws itself, as gym:ID:render_mode=rgb_array.
        policy: A table, a .tabrl file, my_policy.py:name, uniform or optimal.
        out: The file to write: .gif, .webp or .png.
        seed: It decides every draw.
        max_episode_steps: Where the episode is cut. By default at the source's own limit, or 500.
        fps: Steps per second, at most 50. By default 4 on a map, and otherwise the environment's.
        live: Step a Gymnasium environment itself, even if it has a transition table. A render_mode
            in its name implies this.
    """
    check_out(out, *files_read(source, options), policy, suffixes=SUFFIXES)
    live = live or (source.startswith("gym:") and "render_mode=" in source.replace("-", "_"))
    if policy == "optimal":
        model = load_model(source, discount, options)
        given = load_policy(policy, model)
        loaded = load_source(source, discount, options, live=True) if live else model
    else:
        # No episode depends on the discount, so none need be given.
        loaded = load_source(source, 1 if discount is None else discount, options, live=live)
        given = load_policy(policy, loaded, options, per_step=True)
    path = tabrl.animate(
        loaded, given, out, seed=seed, max_episode_steps=max_episode_steps, fps=fps
    )
    say(f"Wrote {path}.")
