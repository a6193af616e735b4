"""These tests run in the CUDA simulator or on a real GPU. With neither they skip, unless one is required."""

import os
import time

import pytest

from engine.devices import check_device
from engine.errors import ParameterError
from engine.params import TreeParams

try:
    check_device(TreeParams(device="cuda"))
    WHY_NOT = None
except ParameterError as refusal:
    WHY_NOT = str(refusal)


def pytest_configure():
    if WHY_NOT and os.environ.get("BOOSTYARD_REQUIRE_GPU"):
        raise pytest.UsageError(WHY_NOT)


class Skipped(pytest.File):
    def collect(self):
        pytest.skip(WHY_NOT)


def pytest_pycollect_makemodule(module_path, parent):
    return Skipped.from_parent(parent, path=module_path) if WHY_NOT else None


def pytest_itemcollected(item):
    # Simulated threads use numpy's scalars, which warn where a GPU wraps around or makes a NaN in silence.
    item.add_marker(pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning"))


@pytest.fixture(autouse=True)
def polite_simulator(monkeypatch):
    """The simulator polls its threads without letting go of the GIL, which costs 5 ms at every barrier."""
    from engine.gpu.runtime import SIMULATED

    if SIMULATED:
        from numba.cuda.simulator.kernel import BlockThread

        is_alive = BlockThread.is_alive
        monkeypatch.setattr(BlockThread, "is_alive", lambda thread: time.sleep(0) or is_alive(thread))
