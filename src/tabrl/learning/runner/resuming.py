"""Whether a request to learn is the one that an earlier result stopped in."""

import os

from tabrl._core.fingerprint import fingerprint
from tabrl.errors import InputError
from tabrl.io.archive.saveable import load
from tabrl.learning.results import Learned
from tabrl.learning.runner.checkpoint import ResumeState
from tabrl.learning.runner.config import RunConfig
from tabrl.model.mdp import MDP

RUNS = "range of runs"
SOURCE = "source"
FEATURES = "set of features"
CODE = "version of your method's code"
POLICIES = "policy or behavior"
KEEP_THE_REST = "Keep all but the budget as it was."


def identity(config: RunConfig, runs: range) -> dict[str, object]:
    """Return what must be the same when runs are resumed, under its name for a message.

    Stopped runs hold these names. An entry that an older one lacks counts as None, so a new entry
    must be None wherever the older version gave the same numbers.
    """
    code = config.method.own_code()
    policies = []
    shared = config.source.shared_instance
    if shared is not None:
        given = [policy for policy in (config.policy, config.behavior) if policy is not None]
        policies = [fingerprint(shared.weights(policy)) for policy in given]
    return {
        "method": config.method_name,
        CODE: None if code is None else fingerprint(code),
        "horizon": config.source.horizon,
        SOURCE: config.source.identity(),
        POLICIES: policies,
        FEATURES: None if config.features is None else fingerprint(config.features),
        "discount": config.discount,
        "seed": config.seed,
        RUNS: runs,
        "unit of the budget": config.unit,
        "max_episode_steps": config.episode_limit,
    }


def resumed(given: object) -> tuple[Learned, ResumeState]:
    """Return a result that can be continued, from itself or its file, and where it stopped."""
    result = load(given) if isinstance(given, str | os.PathLike) else given
    if not isinstance(result, Learned) or not isinstance(result.bookmark, ResumeState):
        raise InputError(
            "resume needs what learn returned, or its .tabrl file, and not what watch was shown. "
            "To save along the way, use stop_after=. With runs=, a finished result must be made "
            "with resumable=True."
        )
    recorded = result.bookmark.identity
    if not (isinstance(recorded, dict) and isinstance(recorded.get(RUNS), range)):
        raise InputError("The run to resume is damaged: it does not say which job it is from.")
    return result, result.bookmark


def check_continues(config: RunConfig, runs: range, earlier: Learned, stopped: ResumeState) -> None:
    """Refuse to go on with anything but the same request."""
    for name, now in identity(config, runs).items():
        then = stopped.identity.get(name)
        is_unrecorded = name == CODE and name not in stopped.identity  # as in format 1
        if repr(then) != repr(now) and not is_unrecorded:
            is_opaque = name in (CODE, SOURCE, POLICIES, FEATURES)  # a hash would say nothing
            change = "" if is_opaque else f" ({then}, and now {now})"
            raise InputError(f"The run to resume had another {name}{change}. {KEEP_THE_REST}")
    if stopped.revision != config.method.revision:
        raise InputError(
            f"The run to resume is from a version of tabrl in which {type(config.method).__name__} "
            "learned in another way, so its numbers have changed and it cannot go on. Start it "
            "afresh, or finish it with that version. tabrl.load still gives what it had learned."
        )
    model = config.source.model
    if earlier.model is not model and _dynamics(earlier.model) != _dynamics(model):
        raise InputError(f"The run to resume had another model. {KEEP_THE_REST}")


def _dynamics(mdp: MDP | None) -> str | None:
    """Hash what a run sees of a model, which leaves out how the model was given."""
    if mdp is None:
        return None
    layout = mdp.states, mdp.actions, mdp.pairs.first, mdp.pairs.action, mdp.first_outcome
    rewards = mdp.reward, mdp.outcome_reward, mdp.reward_std, mdp.in_costs
    return fingerprint(layout, rewards, mdp.next_state, mdp.probability, mdp.ends, mdp.start)
