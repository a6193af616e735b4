"""Finding the best set of categories to split off."""

from engine.arrays import Float64s, Int64s, Record, Records, UInt16s
from engine.jit import index, inline, subroutine
from engine.tree.gain import CODE_MASK, Penalties, category_key
from engine.tree.sorting import sort_keys, sort_smallest
from engine.tree.split import beats, best_candidate, keep_candidate
from engine.tree.state import NONE


@inline
def _first_with(gains: Float64s, gain: float) -> int:
    candidate = 0
    while gains[index(candidate)] != gain:
        candidate += 1
    return candidate


@inline
def _set_sums(sums: Int64s, candidate: int, earlier: int, cells: Int64s, code: int) -> None:
    """A candidate's sums are a category's, plus those of an `earlier` candidate unless that is NONE."""
    for part in range(2):
        sums[part, candidate] = cells[index(2 * code + part)] + (sums[part, earlier] if earlier != NONE else 0)


@subroutine
def search_categorical(
    cells: Int64s,
    columns: Records,
    number: int,
    one_hot: bool,
    max_cat_threshold: int,
    node: Record,
    status: Record,
    penalties: Penalties,
    sums: Int64s,
    gains: Float64s,
    keys: Int64s,
    chosen: UInt16s,
    best: Record,
) -> None:
    """Set apart one category, or the few with the lowest or the highest weights. They go right."""
    n_codes = columns[number].n_bins
    most = min(n_codes, max_cat_threshold) - 1
    if one_hot:
        for code in range(n_codes):
            _set_sums(sums, 2 * code, NONE, cells, code)
            _set_sums(sums, 2 * code + 1, 2 * code, cells, n_codes)  # with the missing values
    elif most:
        _key_by_weight(cells, status, penalties, keys[0, :n_codes])
    for descending in range(1 if one_hot else 2 if most else 0):
        if not one_hot:
            _order_categories(keys, n_codes, most, descending)
            for candidate in range(most):
                _set_sums(sums, candidate, candidate - 1, cells, keys[1, candidate])
        gain = best_candidate(sums, 2 * n_codes if one_hot else most, 0, node, status, penalties, gains)
        if beats(gain, number, best, columns):
            candidate = _first_with(gains, gain)
            keep_candidate(sums, candidate, False, gain, number, node, best)
            best.first_right_bin = n_codes
            best.default_left = not (one_hot and candidate % 2)
            best.n_categories = 1 if one_hot else candidate + 1
            for member in range(best.n_categories):
                chosen[member] = candidate // 2 if one_hot else keys[1, member]


@subroutine
def _key_by_weight(cells: Int64s, status: Record, penalties: Penalties, keys: Int64s) -> None:
    gradient_unit, hessian_unit = status.gradient_unit, status.hessian_unit
    for code in range(len(keys)):
        gradient, hessian = cells[index(2 * code)] * gradient_unit, cells[index(2 * code + 1)] * hessian_unit
        keys[code] = category_key(gradient, hessian, code, penalties)


@subroutine
def _order_categories(keys: Int64s, n_codes: int, most: int, descending: int) -> None:
    """From the keys in row 0, start row 1 with the `most` lowest codes. A second call gives the highest."""
    everything, out = keys[0, :n_codes], keys[1]
    if n_codes <= 4 * most + 4:
        if not descending:
            sort_keys(everything, keys[2])
        for position in range(most):
            out[position] = everything[n_codes - 1 - position if descending else position] & CODE_MASK
        return
    if descending:
        for code in range(n_codes):
            everything[code] = ~everything[code]
    sort_smallest(everything, most, out, keys[2])
    for position in range(most):
        out[position] = (~out[position] if descending else out[position]) & CODE_MASK
