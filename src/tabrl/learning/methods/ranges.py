"""The range of each kind of setting, which a method declares by the annotation of its field."""

import math
from functools import partial
from types import NoneType
from typing import Annotated, Literal, TypeAliasType, get_args, get_origin

from tabrl._core.validation import check_choice, check_count, check_number
from tabrl.errors import InputError
from tabrl.learning.approximation.encoding import Basis
from tabrl.learning.components.features import Features
from tabrl.learning.components.schedules import Schedule

MOST_PLANNING = 10**6  # Ctrl-C is seen only between real steps, so one must not take long


def check_rate(name: str, rate: float | Schedule, high: float, *, starts_above_0: bool) -> None:
    """Require a number, or each value of a schedule, to lie between 0 and ``high``."""
    if not isinstance(rate, Schedule):
        check_number(name, rate, 0, high, above=starts_above_0)
        return
    first, *later = rate.extremes()
    subject = f"{name}={rate!r}: each value"
    check_number(subject, first, 0, high, above=starts_above_0)
    for value in later:
        check_number(subject, value, 0, high)


def check_features(name: str, features: object) -> None:
    """Require one of the forms of ``features``. The source checks whether it fits the states."""
    is_known = isinstance(features, Basis | list | tuple) or hasattr(features, "__array__")
    if isinstance(features, type) or not (is_known or callable(features)):
        raise InputError(
            f"{name} must be tabrl.Tiles(), tabrl.Fourier(), an array or a function, not "
            f"{features!r:.80}."
        )


type StateFeatures = Annotated[Features, check_features]
type StepSize = Annotated[float | Schedule, partial(check_rate, high=1, starts_above_0=True)]
type Epsilon = Annotated[float | Schedule, partial(check_rate, high=1, starts_above_0=False)]
type PositiveRate = Annotated[
    float | Schedule, partial(check_rate, high=math.inf, starts_above_0=True)
]
type Fraction = Annotated[float, partial(check_number, low=0, high=1)]
type NonNegative = Annotated[float, partial(check_number, low=0)]
type Count = Annotated[int, check_count]
type Backups = Annotated[int, partial(check_count, high=MOST_PLANNING)]


def check_setting(name: str, value: object, annotation: object) -> None:
    """Check a value against ``bool``, a ``Literal`` or a range above, or one of these ``| None``.

    Any other annotation is left to the code that uses the setting.
    """
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if annotation is bool:
        check_choice(name, value, (True, False))
    elif origin is Literal:
        check_choice(name, value, arguments)
    elif origin is Annotated:
        _, check = arguments
        check(name, value)
    elif NoneType in arguments and value is not None:
        check_setting(name, value, arguments[0])
