"""What the functions that define a problem give to ``MDP.from_function``."""

from tabrl._core.aliases import Label

type Outcome = (
    tuple[float, Label, float]  # the probability, the next state and the reward
    | tuple[float, Label, float, bool]  # and whether the episode ends
    | tuple[float, Label, float, bool, float]  # and the reward's standard deviation
)
