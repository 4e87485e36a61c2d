"""The tactics that make a solve quick. Each can cost or save time, and none changes an answer."""

import enum
from dataclasses import dataclass, field

from tabrl._core.validation import check_choice, check_count
from tabrl._jit.decorators import inline

MOST_WORK = 1e9  # outcomes
TRIAL_SWEEPS = 4  # in-place sweeps before their rate is judged


class Tactic(enum.StrEnum):
    """The solver benchmark's section ``tactics`` has a model that is slower without each."""

    ONE_CALL = "one-call"
    ACTION_ELIMINATION = "action-elimination"
    POLICY_SWEEPS = "policy-sweeps"
    TOPOLOGICAL_ORDER = "topological-order"
    GAUSS_SEIDEL = "gauss-seidel"
    IMPROVEMENT_SWEEPS = "improvement-sweeps"
    ATTRACTOR = "attractor"
    SHORTCUT = "shortcut"
    VALUE_ORDER = "value-order"
    ORDERED_ELIMINATION = "ordered-elimination"
    CHAIN_SWEEPS = "chain-sweeps"
    SPARSE_ELIMINATION = "sparse-elimination"
    BICGSTAB = "bicgstab"
    MULTIGRID = "multigrid"


@dataclass(frozen=True, repr=False)
class Tuning:
    """The sizes at which tactics take over from each other. ``Adaptive`` documents them."""

    # One call from Python costs about as much as a backup of this many outcomes.
    small: int = 30_000
    # Eliminating this many states takes about as long as the calls to solve them otherwise.
    dense: int = 128
    block: int = 16_384  # at a quarter of this, the consensus models take a sixth longer
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_count("small", self.small, low=0)
        check_count("dense", self.dense, low=0, high=2048)
        check_count("block", self.block, low=0, high=2**31)
        names = (self.without,) if isinstance(self.without, str) else tuple(self.without)
        for name in names:
            check_choice("A tactic", name, [tactic.value for tactic in Tactic])
        object.__setattr__(self, "without", names)


@dataclass
class Effort:
    """What one solve may use, and what it has used so far."""

    tuning: Tuning = Tuning()
    threads: int | None = None
    iterations: int = 0
    tactics: list[str] = field(default_factory=list)

    def allows(self, tactic: Tactic) -> bool:
        return tactic not in self.tuning.without

    def uses(self, tactic: Tactic) -> bool:
        """Return whether a tactic is allowed, and if so record that it ran."""
        if self.allows(tactic) and tactic not in self.tactics:
            self.tactics.append(tactic.value)
        return self.allows(tactic)


def most_sweeps(usual: int, outcomes: int) -> int:
    """Return how many sweeps one compiled call may make, so that Ctrl-C is heard in seconds."""
    return min(usual, max(int(MOST_WORK / (outcomes + 1)), TRIAL_SWEEPS))


@inline
def is_promising(excess: float, rate: float, sweeps: int, most: int) -> bool:
    """Return whether sweeps, at their last rate, will bring an excess down to 1 within ``most``."""
    if sweeps >= most:
        return False
    return sweeps < TRIAL_SWEEPS or excess * min(rate, 1.0) ** (most - sweeps) <= 1
