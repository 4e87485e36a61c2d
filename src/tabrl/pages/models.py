"""The pages of what is worked out from a model."""

from dataclasses import replace

import numpy as np

from tabrl._core.summary import Summary
from tabrl.display import page
from tabrl.model.mdp import MDP
from tabrl.pages.parts import (
    FEW_ROWS,
    MANY_ROWS,
    ROWS,
    Parts,
    amount,
    between,
    facts_of,
    notes_of,
    picture,
    rows_of,
)
from tabrl.planning.results import Values
from tabrl.uncertainty.results import Sensitivity
from tabrl.uncertainty.variation import Variation

SOLVERS_FACTS = ("error bound", "iterations")


def values_page(result: Values, summary: Summary) -> Parts:
    facts = {name: fact for name, fact in summary.facts.items() if name not in SOLVERS_FACTS}
    yield page.lead(_worth(result, "the best policy" if result.is_optimal else "this policy"))
    yield facts_of(Summary("", facts))
    yield page.heading("What to do" if result.is_optimal else "The policy")
    yield rows_of(summary)
    if "gap" in summary.columns:
        yield page.paragraph("The gap is what it loses to take the runner-up once.")

    yield page.heading("How sure is this?")
    yield page.paragraph(
        f"The arithmetic is right to within {result.start_error_bound:.2g}. That takes the "
        f"model's numbers as exact. {_evidence(result.mdp)}"
    )
    yield page.paragraph(
        "Without a horizon or limits, tabrl sensitivity shows how wrong each number may be."
    )
    yield page.heading(f"The {result.value_name} of each state")
    yield picture(result.plot, "The value and action of each state", height=4)
    yield from notes_of(summary)
    yield from _model(result.mdp)


def sensitivity_page(result: Sensitivity, summary: Summary) -> Parts:
    worth = _worth(result.advice, "the best policy")
    if result.saving is not None:
        worth += f" That beats the baseline by {amount(result.saving)}."
    yield page.lead(worth)
    yield page.heading("What to do")
    yield rows_of(result.advice.describe(ROWS))

    yield page.heading("How sure is this?")
    yield from map(page.paragraph, _sureness(result))
    yield facts_of(summary)
    if result.draws is not None:
        yield picture(result.plot_draws, "The result in each model that fits the observations")

    derivatives = result.describe_derivatives(FEW_ROWS)
    if derivatives.rows:
        yield page.heading(derivatives.title)
        yield picture(result.plot, "A tornado chart", height=1.2 + 0.36 * len(derivatives.rows))
        yield page.table(derivatives)
    yield from _ranges(result.describe_ranges(MANY_ROWS))

    evidence = result.describe_draws(MANY_ROWS)
    if evidence is not None:
        yield page.heading(evidence.title)
        yield page.table(evidence)
    variation = result.variation_shown
    if variation is not None:
        spread = variation.describe()
        yield page.heading(spread.title)
        yield from _spread(variation, spread)
    yield from notes_of(summary)
    yield from _model(result.mdp)


def variation_page(result: Variation, summary: Summary) -> Parts:
    yield from _spread(result, summary)
    yield from _model(result.mdp)


def _worth(result: Values, subject: str) -> str:
    mdp = result.mdp
    verb = "costs" if mdp.in_costs else "earns"
    value = amount(result.start_value)
    if mdp.objective is not None:
        verb = "has"
        value = f"{mdp.objective} of {value}"
    if result.criterion.average:
        return f"In the long run, {subject} {verb} {value} per {result.criterion.period(mdp)}."
    terms = "in all" if mdp.discount == 1 else f"at a discount of {mdp.discount:.15g} a step"
    if result.criterion.horizon:
        terms = f"over {result.criterion.horizon:,} steps, {terms}"
    return f"From the start, {subject} {verb} {value} on average, {terms}."


def _evidence(mdp: MDP) -> str:
    if mdp.counts is None:
        return "The model does not say how much evidence is behind them."
    seen = np.add.reduceat(mdp.counts, mdp.first_outcome[:-1].astype(np.intp))
    return (
        f"They rest on {amount(seen.sum())} observations, and on as few as {amount(seen.min())} "
        "for one action in one state."
    )


def _sureness(result: Sensitivity) -> Parts:
    if result.interval is None or result.information_value is None:
        yield f"This takes the model's numbers as exact. {_evidence(result.mdp)}"
        return
    subject = "its worth" if result.baseline is None else "its lead over the baseline"
    yield (
        f"Many models fit the observations. This policy is the best in "
        f"{result.optimal_share:.1%} of them, and in 95% of them {subject} is "
        f"{between(result.interval)}."
    )
    if not result.information_value:
        yield "In none of them would another policy do better from the start."
        return
    yield (
        f"Knowing the true model would improve the result by {amount(result.information_value)} "
        "on average, so no further study is worth more than that."
    )


def _ranges(ranges: Summary) -> Parts:
    yield page.heading(ranges.title)
    if not ranges.rows:
        yield page.paragraph("No single number can change the advice.")
        return
    yield page.paragraph(
        "The advice holds while any one number stays in its range, and the action in brackets "
        "takes over beyond it. The numbers nearest to changing the advice come first."
    )
    yield rows_of(ranges)


def _spread(result: Variation, summary: Summary) -> Parts:
    band = result.percentile(5), result.percentile(95)
    yield page.lead(
        f"Even if the model is right, chance plays a part. At least nine times in ten, the total "
        f"is {between(band)}."
    )
    yield picture(result.plot, "The distribution of the total")
    yield page.table(summary)


def _model(mdp: MDP) -> Parts:
    yield page.heading("The model used")
    yield page.table(replace(mdp.describe(ROWS), notes=()))
