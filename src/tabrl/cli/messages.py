"""The library's messages, respelt for the command line."""

import re

_KEYWORDS = "discount|terminal|start|columns|encoding|sheet|decimal|spellings|horizon|tol|episodes|steps|runs|policy"
_KEYWORDS += "|endings|gaps|bins|baseline"
_AS_FLAGS = [
    (r"Choose one with sheet=", "Name one after the file, as in book.xlsx:Sheet"),
    (r"\b(normalize|average|overwrite)=True\b", r"--\1"),
    (r"\bone_step=True\b", "--one-step"),
    (r"\baction_before=True\b", "--action-before"),
    (r"\baction_before=False\b", "--no-action-before"),
    (r"\b(endings|gaps|behavior)='(\w+)'", r"--\1 \2"),
    (r", or with bins=policy\.bins", ""),
    (r"\bbins=\[0, 1, 5\]", "--bins 0,1,5"),
    (r"\bvalue_range=", "--value-range"),
    (r"\bcolumns=\{'step': \['year', 'month'\]\}", "--columns step=year+month"),
    (
        r"\bcolumns=\{'state': \['state', 'step'\], 'next_state': None\}",
        "--columns state=state+step,next_state=",
    ),
    (r"\bcolumns=\{'(\w+)': None\}", r"--columns \1="),
    (r"\bcolumns=\{'(\w+)': ('[^']*')\}", r"--columns \1=\2"),
    (r"\bterminal_reward='(\w+)'", r"--terminal-reward \1"),
    (r"\bterminal_reward\b", r"--terminal-reward"),
    (r"\bterminal=\[(.*?)\]", r"--terminal \1"),
    (rf"(?<![^ ])({_KEYWORDS})=(?=[ ,]|\.(?!\d)|$)", r"--\1"),
    (rf"(?<![^ ])({_KEYWORDS})=", r"--\1 "),
]


def as_flags(message: str) -> str:
    """Respell the Python keywords that a message suggests, as in ``normalize=True``, as options."""
    for keyword, flag in _AS_FLAGS:
        message = re.sub(keyword, flag, message)
    return message
