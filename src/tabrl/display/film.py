"""An episode as an animation: frames from a map or from an environment, and their file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from tabrl._core.arrays import Floats, Integers
from tabrl._core.paths import atomic_path
from tabrl.display.charts import Chart
from tabrl.display.plots import plot_moves
from tabrl.display.protocols import PairsLike
from tabrl.display.style import COLOURS, literal

# All chosen by eye.
LAST_FRAME_SECONDS = 2  # so that the end can be seen before the loop starts again
MAP_INCHES = 5.2  # along the longer side
MARGIN_INCHES = 1.3
LEAST_WIDTH = 5.5  # inches, for a caption to fit
DOTS_PER_INCH = 90
AGENT_WIDTH = 0.5  # in cells
LEAST_AGENT_POINTS = 7


def frames_on_map(
    chart: Chart, pairs: PairsLike, weights: Floats, states: Integers, captions: Sequence[str]
) -> Iterator[Image.Image]:
    """Yield a policy's map with the agent in each of some states, and its trail so far."""
    height, width = np.array(chart.shape) * MAP_INCHES / chart.side + MARGIN_INCHES
    figure = Figure((max(width, LEAST_WIDTH), height), DOTS_PER_INCH, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    ax = plot_moves(figure.add_subplot(), chart, pairs, weights)
    ax.autoscale(False)
    points = max(LEAST_AGENT_POINTS, AGENT_WIDTH * 72 * MAP_INCHES / chart.side)
    [trail] = ax.plot([], [], color=COLOURS[1], linewidth=points / 5, alpha=0.6, animated=True)
    [agent] = ax.plot([], [], "o", color=COLOURS[1], mec="black", ms=points, animated=True)
    caption = figure.suptitle("Ag", size="medium")  # which makes the layout leave room
    canvas.draw()
    figure.set_layout_engine("none")
    caption.set_text("")
    canvas.draw()

    # The map is drawn once, and only what moves is drawn again.
    background = canvas.copy_from_bbox(figure.bbox)
    x = chart.column[states]
    y = chart.row[states]
    for t, text in enumerate(captions):
        canvas.restore_region(background)
        trail.set_data(x[: t + 1], y[: t + 1])
        agent.set_data([x[t]], [y[t]])
        caption.set_text(literal(text, 80))
        for artist in trail, agent, caption:
            figure.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def save_film(frames: Sequence[Image.Image], path: Path, fps: float) -> None:
    """Write frames as an animation that loops."""
    milliseconds = [round(1000 / fps)] * len(frames)
    milliseconds[-1] += 1000 * LAST_FRAME_SECONDS
    first, *others = frames
    with atomic_path(path) as scratch:
        first.save(scratch, save_all=True, append_images=others, duration=milliseconds, loop=0)
