"""Finding out which features the training rows have, and how often."""

from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Float64s, Int64s
from engine.data.matrix import Examples, Matrix, RowSource, SparseMatrix
from engine.errors import ParameterError
from engine.ffm.batches import Batches
from engine.ffm.encoding import Encoding, fields_of, map_runs
from engine.ffm.params import FfmParams
from engine.ffm.tokens import Columns, Tokens, fit_columns, token_bounds, tokenise
from engine.hashing import uniform
from engine.threads import Team

_SAMPLE_ROWS = 200_000
BYTES_PER_FEATURE = 160  # its tally while sorting, and later its places in the encoding


class _Tally(NamedTuple):
    keys: Int64s  # rising
    counts: Float64s
    excess: Float64s  # the sum of x² - 1 over values beyond ±1


def survey(
    params: FfmParams, examples: Examples, batches: Batches, base: Encoding | None, team: Team
) -> tuple[Encoding, Float64s]:
    """The encoding, which extends `base`, and in how many rows each of its features is. Weightless rows don't count."""
    weights = examples.targets.weights
    counted = None if weights is None or weights.all() else weights > 0
    columns = base.columns if base else _columns(params, examples, batches, counted)
    found = _Tally(np.empty(0, np.int64), np.empty(0), np.empty(0))
    for start, stop in batches.runs:
        matrix = batches.read(start, stop)
        tokens = partial(base.tokens, matrix) if base else partial(tokenise, columns, matrix)
        tally = partial(_tally, tokens, None if counted is None else counted[start:stop])
        tallies = map_runs(tally, token_bounds(columns, matrix), team)
        shares = [tallies[rank :: team.size] for rank in range(min(team.size, len(tallies)))]
        found = _join([found, *team.map(_join, shares)])
        examples.budget.require(BYTES_PER_FEATURE * len(found.keys), f"a list of {len(found.keys):,} features")

    scales = ((1 + found.excess / found.counts) ** -0.5).astype(np.float32)  # so that no feature swamps its row
    fields = np.arange(len(columns.kinds)) if columns else np.unique(fields_of(found.keys, None))
    if base is None:
        fields = fields if len(fields) else np.zeros(1, np.int64)
        return Encoding(columns, fields, found.keys, scales, params.hash_bits, params.normalize), found.counts
    if len(unknown := np.setdiff1d(fields, base.field_names)):
        raise ParameterError(f"`base_model` has no field {unknown[0]}. Remove that field, or train a new model.")
    new = ~np.isin(found.keys, base.keys)
    keys, scales = np.append(base.keys, found.keys[new]), np.append(base.scales, scales[new])
    counts = np.zeros(len(keys))
    counts[np.intersect1d(keys, found.keys, assume_unique=True, return_indices=True)[1]] = found.counts
    return Encoding(columns, base.field_names, keys, scales, base.hash_bits, base.normalize), counts


def _columns(params: FfmParams, examples: Examples, batches: Batches, counted: Bools | None) -> Columns | None:
    features = examples.features
    if isinstance(features, SparseMatrix) or (isinstance(features, RowSource) and features.n_entries is not None):
        return None
    n_rows, n_columns = features.shape
    rows = np.arange(n_rows) if counted is None else np.flatnonzero(counted)
    wanted = min(_SAMPLE_ROWS, examples.budget.bytes / (32 * n_columns))
    rows = rows[uniform(0, np.arange(len(rows))) * len(rows) < wanted]
    parts = []
    for start, stop in batches.runs:
        matrix: Matrix = batches.read(start, stop)
        parts.append(np.asarray(matrix)[rows[rows.searchsorted(start) : rows.searchsorted(stop)] - start])
    return fit_columns(np.concatenate(parts, dtype=np.float32), examples.category_counts, params.max_bin)


def _tally(tokens: "partial[Tokens]", counted: Bools | None, start: int, stop: int) -> _Tally:
    row_starts, keys, values = tokens(start, stop)
    used = values != 0
    if counted is not None:
        used &= np.repeat(counted[start:stop], np.diff(row_starts))
    if not used.all():
        keys, values = keys[used], values[used]
    distinct, counts = np.unique(keys, return_counts=True)
    large = np.flatnonzero(np.abs(values) > 1)
    excess = np.bincount(distinct.searchsorted(keys[large]), values[large].astype(np.float64) ** 2 - 1, len(distinct))
    return _Tally(distinct, counts.astype(np.float64), excess.astype(np.float64))


def _join(tallies: list[_Tally]) -> _Tally:
    keys, counts, excess = map(np.concatenate, zip(*tallies, strict=True))
    distinct, which = np.unique(keys, return_inverse=True)
    return _Tally(distinct, *(np.bincount(which, sums, len(distinct)).astype(np.float64) for sums in (counts, excess)))
