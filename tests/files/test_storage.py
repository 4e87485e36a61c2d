"""Saved files come back whole, and no failure to write or read loses anything or goes unseen."""

import dataclasses
import io
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, strategies as st

import tabrl
from tabrl import MDP, InputError, Policy
from tabrl._core.labels import Labels
from tabrl._core.paths import atomic_path
from tabrl.io.archive.format import CONTENTS, write_archive

posix_only = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX limits, signals and permissions"
)
LABELS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda parts: st.tuples(parts, parts) | st.frozensets(parts, max_size=3),
    max_leaves=6,
)


@pytest.fixture
def mdp():
    def outcomes(state, action):
        return [
            (0.25, (min(state[0] + 1, 2), "x"), 1.0, False, 0.5),
            (0.75, state, -2.0, action == "quit", 0.0),
        ]

    return MDP.from_function(
        (0, "x"), lambda state: ["stay", "quit"] * (state[0] < 2), outcomes, discount=0.9
    )


def edited(path, edit):
    """Rewrite a saved file, with sound checksums, after ``edit(contents, arrays)``."""
    with zipfile.ZipFile(path) as archive:
        contents = json.loads(archive.read(CONTENTS))
        arrays = {
            name: np.load(io.BytesIO(archive.read(name)))
            for name in archive.namelist()
            if name != CONTENTS
        }
    edit(contents, arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(CONTENTS, json.dumps(contents))
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.save(member, array)
    return path


def run(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120
    )


def test_a_model_comes_back_whole(mdp, tmp_path):
    again = tabrl.load(mdp.save(tmp_path / "new" / "folder" / "model.tabrl"))
    assert (again.states, again.discount) == (mdp.states, 0.9)
    assert again.to_frame().equals(mdp.to_frame())
    assert not again.probability.flags.writeable


def test_nested_values_keep_their_types_and_sharing(mdp, tmp_path):
    plain = {
        "x": [1, (2.5, None)],
        (1, 2): {"tuple": range(1, 9, 2)},
        3: [float("inf"), True, {"a"}],
    }
    method = tabrl.PolicyIteration(evaluation="jacobi")
    write_archive(
        (plain, method, mdp, Policy.uniform(mdp), np.eye(2, dtype="f4")), tmp_path / "x.tabrl"
    )
    *simple, model, policy, array = tabrl.load(tmp_path / "x.tabrl")
    assert simple == [plain, method]
    assert policy.pairs is model.pairs
    assert array.dtype == "f4" and array.flags.writeable and (array == np.eye(2)).all()


@given(st.lists(LABELS, unique=True))
def test_labels_come_back(tmp_path, labels):
    write_archive(Labels(labels), tmp_path / "x.tabrl")
    again = tabrl.load(tmp_path / "x.tabrl")
    assert list(again) == labels and list(map(type, again)) == list(map(type, labels))


def test_a_fresh_process_finds_the_classes_and_needs_no_polars(mdp, tmp_path):
    path = Policy.uniform(mdp).save(tmp_path / "policy.tabrl")
    result = run(
        "import sys, tabrl; print(tabrl.load(sys.argv[1])[0, 'x'], 'polars' in sys.modules)", path
    )
    assert result.stdout == "{'stay': 0.5, 'quit': 0.5} False\n"


@pytest.mark.parametrize(
    "value", [print, np.array([None]), dataclasses.make_dataclass("MDP", [], frozen=True)()]
)
def test_what_cannot_be_stored_is_named_and_the_old_file_stays(tmp_path, value):
    (path := tmp_path / "x.tabrl").write_text("old")
    with pytest.raises(InputError, match="cannot hold"):
        write_archive([value], path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_an_unknown_suffix_is_refused(mdp, tmp_path):
    with pytest.raises(InputError, match=r"\.csv.*\.tabrl"):
        mdp.save(tmp_path / "model.pkl")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda contents, _: contents.update(version=99, tabrl="9.0"), r"tabrl 9\.0\. Upgrade"),
        (lambda contents, _: contents["objects"][-1].update(kind="Path"), "does not know"),
        (lambda contents, _: contents["objects"][-1].update(kind="load"), "does not know"),
        (lambda contents, _: contents["objects"][-1]["fields"].update(discount=1.5), "discount"),
        (lambda _, arrays: arrays.update(dict.fromkeys(arrays, np.array([print]))), "pickle"),
    ],
)
def test_a_foreign_or_newer_file_is_refused(mdp, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        tabrl.load(edited(mdp.save(tmp_path / "x.tabrl"), edit))


@pytest.mark.parametrize("change", [lambda a: a[:-1], lambda a: a.astype("i2"), lambda a: a[None]])
def test_every_array_is_checked_on_loading(mdp, tmp_path, change):
    path = tmp_path / "x.tabrl"
    for name in set(np.load(mdp.save(path))) - {CONTENTS}:
        with pytest.raises(InputError, match="damaged"):
            tabrl.load(
                edited(mdp.save(path), lambda _, a, n=f"{name}.npy": a.update({n: change(a[n])}))
            )


@pytest.mark.parametrize("name", ["next_state", "first_outcome", "probability", "start"])
def test_values_out_of_range_are_refused(mdp, tmp_path, name):
    broken = dataclasses.replace(mdp, **{name: getattr(mdp, name) + 1})
    with pytest.raises(InputError, match="damaged"):
        tabrl.load(broken.save(tmp_path / "x.tabrl"))


def test_a_policy_cannot_point_outside_its_state(mdp, tmp_path):
    with pytest.raises(InputError, match="another state's action"):
        tabrl.load(Policy(mdp.pairs, np.array([2, 2, 0], np.uint32)).save(tmp_path / "x.tabrl"))


@posix_only
def test_a_full_disk_loses_nothing(tmp_path):
    names = ["m.csv", "m.parquet", "m.tabrl", "m.xlsx"]
    for name in names:
        (tmp_path / name).write_text("old")
    code = """if True:
        import resource, sys, tabrl
        mdp = tabrl.problems.cliff_walking()
        # Or else the limit would cut short the cache of a module imported later.
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for path in sys.argv[1:]:
            try:
                mdp.save(path)
            except tabrl.Error as error:
                print(error)
    """
    result = run(code, *(tmp_path / name for name in names))
    assert result.stderr == "" and result.stdout.count("too large") == len(names)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, "old"
    )


def test_a_kill_during_a_write_loses_nothing(tmp_path):
    (path := tmp_path / "x.csv").write_text("old")
    code = """if True:
        import os, sys, tabrl._core.paths
        with tabrl._core.paths.atomic_path(sys.argv[1]) as scratch:
            scratch.write_text("half")
            os._exit(9)
    """
    assert run(code, path).returncode == 9
    assert path.read_text() == "old" and list(tmp_path.glob("*.csv")) == [path]


@posix_only
def test_a_replaced_file_keeps_its_link_and_permissions(tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)
    with atomic_path(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600


def test_a_folder_is_never_replaced(mdp, tmp_path):
    (tmp_path / "x.csv").mkdir()
    with pytest.raises(InputError, match="not a plain file"):
        mdp.save(tmp_path / "x.csv")
