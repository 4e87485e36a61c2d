"""What ``solve`` and ``evaluate`` share: the options that say what to optimise, and their JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tabrl._core.aliases import Label
from tabrl.cli.options.files import Keywords, SourceOptions
from tabrl.cli.options.sources import load_model
from tabrl.cli.output import WHOLE, by_state
from tabrl.errors import InputError

if TYPE_CHECKING:
    from tabrl.model.mdp import MDP
    from tabrl.planning.results import Evaluation, Solution

HIGHEST_INTEREST = 0.25  # a discount up to this is more likely a rate of interest, given by mistake


@Parameter(name="*", group="Criterion")
@dataclass(frozen=True, kw_only=True)
class CriterionOptions:
    """What to optimise."""

    horizon: Annotated[int | None, WHOLE] = None
    """Count only this many steps. A table's discount is then 1 unless given."""
    terminal_values: str | None = None
    """A table of state and value: what each state is worth after the horizon."""
    average: bool = False
    """Count the long-run reward per step. It needs no discount."""
    epsilon: float | None = None
    """Act uniformly at random with this probability."""
    temperature: float | None = None
    """Soften the maximum over actions to a log-sum-exp at this temperature."""
    tol: float = 1e-6
    """The error allowed, relative to each state's own size of rewards."""

    def model(self, spec: str, discount: float | None, options: SourceOptions | None) -> "MDP":
        """Return the model that an argument names."""
        needs_no_discount = self.average or self.horizon is not None
        return load_model(spec, discount, options, fallback=1.0 if needs_no_discount else None)

    def keywords(self, options: SourceOptions | None) -> Keywords:
        """Return the options as ``solve`` and ``evaluate`` take them."""
        keywords = dict(vars(self))
        if self.terminal_values:
            keywords["terminal_values"] = _read_values(self.terminal_values, options)
        return keywords


def setting_notes(result: "Solution | Evaluation") -> list[str]:
    """Point out a start that nobody chose, and a discount that looks like a rate of interest."""
    if result.gain is not None:
        return []
    mdp = result.mdp
    notes = []
    starts = int((mdp.start > 0).sum())
    if starts > 1 and not mdp.start_given:
        notes.append(
            f"The start is any of the {starts:,} states with equal chance. Choose one with --start."
        )
    if 0 < mdp.discount <= HIGHEST_INTEREST:
        percent = f"{100 * mdp.discount:g}%"
        notes.append(
            f"Each step counts {percent} as much as the one before. "
            f"For interest of {percent} a step, use --discount {1 / (1 + mdp.discount):.6g}."
        )
    return notes


def fields_of(result: "Solution | Evaluation") -> dict[str, object]:
    """Return a result for JSON. With a horizon, ``policy`` is the first of ``policies``."""
    mdp = result.mdp
    fields = {
        "start_value": result.start_value,
        "error_bound": result.error_bound,
        "error_bounds": by_state(mdp.states, result.error_bounds),
        "iterations": result.iterations,
        "tactics": result.tactics,
        "discount": mdp.discount,
        "in_costs": mdp.in_costs,
        "values": by_state(mdp.states, result.values),
        "policy": result.policy_at(0),
        "dead_ends": result.dead_ends,
        "notes": [*result.notes, *setting_notes(result)],
    }
    if result.gain is not None:
        fields["gain"] = by_state(mdp.states, result.gain)
    if not isinstance(result.policy, Mapping):
        fields["policies"] = list(result.policy)
    return fields


def _read_values(spec: str, options: SourceOptions | None) -> dict[Label, float]:
    from tabrl.io.tables.columns import STATE, Column
    from tabrl.io.tables.reader import read_table

    file, reading = (options or SourceOptions()).beside(spec, "state")
    value_column = Column("value", "number", "values cost reward", required=True)
    table = read_table(file, [STATE, value_column], **reading)
    labels, (codes,) = table.labels("state")
    values: dict[Label, float] = {}
    for row, (code, value) in enumerate(zip(codes.tolist(), table.numbers("value").tolist())):
        state = labels[code]
        if values.setdefault(state, value) != value:
            raise InputError(f"{table.where(row)}: state {state!r} already has another value.")
    return values
