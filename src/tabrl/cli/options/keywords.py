"""Flags made from the keywords of a library function, so that each option is written once.

A keyword of ``tabrl.learn`` or ``tabrl.compare`` becomes a flag of the command, with the type in
the function's signature and the help in its docstring. schema.py makes those of ``compare`` into
the keys of experiment files too. So a new keyword needs nothing here, unless a shell writes it in
another form than Python does.
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import field, make_dataclass
from typing import Annotated

from cyclopts import Parameter

from tabrl._core.aliases import UserInput
from tabrl.cli.output import WHOLE, Count, Discount, Threads

# The keywords that take another form as flags, in any command.
FLAG_TYPES: dict[str, object] = {
    "episodes": Count,
    "steps": Count,
    "passes": Count,
    "runs": Count,
    "max_episode_steps": Count,
    "seed": Annotated[int | None, WHOLE],
    "discount": Discount,
    "threads": Threads,
    "compiled": Annotated[bool | None, Parameter(negative="--no-compiled")],
    "policy": Annotated[
        str | None,
        Parameter(
            help="A policy whose values to learn: a file, my_file.py:name, uniform or optimal."
        ),
    ],
    "behavior": str | None,
}


class Flags:
    """The base of the classes that ``flags_of`` fills in. A flag that is not given is None."""

    def given(self) -> dict[str, UserInput]:
        """Return the flags that were given, as keywords. The others keep their defaults."""
        return {name: value for name, value in vars(self).items() if value is not None}


def keywords_of(
    function: Callable[..., object], *, without: Collection[str]
) -> list[inspect.Parameter]:
    """Return the keyword-only parameters of a function, without some."""
    parameters = inspect.signature(function).parameters.values()
    keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    return [keyword for keyword in keywords if keyword.name not in without]


def flags_of[F: Flags](
    function: Callable[..., object], *, without: Collection[str]
) -> Callable[[type[F]], type[F]]:
    """Return a decorator that gives a class a flag for each keyword of a function, without some.

    An annotation in the class gives a keyword another type or help, for that command alone.
    """

    def fill_in(declared: type[F]) -> type[F]:
        types = FLAG_TYPES | inspect.get_annotations(declared)
        fields = []
        for keyword in keywords_of(function, without=without):
            kind = types.get(keyword.name) or keyword.annotation | None
            fields.append(
                (keyword.name, Annotated[kind, _default_of(keyword)], field(default=None))
            )
        flags = make_dataclass(
            declared.__name__,
            fields,
            bases=(declared,),
            namespace={"__doc__": function.__doc__},  # where cyclopts finds the help
            frozen=True,
            kw_only=True,
        )
        return Parameter(name="*")(flags)

    return fill_in


def _default_of(keyword: inspect.Parameter) -> Parameter:
    """Have the help show the function's default, where that is a number."""
    is_number = type(keyword.default) in (int, float)
    return Parameter(show_default=str(keyword.default) if is_number else False)
