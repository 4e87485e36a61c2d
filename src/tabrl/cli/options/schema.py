"""The keys of an experiment file."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from tabrl._core.validation import check_choice
from tabrl.errors import suggestion
from tabrl.experiments.measures import MEASURES, score_of

READING: tuple[str, ...] = (
    "start",
    "terminal",
    "terminal_reward",
    "normalize",
    "columns",
    "encoding",
    "sheet",
    "decimal",
    "spellings",
)
READING += ("endings", "horizon", "one_step", "gaps", "action_before", "bins")


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, BeforeValidator(_whole), Field(ge=1)]
Label = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class ExperimentFile(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    source: str
    methods: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    grid: dict[str, Any] | None = None
    episodes: Count | None = None
    steps: Count | None = None
    passes: Count | None = None
    runs: Count | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    measures: list[str] | None = None
    select: str | None = None
    checkpoints: Count | list[Count] | None = None
    policy: str | None = None
    behavior: str | None = None
    model: str | None = None
    discount: Annotated[float, Field(ge=0, le=1)] | None = None
    max_episode_steps: Count | None = None
    keep_curves: bool | None = None
    live: bool | None = None
    title: str | None = None
    out: str | None = None
    start: Label | None = None
    terminal: list[Label] | None = None
    terminal_reward: Literal["paid", "ignored"] | None = None
    normalize: bool | None = None
    columns: dict[str, str] | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    spellings: Literal["keep", "merge"] | None = None
    endings: Literal["terminated", "truncated", "calendar"] | None = None
    horizon: Count | None = None
    one_step: bool | None = None
    gaps: Literal["cut", "ignore"] | None = None
    action_before: bool | None = None
    bins: list[Label] | None = None

    @field_validator("measures")
    @classmethod
    def _known_measures(cls, names: list[str]) -> list[str]:
        for name in names:
            check_choice("Each measure", name, MEASURES)
        return names

    @field_validator("select")
    @classmethod
    def _known_score(cls, score: str) -> str:
        score_of(score, tuple(MEASURES))
        return score


def checked(document: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the sound keys of a file, and a line for each fault."""
    try:
        return ExperimentFile.model_validate(document).model_dump(exclude_unset=True), []
    except ValidationError as error:
        faults = {_key(fault["loc"]): _explained(fault) for fault in error.errors()[::-1]}
        unsound = {fault["loc"][0] for fault in error.errors()}
        sound = {key: value for key, value in document.items() if key not in unsound}
        return sound, [f"{key}: {text}" for key, text in reversed(faults.items())]


def _key(place: tuple[Any, ...]) -> str:
    return ".".join(map(str, place if place[0] in ("methods", "columns") else place[:1]))


def _explained(fault: Any) -> str:
    if fault["type"] == "extra_forbidden":
        hint = suggestion(fault["loc"][0], ExperimentFile.model_fields)
        return "There is no such key." + (hint or " A setting of the methods goes under [grid].")
    if fault["type"] == "missing":
        return "This key is needed."
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["loc"][0] == "methods":
        return "Give each method a table of its own, such as [methods.sarsa]."
    return f"{fault['msg']}, not {fault['input']!r}."
