"""Whether a job is the one that an earlier result stopped in."""

import os
from typing import Any

from tabrl._core.fingerprint import fingerprint
from tabrl.errors import InputError
from tabrl.io.archive.saveable import load
from tabrl.learning.results import Learned
from tabrl.learning.runner.checkpoint import ResumeState
from tabrl.learning.runner.config import RunConfig
from tabrl.learning.sources.base import KnownWorld
from tabrl.model.mdp import MDP

RUNS = "range of runs"


def identity(job: RunConfig, runs: range) -> dict[str, Any]:
    """Return what must be the same when a job is resumed, under its name for a message."""
    policies = []
    if isinstance(job.source, KnownWorld):
        given = (each for each in (job.policy, job.behavior) if each is not None)
        policies = [fingerprint(job.source.weights(each)) for each in given]
    return {
        "method": job.method_name,
        "source": job.source.identity(),
        "policy or behavior": policies,
        "discount": job.discount,
        "seed": job.seed,
        RUNS: runs,
        "unit of the budget": job.unit,
        "max_episode_steps": job.episode_limit,
    }


def resumed(given: Any) -> tuple[Learned, ResumeState]:
    """Return a result that can be continued, from itself or its file, and where it stopped."""
    result = load(given) if isinstance(given, str | os.PathLike) else given
    if not isinstance(result, Learned) or not isinstance(result.bookmark, ResumeState):
        raise InputError(
            "resume needs what learn returned, or its .tabrl file, and not what watch was shown. "
            "To save along the way, use stop_after=. With runs=, a finished result must be made "
            "with resumable=True.",
        )
    recorded = result.bookmark.identity
    if not (isinstance(recorded, dict) and isinstance(recorded.get(RUNS), range)):
        raise InputError("The run to resume is damaged: it does not say which job it is from.")
    return result, result.bookmark


def check_continues(job: RunConfig, runs: range, earlier: Learned, bookmark: ResumeState) -> None:
    """Refuse to go on with anything but the same job."""
    for name, now in identity(job, runs).items():
        then = bookmark.identity.get(name)
        if repr(then) != repr(now):
            shown = "" if name in ("source", "policy or behavior") else f" ({then}, and now {now})"
            raise InputError(
                f"The run to resume had another {name}{shown}. Keep all but the budget as it was.",
            )
    if bookmark.revision != job.method.revision:
        raise InputError(
            f"The run to resume is from a version of tabrl in which {type(job.method).__name__} "
            "learned in another way, so its numbers have changed and it cannot go on. Start it "
            "afresh, or finish it with that version. tabrl.load still gives what it had learned.",
        )
    model = job.source.model
    if earlier.model is not model and _dynamics(earlier.model) != _dynamics(model):
        raise InputError("The run to resume had another model. Keep all but the budget as it was.")


def _dynamics(mdp: MDP | None) -> str | None:
    """Name what a run sees of a model, which leaves out how the model was given."""
    if mdp is None:
        return None
    layout = mdp.states, mdp.actions, mdp.pairs.first, mdp.pairs.action, mdp.first_outcome
    rewards = mdp.reward, mdp.outcome_reward, mdp.reward_std, mdp.in_costs
    return fingerprint(layout, rewards, mdp.next_state, mdp.probability, mdp.ends, mdp.start)
