"""``tabrl compare``."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import tabrl
from tabrl.cli.options.files import AnySourceOptions
from tabrl.cli.options.sources import load_model, load_policy, load_source
from tabrl.cli.options.specs import parse_value
from tabrl.cli.output import (
    ROWS,
    WHOLE,
    Count,
    Discount,
    Json,
    Plot,
    Rows,
    Threads,
    check_out,
    check_plot,
    report,
)
from tabrl.errors import InputError


def compare(
    source: str,
    /,
    *methods: str,
    alpha: str | None = None,
    epsilon: str | None = None,
    temperature: str | None = None,
    n: str | None = None,
    lam: str | None = None,
    initial: str | None = None,
    grid: tuple[str, ...] = (),
    episodes: Count = None,
    steps: Count = None,
    passes: Count = None,
    runs: Count = None,
    seed: Annotated[int | None, WHOLE] = None,
    measures: str | None = None,
    select: str | None = None,
    checkpoints: Count = None,
    policy: str | None = None,
    behavior: str | None = None,
    model: str | None = None,
    discount: Discount = None,
    max_episode_steps: Count = None,
    live: bool = False,
    title: str | None = None,
    out: Path | None = None,
    overwrite: bool = False,
    plot: Plot = None,
    threads: Threads = None,
    cluster: str | None = None,
    json: Json = False,
    rows: Rows = ROWS,
    options: AnySourceOptions | None = None,
) -> None:
    """Compare learning methods over many runs and grids of settings.

    Example: tabrl compare cliff-walking sarsa q-learning --alpha 0.1,0.5 --episodes 500 --out study

    Args:
        source: A model or log file, a built-in problem, gym:ID or my_model.py:name. Or an experiment's .toml file,
            whose keys the options then replace.
        methods: Such as sarsa, q-learning:alpha=0.5 or, with a name and a grid, "Mine=n-step-sarsa:n=[2,4,8]".
        alpha: Step sizes to try, such as 0.1,0.5, for each method not written with its own, as in sarsa:alpha=1.
        epsilon: Exploration rates to try, such as 0.1,linear(1,0.05).
        temperature: Softmax temperatures to try.
        n: Numbers of steps to try, for n-step methods.
        lam: Values of lambda to try.
        initial: Starting values to try.
        grid: Values of any other setting, as in trace=replacing,accumulating. Repeat it for others.
        episodes: The budget of each run in episodes.
        steps: The budget of each run in steps. With neither, it is 300,000 steps.
        passes: How often to replay a log.
        runs: Runs of each method at each setting. The default is 100.
        seed: Decides every random draw. The default is 0.
        measures: Some of return, reward, length, value, regret, online_regret, never_ends, value_error,
            overestimation and estimate, with commas between. The default is all that suit the source.
        select: The measure that picks the best setting. The default is the exact value, given a model.
        checkpoints: At how many points of the budget to measure. The default is 25.
        policy: A policy whose values to learn: a file, my_file.py:name, uniform or optimal.
        behavior: A policy that acts in place of each method's own.
        model: A model with which to score a log, a simulator or a live environment.
        max_episode_steps: Where an episode is cut.
        live: Step a Gymnasium environment itself, even if it has a table.
        title: Heads the summary and the report.
        out: A folder for the tables, the figure and the report. The same command resumes a study there.
        overwrite: Replace another study in that folder.
        cluster: The address of a Dask scheduler to do the work, such as tcp://127.0.0.1:8786.
    """
    from tabrl.cli.options.experiment import Experiment, from_flags, read_experiment

    if source.lower().endswith(".toml"):
        if methods:
            raise InputError(f"{source} names its own methods, so leave out {methods[0]!r}.")
        experiment = read_experiment(source)
    else:
        experiment = Experiment(source, from_flags(methods))
    axes = {
        "alpha": alpha,
        "epsilon": epsilon,
        "temperature": temperature,
        "n": n,
        "lam": lam,
        "initial": initial,
    }
    shared = experiment.grid | _grid(axes, grid)
    flags = {"episodes": episodes, "steps": steps, "passes": passes}
    settings = {
        key: value
        for key, value in experiment.settings.items()
        if not (key in flags and any(flags.values()))
    }
    flags |= {
        "runs": runs,
        "checkpoints": checkpoints,
        "max_episode_steps": max_episode_steps,
        "discount": discount,
    }
    others = {
        "seed": seed,
        "select": select,
        "policy": policy,
        "behavior": behavior,
        "model": model,
        "title": title,
    }
    others |= {"measures": measures and measures.replace("-", "_").replace(",", " ").split()}  # type: ignore[dict-item]
    settings |= {
        key: value for key, value in (flags | others | {"out": out}).items() if value is not None
    }
    settings.setdefault("title", f"Comparison on {Path(experiment.source).name}")
    check_plot(plot)
    _check_inputs_are_safe(settings, experiment.source)

    options = options or AnySourceOptions(**experiment.reading)
    loaded = load_source(
        experiment.source, settings.get("discount"), options, live=live or experiment.live
    )
    if "model" in settings:
        settings["model"] = load_model(
            settings["model"], settings.get("discount", getattr(loaded, "discount", None))
        )
    for key in settings.keys() & {"policy", "behavior"}:
        settings[key] = load_policy(settings[key], settings.get("model", loaded), options)
    with _executor(cluster) as executor:
        run = {"threads": threads, "executor": executor, "overwrite": overwrite}
        study = tabrl.compare(loaded, experiment.methods, grid=shared, **run, **settings)
    if "out" in settings:
        print(
            f"Wrote the study to {settings['out']}. Open {Path(settings['out'], 'report.html')}.",
            file=sys.stderr,
        )
    if plot is not None:
        from tabrl.experiments.reporting.report import write_figure

        write_figure(study, plot)
        print(f"Wrote {plot}.", file=sys.stderr)
    report(study, lambda: _fields(study), json=json, rows=rows)


def _grid(named: dict[str, str | None], others: tuple[str, ...]) -> dict[str, Any]:
    texts = {name: text for name, text in named.items() if text is not None}
    for item in others:
        name, equals, text = item.partition("=")
        if not equals or (name := name.strip().replace("-", "_")) in texts:
            raise InputError(
                f"--grid takes SETTING=VALUE,VALUE once for each setting, as in n=1,2,4, not {item!r}."
            )
        texts[name] = text
    return {
        name: parse_value(text if text.startswith("[") else f"[{text}]")
        for name, text in texts.items()
    }


def _check_inputs_are_safe(settings: dict[str, Any], source: str) -> None:
    from tabrl.experiments.store import RESULTS

    for name in RESULTS if "out" in settings else ():
        check_out(
            Path(settings["out"], name),
            source,
            *map(settings.get, ("policy", "behavior", "model")),
            suffixes=(),
        )


def _fields(study: Any) -> dict[str, Any]:
    tables = {
        name: getattr(study, name)().to_dicts() for name in ("summary", "best", "differences")
    }
    return {
        "title": study.title,
        **study.record,
        "true_value": study.true_value,
        **tables,
        "notes": study.notes,
    }


@contextlib.contextmanager
def _executor(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client, comm
    except ImportError:
        raise InputError(
            "--cluster needs Dask. Install it with: pip install 'tabrl[dask]'"
        ) from None
    try:
        # A client with a malformed address cannot even be closed.
        comm.get_address_host_port(address)
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)
        yield client.get_executor(pure=False)
