"""The masks by which an environment says which actions are legal."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.arrays import AnyArray, Flags
from tabrl.errors import InputError

if TYPE_CHECKING:
    from gymnasium import Env

# Gives a byte for each action, 0 if it is illegal, from an observation and its info.
type MaskReader = Callable[[UserLabel, UserInput], bytes]

MASK = "action_mask"  # its key in an info or an observation
CACHED_MASKS = 4096  # joining a mask's parts takes longer than a step, so the latest are kept


def mask_reader(
    env: "Env", sizes: Sequence[int], observation: UserLabel, info: UserInput
) -> MaskReader | None:
    """Find where an environment gives its mask: in its info, in its observation, or by a method.

    ``sizes`` holds the number of choices for each part of an action.
    """
    in_info = MASK in info
    in_observation = isinstance(observation, dict) and MASK in observation
    by_method = not (in_info or in_observation)
    read = _as_bytes if len(sizes) == 1 else _PartsReader(tuple(sizes), by_method)
    if in_info:
        return lambda _, info: read(info.get(MASK))
    if in_observation:
        return lambda observation, _: read(observation[MASK])
    if env.has_wrapper_attr("action_masks"):
        method = env.get_wrapper_attr("action_masks")
        return lambda *_: read(method())
    return None


def _as_bytes(mask: UserInput) -> bytes:
    if getattr(mask, "itemsize", 0) == 1:  # an array of bytes or flags, which needs no converting
        return mask.tobytes()
    return _flags(mask).tobytes()


def _flags(mask: UserInput) -> Flags:
    """Return a mask as flags, or raise unless it holds only zeros and ones."""
    try:
        flags = np.equal(mask, 1)
        is_sound = mask is not None and np.count_nonzero(mask) == np.count_nonzero(flags)
    except TypeError, ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(
            f"Every step needs an action mask of 1 for legal and 0 for illegal, not {mask!r:.80}.",
        )
    return flags


class _PartsReader:
    """Reads the mask of an action in parts, over each part's choices or over all combinations."""

    def __init__(self, sizes: tuple[int, ...], by_method: bool) -> None:
        self.sizes = sizes
        # A mask from `action_masks()` follows sb3-contrib, which lays the parts' masks end to end.
        self.by_method = by_method
        self._joined = functools.lru_cache(CACHED_MASKS)(self._join)

    def __call__(self, mask: UserInput) -> bytes:
        if isinstance(mask, list | tuple):
            parts = _leaves(mask)
            if tuple(map(len, parts)) == self.sizes:
                return self._joined(_flags(np.concatenate(parts)).tobytes())
        flags = _flags(mask)
        fits_parts = flags.size == sum(self.sizes)
        fits_whole = flags.size == math.prod(self.sizes)
        if fits_parts and (self.by_method or not fits_whole):
            return self._joined(flags.tobytes())
        if not fits_whole:
            raise InputError(
                f"An action mask needs {sum(self.sizes):,} flags, for the choices of each part "
                f"end to end, or {math.prod(self.sizes):,}, for each combination, not "
                f"{flags.size:,}.",
            )
        has_two_readings = fits_parts and flags.shape != self.sizes
        if has_two_readings and self._joined(flags.tobytes()) != flags.tobytes():
            raise InputError(
                f"The action mask {mask!r:.80} may hold each part's choices end to end, or each "
                "combination. Give a tuple with a mask for each part, or an array of shape "
                f"{self.sizes} over the combinations.",
            )
        return flags.tobytes()

    def _join(self, end_to_end: bytes) -> bytes:
        """Return the mask of the combinations whose parts are all legal."""
        parts = np.split(np.frombuffer(end_to_end, np.bool_), np.cumsum(self.sizes[:-1]))
        return functools.reduce(np.logical_and.outer, parts).tobytes()


def _leaves(mask: UserInput) -> list[AnyArray]:
    """Return the vectors in a nest of lists and tuples."""
    is_sequence = isinstance(mask, list | tuple)
    if is_sequence and any(isinstance(part, list | tuple | np.ndarray) for part in mask):
        return [leaf for part in mask for leaf in _leaves(part)]
    return [np.ravel(mask)]
