"""The keys of an experiment file: the keywords of ``compare``, and how to read the source."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
)
from pydantic_core import ErrorDetails

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.validation import check_choice
from tabrl.cli.options.files import POLICY_OPTIONS, AnySourceOptions
from tabrl.cli.options.keywords import keywords_of
from tabrl.errors import suggestion
from tabrl.experiments.measures import MEASURES, score_of

type Document = dict[str, UserInput]  # a table of a TOML file

# These belong to the machine or the occasion, and not to the experiment.
NOT_IN_FILES = ("threads", "executor", "overwrite")
READING_KEYS = {
    option.name: option.type
    for option in fields(AnySourceOptions)
    if option.name not in POLICY_OPTIONS
}


def _as_whole(value: object) -> object:
    """Let 1e6 be a whole number."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_text(value: object) -> object:
    """Let a label that is a whole number go without quotes."""
    return str(value) if type(value) is int else value


def _known_measures(names: list[str]) -> list[str]:
    for name in names:
        check_choice("Each measure", name, MEASURES)
    return names


def _known_score(score: str) -> str:
    score_of(score, tuple(MEASURES))
    return score


Count = Annotated[int, BeforeValidator(_as_whole), Field(ge=1)]
Label = Annotated[str, BeforeValidator(_as_text)]

# The keys that TOML writes in another form than Python, or whose values can be checked at once.
KEY_TYPES: dict[str, object] = {
    "grid": dict[str, Any],
    "episodes": Count,
    "steps": Count,
    "passes": Count,
    "runs": Count,
    "seed": Annotated[int, Field(ge=0)],
    "measures": Annotated[list[str], AfterValidator(_known_measures)],
    "select": Annotated[str, AfterValidator(_known_score)],
    "checkpoints": Count | list[Count],
    "policy": str,
    "behavior": str,
    "model": str,
    "discount": Annotated[float, Field(ge=0, le=1)],
    "max_episode_steps": Count,
    "out": str,
    "start": Label,
    "terminal": list[Label],
    "terminal_reward": Literal["paid", "ignored"],
    "columns": dict[str, str],
    "decimal": Literal[".", ","],
    "spellings": Literal["keep", "merge"],
    "endings": Literal["terminated", "truncated", "calendar"],
    "horizon": Count,
    "gaps": Literal["cut", "ignore"],
    "bins": list[Label],
}


class _OwnKeys(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    source: str
    methods: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    live: bool = False


def _make_schema() -> type[BaseModel]:
    keywords = keywords_of(tabrl.compare, without=NOT_IN_FILES)
    types = {keyword.name: keyword.annotation for keyword in keywords} | READING_KEYS
    optional: Document = {name: (KEY_TYPES.get(name, kind), None) for name, kind in types.items()}
    return create_model("ExperimentFile", __base__=_OwnKeys, **optional)


SCHEMA = _make_schema()


def checked(document: Document) -> tuple[Document, list[str]]:
    """Return the sound keys of a file, and a line for the first fault of each other key."""
    try:
        return SCHEMA.model_validate(document).model_dump(exclude_unset=True), []
    except ValidationError as error:
        faults = error.errors()

    explanations: dict[str, str] = {}
    for fault in faults:
        explanations.setdefault(_key(fault["loc"]), _explained(fault))
    unsound = {fault["loc"][0] for fault in faults}
    sound = {key: value for key, value in document.items() if key not in unsound}
    return sound, [f"{key}: {text}" for key, text in explanations.items()]


def _key(place: Sequence[str | int]) -> str:
    """Return a fault's place as a dotted key. Only in a table do the later steps name keys."""
    if place[0] in ("methods", "columns"):
        return ".".join(map(str, place))
    return str(place[0])


def _explained(fault: ErrorDetails) -> str:
    key = fault["loc"][0]
    match fault["type"]:
        case "extra_forbidden":
            hint = suggestion(key, SCHEMA.model_fields)
            return f"There is no such key.{hint or ' A setting of the methods goes under [grid].'}"
        case "missing":
            return "This key is needed."
        case "value_error":
            return str(fault["ctx"]["error"])
    if key == "methods":
        return "Give each method a table of its own, such as [methods.sarsa]."
    return f"{fault['msg']}, not {fault['input']!r}."
