"""What a command's arguments name: a file, a built-in problem, ``gym:ID`` or ``my_model.py:name``."""

import contextlib
import importlib.util
import inspect
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Parameter

import tabrl
from tabrl.cli.specs import learning_method, parse_settings, parse_spec
from tabrl.errors import InputError, suggestion
from tabrl.paths import as_path, is_archive

if TYPE_CHECKING:
    from tabrl.model.mdp import MDP

user_files: set[Path] = set()  # the Python files that were run, so that errors inside them can be told from tabrl's
Repeated = Annotated[tuple[str, ...], Parameter(show_default=False, metavar="STR")]
Options = TypeVar("Options", bound="FileOptions")
_SCRIPT = re.compile(r"(.+\.py)(?::(\w*))?")
_SHEET = re.compile(r"(.+\.xls[xm]):([^:/\\]+)", re.IGNORECASE)


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    columns: Repeated = ()
    """Say which header holds a column, as in state=Condition or state=Age+Size. Repeat it for others."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8, such as cp1252."""
    sheet: str | None = None
    """The sheet of a workbook. For any file, you may write book.xlsx:Sheet instead."""
    decimal: str | None = None
    """The decimal mark, . or , where the numbers leave it in doubt."""
    spellings: str | None = None
    """Whether to keep or merge labels that differ only in case."""

    def reading(self) -> dict[str, Any]:
        """Return the options that were given, as ``from_table`` takes them."""
        columns: dict[str, Any] = {}
        for item in (part for given in self.columns for part in re.split(r",(?=\s*\w+=)", given)):
            ours, equals, theirs = map(str.strip, item.partition("="))
            if not equals:
                raise InputError(f"--columns takes NAME=HEADER, as in state=Condition, not {item!r}.")
            parts = re.split(r"\+(?![^(\[]*[)\]])(?=.)", theirs) if ours in ("state", "next_state", "action") else []
            columns[ours] = parts if len(parts) > 1 else theirs or None
        options = {name: getattr(self, name) for name in FileOptions.__annotations__} | {"columns": columns}
        return {name: value for name, value in options.items() if value}

    def beside(self, spec: str, *names: str) -> tuple[str, dict[str, Any]]:
        """Return the file and options for a table that goes with the main one, and may share its headers ``names``."""
        from tabrl.tables.columns import Borrowed

        file, own = _with_sheet(spec, FileOptions(encoding=self.encoding))
        headers = self.reading().get("columns", {})
        return file, own.reading() | {"columns": Borrowed({name: headers[name] for name in headers.keys() & names})}


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class SourceOptions(FileOptions):
    start: str | None = None
    """The state in which episodes start."""
    terminal: Repeated = ()
    """A state that ends the episode. Repeat it for others."""
    normalize: bool = False
    """Rescale each pair's probabilities to sum to 1, as counts need."""


def load_model(
    spec: str, discount: float | None = None, options: SourceOptions | None = None, *, fallback: float | None = None
) -> "MDP":
    """Return the model that an argument names, at ``discount`` if given. ``fallback`` is for one that sets none."""
    source = _load(spec, discount, options or SourceOptions(), exact=True, live=False, fallback=fallback)
    if not isinstance(source, tabrl.MDP):
        raise InputError(f"{spec} gives a {type(source).__name__}, but this command needs a model.")
    model: MDP = source
    return model


def load_source(
    spec: str, discount: float | None = None, options: SourceOptions | None = None, *, live: bool = False
) -> Any:
    """Return the model, log, simulator or environment that an argument names.

    An environment becomes a model if its table describes it, unless ``live`` is set. Only a model takes on
    ``discount``, so pass that on to whatever uses the source.
    """
    return _load(spec, discount, options or SourceOptions(), exact=False, live=live)


def load_log(spec: str, options: FileOptions | None = None) -> Any:
    if not is_archive(spec):
        spec, options = _with_sheet(spec, options or FileOptions())
        return tabrl.Log.from_table(spec, **options.reading())
    if not isinstance(log := tabrl.load(spec), tabrl.Log):
        raise InputError(f"{spec} holds a {type(log).__name__}, not a log.")
    return log


def load_policy(spec: str, source: Any = None, options: FileOptions | None = None, *, per_step: bool = False) -> Any:
    """Return the policy argument that a file, ``my_file.py:name``, "uniform" or, for a model, "optimal" stands for."""
    if spec == "uniform":
        return spec
    if spec == "optimal" and isinstance(source, tabrl.MDP):
        return tabrl.solve(source).policy
    if (policy := load_name(spec)) is not None:
        if inspect.isroutine(policy) and not _accepts(policy, "state"):
            raise InputError(f"{spec} must be a policy, or a function that takes a state and returns an action.")
        return policy
    if is_archive(spec):
        return tabrl.load(spec)
    from tabrl.model.policy_table import read_policies, read_policy

    pairs = source.pairs if isinstance(source, tabrl.MDP) else None
    file, reading = (options or FileOptions()).beside(spec, "state", "action")
    if per_step:
        policies = read_policies(file, pairs, **reading)
        return policies if len(policies) > 1 else policies[0]
    return read_policy(file, pairs, **reading)


def load_method(spec: str) -> Any:
    """Return a built-in learning method, or the method or update function that ``my_rules.py:name`` names."""
    from tabrl.learning.method import Learner

    if (method := load_name(spec)) is None:
        return learning_method(spec)
    if inspect.isfunction(getattr(method, "py_func", method)):
        return tabrl.Rule(method)
    if not isinstance(method, Learner):
        raise InputError(f"{spec} must be a learning method, such as a tabrl.Rule, or a function update(q, step).")
    return method


def load_name(spec: str) -> Any:
    """Return what ``my_file.py:name`` names, or ``None`` for an argument of another form."""
    script = _SCRIPT.fullmatch(spec)
    return script and _from_script(*script.groups())


def path_of(spec: str | Path) -> Path:
    """Return the file that an argument would read."""
    part = _SCRIPT.fullmatch(str(spec)) or _SHEET.fullmatch(str(spec))
    return as_path(part[1] if part else spec)


def _with_sheet(spec: str, options: Options) -> tuple[str, Options]:
    """Move the sheet of ``book.xlsx:Sheet`` into the options."""
    book = _SHEET.fullmatch(spec)
    return (book[1], replace(options, sheet=book[2])) if book else (spec, options)


def _load(
    spec: str, discount: float | None, options: SourceOptions, *, exact: bool, live: bool, fallback: float | None = None
) -> Any:
    spec, options = _with_sheet(spec, options)
    name, used = spec.partition(":")[0], {"start"}
    given = fallback if discount is None else discount
    if name == "gym":
        source = _environment(spec.removeprefix("gym:"))
    elif (source := load_name(spec)) is not None:
        if inspect.isroutine(source) or inspect.isclass(source):
            source = _called(source, spec)
    elif is_archive(spec):
        source = tabrl.load(spec)
        source = source if isinstance(source, tabrl.MDP) else getattr(source, "mdp", source)
    elif name.replace("_", "-") in tabrl.problems.CATALOGUE:
        source = parse_spec(spec, {name: getattr(tabrl.problems, name.replace("-", "_"))}, "problem")
    elif re.fullmatch(r"[\w-]+(:.*=.*)?", spec) and not as_path(spec).exists():
        hint = suggestion(name, tabrl.problems.CATALOGUE) or " `tabrl list` shows the built-in problems."
        raise InputError(f"There is no file or built-in problem {name!r}.{hint}")
    elif not exact and _is_log(spec, options):
        source, used = load_log(spec, options), set(FileOptions.__annotations__)
    else:
        model_options = {"start": options.start, "terminal": options.terminal, "normalize": options.normalize}
        return tabrl.MDP.from_table(spec, discount=_needed(given, spec), **model_options, **options.reading())

    if "gymnasium" in sys.modules and isinstance(source, sys.modules["gymnasium"].Env):
        from tabrl.model.environment import table_fault

        if exact or not (live or table_fault(source)):
            ends = {"start": options.start, "terminal": options.terminal}
            source, used = tabrl.MDP.from_gymnasium(source, discount=_needed(given, spec), **ends), set(ends)
    elif live:
        raise InputError(f"--live needs a Gymnasium environment, and {spec} is none.")
    if isinstance(source, tabrl.MDP):
        source = source if discount is None else source.with_discount(discount)
        source = source if options.start is None else source.with_start(options.start)
    else:
        used.discard("start")
    if idle := [option for option, value in vars(options).items() if value and option not in used]:
        raise InputError(f"--{idle[0]} does not apply to {spec}. Leave it out.")
    return source


def _needed(discount: float | None, spec: str) -> float:
    if discount is None:
        raise InputError(f"{spec} does not set a discount. Add --discount, such as 0.95, or 1 for the plain total.")
    return discount


def _environment(spec: str) -> Any:
    from tabrl.model.environment import make_environment

    name, *rest = re.split(r"[:,](?=[\w-]+=)", spec, maxsplit=1)
    values, settings = parse_settings("".join(rest))
    if values:
        raise InputError(f"The settings of gym:{name} need names, as in gym:Taxi-v4:is_rainy=true.")
    return make_environment(name, **settings)


def _is_log(spec: str, options: FileOptions) -> bool:
    """Whether a table lacks the probabilities of a model, or has the episodes of a log."""
    from tabrl.tables.columns import ACTION, PROBABILITY, STATE, Column
    from tabrl.tables.reader import read_table

    wanted, reading = (STATE, ACTION, replace(PROBABILITY, kind="label"), Column("episode")), options.reading()
    renamed = reading.pop("columns", {})
    table = read_table(spec, wanted, columns={c.name: renamed[c.name] for c in wanted if c.name in renamed}, **reading)
    return "probability" not in table or "episode" in table or "behavior_prob" in renamed


def _from_script(file: str, name: str | None) -> Any:
    """Run a Python file as a module, and return one of its names."""
    path = as_path(file).resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    if not name:
        raise InputError(f"Say which name of {file} to use, as in {file}:model.")
    module_name = f"_tabrl_user_{path.stem}"
    if getattr(sys.modules.get(module_name), "__file__", None) != str(path):
        spec: Any = importlib.util.spec_from_file_location(module_name, path)
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        user_files.add(path)
        sys.path.append(str(path.parent))  # so that it can import its neighbours
        try:
            with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
                spec.loader.exec_module(module)
        except SyntaxError as error:
            raise InputError(f"{Path(error.filename or file).name}, line {error.lineno}: {error.msg}.") from None
    names = vars(sys.modules[module_name])
    if names.get(name) is None:
        raise InputError(f"{file} defines no {name!r}.{suggestion(name, names)}")
    return names[name]


def _accepts(function: Any, *arguments: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _called(function: Any, spec: str) -> Any:
    if not _accepts(function):
        raise InputError(f"{spec} must be a model, or a function without arguments that returns one.")
    with contextlib.redirect_stdout(sys.stderr):
        return function()
