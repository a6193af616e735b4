import os
import pickle
import pkgutil
import subprocess
import sys
from importlib import import_module
from inspect import getclosurevars

import numpy as np
import pytest

import engine.gpu
from engine.gpu.buffer import Buffer
from engine.gpu.gradients import gradient_filler, has_device_gradients
from engine.gpu.runtime import SIMULATED, Kernel
from tests.gpu.problems import OBJECTIVES, fit, make_examples, stream

pytestmark = pytest.mark.skipif(not SIMULATED, reason="on a GPU, every test compiles what it launches")


def type_of(argument):
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim
    return tuple(map(type_of, argument)) if isinstance(argument, tuple) else np.dtype(type(argument))


@pytest.fixture
def launches(monkeypatch):
    """For each kernel, example arguments for each signature that it is launched with."""
    seen, launch = {}, Kernel.launch

    def record(kernel, grid, threads, *arguments):
        examples = tuple(np.zeros((1,) * len(a.shape), a.dtype) if isinstance(a, Buffer) else a for a in arguments)
        seen.setdefault(kernel, {})[type_of(examples)] = examples
        launch(kernel, grid, threads, *arguments)

    monkeypatch.setattr(Kernel, "launch", record)
    return seen


def test_every_kernel_compiles_for_hopper_with_the_types_it_is_given(launches, monkeypatch):
    examples = make_examples("categorical", "multi:softprob", n_rows=20)
    examples.category_counts[2] = 300
    fit("cuda", examples, validation=examples, max_depth=2, max_cat_threshold=3, subsample=0.9)
    fit("cuda", examples, max_depth=1, max_cat_threshold=3, objective="reg:absoluteerror")
    for objective in filter(has_device_gradients, OBJECTIVES.values()):
        shape = objective.n_outputs, 20
        gradient_filler(objective, examples.targets, Buffer(shape, np.float32), Buffer((*shape, 2), np.float32))()
    stream(monkeypatch, 20, sample_fits=True)
    fit("cuda", examples, max_depth=1, max_cat_threshold=3, subsample=0.05, sampling_method="gradient_based")

    modules = [import_module(f"engine.gpu.{module.name}") for module in pkgutil.iter_modules(engine.gpu.__path__)]
    defined = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    assert not [kernel.compiled.__name__ for kernel in defined - set(launches)]

    wanted = []
    for kernel, signatures in launches.items():
        function = getclosurevars(kernel.compiled.py_func).nonlocals.get("loss", kernel.compiled.py_func)
        assert len(signatures) == 1, f"{function.__name__} would be compiled twice"
        wanted.append((function.__module__, function.__name__, *signatures.values()))
    compiler = subprocess.run(
        [sys.executable, "-m", "tests.gpu.compile_kernels"],
        input=pickle.dumps(wanted),
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "0"},
        capture_output=True,
        timeout=600,
    )
    assert compiler.returncode == 0, compiler.stderr.decode()
    assert compiler.stdout.decode().split() == [name for _, name, _ in wanted]
