"""What ``solve`` and ``evaluate`` share: the options that say what to optimise, and the fields of their JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from tabrl.cli.options.files import SourceOptions
from tabrl.cli.options.sources import load_model
from tabrl.cli.output import WHOLE, by_state
from tabrl.errors import InputError


@Parameter(name="*", group="Criterion")
@dataclass(frozen=True, kw_only=True)
class CriterionOptions:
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

    def model(self, spec: str, discount: float | None, options: SourceOptions | None) -> Any:
        return load_model(
            spec,
            discount,
            options,
            fallback=1.0 if self.average or self.horizon is not None else None,
        )

    def keywords(self, options: SourceOptions | None) -> dict[str, Any]:
        """Return the options as ``solve`` and ``evaluate`` take them."""
        values = self.terminal_values and _read_values(
            self.terminal_values, options or SourceOptions()
        )
        return vars(self) | {"terminal_values": values}


def _read_values(spec: str, options: SourceOptions) -> dict[Any, float]:
    from tabrl.io.tables.columns import STATE, Column
    from tabrl.io.tables.reader import read_table

    file, reading = options.beside(spec, "state")
    table = read_table(
        file, [STATE, Column("value", "number", "values cost reward", required=True)], **reading
    )
    states, (state,) = table.labels("state")
    values: dict[Any, float] = {}
    for row, (s, value) in enumerate(zip(state.tolist(), table.numbers("value").tolist())):
        if values.setdefault(states[s], value) != value:
            raise InputError(f"{table.where(row)}: state {states[s]!r} already has another value.")
    return values


def setting_notes(result: Any) -> list[str]:
    """Point out a start that is a plain mean over the states, and a discount that looks like a rate of interest."""
    discount = result.mdp.discount
    starts = int((result.mdp.start > 0).sum())
    notes = []
    if result.gain is None and starts > 1 and not result.mdp.start_given:
        notes.append(
            f"The start is any of the {starts:,} states with equal chance. Choose one with --start."
        )
    if result.gain is None and 0 < discount <= 0.25:
        notes.append(
            f"Each step counts {100 * discount:g}% as much as the one before. For interest of {100 * discount:g}% a "
            f"step, use --discount {1 / (1 + discount):.6g}."
        )
    return notes


def fields_of(result: Any) -> dict[str, Any]:
    """Return a solution or evaluation for JSON. With a horizon, ``policy`` is the first of ``policies``."""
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
