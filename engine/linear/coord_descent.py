"""One term at a time. Threads share a long column's entries, in chunks that do not depend on how many they are."""

import numpy as np

from engine.arrays import Float64s, Int64s
from engine.jit import kernel
from engine.linear.design import Design
from engine.linear.kernels import Residuals, Rule, sum_column, take_step, update_gradients
from engine.sync import barrier
from engine.threads import Team

_CHUNK = 8192


def coord_descent(
    design: Design, terms: Int64s, residuals: Residuals, rule: Rule, weights: Float64s, team: Team, members: int
) -> None:
    n_chunks = -(-int(design.lengths[terms].max()) // _CHUNK)
    members = max(1, min(members, n_chunks // 2))
    shared = np.empty((n_chunks, 3)), np.empty(1), np.zeros(1, np.int64)
    team.run(lambda rank: _sweep(design, terms, residuals, rule, weights, shared, rank, members), members)


@kernel
def _sweep(
    design: Design,
    terms: Int64s,
    residuals: Residuals,
    rule: Rule,
    weights: Float64s,
    shared: tuple[Float64s, Float64s, Int64s],
    rank: int,
    members: int,
) -> None:
    """The first thread takes every step, and does short columns alone."""
    chunk_sums, step, arrivals = shared
    for term in terms:
        length = design.lengths[term]
        n_chunks = -(-length // _CHUNK)
        crew = members if n_chunks > 1 else 1
        if rank >= crew:
            continue
        low, high = n_chunks * rank // crew, n_chunks * (rank + 1) // crew
        barrier(arrivals, 0, crew)
        for chunk in range(low, high):
            sums = sum_column(design, term, chunk * _CHUNK, min((chunk + 1) * _CHUNK, length), residuals)
            chunk_sums[chunk, 0], chunk_sums[chunk, 1], chunk_sums[chunk, 2] = sums
        barrier(arrivals, 0, crew)
        if rank == 0:
            sums = 0.0, 0.0, 0.0
            for chunk in range(n_chunks):
                sums = sums[0] + chunk_sums[chunk, 0], sums[1] + chunk_sums[chunk, 1], sums[2] + chunk_sums[chunk, 2]
            step[0] = take_step(design, term, sums, residuals.totals, rule, weights)
        barrier(arrivals, 0, crew)
        update_gradients(design, term, low * _CHUNK, min(high * _CHUNK, length), step[0], residuals)
        barrier(arrivals, 0, crew)
