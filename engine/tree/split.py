"""Finding a node's best split from its histogram.

Every kind of split comes down to a list of candidates, each given by the sums on one side. Among equal gains the
lowest feature wins, and within a feature the first candidate tried.
"""

import numpy as np

from engine.arrays import Float64s, Int64s, Record, Records, UInt16s
from engine.jit import as_int64, index, inline, subroutine
from engine.tree.gain import CODE_MASK, Penalties, category_key, node_weight, split_gain
from engine.tree.quantise import GRADIENT, HESSIAN
from engine.tree.sorting import sort_keys, sort_smallest
from engine.tree.state import NONE

_FEASIBLE = 1e-300  # the least gain of a candidate with enough weight on both sides; the others get 0


@inline
def weight_of(gradient: int, hessian: int, bounds: Record, status: Record, penalties: Penalties) -> float:
    real_gradient, real_hessian = gradient * status.gradient_unit, hessian * status.hessian_unit
    return node_weight(real_gradient, real_hessian, bounds.lower, bounds.upper, penalties)


@subroutine
def _best_candidate(
    sums: Int64s, count: int, direction: int, node: Record, status: Record, penalties: Penalties, gains: Float64s
) -> float:
    """Note each candidate's gain and return the highest. With a `direction`, the other side must lie that way."""
    gradient, hessian, lower, upper = node.gradient, node.hessian, node.lower, node.upper
    gradient_unit, hessian_unit, least = status.gradient_unit, status.hessian_unit, status.least_hessian
    # Gains are not negative, so their bits order as they do, and an integer maximum can be vectorised.
    highest, unsplit = 0, node.score
    for candidate in range(count):
        near_gradient, near_hessian = sums[GRADIENT, index(candidate)], sums[HESSIAN, index(candidate)]
        feasible = (near_hessian >= least) & (hessian - near_hessian >= least)
        near_g, near_h = near_gradient * gradient_unit, near_hessian * hessian_unit
        far_g, far_h = (gradient - near_gradient) * gradient_unit, (hessian - near_hessian) * hessian_unit
        gain = split_gain(near_g, near_h, far_g, far_h, direction, lower, upper, unsplit, penalties)
        gain = (gain if gain > _FEASIBLE else _FEASIBLE) if feasible else 0.0
        gains[candidate] = gain
        highest = max(highest, as_int64(np.float64(gain).view(np.int64)))
    return np.int64(highest).view(np.float64)


@inline
def _first_with(gains: Float64s, gain: float) -> int:
    candidate = 0
    while gains[index(candidate)] != gain:
        candidate += 1
    return candidate


@inline
def beats(gain: float, column: int, best: Record, columns: Records) -> bool:
    if gain == best.gain and best.column != NONE:
        return columns[column].feature < columns[best.column].feature  # type: ignore[no-any-return]
    return gain > best.gain  # type: ignore[no-any-return]


@inline
def _accumulate(cells: Int64s, n_bins: int, sums: Int64s) -> int:
    """Running sums at the bins that are not empty, which in a small node are few. Returns how many there are."""
    gradient_sums, hessian_sums = sums[GRADIENT], sums[HESSIAN]
    gradient_sum = hessian_sum = count = 0
    for cell in range(n_bins):
        gradient, hessian = cells[index(2 * cell)], cells[index(2 * cell + 1)]
        gradient_sums[index(count)] = gradient_sum = gradient_sum + gradient
        hessian_sums[index(count)] = hessian_sum = hessian_sum + hessian
        count += (gradient | hessian) != 0
    return count


@inline
def _turn_around(sums: Int64s, count: int) -> None:
    """Make running sums from the left into running sums from the right."""
    total = sums[count - 1]
    for low in range(count // 2):
        high = count - 2 - low
        sums[index(low)], sums[index(high)] = total - sums[index(high)], total - sums[index(low)]


@inline
def _filled_bin(cells: Int64s, rank: int) -> int:
    """The bin, counted from 0 among those that are not empty."""
    cell = -1
    while rank >= 0:
        cell += 1
        rank -= (cells[index(2 * cell)] | cells[index(2 * cell + 1)]) != 0
    return cell


@inline
def _set_sums(sums: Int64s, candidate: int, earlier: int, cells: Int64s, code: int) -> None:
    """A candidate's sums are a category's, plus those of an `earlier` candidate unless that is NONE."""
    for part in range(2):
        sums[part, candidate] = cells[index(2 * code + part)] + (sums[part, earlier] if earlier != NONE else 0)


@subroutine
def search_numeric(
    cells: Int64s,
    columns: Records,
    number: int,
    direction: int,
    node: Record,
    status: Record,
    penalties: Penalties,
    sums: Int64s,
    gains: Float64s,
    best: Record,
) -> bool:
    """Try each cut with missing values on the right, then on the left. Returns whether the column stays live."""
    count = _accumulate(cells, columns[number].n_bins, sums)
    present = sums[HESSIAN, count - 1] if count else 0
    if present < status.least_hessian:
        return False
    live = False
    for default_left in range(2 if present < node.hessian else 1):
        if default_left:
            _turn_around(sums[GRADIENT], count)
            _turn_around(sums[HESSIAN], count)
        towards = -direction if default_left else direction
        gain = _best_candidate(sums, count, towards, node, status, penalties, gains)
        live |= gain > 0
        if beats(gain, number, best, columns):
            candidate = _first_with(gains, gain)
            _keep(sums, candidate, not default_left, gain, number, node, best)
            best.default_left, best.n_categories = default_left, 0
            best.first_right_bin = (
                _filled_bin(cells, count - 1 - candidate if default_left else candidate) + 1 - default_left
            )
    return live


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
        gain = _best_candidate(sums, 2 * n_codes if one_hot else most, 0, node, status, penalties, gains)
        if beats(gain, number, best, columns):
            candidate = _first_with(gains, gain)
            _keep(sums, candidate, False, gain, number, node, best)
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


@inline
def _keep(sums: Int64s, candidate: int, is_left: bool, gain: float, column: int, node: Record, best: Record) -> None:
    gradient, hessian = sums[GRADIENT, index(candidate)], sums[HESSIAN, index(candidate)]
    best.gain, best.column = gain, column
    best.left_gradient = gradient if is_left else node.gradient - gradient
    best.left_hessian = hessian if is_left else node.hessian - hessian
