"""What the benchmarks share: taking the best time, printing Markdown, and choosing sections."""

import sys
import time


def best_time(work, repeats=3):
    """Return the least wall time of some calls, after one that compiles and warms up."""
    work()
    return min(timed(work) for _ in range(repeats))


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def heading(title, columns):
    """Start a table, whose column names are separated by bars."""
    names = columns.split("|")
    print(f"\n### {title}\n")
    line(*names)
    line(*["---"] * len(names))


def line(*cells):
    print(
        "| "
        + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )


def run_sections(*sections):
    """Run the functions named on the command line, or all of them."""
    by_name = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Unknown sections: {', '.join(unknown)}. Choose from {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
