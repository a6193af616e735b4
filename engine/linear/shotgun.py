"""Each thread steps its own run of terms. All read and write the same gradients, without locks."""

import numpy as np

from engine.arrays import Float64s, Int64s
from engine.jit import kernel
from engine.linear.design import Design, deal_terms
from engine.linear.kernels import BIAS, GRADIENT, Residuals, Rule, sum_column, take_step, update_gradients
from engine.threads import Team

_ENTRIES_BETWEEN_POSTS = 2048
_PADDED = 16  # float64s from one thread's numbers to the next one's, so that they share no cache line


def shotgun(
    design: Design, terms: Int64s, residuals: Residuals, rule: Rule, weights: Float64s, team: Team, members: int
) -> None:
    runs, board, totals = deal_terms(design, terms, members), np.zeros((members, _PADDED)), np.zeros((members, _PADDED))
    totals[:, :BIAS] = residuals.totals[:BIAS]
    team.run(lambda rank: _sweep(design, runs[rank], residuals, rule, weights, totals[rank], board, rank), members)
    residuals.totals[GRADIENT] += board.sum()
    residuals.totals[BIAS] += totals[:, BIAS].sum()


@kernel
def _sweep(
    design: Design,
    terms: Int64s,
    residuals: Residuals,
    rule: Rule,
    weights: Float64s,
    totals: Float64s,
    board: Float64s,
    rank: int,
) -> None:
    """Centring needs the sum of the gradients. Each thread has its own `totals`, and now and then posts on `board`
    what it has added to that sum, and reads what the others have."""
    added, unposted = 0.0, 0
    for term in terms:
        length = design.lengths[term]
        sums = sum_column(design, term, 0, length, residuals)
        unposted += length
        if unposted >= _ENTRIES_BETWEEN_POSTS:
            board[rank, 0], unposted = added, 0
            totals[GRADIENT] = residuals.totals[GRADIENT]
            for member in range(len(board)):
                totals[GRADIENT] += board[member, 0]
        step = take_step(design, term, sums, totals, rule, weights)
        update_gradients(design, term, 0, length, step, residuals)
        added += step * sums[1]
        if length >= _ENTRIES_BETWEEN_POSTS:
            board[rank, 0] = added
    board[rank, 0] = added
