"""The library's messages, respelt for the command line.

A message suggests a remedy as Python would write it, such as ``normalize=True``.
"""

import re
from collections.abc import Callable

# The keywords whose flags have the same name, and take the same value.
_PLAIN_KEYWORDS = (
    "baseline|bins|columns|decimal|discount|encoding|endings|episodes|gaps|horizon|policy|runs|"
    "costs|grid|limits|measures|rewards|sheet|spellings|start|steps|terminal|tol"
)
_KEYWORD = rf"(?<![^ ])({_PLAIN_KEYWORDS})="

# Each pattern with its replacement, from the particular to the general.
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # Advice that differs on the command line.
    (r"Choose one with sheet=", "Name one after the file, as in book.xlsx:Sheet"),
    (r", or with bins=policy\.bins", ""),
    # Switches.
    (r"\b(normalize|average|overwrite)=True\b", r"--\1"),
    (r"\bone_step=True\b", "--one-step"),
    (r"\baction_before=True\b", "--action-before"),
    (r"\baction_before=False\b", "--no-action-before"),
    # Words, which lose their quotes.
    (r"\b(endings|gaps|behavior)='(\w+)'", r"--\1 \2"),
    (r"\bterminal_reward='(\w+)'", r"--terminal-reward \1"),
    # Lists and dicts.
    (r"\bbins=\[0, 1, 5\]", "--bins 0,1,5"),
    (r"\bcolumns=\{'step': \['year', 'month'\]\}", "--columns step=year+month"),
    (
        r"\bcolumns=\{'state': \['state', 'step'\], 'next_state': None\}",
        "--columns state=state+step,next_state=",
    ),
    (r"\bcolumns=\{'(\w+)': None\}", r"--columns \1="),
    (r"\bcolumns=\{'(\w+)': ('[^']*')\}", r"--columns \1=\2"),
    (r"\bcolumns=\[('state', .*?)\]", lambda match: f"--columns {re.sub("[' ]", '', match[1])}"),
    (r"\bmeasures=\{('[^']*'): '([^']*)'\}", r"--measures \1=\2"),
    (r"\bterminal=\[(.*?)\]", r"--terminal \1"),
    # Keywords without a value, and then with one.
    (r"\bvalue_range=", "--value-range"),
    (r"\bwarm_up=", "--warm-up"),
    (r"\bmax_episode_steps=(?!\w)", "--max-episode-steps"),
    (r"\bterminal_reward\b", "--terminal-reward"),
    (rf"{_KEYWORD}(?=[ ,]|\.(?!\d)|$)", r"--\1"),
    (_KEYWORD, r"--\1 "),
]


def as_flags(message: str) -> str:
    """Respell the Python keywords in a message as options of the command line."""
    for pattern, replacement in _RESPELLINGS:
        message = re.sub(pattern, replacement, message)
    return message
