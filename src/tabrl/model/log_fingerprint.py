"""A name for the steps of a log, by which a policy remembers what it was fitted to.

It is the same whatever the order of the rows, the format of the file and the optional columns.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from tabrl._core.arrays import Floats, Indices
from tabrl._core.labels import Labels, text_of
from tabrl.model.pairs import Pairs

Hashes = NDArray[np.uint64]


def fingerprint_of(pairs: Pairs, pair: Indices, reward: Floats) -> str:
    """Return the sum of a hash of each row's state, action and reward."""
    of_state = _label_hashes(pairs.states)[pairs.state]
    of_action = _label_hashes(pairs.actions)[pairs.action]
    of_pair = _mixed(_mixed(of_state) + of_action)
    with np.errstate(over="ignore"):
        rounded = (reward + 0.0).astype(np.float32)  # a workbook keeps only 16 digits
    of_row = _mixed(of_pair[pair] + rounded.view(np.uint32))
    return f"log-{int(of_row.sum()):016x}"


def _label_hashes(labels: Labels) -> Hashes:
    texts = (text_of(label).encode(errors="replace") for label in labels)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def _mixed(bits: Hashes) -> Hashes:
    """The finaliser of SplitMix64, in which each bit of the input flips half of the output."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
