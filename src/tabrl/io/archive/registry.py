"""The tag under which each class is stored. A class may move or be renamed, but not its tag.

A public dataclass is stored under its public name. Its parts are listed here.
"""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING

import tabrl
from tabrl.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

PARTS = {
    "Pairs": "tabrl.model.pairs:Pairs",
    "Criterion": "tabrl.planning.criteria.criterion:Criterion",
    "Iteration": "tabrl.planning.results:Iteration",
    "StepPolicy": "tabrl.planning.results:StepPolicy",
    "BatchState": "tabrl.learning.runner.checkpoint:BatchState",
    "Bookmark": "tabrl.learning.runner.checkpoint:ResumeState",
    "Course": "tabrl.learning.results:LearningCurves",
    "Estimates": "tabrl.learning.methods.base:Estimates",
    "Extra": "tabrl.learning.extras:Extra",
    "FinishedBatch": "tabrl.learning.runner.checkpoint:FinishedBatch",
    "FourierCoding": "tabrl.learning.approximation.fourier:FourierCoding",
    "OwnFeatures": "tabrl.learning.approximation.encoding:OwnFeatures",
    "TileCoding": "tabrl.learning.approximation.tiles:TileCoding",
    "Unsaved": "tabrl.learning.approximation.encoding:Unsaved",
    "Variables": "tabrl.learning.approximation.variables:Variables",
    "ErrorBudget": "tabrl.offline.interval:ErrorBudget",
    "MarkovCheck": "tabrl.offline.markov:MarkovCheck",
    "Support": "tabrl.offline.summaries:Support",
    "Weights": "tabrl.offline.summaries:WeightSummary",
    "Draws": "tabrl.uncertainty.draws:Draws",
    "Trial": "tabrl.experiments.trial:Trial",
}
_TAGS = {address: tag for tag, address in PARTS.items()}


def class_of(tag: str) -> "type[DataclassInstance]":
    """Return the class that a tag stands for. No other class can be reached from a file."""
    if tag in PARTS:
        return pkgutil.resolve_name(PARTS[tag])
    public = _public_dataclass(tag)
    if public is None:
        raise InputError(f"It holds a {tag!r}, which this version of tabrl does not know.")
    return public


def tag_of(kind: type) -> str | None:
    """Return the tag of a class, or None if it cannot be stored."""
    if _public_dataclass(kind.__name__) is kind:
        return kind.__name__
    return _TAGS.get(f"{kind.__module__}:{kind.__qualname__}")


def _public_dataclass(name: str) -> "type[DataclassInstance] | None":
    public = getattr(tabrl, name) if name in tabrl.__all__ else None
    if isinstance(public, type) and dataclasses.is_dataclass(public):
        return public
    return None
