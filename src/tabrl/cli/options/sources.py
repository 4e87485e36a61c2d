"""What an argument names: a file, a built-in problem, ``gym:ID`` or ``my_model.py:name``."""

import inspect
import re
import sys
from collections.abc import Collection
from dataclasses import fields
from typing import TYPE_CHECKING, cast

import tabrl
from tabrl._core.aliases import UserInput
from tabrl._core.paths import as_path, is_archive
from tabrl.cli.messages import as_flags
from tabrl.cli.options.files import (
    POLICY_OPTIONS,
    FileOptions,
    Keywords,
    LogFileOptions,
    SourceOptions,
    matrices_of,
    with_sheet,
)
from tabrl.cli.options.scripts import SCRIPT, accepts, call_factory, load_name
from tabrl.cli.options.specs import learning_method, parse_settings, parse_spec, with_settings
from tabrl.cli.output import say
from tabrl.errors import InputError, suggestion
from tabrl.model.build.old_gym import is_old_gym

if TYPE_CHECKING:
    from tabrl.io.tables.columns import ReadOptions
    from tabrl.learning.methods.base import Learner
    from tabrl.model.mdp import MDP
    from tabrl.model.policy import Policy

_OWN_METHOD = re.compile(r"(?P<script>.+?\.py(?::(?P<name>\w*))?)(?P<settings>:.*|\(.*\)|)")


def load_model(
    spec: str,
    discount: float | None = None,
    options: SourceOptions | None = None,
    *,
    fallback: float | None = None,
    measures: Keywords | None = None,
) -> "MDP":
    """Return the model that an argument names.

    Its discount is ``discount`` if that is given, or else its own, or else ``fallback``. A table
    is read with ``measures``.
    """
    source = _load(spec, discount, options, needs_model=True, fallback=fallback, measures=measures)
    if not isinstance(source, tabrl.MDP):
        raise InputError(f"{spec} gives a {type(source).__name__}, but this command needs a model.")
    return source


def load_source(
    spec: str,
    discount: float | None = None,
    options: SourceOptions | None = None,
    *,
    live: bool = False,
) -> UserInput:
    """Return the model, log, simulator or environment that an argument names.

    An environment becomes a model if its table describes it, unless ``live`` is set. Only a model
    takes on ``discount``, so pass that on to whatever uses the source.
    """
    return _load(spec, discount, options, needs_model=False, live=live)


def log_arguments(spec: str, options: FileOptions | None) -> tuple[str, Keywords]:
    """Return the file of a log, and the options of ``Log.from_table``."""
    file, options = with_sheet(spec, options or FileOptions())
    return file, options.reading() | options.amounts() | options.declared()


def load_policy(
    spec: str,
    source: UserInput = None,
    options: FileOptions | None = None,
    *,
    per_step: bool = False,
) -> UserInput:
    """Return the policy that a file, ``my_file.py:name``, "uniform" or "optimal" stands for.

    "optimal" needs a model as the ``source``. With ``per_step``, a table may hold a policy for each
    step, and then gives a list.
    """
    model = source if isinstance(source, tabrl.MDP) else None
    if spec == "uniform":
        return spec
    if spec == "optimal" and model is not None:
        return tabrl.solve(model).policy
    if SCRIPT.fullmatch(spec):
        policy = load_name(spec)
        if inspect.isroutine(policy) and not accepts(policy, "state"):
            raise InputError(
                f"{spec} must be a policy, or a function that takes a state and returns an action."
            )
        return policy
    if is_archive(spec):
        return tabrl.load(spec)

    policies = _read_policy_table(spec, model, options or FileOptions(), per_step)
    for note in policies[0].notes:
        say(note)
    return policies if len(policies) > 1 else policies[0]


def load_method(spec: str) -> "Learner":
    """Return a built-in learning method, or that of ``my_methods.py:name[:setting=value,…]``."""
    from tabrl.learning.methods.base import Learner

    match = _OWN_METHOD.fullmatch(spec)
    if match is None:
        return learning_method(spec)
    method = load_name(match["script"])
    if isinstance(method, type) and issubclass(method, Learner):
        return parse_spec(match["name"] + match["settings"], {match["name"]: method}, "method")
    if inspect.isfunction(getattr(method, "py_func", method)):  # plain, or compiled by Numba
        method = tabrl.Rule(method)
    if not isinstance(method, Learner):
        raise InputError(
            f"{spec} must be a learning method, its class, or a function update(q, step)."
        )
    return with_settings(method, match["settings"])


def _read_policy_table(
    spec: str, model: "MDP | None", options: FileOptions, per_step: bool
) -> "list[Policy]":
    from tabrl.model.policies.as_policy import as_policy
    from tabrl.model.policies.from_table import read_policies, read_policy

    pairs = None if model is None else model.pairs
    file, reading = options.beside(spec, "state", "action")
    try:
        if per_step:
            policies = read_policies(file, pairs, **reading)
        else:
            policies = [read_policy(file, pairs, **reading)]
    except InputError as error:
        message = re.sub("--(?=columns|encoding)", "--policy-", as_flags(str(error)))
        raise InputError(message) from None

    try:
        return [as_policy(policy, pairs) for policy in policies]
    except InputError as error:
        message = f"{spec}: {error}"
        if "encoding" in reading:
            message += f" It was read as {reading['encoding']}; --policy-encoding sets another."
        raise InputError(message) from None


def _load(
    spec: str,
    discount: float | None,
    options: SourceOptions | None,
    *,
    needs_model: bool,
    live: bool = False,
    fallback: float | None = None,
    measures: Keywords | None = None,
) -> UserInput:
    options = options or SourceOptions()
    table_discount = fallback if discount is None else discount
    matrices = matrices_of(spec)
    if matrices:
        return _read_model_table(matrices, _required(table_discount, spec), options, measures)
    spec, options = with_sheet(spec, options)
    if not _names_table(spec):
        source, used = _load_object(spec, options)
    elif not needs_model and _is_log(spec, options):
        file, reading = log_arguments(spec, options)
        source = tabrl.Log.from_table(file, **reading)
        used = {option.name for option in fields(LogFileOptions)}
    else:
        return _read_model_table(spec, _required(table_discount, spec), options, measures)

    if _takes_gym_table(source, spec, needs_model=needs_model, live=live):
        source = tabrl.MDP.from_gymnasium(
            source,
            discount=_required(table_discount, spec),
            start=options.start_shares(),
            terminal=options.terminal,
        )
        used.add("terminal")
    if isinstance(source, tabrl.MDP):
        if discount is not None:
            source = source.with_discount(discount)
        if options.start is not None:
            source = source.with_start(options.start_shares())
        used.add("start")
    _refuse_unused(options, used, spec)
    return source


def _problem_name(spec: str) -> str | None:
    name = spec.partition(":")[0]
    return name if name.replace("_", "-") in tabrl.problems.CATALOGUE else None


def _names_environment(spec: str) -> bool:
    return spec.partition(":")[0] == "gym"


def _names_table(spec: str) -> bool:
    """Whether an argument names a table. One that looks like a misspelt problem is refused."""
    if (
        _names_environment(spec)
        or SCRIPT.fullmatch(spec)
        or is_archive(spec)
        or _problem_name(spec)
    ):
        return False
    if re.fullmatch(r"[\w-]+(:.*=.*)?", spec) and not as_path(spec).exists():
        name = spec.partition(":")[0]
        hint = suggestion(name, tabrl.problems.CATALOGUE)
        hint = hint or " `tabrl list` shows the built-in problems."
        raise InputError(f"There is no file or built-in problem {name!r}.{hint}")
    return True


def _load_object(spec: str, options: FileOptions) -> tuple[UserInput, set[str]]:
    """Return a source that is not a table, and the names of the options that were used on it."""
    if _names_environment(spec):
        return _make_environment(spec.removeprefix("gym:")), set()
    if SCRIPT.fullmatch(spec):
        source = load_name(spec)
        if inspect.isroutine(source) or inspect.isclass(source):
            source = call_factory(source, spec)
        return source, set()
    if is_archive(spec):
        return _load_saved(spec, options)
    name = spec.partition(":")[0]
    make_problem = getattr(tabrl.problems, name.replace("-", "_"))
    return parse_spec(spec, {name: make_problem}, "problem"), set()


def _load_saved(spec: str, options: FileOptions) -> tuple[UserInput, set[str]]:
    from tabrl.model.log import as_log

    saved = tabrl.load(spec)
    if isinstance(saved, tabrl.Log):
        return as_log(saved, **options.declared()), set(options.declared())
    return getattr(saved, "mdp", saved), set()  # a solution stands for its model


def _read_model_table(
    source: str | dict[str, str], discount: float, options: SourceOptions, measures: Keywords | None
) -> "MDP":
    return tabrl.MDP.from_table(
        source,
        discount=discount,
        start=options.start_shares(),
        terminal=options.terminal,
        terminal_reward=options.terminal_reward,
        normalize=options.normalize,
        measures=measures,
        **options.reading(),
        **options.amounts(),
    )


def _takes_gym_table(source: UserInput, spec: str, *, needs_model: bool, live: bool) -> bool:
    """Whether to make a model of an environment's table ``P``, rather than use what was given."""
    if isinstance(source, dict | list) and not live:
        return True  # the table by itself
    gymnasium = sys.modules.get("gymnasium")  # if it was never imported, this is no environment
    is_environment = gymnasium is not None and isinstance(source, gymnasium.Env)
    if is_environment or is_old_gym(source):
        from tabrl.model.build.from_gymnasium import table_fault

        return needs_model or not (live or table_fault(source))
    if live:
        raise InputError(f"--live needs a Gymnasium environment, and {spec} is none.")
    return False


def _refuse_unused(options: FileOptions, used: Collection[str], spec: str) -> None:
    for name, value in vars(options).items():
        if value and name not in used and name not in POLICY_OPTIONS:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {spec}. Leave it out.")


def _required(discount: float | None, spec: str) -> float:
    if discount is None:
        raise InputError(
            f"{spec} does not set a discount. "
            "Add --discount, such as 0.95, or 1 for the plain total."
        )
    return discount


def _make_environment(spec: str) -> UserInput:
    """Make the environment of ``[PACKAGE:]ID[:setting=value,…]``."""
    from tabrl.model.build.from_gymnasium import make_environment

    name, *rest = re.split(r"[:,](?=[\w-]+=)", spec, maxsplit=1)
    unnamed, settings = parse_settings("".join(rest))
    if unnamed:
        raise InputError(f"The settings of gym:{name} need names, as in gym:Taxi-v4:is_rainy=true.")
    return make_environment(name, **settings)


def _is_log(file: str, options: FileOptions) -> bool:
    """Whether a table lacks the probabilities of a model, or has the episodes of a log."""
    from tabrl.io.tables.columns import (
        ACTION,
        NEXT_STATE,
        PROBABILITY,
        STATE,
        Column,
        MissingColumnsError,
    )
    from tabrl.io.tables.reader import columns_in
    from tabrl.model.build.layouts import is_wide

    wanted = (STATE, ACTION, NEXT_STATE, PROBABILITY, Column("episode"))
    reading = options.reading()
    renamed = reading.pop("columns", {})
    if "behavior_prob" in renamed or options.declared():
        return True
    headers = renamed
    if isinstance(renamed, dict):
        headers = {column.name: renamed[column.name] for column in wanted if column.name in renamed}
    try:
        present = columns_in(file, wanted, columns=headers, **reading)
    except MissingColumnsError:  # a log always has states and actions, and a matrix need not
        return False
    if "episode" in present or "probability" in present:
        return "episode" in present
    return "next_state" in present or not is_wide(file, cast("ReadOptions", reading))
