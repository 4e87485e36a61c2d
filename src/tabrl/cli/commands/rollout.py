"""``tabrl rollout``."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.grids import check_size
from tabrl.cli.options.files import SourceOptions, files_read
from tabrl.cli.options.scripts import SCRIPT, load_name
from tabrl.cli.options.sources import load_policy, load_source
from tabrl.cli.options.specs import parse_settings
from tabrl.cli.output import (
    ROWS,
    WHOLE,
    Count,
    Discount,
    Json,
    Plot,
    Rows,
    Threads,
    attributes,
    check_out,
    check_plot,
    report,
)
from tabrl.errors import InputError

if TYPE_CHECKING:
    from tabrl.learning.scoring.results import RolloutComparison, Rollouts

_SPAN = re.compile(r"(-?\d+)\.\.(-?\d+)")


def rollout(
    source: str,
    /,
    *policies: str,
    grid: list[str] | None = None,
    episodes: Count = 1000,
    discount: Discount = None,
    average: bool = False,
    warm_up: Count = None,
    max_episode_steps: Count = None,
    seed: Annotated[int, WHOLE] = 0,
    live: bool = False,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = ROWS,
    threads: Threads = None,
    options: SourceOptions | None = None,
) -> None:
    """Score a policy by following it, or compare several on the same random numbers.

    Args:
        source: A simulator as my_model.py:name, a model's file, a built-in problem or gym:ID.
        policies: One or more of my_policy.py:name, a policy's file, uniform and optimal.
        grid: The values of a policy function's parameters, as in s=0..5,S=[10,15,20]. Given again,
            it adds more points.
        episodes: How many episodes each policy plays.
        average: Score the reward per step of a task that never ends.
        warm_up: With --average, the first steps of each episode, which do not count. By default a
            tenth.
        max_episode_steps: Cut each episode after this many steps. By default 10,000.
        seed: The same seed gives the same episodes.
        live: Step a Gymnasium environment, even if it has a table.
        out: Save the returns, or the table of several policies (.csv, .tsv, .xlsx, .parquet), a
            page to send (.html), or everything (.tabrl).
    """
    if not policies:
        raise InputError("Name one or more policies, such as my_policy.py:name or uniform.")
    if len(set(policies)) < len(policies):
        raise InputError("A policy is named twice. Leave one out.")
    check_out(out, *files_read(source, options), *policies)
    check_plot(plot)
    grids = None if grid is None else list(map(_parse_grid, grid))
    # A table needs a discount to be read, though an average does not depend on it.
    loaded = load_source(source, 1.0 if average else discount, options, live=live)
    named = {spec: _load(spec, loaded, options, average=average) for spec in policies}
    is_one = len(policies) == 1 and grid is None
    chosen: dict[str, UserInput] = {"policy": named[policies[0]]}
    if not is_one:
        chosen = {"policies": _briefly(named), "grid": grids}
    result = tabrl.rollout(
        loaded,
        episodes=episodes,
        discount=discount,
        average=average,
        warm_up=warm_up,
        max_episode_steps=max_episode_steps,
        seed=seed,
        threads=threads,
        **chosen,
    )
    fields: UserInput = _fields if is_one else _compared_fields
    report(result, lambda: fields(result), json=json, out=out, plot=plot, rows=rows)


def _load(spec: str, source: UserInput, options: SourceOptions | None, average: bool) -> UserInput:
    if SCRIPT.fullmatch(spec):
        return load_name(spec)  # a function may have parameters, which the grid fills
    if spec == "optimal":
        if not isinstance(source, tabrl.MDP):
            raise InputError("Only a model has an optimal policy. For this source, learn one.")
        return tabrl.solve(source, average=average).policy
    return load_policy(spec, source, options, per_step=True)


def _briefly(named: dict[str, UserInput]) -> dict[str, UserInput]:
    """Call the policies of Python files by their names alone, if that tells all apart."""
    brief = {spec.rpartition(".py:")[2]: policy for spec, policy in named.items()}
    return brief if len(brief) == len(named) else named


def _parse_grid(text: str) -> dict[str, UserInput]:
    """Read ``name=values,…``, where the values are one, a [list], or ``first..last``."""
    unnamed, grid = parse_settings(text)
    if unnamed or not grid:
        raise InputError(f"Cannot read --grid {text}. Write it as in s=0..5,S=[10,15,20].")
    for name, values in grid.items():
        if isinstance(values, str) and ".." in values:
            span = _SPAN.fullmatch(values)
            if span is None:
                raise InputError(f"{name}={values} needs whole numbers. List others, as [0.1,0.2].")
            first, last = map(int, span.groups())
            check_size(last - first + 1)
            grid[name] = range(first, last + 1)
    return grid


def _fields(result: "Rollouts") -> dict[str, object]:
    names = "value", "interval", "discount", "counted_steps", "cut_episodes", "unseen_states"
    return attributes(result, *names, "seed", "notes")


def _compared_fields(result: "RolloutComparison") -> dict[str, object]:
    return attributes(result, "best", "best_parameters", "in_costs") | {
        "fresh": result.fresh and _fields(result.fresh),
        "policies": result.to_frame().to_dicts(),
        "notes": result.describe(0).notes,
    }
