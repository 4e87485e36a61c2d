"""What ``solve`` and ``evaluate`` share: the options that say what to optimise, and their JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import tabrl
from tabrl._core.aliases import Label, UserInput
from tabrl._core.paths import TABLE_SUFFIXES
from tabrl.cli.options.files import Keywords, Repeated, SourceOptions, entries_of
from tabrl.cli.options.sources import load_model
from tabrl.cli.output import WHOLE, attributes, by_state, check_out, say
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
    measures: Annotated[Repeated, Parameter(alias="--measure")] = ()
    """A further column or sheet to total, or NAME=FILE. Repeat it for others."""
    objective: str | None = None
    """The measure to optimise, in place of the model's cost or reward."""
    maximize: Annotated[bool | None, Parameter(negative="--minimize")] = None
    """Whether more of the objective is better. The default is the model's own direction."""
    epsilon: float | None = None
    """Act uniformly at random with this probability."""
    temperature: float | None = None
    """Soften the maximum over actions to a log-sum-exp at this temperature."""
    tol: float = 1e-6
    """The error allowed, relative to each state's own size of rewards."""

    def model(
        self,
        spec: str,
        discount: float | None,
        options: SourceOptions | None,
        limited: Iterable[str] = (),
    ) -> "MDP":
        """Return the model that an argument names, with the measures that any option names."""
        needs_no_discount = self.average or self.horizon is not None
        measures: Keywords = dict.fromkeys(filter(None, [self.objective, *limited]))
        given = self.measure_files()
        fallback = 1.0 if needs_no_discount else None
        mdp = load_model(spec, discount, options, fallback=fallback, measures=measures | given)
        for name in given:
            mdp.check_measure(name, "--measures")
        return mdp

    def measure_files(self) -> dict[str, str | None]:
        """Return each measure with its own file, if it has one."""
        return {name: file or None for name, file in entries_of(self.measures)}

    def files_read(self) -> list[str | None]:
        """Return the files that these options name."""
        return [self.terminal_values, *self.measure_files().values()]

    def check_by_step(self, path: Path | None, out: Path | None, *inputs: str | None) -> None:
        """Refuse, before any work is done, a table by step that could not be written."""
        if path is not None and (self.average or path == out):
            raise InputError("--by-step needs --horizon, and another file than --out.")
        check_out(path, *inputs, suffixes=TABLE_SUFFIXES)

    def keywords(self, options: SourceOptions | None) -> Keywords:
        """Return the options as ``solve`` and ``evaluate`` take them."""
        keywords = dict(vars(self))
        del keywords["measures"]
        if self.terminal_values:
            keywords["terminal_values"] = _read_values(self.terminal_values, options)
        return keywords


@Parameter(name="*", group="Criterion")
@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    """What the best policy must keep to."""

    limits: Annotated[Repeated, Parameter(alias="--limit")] = ()
    """The most of a measure, as in downtime=5, or a range, as in qaly=2.. or stock=10..20."""
    step_limits: Annotated[Repeated, Parameter(alias="--step-limit")] = ()
    """Likewise for each step of a horizon: cost=10, or cost=10,10,12 for one limit to a step."""

    def keywords(self) -> Keywords:
        """Return the options as ``solve`` takes them."""
        return {name: _limits(name, given) for name, given in vars(self).items() if given}


def _limits(keyword: str, given: Sequence[str]) -> dict[str, UserInput]:
    flag = f"--{keyword.replace('_', '-')}"
    limits: dict[str, UserInput] = {}
    for name, text in entries_of(given):
        if name in limits:
            raise InputError(f"{flag} names {name!r} twice. Give a range as in {name}=1..2.")
        try:
            levels = list(map(_level, text.split(",") if keyword == "step_limits" else [text]))
        except ValueError:
            raise InputError(
                f"{flag} takes NAME=MOST or NAME=LOW..HIGH, such as downtime=2.5, not "
                f"{name}={text}."
            ) from None
        limits[name] = levels if len(levels) > 1 else levels[0]
    return limits


def _level(text: str) -> float | tuple[float | None, float | None]:
    if ".." not in text:
        return float(text)
    low, high = (float(side) if side else None for side in text.split(".."))
    return low, high


def save_by_step(result: "Solution | Evaluation", path: Path | None) -> None:
    """Write a horizon's table by period, if it was asked for."""
    if path is not None:
        from tabrl.io.tables.writer import write_table

        write_table(result.by_step(), path)
        say(f"Wrote {path}.")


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
    if mdp.measures:
        fields["measures"] = result.measures
    if result.criterion.horizon and (mdp.measures or result.shows_shares):
        fields["step_measures"] = result.step_measures
    if result.shows_shares and result.shares is not None:
        fields["shares"] = by_state(mdp.states, result.shares.T)
    if isinstance(result, tabrl.LimitedSolution):
        fields |= attributes(result, "bound", "prices", "step_prices", "random_choices")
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
