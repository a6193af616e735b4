"""Scores of encoded rows."""

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s
from engine.ffm.encoding import BIAS, FIELD, SLOT, Rows
from engine.ffm.pairs import Pairs, Shape, fetch_ahead, gather_partners, make_pairs, share
from engine.jit import index, kernel
from engine.threads import Team

_FACTORS_PER_THREAD = 2_000_000
_NO_SHARES = np.empty(0)


def score_rows(
    rows: Rows,
    places: Int32s,
    weights: Float32s,
    factors: Float32s,
    shape: Shape,
    team: Team,
    shares: Float64s = _NO_SHARES,
) -> Float64s:
    """(n_rows,). `shares`, if given, gets each feature's part of the score, beside `rows.features`."""
    scores = np.empty(len(rows.spans))

    def score_run(start: int, stop: int) -> None:
        run = Rows(rows.spans[start:stop], rows.features, rows.values)
        _score(run, places, weights, factors, make_pairs(shape), scores[start:stop], shares)

    team.map_rows(score_run, len(scores), _FACTORS_PER_THREAD // (shape.n_fields * shape.stride))
    return scores


@kernel
def _score(
    rows: Rows, places: Int32s, weights: Float32s, factors: Float32s, pairs: Pairs, scores: Float64s, shares: Float64s
) -> None:
    for row in range(len(scores)):
        gather_partners(rows, row, places, factors, pairs)
        score = np.float64(weights[BIAS])
        for token in range(rows.spans[row, 0], rows.spans[row, 1]):
            fetch_ahead(rows, min(row + 1, len(scores) - 1), token - rows.spans[row, 0], places, factors)
            feature = index(rows.features[index(token)])
            slot, field = places[feature, SLOT], places[feature, FIELD]
            part = share(factors, slot, field, np.float64(weights[index(slot)]), rows.values[index(token)], pairs)
            score += part
            if len(shares):
                shares[index(token)] = part
        scores[row] = score
