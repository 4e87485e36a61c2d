"""The catalogue of states and the growing column, against a dictionary and a list."""

import numpy as np
import pytest

from tabrl.model.build.column import Column
from tabrl.model.build.numbering import Catalogue

CORNERS = 0, -130, 127, 2**31 - 20, -(2**63), 2**63 - 400


@pytest.mark.parametrize("seed", range(40))
def test_keys_keep_their_numbers_as_the_box_comes_and_goes(seed):
    rng = np.random.default_rng(seed)
    corner = rng.choice(CORNERS, 3)
    catalogue = Catalogue((0, 0, 0))
    numbers = {}
    for reach in np.sort(rng.integers(1, 400, (6, 3)), axis=0):
        keys = corner + rng.integers(reach, size=(rng.integers(1, 900), 3))
        if rng.random() < 0.1:
            keys[0] = rng.choice(CORNERS, 3)
        expected = [numbers.setdefault(tuple(key), len(numbers)) for key in keys.tolist()]
        assert catalogue.extend(keys).tolist() == expected
        catalogue.maintain(work=int(rng.integers(3000)))
    catalogue.settle()
    assert list(map(catalogue.label, range(len(catalogue)))) == list(numbers)
    for key in np.array(list(numbers))[::7]:
        for other in key, key ^ 1, key ^ 256:  # the last is the same in its lowest byte
            assert catalogue.find(other) == numbers.get(tuple(other.tolist()), -1)


def test_a_column_holds_what_was_added_whatever_the_forecast():
    rng = np.random.default_rng(0)
    column = Column(np.uint8)
    added = []
    for top in np.geomspace(2, 1e6, 60).astype(int):
        items = rng.integers(top, size=rng.integers(top // 100 + 3)).astype(np.min_scalar_type(top))
        column.extend(items, growth=rng.choice([1, 1, 30]))
        added += items.tolist()
    assert column.finished().tolist() == added
