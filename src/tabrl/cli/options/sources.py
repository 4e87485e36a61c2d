"""What a command's arguments name: a file, a built-in problem, ``gym:ID`` or ``my_model.py:name``."""

import inspect
import re
import sys
from typing import TYPE_CHECKING, Any

import tabrl
from tabrl._core.paths import as_path, is_archive
from tabrl.cli.messages import as_flags
from tabrl.cli.options.files import FileOptions, LogFileOptions, SourceOptions, with_sheet
from tabrl.cli.options.scripts import accepts, called, load_name
from tabrl.cli.options.specs import learning_method, parse_settings, parse_spec
from tabrl.errors import InputError, suggestion
from tabrl.model.build.old_gym import is_old_gym

if TYPE_CHECKING:
    from tabrl.model.mdp import MDP


def load_model(
    spec: str,
    discount: float | None = None,
    options: SourceOptions | None = None,
    *,
    fallback: float | None = None,
) -> "MDP":
    """Return the model that an argument names, at ``discount`` if given. ``fallback`` is for one that sets none."""
    source = _load(
        spec, discount, options or SourceOptions(), exact=True, live=False, fallback=fallback
    )
    if not isinstance(source, tabrl.MDP):
        raise InputError(f"{spec} gives a {type(source).__name__}, but this command needs a model.")
    model: MDP = source
    return model


def load_source(
    spec: str,
    discount: float | None = None,
    options: SourceOptions | None = None,
    *,
    live: bool = False,
) -> Any:
    """Return the model, log, simulator or environment that an argument names.

    An environment becomes a model if its table describes it, unless ``live`` is set. Only a model takes on
    ``discount``, so pass that on to whatever uses the source.
    """
    return _load(spec, discount, options or SourceOptions(), exact=False, live=live)


def log_arguments(spec: str, options: FileOptions | None) -> tuple[str, dict[str, Any]]:
    """Return the file of a log, and the options of ``Log.from_table``."""
    spec, options = with_sheet(spec, options or FileOptions())
    return spec, options.reading() | _declared(options)


def _declared(options: FileOptions) -> dict[str, Any]:
    return options.declared() if isinstance(options, LogFileOptions) else {}


def load_policy(
    spec: str, source: Any = None, options: FileOptions | None = None, *, per_step: bool = False
) -> Any:
    """Return the policy argument that a file, ``my_file.py:name``, "uniform" or, for a model, "optimal" stands for."""
    if spec == "uniform":
        return spec
    if spec == "optimal" and isinstance(source, tabrl.MDP):
        return tabrl.solve(source).policy
    if (policy := load_name(spec)) is not None:
        if inspect.isroutine(policy) and not accepts(policy, "state"):
            raise InputError(
                f"{spec} must be a policy, or a function that takes a state and returns an action."
            )
        return policy
    if is_archive(spec):
        return tabrl.load(spec)
    from tabrl.model.policies.as_policy import as_policy
    from tabrl.model.policies.from_table import read_policies, read_policy

    pairs = source.pairs if isinstance(source, tabrl.MDP) else None
    file, reading = (options or FileOptions()).beside(spec, "state", "action")
    try:
        policies = (
            read_policies(file, pairs, **reading)
            if per_step
            else [read_policy(file, pairs, **reading)]
        )
    except InputError as error:
        raise InputError(
            re.sub("--(?=columns|encoding)", "--policy-", as_flags(str(error)))
        ) from None
    try:
        policies = [as_policy(policy, pairs) for policy in policies]
    except InputError as error:
        other = (
            f" It was read as {reading['encoding']}; --policy-encoding sets another."
            if "encoding" in reading
            else ""
        )
        raise InputError(f"{spec}: {error}{other}") from None
    for note in policies[0].notes:
        print(note, file=sys.stderr)
    return policies if len(policies) > 1 else policies[0]


def load_method(spec: str) -> Any:
    """Return a built-in learning method, or the method or update function that ``my_rules.py:name`` names."""
    from tabrl.learning.methods.base import Learner

    if (method := load_name(spec)) is None:
        return learning_method(spec)
    if inspect.isfunction(getattr(method, "py_func", method)):
        return tabrl.Rule(method)
    if not isinstance(method, Learner):
        raise InputError(
            f"{spec} must be a learning method, such as a tabrl.Rule, or a function update(q, step)."
        )
    return method


def _load(
    spec: str,
    discount: float | None,
    options: SourceOptions,
    *,
    exact: bool,
    live: bool,
    fallback: float | None = None,
) -> Any:
    spec, options = with_sheet(spec, options)
    name, used = spec.partition(":")[0], {"start"}
    given = fallback if discount is None else discount
    if name == "gym":
        source = _environment(spec.removeprefix("gym:"))
    elif (source := load_name(spec)) is not None:
        if inspect.isroutine(source) or inspect.isclass(source):
            source = called(source, spec)
    elif is_archive(spec):
        source = tabrl.load(spec)
        source = source if isinstance(source, tabrl.MDP) else getattr(source, "mdp", source)
        if isinstance(source, tabrl.Log):
            from tabrl.model.log import as_log

            source = as_log(source, **_declared(options))
            used |= _declared(options).keys()
    elif name.replace("_", "-") in tabrl.problems.CATALOGUE:
        source = parse_spec(
            spec, {name: getattr(tabrl.problems, name.replace("-", "_"))}, "problem"
        )
    elif re.fullmatch(r"[\w-]+(:.*=.*)?", spec) and not as_path(spec).exists():
        hint = (
            suggestion(name, tabrl.problems.CATALOGUE)
            or " `tabrl list` shows the built-in problems."
        )
        raise InputError(f"There is no file or built-in problem {name!r}.{hint}")
    elif not exact and _is_log(spec, options):
        source = tabrl.Log.from_table(spec, **options.reading(), **_declared(options))
        used = {*FileOptions.__annotations__, *LogFileOptions.__annotations__}
    else:
        return tabrl.MDP.from_table(
            spec,
            discount=_needed(given, spec),
            start=options.start,
            terminal=options.terminal,
            terminal_reward=options.terminal_reward,
            normalize=options.normalize,
            **options.reading(),
        )

    is_environment = "gymnasium" in sys.modules and isinstance(source, sys.modules["gymnasium"].Env)
    is_table = isinstance(source, dict | list) and not live  # an environment's P, by itself
    if is_environment or is_table or is_old_gym(source):
        from tabrl.model.build.from_gymnasium import table_fault

        if exact or is_table or not (live or table_fault(source)):
            ends = {"start": options.start, "terminal": options.terminal}
            source, used = (
                tabrl.MDP.from_gymnasium(source, discount=_needed(given, spec), **ends),
                set(ends),
            )
    elif live:
        raise InputError(f"--live needs a Gymnasium environment, and {spec} is none.")
    if isinstance(source, tabrl.MDP):
        source = source if discount is None else source.with_discount(discount)
        source = source if options.start is None else source.with_start(options.start)
    else:
        used.discard("start")
    if idle := [
        option
        for option, value in vars(options).items()
        if value and option not in used and "policy" not in option
    ]:
        raise InputError(f"--{idle[0].replace('_', '-')} does not apply to {spec}. Leave it out.")
    return source


def _needed(discount: float | None, spec: str) -> float:
    if discount is None:
        raise InputError(
            f"{spec} does not set a discount. Add --discount, such as 0.95, or 1 for the plain total."
        )
    return discount


def _environment(spec: str) -> Any:
    from tabrl.model.build.from_gymnasium import make_environment

    name, *rest = re.split(r"[:,](?=[\w-]+=)", spec, maxsplit=1)
    values, settings = parse_settings("".join(rest))
    if values:
        raise InputError(f"The settings of gym:{name} need names, as in gym:Taxi-v4:is_rainy=true.")
    return make_environment(name, **settings)


def _is_log(spec: str, options: FileOptions) -> bool:
    """Whether a table lacks the probabilities of a model, or has the episodes of a log."""
    from tabrl.io.tables.columns import ACTION, PROBABILITY, STATE, Column
    from tabrl.io.tables.reader import columns_in

    wanted, reading = (STATE, ACTION, PROBABILITY, Column("episode")), options.reading()
    renamed = reading.pop("columns", {})
    table = columns_in(
        spec,
        wanted,
        columns={c.name: renamed[c.name] for c in wanted if c.name in renamed},
        **reading,
    )
    is_declared = "behavior_prob" in renamed or bool(_declared(options))
    return "probability" not in table or "episode" in table or is_declared
