"""Exact TreeSHAP by quadrature, for 64 rows at a time.

On the path to a leaf of value v, let z be the share of cover that passes all the splits on one feature, and let o be
1 if the row passes them too, else 0. With that feature's factor f(t) = z + (o - z) t, its Shapley value is

    v (o - z) ∫ (product of the other features' factors) dt  =  ∫ v P(t) (o / f(t) - 1) / (1 - t) dt

over [0, 1], where P is the product of all factors. That is a polynomial, so a few Gauss-Legendre points integrate
it exactly. Going down a tree, each split updates P at those points. Coming back up, it has the sum of v P over the
leaves on each side, and credits its feature with that sum times the change that it made to o / f. The changes along
a path add up to o / f - 1, so the cost is a few operations per node and point, and nothing divides by a cover.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s, UInt32s, UInt64s
from engine.jit import index, inline, kernel
from engine.simd import blend, load, splat, store
from engine.tree.forest import LEAF
from engine.tree.predict_vectors import aligned_arrays, plus, times
from engine.tree.predict_walk import FEATURE, LEFT, payload

GROUP_ROWS = 64
_LANES = 8
_EVERY_ROW = ~np.uint64(0)

_NODE, _SLOT, _VISITS = range(3)
_PASSED, _PASSED_LEFT, _PASSED_RIGHT = range(3)


class Trees(NamedTuple):
    order: Int64s  # the trees that have a split, by output
    roots: Int64s
    outputs: Int32s
    rule_starts: Int64s  # (n_trees,) into `rules`
    rule_sizes: Int64s  # (n_trees,)
    rules: Float64s  # (n, 2) a point t, and its weight over 1 - t
    nodes: Int32s  # (n_nodes, 4) packed
    splits: Int64s  # (n_nodes,) the node's number among the splits
    left_shares: Float64s  # (n_nodes,)


class Scratch(NamedTuple):
    products: Float64s  # by slot, point and row: P on the way down, the sum of v P on the way up
    path: Int64s  # (n_levels, 3) _NODE, _SLOT and _VISITS
    path_covers: Float64s  # (n_levels,) z of the node's feature, above the node
    path_rows: UInt64s  # (n_levels, 3) o of that feature as a bit per row: above the node, and in each child
    credits: (
        Float64s  # (n_levels, n_points, 3) weighted changes of o / f: if o turns 0, and if it stays 1 in each child
    )
    covers: Float64s  # (n_used,) z of each feature, at the current node
    rows: UInt64s  # (n_used,) likewise o
    totals: Float64s  # by used feature and row: the contributions to the current output


def make_scratch(n_levels: int, n_points: int, n_used: int) -> Scratch:
    products, totals = aligned_arrays((n_levels * n_points * GROUP_ROWS, np.float64), (n_used * GROUP_ROWS, np.float64))
    return Scratch(
        products=products,
        path=np.empty((n_levels, 3), np.int64),
        path_covers=np.empty(n_levels),
        path_rows=np.empty((n_levels, 3), np.uint64),
        credits=np.empty((n_levels, n_points, 3)),
        covers=np.ones(n_used),
        rows=np.full(n_used, _EVERY_ROW),
        totals=totals,
    )


@kernel
def explain_block(
    trees: Trees,
    features: Int32s,
    places: Int32s,
    term_starts: Int64s,
    terms: UInt32s,
    masks: UInt64s,
    scratch: Scratch,
    shares: Float32s,
) -> None:
    """Write into `shares`, (n_rows, n_outputs, n_features + 1), the contributions of the rows that `masks` describe."""
    path, path_rows, totals = scratch.path, scratch.path_rows, scratch.totals
    for first_row in range(0, len(shares), GROUP_ROWS):
        n_rows = min(GROUP_ROWS, len(shares) - first_row)
        for turn, tree in enumerate(trees.order):
            output = trees.outputs[tree]
            if turn == 0 or output != trees.outputs[trees.order[turn - 1]]:
                _fill(totals, len(features), n_rows, 0.0)
            _fill(scratch.products, trees.rule_sizes[tree], n_rows, 1.0)
            level = 0
            path[0, _NODE], path[0, _SLOT], path[0, _VISITS] = trees.roots[tree], 0, 0
            while level >= 0:
                at = index(level)
                node, visits = index(path[at, _NODE]), path[at, _VISITS]
                path[at, _VISITS] += 1
                used = places[index(trees.nodes[node, FEATURE])] - 1
                if visits == 0:
                    split, right = trees.splits[node], np.uint64(0)
                    for term in range(term_starts[index(split)], term_starts[index(split + 1)]):
                        right ^= masks[index(terms[index(term)] + first_row // GROUP_ROWS)]
                    scratch.path_covers[at], passed = scratch.covers[index(used)], scratch.rows[index(used)]
                    path_rows[at, _PASSED] = passed
                    path_rows[at, _PASSED_LEFT], path_rows[at, _PASSED_RIGHT] = passed & ~right, passed & right
                    _go_down(trees, tree, scratch, level, n_rows)
                child = trees.nodes[node, LEFT] + visits
                if visits == 2:
                    scratch.covers[index(used)], scratch.rows[index(used)] = (
                        scratch.path_covers[at],
                        path_rows[at, _PASSED],
                    )
                    _come_up(trees.rule_sizes[tree], scratch, level, used, n_rows)
                    level -= 1
                elif trees.nodes[index(child), LEFT] != LEAF:
                    share = 1 - trees.left_shares[node] if visits else trees.left_shares[node]
                    scratch.covers[index(used)] = scratch.path_covers[at] * share
                    scratch.rows[index(used)] = path_rows[at, index(_PASSED_LEFT + visits)]
                    level += 1
                    below = index(level)
                    path[below, _NODE], path[below, _VISITS] = child, 0
                    path[below, _SLOT] = level if visits else path[at, _SLOT]
            if turn + 1 == len(trees.order) or output != trees.outputs[trees.order[turn + 1]]:
                for place, feature in enumerate(features):
                    for row in range(n_rows):
                        shares[index(first_row + row), output, feature] = totals[index(place * GROUP_ROWS + row)]


@inline
def _fill(array: Float64s, n_groups: int, n_rows: int, value: float) -> None:
    for group in range(n_groups):
        for row in range(0, n_rows, _LANES):
            store(array, group * GROUP_ROWS + row, splat(value, _LANES))


@inline
def _by_case(passed: Any, passed_here: Any, row: int, still_passing: float, failing_here: float, failed: float) -> Any:
    """A number for each of 8 rows, by whether it passes a split, fails first there, or failed one above."""
    not_passing = blend(passed >> index(row), splat(failing_here, _LANES), splat(failed, _LANES))
    return blend(passed_here >> index(row), splat(still_passing, _LANES), not_passing)


@inline
def _go_down(trees: Trees, tree: int, scratch: Scratch, level: int, n_rows: int) -> None:
    """Give each child its P, or v P if it is a leaf. The left one takes over its parent's slot."""
    at, n_points = index(level), trees.rule_sizes[index(tree)]
    node = index(scratch.path[at, _NODE])
    left = trees.nodes[node, LEFT]
    left_value = payload(trees.nodes, left) if trees.nodes[index(left), LEFT] == LEAF else 1.0
    right_value = payload(trees.nodes, left + 1) if trees.nodes[index(left + 1), LEFT] == LEAF else 1.0
    cover, left_share = scratch.path_covers[at], trees.left_shares[node]
    passed, passed_left = scratch.path_rows[at, _PASSED], scratch.path_rows[at, _PASSED_LEFT]
    passed_right = scratch.path_rows[at, _PASSED_RIGHT]
    for point in range(n_points):
        rule = index(trees.rule_starts[index(tree)] + point)
        t, weight = trees.rules[rule, 0], trees.rules[rule, 1]
        failing = cover * (1 - t)  # f if o is 0; t more if it is 1
        left_failing, right_failing = failing * left_share, failing * (1 - left_share)
        inverse = 1 / (failing + t)
        scratch.credits[at, index(point), _PASSED] = -weight * inverse
        scratch.credits[at, index(point), _PASSED_LEFT] = weight / (left_failing + t) - weight * inverse
        scratch.credits[at, index(point), _PASSED_RIGHT] = weight / (right_failing + t) - weight * inverse
        left_scale, right_scale = left_value * inverse, right_value * inverse
        to_left = (left_failing + t) * left_scale, left_failing * left_scale, left_share * left_value
        to_right = (right_failing + t) * right_scale, right_failing * right_scale, (1 - left_share) * right_value
        left_at = (scratch.path[at, _SLOT] * n_points + point) * GROUP_ROWS
        right_at = ((level + 1) * n_points + point) * GROUP_ROWS
        for row in range(0, n_rows, _LANES):
            product = load(scratch.products, left_at + row, _LANES)
            store(scratch.products, left_at + row, times(product, _by_case(passed, passed_left, row, *to_left)))
            store(scratch.products, right_at + row, times(product, _by_case(passed, passed_right, row, *to_right)))


@inline
def _come_up(n_points: int, scratch: Scratch, level: int, used: int, n_rows: int) -> None:
    """Credit a split's feature, and leave the sum of its two sides in its slot."""
    at = index(level)
    passed, passed_left = scratch.path_rows[at, _PASSED], scratch.path_rows[at, _PASSED_LEFT]
    passed_right = scratch.path_rows[at, _PASSED_RIGHT]
    left_at, right_at = scratch.path[at, _SLOT] * n_points * GROUP_ROWS, (level + 1) * n_points * GROUP_ROWS
    for row in range(0, n_rows, _LANES):
        total = load(scratch.totals, used * GROUP_ROWS + row, _LANES)
        for point in range(n_points):
            offset, failing = point * GROUP_ROWS + row, scratch.credits[at, index(point), _PASSED]
            left, right = (
                load(scratch.products, left_at + offset, _LANES),
                load(scratch.products, right_at + offset, _LANES),
            )
            store(scratch.products, left_at + offset, plus(left, right))
            left_credit = _by_case(
                passed, passed_left, row, scratch.credits[at, index(point), _PASSED_LEFT], failing, 0.0
            )
            right_credit = _by_case(
                passed, passed_right, row, scratch.credits[at, index(point), _PASSED_RIGHT], failing, 0.0
            )
            total = plus(total, plus(times(left, left_credit), times(right, right_credit)))
        store(scratch.totals, used * GROUP_ROWS + row, total)
