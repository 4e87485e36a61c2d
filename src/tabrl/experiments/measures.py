"""What a study can measure of a run."""

from typing import NamedTuple

from tabrl._core.validation import check_choice
from tabrl.errors import InputError

WHEN = ("final", "overall")  # at the last checkpoint, or the mean over the whole run


class Measure(NamedTuple):
    """Something that is measured at each checkpoint."""

    label: str
    better: int  # 1 if more is better, −1 if less, and 0 if neither
    when: str = "final"  # the one of WHEN that usually matters
    in_units: bool = False  # whether it is in rewards or costs, so that costs turn `better` around

    def direction(self, in_costs: bool) -> int:
        return -self.better if in_costs and self.in_units else self.better


class Score(NamedTuple):
    """One number for each run, such as the final value or the overall return."""

    when: str
    measure: str

    def __str__(self) -> str:
        return f"{self.when} {self.measure}"

    def heading(self, in_costs: bool) -> str:
        """Return its name, and that it is a cost where the name suggests a gain."""
        is_cost = in_costs and MEASURES[self.measure].in_units
        return f"{self} (a cost)" if is_cost else str(self)


MEASURES = {
    "return": Measure("online return per episode", better=1, when="overall", in_units=True),
    "reward": Measure("online reward per step", better=1, when="overall", in_units=True),
    "length": Measure("steps per episode", better=0, when="overall"),
    "value": Measure("exact value of the policy", better=1, in_units=True),
    "regret": Measure("regret of the policy", better=-1),
    "online_regret": Measure("cumulative online regret", better=-1),
    "never_ends": Measure("share of policies that never end", better=-1),
    "value_error": Measure("RMS error of the values", better=-1),
    "overestimation": Measure("overestimation at the start", better=0),
    "estimate": Measure("learned value of the start", better=0),
}
# The measures, by what they look at.
ONLINE = {"return", "reward", "length", "online_regret"}
OF_POLICY = {"value", "regret", "never_ends"}
OF_VALUES = {"value_error", "overestimation", "estimate"}
AGAINST_TRUTH = {"regret", "online_regret", "value_error", "overestimation"}


def label_of(measure: str, in_costs: bool) -> str:
    """Return the words for a measure on an axis."""
    label = MEASURES[measure].label
    if in_costs:
        return label.replace("return", "cost").replace("reward", "cost")
    return label


def online_scores(measures: tuple[str, ...]) -> list[Score]:
    """Return the scores of what was earned while learning, as far as it is measured."""
    return [Score("overall", name) for name in ("return", "reward") if name in measures]


def headline_scores(measures: tuple[str, ...], select: Score) -> list[Score]:
    """Return the scores that get verdicts: what was earned online, and the one that selects."""
    return list(dict.fromkeys([*online_scores(measures)[:1], select]))


def score_of(given: str | Score, measures: tuple[str, ...]) -> Score:
    """Read a text such as "value", "final return" or "overall value_error"."""
    words = str(given).replace("-", "_").split()
    measure = words.pop() if words else ""
    if measure in MEASURES and measure not in measures:
        raise InputError(f"This study does not measure {measure}. It has {', '.join(measures)}.")
    check_choice("The measure", measure, measures)
    when = " ".join(words) or MEASURES[measure].when
    check_choice(f"The word before {measure}", when, WHEN)
    return Score(when, measure)
