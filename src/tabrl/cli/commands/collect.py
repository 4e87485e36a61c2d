"""``tabrl collect``."""

from pathlib import Path
from typing import Annotated

import tabrl
from tabrl.cli.options.files import SourceOptions, files_read
from tabrl.cli.options.sources import load_policy, load_source
from tabrl.cli.output import WHOLE, Count, Json, Rows, check_out, report
from tabrl.errors import InputError


def collect(
    source: str,
    policy: str,
    /,
    *,
    out: Path,
    episodes: Count = None,
    steps: Count = None,
    max_episode_steps: Count = None,
    seed: Annotated[int, WHOLE] = 0,
    discount: float | None = None,
    live: bool = False,
    rows: Rows = 10,
    json: Json = False,
    options: SourceOptions | None = None,
) -> None:
    """Record episodes of a policy as a log.

    Args:
        source: A model's file, a built-in problem, gym:ID or my_model.py:name.
        policy: A policy's file, my_policy.py:name, uniform or optimal. One saved with --horizon is
            followed by step.
        out: Where to write the log: .csv, .tsv, .xlsx, .parquet or .tabrl.
        episodes: How many episodes to record.
        steps: How many steps to record, in place of --episodes.
        max_episode_steps: Cut each episode after this many steps. A task that never ends needs it.
        seed: The same seed gives the same log.
        discount: The discount for which the policy "optimal" is found. It does not change what is
            recorded.
        live: Step a Gymnasium environment, even if it has a table.
    """
    check_out(out, *files_read(source, options), policy)
    if discount is None and policy != "optimal":
        discount = 1.0  # a model needs one, though nothing here depends on it
    loaded = load_source(source, discount, options, live=live)
    if isinstance(loaded, tabrl.Log):
        raise InputError(
            f"{source} is a log already. Collect from a model, a simulator or an environment."
        )
    log = tabrl.collect(
        loaded,
        load_policy(policy, loaded, options, per_step=True),
        episodes=episodes,
        steps=steps,
        max_episode_steps=max_episode_steps,
        seed=seed,
    )
    fields = {
        "episodes": log.episodes,
        "steps": len(log),
        "truncated": log.truncated.sum(),
        "out": out,
        "notes": log.notes,
    }
    report(log, lambda: fields, json=json, out=out, rows=rows)
