"""A stopped run is checked before compiled code sees it. Here that code checks its indices too."""

import copy
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from recorded import make_case

import tabrl
from tabrl import InputError, learn

LAKE = tabrl.MDP.from_gymnasium("FrozenLake-v1", discount=0.9)
WIDE = tabrl.MDP.from_arrays(np.full((3, 12, 3), 1 / 3), np.zeros((3, 12)), discount=0.9)


def origin(rng):
    return (0,)


def wander(state, action, rng):
    return (state[0] + rng.integers(-1, 2) + action,), rng.random(), False


JOBS = {
    "q-learning": lambda: (LAKE, tabrl.QLearning(), {"steps": 900}),
    "many actions": lambda: (WIDE, tabrl.QLearning(), {"steps": 900}),
    "model-based": lambda: (LAKE, tabrl.ModelBased(), {"steps": 900}),
    "dyna-q": lambda: (LAKE, tabrl.DynaQ(), {"steps": 900}),
    "sweeping": lambda: (LAKE, tabrl.PrioritizedSweeping(initial=1), {"steps": 900}),
    "traces": lambda: (LAKE, tabrl.SarsaLambda(), {"steps": 900}),
    "memory": lambda: (LAKE, tabrl.NStepSarsa(), {"steps": 900}),
    "episodes": lambda: (LAKE, tabrl.Reinforce(), {"steps": 900}),
    "log": lambda: (make_case(0).log, tabrl.QLearning(), {"passes": 30}),
    "environment": lambda: (gymnasium.make("FrozenLake-v1"), tabrl.QLearning(), {"steps": 900}),
    "simulator": lambda: (tabrl.Simulator(origin, wander, 2), tabrl.QLearning(), {"steps": 900}),
}


def stopped(name):
    source, method, budget = JOBS[name]()
    job = {"source": source, "method": method, "discount": 0.9, "seed": 0} | budget
    for stop in range(300, 400):
        part = learn(**job, stop_after=stop)
        if part.bookmark.clock["time"] > 2:
            return job, part
    pytest.fail("No stop fell inside an episode.")


def whole_numbers(bookmark):
    """Return views of all the counts and positions in a bookmark."""
    arrays = bookmark.clock, bookmark.checkpoints, *bookmark.batches[0].arrays
    views = [
        array[name] if name else array for array in arrays for name in array.dtype.names or [None]
    ]
    return [view for view in views if view.dtype.kind in "iub" and view.size]


def with_batch(part, **changes):
    batches = (replace(part.bookmark.batches[0], **changes),)
    return replace(part, bookmark=replace(part.bookmark, batches=batches))


@pytest.mark.parametrize("name", JOBS)
def test_no_changed_count_or_position_takes_a_run_out_of_bounds(name):
    job, part = stopped(name)
    rng = np.random.default_rng(0)
    refused = 0
    for position in range(len(whole_numbers(part.bookmark))):
        for change in 1, -1, 17, 2**30, -(2**30):
            bookmark = copy.deepcopy(part.bookmark)
            view = whole_numbers(bookmark)[position]
            candidates = np.flatnonzero(view) if view.any() else [0]
            place = np.unravel_index(rng.choice(candidates), view.shape)
            view[place] = np.int64(view[place].astype(np.int64) + change).astype(view.dtype)
            try:
                learn(**job, resume=replace(part, bookmark=bookmark), keep_diverged=True)
            except InputError as error:
                assert "resume" in str(error)
                refused += 1
    assert refused > 40


@pytest.mark.parametrize("name", ["dyna-q", "simulator"])
def test_arrays_of_another_shape_or_kind_are_refused(name, tmp_path):
    job, part = stopped(name)
    first, *rest = part.bookmark.batches[0].arrays
    for changes in (
        {"arrays": (first[:, :-1], *rest)},
        {"arrays": (first.astype(np.float32), *rest)},
        {"arrays": ("text", *rest)},
        {"arrays": tuple(rest)},
        {"arrays": ()},
        {"runs": 2},
        {"spare": -1},
    ):
        file = with_batch(part, **changes).save(tmp_path / "run.tabrl")
        assert tabrl.load(file).steps == part.steps
        with pytest.raises(InputError, match="damaged"):
            learn(**job, resume=file)


def test_a_world_that_does_not_fit_its_run_is_refused():
    job, part = stopped("simulator")
    room, layout, labels, (current, stream) = part.bookmark.batches[0].world
    for world in (
        None,
        (1, layout, labels, (current, stream)),
        (room, layout, labels[:-1], (current, stream)),
        (room, layout, [(*label, 0) for label in labels], (current, stream)),
        (room, replace(layout, action=layout.action + np.uint32(5)), labels, (current, stream)),
        (room, layout, labels, (10**9, stream)),
        (room, layout, labels, (current, "text")),
    ):
        with pytest.raises(InputError, match="damaged"):
            learn(**job, resume=with_batch(part, world=world))


def test_a_budget_may_shrink_to_any_point_not_yet_reached():
    part = learn(
        LAKE,
        tabrl.Reinforce(alpha=0.1, critic_alpha=0.1),
        steps=9000,
        stop_after=100,
        seed=0,
    )
    job = {"method": tabrl.Reinforce(alpha=0.1, critic_alpha=0.1), "steps": 500, "seed": 0}
    np.testing.assert_array_equal(learn(LAKE, resume=part, **job).values, learn(LAKE, **job).values)
