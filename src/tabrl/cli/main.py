"""The ``tabrl`` command, and the one place where errors become messages and exit codes."""

import os
import shlex
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import tabrl
from tabrl._core import progress
from tabrl._core.validation import check_choice
from tabrl.cli.messages import as_flags
from tabrl.cli.options.scripts import explain_users_error
from tabrl.cli.output import command_line
from tabrl.errors import Error, InputError

COMMANDS = {
    "solve": "Find the best policy of a model.",
    "evaluate": "Find the exact value of a policy.",
    "sensitivity": "Find how sure the best policy is, and what matters most.",
    "variation": "Find how much the total varies under a policy.",
    "learn": "Learn a policy from experience.",
    "compare": "Compare learning methods over many runs.",
    "rollout": "Score policies, or tune a rule, by simulation.",
    "collect": "Record episodes of a policy as a log.",
    "animate": "Save an episode of a policy as an animation.",
    "estimate": "Judge a policy from a log.",
    "improve": "Find a safer, better policy from a log.",
    "fit": "Fit a model to a log.",
    "reproduce": "Rerun an experiment of the textbook.",
    "list": "List the built-in problems and the methods.",
}

# Exit codes. The last two are a shell's: 128 and the number of the signal.
FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

app = App(
    name="tabrl",
    help=(
        "Solve finite Markov decision processes, learn from simulators, "
        "and judge policies from logs."
    ),
    help_format="plaintext",
    version=tabrl.__version__,
    default_parameter=Parameter(negative=()),
    print_error=False,
    exit_on_error=False,
    verbose=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
# Each command is named by its address, so that it is imported only when it runs.
for position, (name, purpose) in enumerate(COMMANDS.items()):
    function = "list_all" if name == "list" else name
    app.command(
        f"tabrl.cli.commands.{name}:{function}",
        name=name,
        help=purpose,
        help_format="markdown",  # which wraps a docstring's lines anew, to the terminal's width
        sort_key=position,
    )


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    progress.always_notify = True
    program = "tabrl"
    command_line.set(shlex.join([program, *arguments]))
    try:
        if arguments and not arguments[0].startswith("-"):
            check_choice("The command", arguments[0], COMMANDS)  # cyclopts would import them all
            program = f"tabrl {arguments[0]}"
        code = app(list(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except CycloptsError as error:
        print(f"Error: {error} See `{program} --help`.", file=sys.stderr)
        return BAD_INPUT
    except (Exception, SystemExit) as error:
        explained = _explain(error)
        if explained is None:
            raise  # a fault in tabrl, which needs its traceback
        message, code = explained
        print(f"Error: {message}", file=sys.stderr)
    return code if isinstance(code, int) else 0


def _explain(error: BaseException) -> tuple[str, int] | None:
    """Return the message and exit code for an error that the user can act on."""
    in_users_file = explain_users_error(error)
    if in_users_file:
        return in_users_file, BAD_INPUT
    match error:
        case OSError():
            return str(error), BAD_INPUT
        case MemoryError():
            return "This machine ran out of memory.", FAILED
        case InputError():
            return as_flags(str(error)), BAD_INPUT
        case Error():
            return as_flags(str(error)), FAILED
    return None
