"""The row samplers on the device. The rule and the draws are those of `engine.sampling`, so the same rows are kept."""

from collections.abc import Callable

import numpy as np
from numba import cuda

from engine.arrays import Float32s, Int64s
from engine.gpu.blocks import add_to, raise_to
from engine.gpu.buffer import Buffer
from engine.gpu.quantise import magnitude_bits
from engine.gpu.runtime import Kernel, device_function
from engine.hashing import uniform
from engine.jit import as_int64
from engine.params import TreeParams
from engine.sampling.rule import CERTAIN, Tally, find_threshold, keep_chance, row_factor, row_score, whole_chance
from engine.threads import Team


def make_device_sampler(params: TreeParams, n_rows: int, _team: Team) -> Callable[[Buffer, np.uint64], Buffer]:
    if params.subsample == 1:
        return lambda gradients, _key: gradients
    sampled, sums = Buffer((n_rows, 2), np.float32), Buffer((2,), np.int64)

    def draw_uniformly(gradients: Buffer, key: np.uint64) -> Buffer:
        _keep_share.over(n_rows, gradients, params.subsample, key, sampled)
        return sampled

    def draw_by_gradient(gradients: Buffer, key: np.uint64) -> Buffer:
        def tally(threshold: np.float32) -> Tally:
            sums.clear()
            _tally_chances.over(n_rows, gradients, threshold, sums)
            return Tally(*sums.read().tolist())

        sums.clear()
        _find_largest_score.over(n_rows, gradients, sums)
        largest = float(np.int32(sums.read()[0]).view(np.float32))
        if not np.isfinite(largest):
            return gradients  # for the grower to refuse
        _keep_by_score.over(n_rows, gradients, find_threshold(tally, largest, n_rows, params.subsample), key, sampled)
        return sampled

    return draw_uniformly if params.sampling_method == "uniform" else draw_by_gradient


@device_function
def _score(gradients: Float32s, row: int) -> np.float32:
    return np.float32(row_score(gradients[row, 0], gradients[row, 1]))


@Kernel
def _keep_share(gradients: Float32s, share: float, key: np.uint64, out: Float32s) -> None:
    for row in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        factor = np.float32(1) if uniform(key, row) < share else np.float32(0)
        out[row, 0], out[row, 1] = gradients[row, 0] * factor, gradients[row, 1] * factor


@Kernel
def _find_largest_score(gradients: Float32s, sums: Int64s) -> None:
    largest = 0
    for row in range(cuda.grid(1), len(gradients), cuda.gridsize(1)):
        largest = max(largest, magnitude_bits(_score(gradients, row)))
    raise_to(sums, 0, largest)


@Kernel
def _tally_chances(gradients: Float32s, threshold: np.float32, sums: Int64s) -> None:
    certain = chances = 0
    for row in range(cuda.grid(1), len(gradients), cuda.gridsize(1)):
        chance = as_int64(whole_chance(_score(gradients, row), threshold))
        certain += chance == CERTAIN
        chances += chance
    add_to(sums, 0, certain)
    add_to(sums, 1, chances)


@Kernel
def _keep_by_score(gradients: Float32s, threshold: np.float32, key: np.uint64, out: Float32s) -> None:
    for row in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        factor = row_factor(keep_chance(_score(gradients, row), threshold), uniform(key, row))
        out[row, 0], out[row, 1] = gradients[row, 0] * factor, gradients[row, 1] * factor
