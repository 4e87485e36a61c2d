import gc
import os
from pathlib import Path

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=50,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
gc.set_threshold(200_000)  # as the command line does: compiling makes many objects that last


@pytest.fixture(scope="session")
def outside_data():
    """The folder of outside data with published answers."""
    if "TABRL_DATA" not in os.environ:
        pytest.skip("TABRL_DATA does not name the folder of outside data")
    return Path(os.environ["TABRL_DATA"])
