"""Gradients in the integer units of `engine.tree.quantise`. Kernels round a row's floats each time they read them."""

import numpy as np
from numba import cuda

from engine.arrays import Float32s, Int64s, Record
from engine.gpu.blocks import add_to, raise_to
from engine.gpu.runtime import Kernel, device_function
from engine.jit import as_int64
from engine.tree.quantise import COARSE, COARSE_BITS, GRADIENT, HESSIAN, LARGEST, TOTAL, USED

Scales = tuple[np.float32, np.float32]
"""What brings a gradient and a hessian to their units. Both are powers of two, so the products are exact."""

_COARSE_BELOW = np.float32(2**COARSE_BITS)


def scales_of(status: Record) -> Scales:
    return np.float32(1 / status["gradient_unit"]), np.float32(1 / status["hessian_unit"])


@device_function
def whole(value: np.float32, scale: np.float32) -> int:
    return round(value * scale)


@device_function
def magnitude_bits(value: np.float32) -> int:
    """These order as magnitudes do, with NaN above all."""
    return as_int64(np.float32(value).view(np.int32)) & 0x7FFFFFFF


@device_function
def _is_coarse(value: np.float32, scale: np.float32) -> int:
    return 1 if 0 < abs(value * scale) < _COARSE_BELOW else 0


@Kernel
def tally_largest(gradients: Float32s, tally: Int64s) -> None:
    largest_gradient = largest_hessian = 0
    for row in range(cuda.grid(1), len(gradients), cuda.gridsize(1)):
        largest_gradient = max(largest_gradient, magnitude_bits(gradients[row, GRADIENT]))
        largest_hessian = max(largest_hessian, magnitude_bits(gradients[row, HESSIAN]))
    raise_to(tally, LARGEST + GRADIENT, largest_gradient)
    raise_to(tally, LARGEST + HESSIAN, largest_hessian)


@Kernel
def tally_rounded(gradients: Float32s, scales: Scales, tally: Int64s) -> None:
    gradient_total = hessian_total = coarse_gradients = coarse_hessians = used = 0
    for row in range(cuda.grid(1), len(gradients), cuda.gridsize(1)):
        gradient, hessian = gradients[row, GRADIENT], gradients[row, HESSIAN]
        gradient_total += whole(gradient, scales[GRADIENT])
        hessian_total += whole(hessian, scales[HESSIAN])
        coarse_gradients += _is_coarse(gradient, scales[GRADIENT])
        coarse_hessians += _is_coarse(hessian, scales[HESSIAN])
        used += 1 if hessian * scales[HESSIAN] != 0 else 0
    add_to(tally, TOTAL + GRADIENT, gradient_total)
    add_to(tally, TOTAL + HESSIAN, hessian_total)
    add_to(tally, COARSE + GRADIENT, coarse_gradients)
    add_to(tally, COARSE + HESSIAN, coarse_hessians)
    add_to(tally, USED, used)
