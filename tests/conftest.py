import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# Seeded, and without deadlines: the first example pays for compilation.
settings.register_profile("seeded", deadline=None, derandomize=True, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets, which are not ours to ship."""
    folder = Path(os.environ.get("BOOSTYARD_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set BOOSTYARD_REAL_DATA to a folder of the public datasets")
    return folder
