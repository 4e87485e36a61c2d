"""``tabrl learn``."""

import inspect
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.paths import ARCHIVE_SUFFIX, is_archive
from tabrl._core.summary import Summary
from tabrl._core.validation import check_count
from tabrl.cli.options.files import AnySourceOptions, files_read
from tabrl.cli.options.keywords import Flags, flags_of
from tabrl.cli.options.sources import load_method, load_policy, load_source
from tabrl.cli.output import (
    ROWS,
    Count,
    Json,
    Plot,
    Rows,
    attributes,
    by_state,
    check_out,
    check_plot,
    draw,
    report,
    say,
)
from tabrl.errors import InputError
from tabrl.learning.approximation.results import LearnedFunction
from tabrl.learning.bandit_results import LearnedBandit
from tabrl.learning.results import Learned
from tabrl.model.bandits import Bandits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PYTHON_ONLY = ("resumable", "first_run", "keep_diverged", "checkpoints", "watch")


@flags_of(tabrl.learn, without=PYTHON_ONLY)
class LearnFlags(Flags):
    """The keywords of ``tabrl.learn``. These are the ones that differ as flags."""

    runs: Annotated[Count, Parameter(help="How many independent runs.")]
    compiled: Annotated[
        bool | None,
        Parameter(
            negative="--no-compiled",
            help="With --no-compiled, a method of your own runs as plain Python, for a debugger.",
        ),
    ]
    stop_after: Annotated[
        Count,
        Parameter(
            help="Stop at this point of the budget, in its unit. Save the run with --out run.tabrl."
        ),
    ]
    resume: Annotated[
        Path | None,
        Parameter(
            help="A .tabrl file of the same command to go on from. "
            "The budget counts what it has already done."
        ),
    ]


def learn(
    source: str,
    method: str | None = None,
    *,
    flags: LearnFlags | None = None,
    live: bool = False,
    rollouts: Count = None,
    updates: Count = None,
    out: Path | None = None,
    plot: Plot = None,
    plot_policy: Path | None = None,
    json: Json = False,
    rows: Rows = ROWS,
    options: AnySourceOptions | None = None,
) -> None:
    """Learn a policy, or the values of a given one, from experience.

    Args:
        source: A model's or log's table, a .tabrl file, a built-in name, gym:ID or
            my_model.py:name.
        method: Such as q-learning:alpha=0.5,epsilon=linear(1,0.05), or my_rules.py:name. See
            `tabrl list`.
        live: Step a Gymnasium environment itself, even if it has a transition table.
        rollouts: Score the learned policy by following it for this many episodes.
        updates: In place of learning, list this many of the run's first updates, to check by hand.
            --out then saves that table.
        out: Save the policy and its values as a table (.csv, .tsv, .xlsx, .parquet), or everything
            (.tabrl). Ctrl-C saves the run for --resume, with .tabrl added to the name of a table.
        plot_policy: Draw the learned policy, over its values, in a .png, .svg or .pdf file.
    """
    keywords = (flags or LearnFlags()).given()
    learner = load_method(method) if method else None
    check_out(out, *files_read(source, options), keywords.get("policy"), keywords.get("behavior"))
    check_plot(plot)
    check_plot(plot_policy)
    if rollouts is not None:
        check_count("--rollouts", rollouts, 2)
    loaded = load_source(source, keywords.get("discount"), options, live=live)
    if rollouts is not None and isinstance(loaded, Bandits):
        raise InputError("--rollouts would meet another bandit than the run did. Leave it out.")
    for name in ("policy", "behavior"):
        spec = keywords.pop(name, None)
        if spec:
            keywords[name] = load_policy(spec, loaded, options)

    if updates is not None:
        unused = {"rollouts": rollouts, "plot": plot, "plot_policy": plot_policy}
        _list_updates(loaded, learner, updates, keywords | unused, out=out, json=json)
        return
    try:
        result = tabrl.learn(loaded, learner, resumable=is_archive(out), **keywords)
    except KeyboardInterrupt as interrupt:
        _save_unfinished(vars(interrupt).get("result"), out)
        raise
    if out is not None:  # before the roll-outs, which may be interrupted or fail
        say(f"Wrote {result.save(out)}.")
    if plot_policy is not None:
        draw(_PolicyPicture(result), plot_policy)

    rollout_fields = {}
    rollout_summary = Summary("")
    if rollouts is not None:
        score = tabrl.rollout(
            loaded,
            result.policy,
            episodes=rollouts,
            discount=result.discount,
            seed=result.seed + 1,  # not the draws that it learned from
            max_episode_steps=keywords.get("max_episode_steps"),
        )
        figures = attributes(score, "value", "interval", "cut_episodes", "unseen_states")
        rollout_fields = {"rollouts": figures}
        rollout_summary = score.describe()
    report(
        result,
        lambda: _fields(result) | rollout_fields,
        json=json,
        plot=plot,
        rows=rows,
        facts=rollout_summary.facts,
        notes=rollout_summary.notes,
    )


def _list_updates(
    source: UserInput,
    method: UserInput,
    count: float,
    keywords: dict[str, UserInput],
    *,
    out: Path | None,
    json: bool,
) -> None:
    if method is None:
        raise InputError("--updates needs a method, such as q-learning:alpha=0.5.")
    given = {name: value for name, value in keywords.items() if value is not None}
    for name in given.keys() - inspect.signature(tabrl.first_updates).parameters.keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply with --updates. Leave it out.")
    result = tabrl.first_updates(source, method, check_count("--updates", count), **given)
    fields = attributes(result, "method", "seed", "discount", "in_costs", "rows", "steps", "notes")
    report(result, lambda: fields, json=json, out=out, rows=max(len(result.rows), ROWS))


class _PolicyPicture(NamedTuple):
    result: Learned

    def plot(self, ax: "Axes") -> object:
        """Draw the first run's policy and, if its states are listed, its values."""
        from tabrl.display.plots import plot_values

        result = self.result
        if isinstance(result, LearnedFunction):
            return result.policy.plot(ax)
        return plot_values(result.pairs, result.state_values[0], result.policy_over_pairs(), ax)


def _save_unfinished(result: Learned | None, out: Path | None) -> None:
    """Save an interrupted run. A table cannot hold one, so it then goes beside the table."""
    if result is None:
        return
    if out is None:
        say("Nothing was saved. With --out, an interrupted run can be resumed.")
        return
    path = result.save(out if is_archive(out) else f"{out}{ARCHIVE_SUFFIX}")
    option = shlex.join(["--resume", str(path)])
    say(f"Wrote {path}. To go on, run the same command with {option}")


def _fields(result: Learned) -> dict[str, object]:
    """With ``--runs``, each figure is a list over runs, and ``policy`` is the first run's."""
    fields = attributes(result, "method", "seed", "runs", "discount", "in_costs")
    fields |= attributes(result, "steps", "episodes", "cut_episodes", "gain", "notes")
    if result.model is not None:
        fields |= attributes(result, "start_value", "optimum", "why_no_optimum")
        fields |= attributes(result, "loss", "never_ends")
    if result.barely_tried is not None:
        fields |= attributes(result, "barely_tried", "reachable_pairs")
    if isinstance(result, LearnedBandit):
        fields |= attributes(result, "true_values", "best_pulls", "regret")
    fields |= attributes(result, "episodes_per_point", "returns")
    if result.extras:
        fields["extras"] = result.extras
    if result.weights is not None:
        fields["weights"] = result.weights
    if isinstance(result, LearnedFunction):  # which has no table to show
        return fields
    fields["policy"] = result.policy
    if result.horizon is not None:
        policies = list(result.policy)
        fields |= {"horizon": result.horizon, "policy": policies[0], "policies": policies}
    fields["values"] = by_state(result.states, result.values.T)
    return fields
