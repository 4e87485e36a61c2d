"""``tabrl compare``."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import tabrl
from tabrl._core.aliases import UserInput
from tabrl.cli.options.experiment import Experiment, from_arguments
from tabrl.cli.options.files import AnySourceOptions, Keywords, Repeated, files_read
from tabrl.cli.options.keywords import Flags, flags_of
from tabrl.cli.options.sources import load_model, load_policy, load_source
from tabrl.cli.options.specs import parse_value
from tabrl.cli.output import ROWS, Count, Json, Plot, Rows, check_out, check_plot, report, say
from tabrl.errors import InputError
from tabrl.experiments.measures import MEASURES
from tabrl.experiments.store import REPORT, RESULTS
from tabrl.experiments.study import Study

BUDGETS = ("episodes", "steps", "passes")
CONNECT_SECONDS = 10


@flags_of(tabrl.compare, without=("grid", "keep_curves", "executor"))
class StudyFlags(Flags):
    """The keywords of ``tabrl.compare``. These are the ones that differ as flags."""

    measures: Annotated[
        str | None,
        Parameter(
            help=f"Some of {', '.join(MEASURES)}, with commas between. "
            "The default is all that suit the source."
        ),
    ]
    checkpoints: Annotated[Count, Parameter(help="At how many points of the budget to measure.")]
    model: Annotated[
        str | None,
        Parameter(help="A model with which to score a log, a simulator or a live environment."),
    ]
    out: Path | None


@Parameter(name="*", group="Grid")
@dataclass(frozen=True, kw_only=True)
class GridFlags:
    """The values to try, for all methods that have the setting."""

    alpha: str | None = None
    """Step sizes to try, such as 0.1,0.5, for each method not written with its own, as in
    sarsa:alpha=1."""
    epsilon: str | None = None
    """Exploration rates to try, such as 0.1,linear(1,0.05)."""
    temperature: str | None = None
    """Softmax temperatures to try."""
    n: str | None = None
    """Numbers of steps to try, for n-step methods."""
    lam: str | None = None
    """Values of lambda to try."""
    initial: str | None = None
    """Starting values to try."""
    grid: Repeated = ()
    """Values of any other setting, as in trace=replacing,accumulating. Repeat it for others."""

    def values(self) -> dict[str, UserInput]:
        """Return the values of each setting that was given."""
        texts = {name: text for name, text in vars(self).items() if isinstance(text, str)}
        for item in self.grid:
            name, equals, text = item.partition("=")
            name = name.strip().replace("-", "_")
            if not equals or name in texts:
                raise InputError(
                    "--grid takes SETTING=VALUE,VALUE once for each setting, as in n=1,2,4, "
                    f"not {item!r}."
                )
            texts[name] = text
        return {
            name: parse_value(text if text.startswith("[") else f"[{text}]")
            for name, text in texts.items()
        }


def compare(
    source: str,
    /,
    *methods: str,
    axes: GridFlags | None = None,
    flags: StudyFlags | None = None,
    live: bool = False,
    cluster: str | None = None,
    plot: Plot = None,
    json: Json = False,
    rows: Rows = ROWS,
    options: AnySourceOptions | None = None,
) -> None:
    """Compare learning methods over many runs and grids of settings.

    Example: tabrl compare cliff-walking sarsa q-learning --alpha 0.1,0.5 --episodes 500 --out study

    Args:
        source: A model or log file, a built-in problem, gym:ID or my_model.py:name. Or an
            experiment's .toml file, whose keys the options then replace.
        methods: Such as sarsa, q-learning:alpha=0.5 or, with a name and a grid,
            "Mine=n-step-sarsa:n=[2,4,8]".
        live: Step a Gymnasium environment itself, even if it has a table.
        cluster: The address of a Dask scheduler to do the work, such as tcp://127.0.0.1:8786.
    """
    experiment = from_arguments(source, methods)
    grid = experiment.grid | (axes or GridFlags()).values()
    keywords = _merged_keywords(experiment, flags or StudyFlags())
    options = experiment.reading.overridden_by(options)
    check_plot(plot)
    out = keywords.get("out")
    if out is not None:
        inputs = [keywords.get(name) for name in ("policy", "behavior", "model")]
        for name in RESULTS:
            check_out(out / name, *files_read(experiment.source, options), *inputs, suffixes=())

    live = live or experiment.live
    loaded = load_source(experiment.source, keywords.get("discount"), options, live=live)
    keywords |= _load_model_and_policies(keywords, loaded, options)
    with _executor(cluster) as executor:
        study = tabrl.compare(loaded, experiment.methods, grid=grid, executor=executor, **keywords)

    if out is not None:
        say(f"Wrote the study to {out}. Open {out / REPORT}.")
    if plot is not None:
        from tabrl.experiments.reporting.report import write_figure

        write_figure(study, plot)
        say(f"Wrote {plot}.")
    report(study, lambda: _fields(study), json=json, rows=rows)


def _merged_keywords(experiment: Experiment, flags: StudyFlags) -> Keywords:
    """Return the keywords of ``tabrl.compare``. A flag replaces the file's key."""
    given = flags.given()
    if flags.measures is not None:
        given["measures"] = flags.measures.replace("-", "_").replace(",", " ").split()

    keywords = {"title": f"Comparison on {Path(experiment.source).name}"} | experiment.keywords
    if given.keys() & BUDGETS:  # it replaces the file's budget, whatever its unit
        for name in BUDGETS:
            keywords.pop(name, None)
    return keywords | given


def _load_model_and_policies(
    keywords: Keywords, source: UserInput, options: AnySourceOptions
) -> Keywords:
    """Return what the keywords that name a model or a policy stand for."""
    loaded: Keywords = {}
    if "model" in keywords:
        own_discount = getattr(source, "discount", None)  # a log or an environment has none
        loaded["model"] = load_model(keywords["model"], keywords.get("discount", own_discount))
    for name in ("policy", "behavior"):
        if name in keywords:
            loaded[name] = load_policy(keywords[name], loaded.get("model", source), options)
    return loaded


def _fields(study: Study) -> dict[str, object]:
    return {
        "title": study.title,
        **study.record,
        "true_value": study.true_value,
        "summary": study.summary().to_dicts(),
        "best": study.best().to_dicts(),
        "differences": study.differences().to_dicts(),
        "notes": study.notes,
    }


@contextlib.contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    """Connect to the Dask scheduler at an address, if there is one."""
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
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.")
        yield client.get_executor(pure=False)
