"""Launch kernels at an absent H100: all of a real launch happens, down to machine code, but the driver's part.

Reads pickled (module, name, example arguments) triples, and prints the name of each kernel that passes.
"""

import pickle
import re
import sys
from contextlib import ExitStack
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import numpy as np

from engine.gpu.buffer import Buffer
from engine.gpu.gradients import pointwise_kernel
from engine.objectives import losses

HOPPER = SimpleNamespace(compute_capability=(9, 0), id=0)
CONTEXT = mock.Mock(device=HOPPER)


def load(library):
    assert library.get_cubin().code.startswith(b"\x7fELF")
    return mock.Mock(kernel=library.get_asm_str())


def check_arguments(_stream, _config, ptx, *arguments):
    parameters = re.findall(r"\.param \.\w(\d+) ", ptx.partition(".entry")[2].partition(")")[0])
    sizes = [1 if value is True or value is False else np.asarray(value).itemsize for value in arguments]
    assert [8 * size for size in sizes] == list(map(int, parameters))


STAND_INS = {
    "cupy.zeros": lambda *_: SimpleNamespace(data=SimpleNamespace(ptr=2**40)),
    "numba.cuda.api.current_context": lambda: CONTEXT,
    "numba.cuda.cudadrv.devices.get_context": lambda: CONTEXT,
    "numba.cuda.cudadrv.devices._runtime": mock.MagicMock(),
    "numba.cuda.dispatcher.get_current_device": lambda: HOPPER,
    "numba.cuda.codegen.CUDACodeLibrary.get_cufunc": load,
    "numba.cuda.dispatcher._Kernel.initialize_once": mock.Mock(),
    "numba.cuda.dispatcher.launch": check_arguments,
}


def launch(module, name, examples):
    found = getattr(import_module(module), name)
    kernel = pointwise_kernel(found) if module == losses.__name__ else found
    kernel.launch(1, 32, *(Buffer(a.shape, a.dtype) if isinstance(a, np.ndarray) else a for a in examples))


if __name__ == "__main__":
    with ExitStack() as stack:
        for target, stand_in in STAND_INS.items():
            stack.enter_context(mock.patch(target, stand_in))
        for module, name, examples in pickle.load(sys.stdin.buffer):
            launch(module, name, examples)
            print(name, flush=True)
