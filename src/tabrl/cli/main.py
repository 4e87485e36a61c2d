"""The ``tabrl`` command, and the one place where errors become messages and exit codes."""

import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from cyclopts import App, CycloptsError, Parameter

import tabrl
from tabrl._core import progress
from tabrl._core.validation import check_choice
from tabrl.cli.messages import as_flags
from tabrl.errors import Error, InputError

COMMANDS = {
    "solve": "Find the best policy of a model.",
    "evaluate": "Find the exact value of a policy.",
    "learn": "Learn a policy from experience.",
    "compare": "Compare learning methods over many runs.",
    "collect": "Record episodes of a policy as a log.",
    "estimate": "Judge a policy from a log.",
    "improve": "Find a safer, better policy from a log.",
    "fit": "Fit a model to a log.",
    "reproduce": "Rerun an experiment of the textbook.",
    "list": "List the built-in problems and the methods.",
}
BAD_INPUT, FAILED, INTERRUPTED, PIPE_CLOSED = 2, 1, 130, 141

app = App(
    name="tabrl",
    help="Solve finite Markov decision processes, learn from simulators, and judge policies from logs.",
    help_format="plaintext",
    version=tabrl.__version__,
    default_parameter=Parameter(negative=()),
    print_error=False,
    exit_on_error=False,
    verbose=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for position, (name, purpose) in enumerate(COMMANDS.items()):
    function = "list_all" if name == "list" else name
    app.command(f"tabrl.cli.commands.{name}:{function}", name=name, help=purpose, sort_key=position)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    progress.always_notify = True
    try:
        # Cyclopts would import every command to say this.
        if arguments and not arguments[0].startswith("-"):
            check_choice("The command", arguments[0], COMMANDS)
        code = app(list(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except CycloptsError as error:
        command = [argument for argument in arguments[:1] if argument in COMMANDS]
        return _fail(f"Error: {error} See `{' '.join(['tabrl', *command])} --help`.", BAD_INPUT)
    except (Exception, SystemExit) as error:
        if blame := _in_users_code(error):
            return _fail(f"Error: {blame}", BAD_INPUT)
        if isinstance(error, OSError):
            return _fail(f"Error: {error}", BAD_INPUT)
        if isinstance(error, MemoryError):
            return _fail("Error: This machine ran out of memory.", FAILED)
        if isinstance(error, Error):
            return _fail(
                f"Error: {as_flags(str(error))}",
                BAD_INPUT if isinstance(error, InputError) else FAILED,
            )
        raise
    return code if isinstance(code, int) else 0


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr)
    return code


def _in_users_code(error: BaseException) -> str | None:
    """Describe an error that passed through one of the user's Python files, at the last line there that it passed."""
    from tabrl.cli.options.scripts import user_files

    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename) in user_files
    ]
    if not frames:
        return None
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    return " ".join(
        [
            f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: {kind}{error}",
            *getattr(error, "__notes__", ()),
        ]
    )
