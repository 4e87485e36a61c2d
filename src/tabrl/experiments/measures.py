"""What a study can measure of a run."""

from typing import NamedTuple

from tabrl._core.validation import check_choice
from tabrl.errors import InputError

WHEN = ("final", "overall")


class Measure(NamedTuple):
    label: str
    better: int  # 1 if more is better, −1 if less, and 0 if neither
    when: str = "final"  # the score that usually matters: the last checkpoint's, or the mean over the whole run
    in_units: bool = False  # whether it is in rewards or costs, so that costs turn `better` around

    def direction(self, in_costs: bool) -> int:
        return -self.better if in_costs and self.in_units else self.better


MEASURES = {
    "return": Measure("online return per episode", 1, "overall", in_units=True),
    "reward": Measure("online reward per step", 1, "overall", in_units=True),
    "length": Measure("steps per episode", 0, "overall"),
    "value": Measure("exact value of the policy", 1, in_units=True),
    "regret": Measure("regret of the policy", -1),
    "online_regret": Measure("cumulative online regret", -1),
    "never_ends": Measure("share of policies that never end", -1),
    "value_error": Measure("RMS error of the values", -1),
    "overestimation": Measure("overestimation at the start", 0),
    "estimate": Measure("learned value of the start", 0),
}


def label_of(measure: str, in_costs: bool) -> str:
    label = MEASURES[measure].label
    return label.replace("return", "cost").replace("reward", "cost") if in_costs else label


def headline_scores(measures: tuple[str, ...], select: tuple[str, str]) -> list[tuple[str, str]]:
    """Return the scores that get verdicts: what was earned online, and the one that selects."""
    online = [("overall", name) for name in ("return", "reward") if name in measures]
    return list(dict.fromkeys([*online[:1], select]))


def score_of(text: str, measures: tuple[str, ...]) -> tuple[str, str]:
    """Read "value", "final return" or "overall value_error" as one of ``WHEN`` and one of the measures."""
    *when, measure = str(text).replace("-", "_").split() or [""]
    if measure in MEASURES and measure not in measures:
        raise InputError(f"This study does not measure {measure}. It has {', '.join(measures)}.")
    check_choice("The measure", measure, measures)
    if when:
        check_choice(f"The word before {measure}", " ".join(when), WHEN)
    return when[0] if when else MEASURES[measure].when, measure
