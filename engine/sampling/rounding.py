"""Rounding gradients at random to a few bits, without bias (Shi et al. 2022)."""

import numpy as np

from engine.arrays import Float32s
from engine.hashing import mix
from engine.jit import index, kernel
from engine.peers import Peers
from engine.threads import Team
from engine.tree.quantise import ROWS_PER_THREAD, find_ceilings

_DRAW_BITS = 23


class Rounder:
    def __init__(self, bits: int, n_rows: int, team: Team, peers: Peers) -> None:
        self._bits, self._team, self._peers = bits, team, peers
        self._first_row, self._rounded = peers.place(n_rows)[0], np.empty((n_rows, 2), np.float32)

    def __call__(self, gradients: Float32s, key: np.uint64) -> Float32s:
        gradient_step, hessian_step = find_ceilings(gradients, self._team, self._peers) / 2 ** (self._bits - 1)

        def round_run(start: int, stop: int) -> None:
            given, out = gradients[start:stop].ravel(), self._rounded[start:stop].ravel()
            _round(given, gradient_step, hessian_step, key, self._first_row + start, out)

        self._team.map_rows(round_run, len(gradients), ROWS_PER_THREAD)
        return self._rounded


@kernel
def _round(
    gradients: Float32s, gradient_step: float, hessian_step: float, key: np.uint64, first_row: int, out: Float32s
) -> None:
    """The key's complement starts a stream apart from the one that drew the rows."""
    mask, gradient_scale, hessian_scale = np.uint64(2**_DRAW_BITS - 1), 1 / gradient_step, 1 / hessian_step
    for row in range(len(out) // 2):
        draws = mix(~key, first_row + row)
        first, second = np.int32(draws & mask) / 2**_DRAW_BITS, np.int32(draws >> np.uint64(32) & mask) / 2**_DRAW_BITS
        out[index(2 * row)] = np.floor(gradients[index(2 * row)] * gradient_scale + first) * gradient_step
        out[index(2 * row + 1)] = np.floor(gradients[index(2 * row + 1)] * hessian_scale + second) * hessian_step
