"""What a caller may declare about a log's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

from tabrl._core.aliases import UserInput, UserLabel
from tabrl._core.validation import check_choice, check_count
from tabrl.errors import InputError, listing, suggestion
from tabrl.io.tables.columns import ReadOptions

Endings = Literal["terminated", "truncated", "calendar"]
Gaps = Literal["cut", "ignore"]
type Edges = int | Sequence[float]  # a number of bins that share the rows evenly, or their edges
# For every numeric part of the state, or by its header or position.
type BinsOption = Edges | Mapping[UserLabel, Edges]
# The other options, as one_step=True settles them.
_ONE_STEP = {"endings": "terminated", "horizon": 1, "gaps": "ignore", "action_before": False}


class LogOptions(ReadOptions, total=False):
    """See ``Log.from_table``."""

    endings: Endings | None
    horizon: int | None
    one_step: bool | None
    gaps: Gaps | None
    action_before: bool | None
    bins: BinsOption | None
    rewards: UserInput
    costs: UserInput


@dataclass(frozen=True)
class Declared:
    """The options that only a log has, checked. ``None`` leaves a question to the table."""

    endings: Endings | None = None
    horizon: int | None = None
    one_step: bool | None = None
    gaps: Gaps | None = None
    action_before: bool | None = None
    bins: BinsOption | None = None

    @classmethod
    def of(cls, options: Mapping[str, UserInput]) -> Self:
        known = LogOptions.__annotations__
        for name in options.keys() - known:
            hint = suggestion(name, known)
            raise InputError(f"There is no option {name!r}.{hint} Logs take {listing(known, 20)}.")
        own = {name: options.get(name) for name in cls.__annotations__}
        check_choice("endings", own["endings"], (*get_args(Endings), None))
        check_choice("gaps", own["gaps"], (*get_args(Gaps), None))
        check_choice("one_step", own["one_step"], (True, False, None))
        check_choice("action_before", own["action_before"], (True, False, None))
        if own["horizon"] is not None:
            own["horizon"] = check_count("horizon", own["horizon"], high=10**9)
        for name, alike in _ONE_STEP.items():
            if own["one_step"] and own[name] not in (None, alike):
                raise InputError(f"one_step=True ends each episode at once, so leave out {name}=.")
        return cls(**own)
