"""A name for the steps of a log, by which a policy remembers what it was fitted to.

It is the same whatever the order of the rows, the format of the file and the optional columns. A
log that leaves out rows of its table has the table's name too, so that it matches other readings.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats
from tabrl._core.labels import Labels, text_of

SEPARATOR = "+"

type Hashes = NDArray[np.uint64]


def fingerprint_of(
    states: Labels,
    actions: Labels,
    *,
    state: NDArray[np.integer],
    action: NDArray[np.integer],
    reward: Floats,
) -> str:
    """Return the sum of a hash of each row's state, action and reward."""
    of_state = _mixed(_label_hashes(states))[state]
    of_pair = _mixed(of_state + _label_hashes(actions)[action])
    with np.errstate(over="ignore"):
        rounded = (reward + 0.0).astype(np.float32)  # a workbook keeps only 16 digits
    of_row = _mixed(of_pair + rounded.view(np.uint32))
    return f"log-{int(of_row.sum()):016x}"


def are_of_one_log(first: str, second: str) -> bool:
    """Whether two fingerprints share a name."""
    return not set(first.split(SEPARATOR)).isdisjoint(second.split(SEPARATOR))


def _label_hashes(labels: Labels) -> Hashes:
    texts = (text_of(label).encode(errors="replace") for label in labels)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def _mixed(bits: Hashes) -> Hashes:
    """The finaliser of SplitMix64, in which each bit of the input flips half of the output."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
