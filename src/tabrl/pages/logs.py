"""The pages of what is judged from a log."""

from tabrl._core.labels import text_of
from tabrl._core.summary import Summary
from tabrl.display import page
from tabrl.offline.plots import plot_differences
from tabrl.offline.results import Candidates, Estimate, Improvement
from tabrl.pages.parts import Parts, amount, between, facts_of, notes_of, picture, rows_of


def estimate_page(result: Estimate, summary: Summary) -> Parts:
    yield page.lead(_finding(result, "The policy"))
    yield from _sureness(result, summary)
    yield page.heading("Other ways to estimate it")
    yield page.paragraph(f"The figures above come from {result.headline}.")
    yield rows_of(summary)
    yield from notes_of(summary)


def improvement_page(result: Improvement, summary: Summary) -> Parts:
    yield page.lead(_finding(result.estimate, "The new policy"))
    yield page.heading("What to change")
    if summary.rows:
        yield page.paragraph("These are the chances of each action, in the log and from now on.")
        yield rows_of(summary)
    else:
        yield page.paragraph("Nothing: the log shows no change that pays.")
    yield from _sureness(result.estimate, summary)
    yield from notes_of(summary)


def candidates_page(result: Candidates, summary: Summary) -> Parts:
    for name, estimate in result.items():
        yield page.lead(_finding(estimate, f"The policy {text_of(name)}"))
    yield page.heading("How sure is this?")
    yield picture(result.plot, "Each policy's difference, with its interval")
    yield rows_of(summary)
    yield facts_of(summary)
    yield from notes_of(summary)


def _rival(result: Estimate) -> str:
    return "the logged policy" if result.baseline_value is None else "the baseline"


def _finding(result: Estimate, subject: str) -> str:
    verb = "cost" if result.in_costs else "earn"
    other = result.logged_value if result.baseline_value is None else result.baseline_value
    verdict = f"The log shows it to be {result.verdict}."
    if result.verdict == "cannot tell":
        verdict = "The log cannot tell which is better."
    return (
        f"{subject} is estimated to {verb} {amount(result.value)}, against {amount(other)} for "
        f"{_rival(result)}. {verdict}"
    )


def _sureness(result: Estimate, summary: Summary) -> Parts:
    difference = {"policy": (result.difference, result.difference_interval)}
    label = f"{'cost' if result.in_costs else 'value'} less that of {_rival(result)}"
    yield page.heading("How sure is this?")
    yield page.paragraph(
        f"With {100 * result.confidence:.4g}% confidence, its {label} is "
        f"{between(result.difference_interval)}."
    )
    yield picture(
        lambda ax: plot_differences(difference, label, ax).set_title(""),
        "The difference, with its interval",
        height=1.4,
    )
    yield facts_of(summary)
    yield page.heading("How much of the log counts?")
    yield page.paragraph("A curve that rises early means that a few records carry the estimate.")
    yield picture(result.plot, "The weights behind the estimate", height=3.6)
