"""The frames that a Gymnasium environment renders in an episode."""

import gymnasium
import numpy as np
from PIL import Image

from tabrl._core.aliases import UserInput
from tabrl._core.resources import check_memory
from tabrl.errors import InputError

BYTES_PER_PIXEL = 5  # Pillow keeps four, and a GIF's writer one more


class Camera(gymnasium.Wrapper[UserInput, UserInput, UserInput, UserInput]):
    """Keeps a frame of each state of the first episode in which a step is taken."""

    def __init__(self, env: gymnasium.Env[UserInput, UserInput]) -> None:
        super().__init__(env)
        self.frames: list[Image.Image] = []
        self._is_over = False

    def reset(self, **options: UserInput) -> tuple[UserInput, dict[str, UserInput]]:
        self._is_over = len(self.frames) > 1
        opening = self.env.reset(**options)
        if not self._is_over:
            self.frames = [self._frame()]
        return opening

    def step(self, action: UserInput) -> UserInput:
        outcome = self.env.step(action)
        if not self._is_over:
            self.frames.append(self._frame())
        return outcome

    def _frame(self) -> Image.Image:
        try:
            pixels = np.asarray(self.env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"The environment cannot render: {error}") from None
        is_picture = pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.dtype.kind in "iu"
        if not (is_picture and pixels.size and 0 <= pixels.min() <= pixels.max() <= 255):
            raise InputError(
                "The environment's render() must return (height, width, 3) integers from 0 to 255, "
                f"not {pixels.dtype} of shape {pixels.shape}."
            )
        frame = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
        if self.frames and frame.size != self.frames[0].size:
            raise InputError("The environment's render() must return frames of one size.")
        size = BYTES_PER_PIXEL * frame.width * frame.height * len(self.frames)
        check_memory(size, "This animation", "Lower max_episode_steps.")
        return frame
