"""Gradients on the device, from the formulas in `engine.objectives.losses`."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import cuda

from engine.arrays import Float32s
from engine.data.matrix import Targets
from engine.gpu.buffer import Buffer
from engine.gpu.runtime import Kernel
from engine.objectives.base import Objective
from engine.objectives.elementary import ONE, ZERO, at_least, exp
from engine.objectives.losses import Loss, softmax
from engine.objectives.multiclass import Softmax
from engine.objectives.pointwise import Pointwise
from engine.objectives.rows import rows_of


def has_device_gradients(objective: Objective) -> bool:
    return isinstance(objective, Pointwise | Softmax)


def gradient_filler(objective: Objective, targets: Targets, margins: Buffer, out: Buffer) -> Callable[[], None]:
    """What fills `out`, (n_outputs, n_rows, 2), from `margins` as they then are."""
    rows = rows_of(targets, objective.positive_weight) if isinstance(objective, Pointwise) else rows_of(targets)
    arguments = margins, Buffer.of(rows.labels), Buffer.of(rows.weights), len(rows.weights) > 0, out
    if not isinstance(objective, Pointwise):
        return lambda: _fill_softmax.over(len(rows.labels), *arguments)
    kernel, settings = pointwise_kernel(objective.loss), Buffer.of(np.array(objective.settings, np.float32))
    return lambda: kernel.over(len(rows.labels), settings, *arguments)


@cache
def pointwise_kernel(loss: Loss) -> Kernel:
    def fill(
        settings: Float32s, margins: Float32s, labels: Float32s, weights: Float32s, weighted: bool, out: Float32s
    ) -> None:
        for row in range(cuda.grid(1), len(labels), cuda.gridsize(1)):
            weight = weights[row] if weighted else ONE
            for output in range(len(settings)):
                gradient, hessian = loss(margins[output, row], labels[row], settings[output])
                out[output, row, 0], out[output, row, 1] = gradient * weight, hessian * weight

    return Kernel(fill)


@Kernel
def _fill_softmax(margins: Float32s, labels: Float32s, weights: Float32s, weighted: bool, out: Float32s) -> None:
    for row in range(cuda.grid(1), len(labels), cuda.gridsize(1)):
        weight, peak, total = weights[row] if weighted else ONE, margins[0, row], ZERO
        for output in range(len(margins)):
            peak = at_least(peak, margins[output, row])
        for output in range(len(margins)):
            total += exp(margins[output, row] - peak)
        for output in range(len(margins)):
            is_label = ONE if labels[row] == np.float32(output) else ZERO
            gradient, hessian = softmax(exp(margins[output, row] - peak) / total, is_label)
            out[output, row, 0], out[output, row, 1] = gradient * weight, hessian * weight
