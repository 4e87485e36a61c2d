"""The textbook's bandits."""

from tabrl.model.bandits import Bandits


def ten_armed_testbed(*, arms: int = 10, mean: float = 0.0, noise: float = 1.0) -> Bandits:
    """Section 2.3. Each run gets a new bandit, whose true values are normal with variance 1.

    The seed and a run's number decide its bandit, so all methods meet the same ones.

    Args:
        arms: How many actions there are, at least 2.
        mean: The mean of the true values.
        noise: The standard deviation of a reward about its arm's true value.

    Returns:
        A source for ``learn`` and ``compare``. It has one state, and each pull is an episode.

    Raises:
        InputError: If a setting is out of range.
    """
    return Bandits(arms, mean, noise)
