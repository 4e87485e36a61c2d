"""``tabrl learn``."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tabrl
from tabrl._core.paths import ARCHIVE_SUFFIX, is_archive
from tabrl._core.summary import Summary
from tabrl._core.validation import check_count
from tabrl.cli.options.files import AnySourceOptions
from tabrl.cli.options.sources import load_method, load_policy, load_source
from tabrl.cli.output import (
    ROWS,
    WHOLE,
    Count,
    Discount,
    Json,
    Plot,
    Rows,
    Threads,
    by_state,
    check_out,
    check_plot,
    report,
)

if TYPE_CHECKING:
    from tabrl.learning.results import Learned


def learn(
    source: str,
    method: str | None = None,
    *,
    episodes: Count = None,
    steps: Count = None,
    passes: Count = None,
    runs: Count = None,
    seed: Annotated[int | None, WHOLE] = None,
    discount: Discount = None,
    policy: str | None = None,
    behavior: str | None = None,
    max_episode_steps: Count = None,
    live: bool = False,
    rollouts: Count = None,
    stop_after: Count = None,
    resume: Path | None = None,
    out: Path | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = ROWS,
    threads: Threads = None,
    options: AnySourceOptions | None = None,
) -> None:
    """Learn a policy, or the values of a given one, from experience.

    Args:
        source: A model's or log's table, a .tabrl file, a built-in name, gym:ID or my_model.py:name.
        method: Such as q-learning:alpha=0.5,epsilon=linear(1,0.05), or my_rules.py:name. See `tabrl list`.
        episodes: The budget of each run in episodes.
        steps: The budget of each run in steps.
        passes: How often to replay a log. By default it is learned to convergence.
        runs: How many independent runs.
        seed: It decides every random draw. The default is a new one, which the result shows.
        policy: Learn the values of this policy: a file, my_policy.py:name, uniform or optimal.
        behavior: A policy that acts in place of the method's own.
        max_episode_steps: Where an episode is cut.
        live: Step a Gymnasium environment itself, even if it has a transition table.
        rollouts: Score the learned policy by following it for this many episodes.
        stop_after: Stop at this point of the budget, in its unit. Save the run with --out run.tabrl.
        resume: A .tabrl file of the same command to go on from. The budget counts what it has already done.
        out: Save the policy and its values as a table (.csv, .tsv, .xlsx, .parquet), or everything (.tabrl).
            Ctrl-C saves the run for --resume, with .tabrl added to the name of a table.
    """
    chosen = load_method(method) if method else None
    check_out(out, source, policy, behavior)
    check_plot(plot)
    if rollouts is not None:
        check_count("--rollouts", rollouts, 2)
    loaded = load_source(source, discount, options, live=live)
    try:
        result = tabrl.learn(
            loaded,
            chosen,
            episodes=episodes,
            steps=steps,
            passes=passes,
            runs=runs,
            seed=seed,
            discount=discount,
            policy=load_policy(policy, loaded, options) if policy else None,
            behavior=load_policy(behavior, loaded, options) if behavior else None,
            max_episode_steps=max_episode_steps,
            threads=threads,
            stop_after=stop_after,
            resume=resume,
            resumable=is_archive(out),
        )
    except KeyboardInterrupt as interrupt:
        _save_unfinished(vars(interrupt).get("result"), out)
        raise
    if out is not None:  # before the roll-outs, which may be interrupted or fail
        print(f"Wrote {result.save(out)}.", file=sys.stderr)
    fields, shown = dict[str, Any](), Summary("")
    if rollouts is not None:
        limits: dict[str, Any] = {"episodes": rollouts, "max_episode_steps": max_episode_steps}
        score = tabrl.rollout(
            loaded, result.policy, discount=result.discount, seed=result.seed + 1, **limits
        )
        names = "value", "interval", "cut_episodes", "unseen_states"
        fields, shown = (
            {"rollouts": {name: getattr(score, name) for name in names}},
            score.describe(),
        )
    more: dict[str, Any] = {"facts": shown.facts, "notes": shown.notes}
    report(result, lambda: _fields(result) | fields, json=json, plot=plot, rows=rows, **more)


def _save_unfinished(result: "Learned | None", out: Path | None) -> None:
    """Save an interrupted run. A table cannot hold one, so it then goes beside the table."""
    if result is None:
        return
    if out is None:
        print("Nothing was saved. With --out, an interrupted run can be resumed.", file=sys.stderr)
        return
    path = result.save(out if is_archive(out) else f"{out}{ARCHIVE_SUFFIX}")
    option = shlex.join(["--resume", str(path)])
    print(f"Wrote {path}. To go on, run the same command with {option}", file=sys.stderr)


def _fields(result: "Learned") -> dict[str, Any]:
    """With ``--runs``, each figure is a list over runs, as in Python, and ``policy`` is the first run's."""
    names = [
        "method",
        "seed",
        "runs",
        "discount",
        "in_costs",
        "steps",
        "episodes",
        "cut_episodes",
        "gain",
        "notes",
    ]
    if result.model is not None:
        names += ["start_value", "optimum", "why_no_optimum", "loss", "never_ends"]
    if result.barely_tried is not None:
        names += ["barely_tried", "reachable_pairs"]
    fields = {
        name: getattr(result, name) for name in [*names, "episodes_per_point", "returns", "policy"]
    }
    if result.horizon is not None:
        policies = list(result.policy)
        fields |= {"horizon": result.horizon, "policy": policies[0], "policies": policies}
    return fields | {"values": by_state(result.states, result.values.T)}
