"""Renewing a tree's statistics and leaf values from the rows in each leaf. Its splits stay as they are."""

import numpy as np

from engine.arrays import Float32s, Float64s, Int8s, Int32s, Int64s
from engine.jit import as_int64, index, kernel
from engine.peers import Peers
from engine.threads import Team
from engine.tree.forest import LEAF, Forest
from engine.tree.gain import Penalties, node_score, node_weight
from engine.tree.quantise import ROWS_PER_THREAD, find_ceilings, unit_bits


def refresh(
    tree: Forest,
    leaves: Int32s,
    gradients: Float32s,
    penalties: Penalties,
    directions: Int8s,
    renew_leaves: bool,
    team: Team,
    peers: Peers,
) -> Forest:
    """The refresh updater. `leaves` is each row's node, and `gradients` is (n_rows, 2)."""
    left, n_nodes = tree.left.copy(), len(tree.left)
    totals, covers = (
        _sum_upwards(left, part.copy()) for part in _sum_leaves(gradients, leaves, n_nodes, team, peers).T
    )
    weights, scores = np.empty(n_nodes), np.empty(n_nodes)
    _weigh(totals, covers, penalties, weights)
    _keep_order(tree, covers, directions, weights)
    _score(totals, covers, weights, penalties, scores)
    gains = np.where(left == LEAF, 0, scores[left] + scores[left + 1] - scores)
    renewed = tree._replace(gains=gains, covers=covers, weights=weights.astype(np.float32))
    return _with_leaves_from_weights(renewed) if renew_leaves else renewed


def with_leaf_steps(tree: Forest, steps: Float32s, directions: Int8s) -> Forest:
    """Give each leaf its step, or 0 for NaN. A split's weight becomes the mean of its leaves', by cover."""
    left, is_leaf = tree.left.copy(), tree.left == LEAF
    steps = np.nan_to_num(steps)
    masses = _sum_upwards(left, tree.covers * is_leaf)
    sums = _sum_upwards(left, tree.covers * is_leaf * steps)
    weights = np.divide(sums, masses, out=steps.astype(np.float64), where=~is_leaf & (masses > 0))
    _keep_order(tree, masses, directions, weights)
    return _with_leaves_from_weights(tree._replace(weights=weights.astype(np.float32)))


def _sum_leaves(gradients: Float32s, leaves: Int32s, n_nodes: int, team: Team, peers: Peers) -> Float64s:
    """(n_nodes, 2), summed as integers so that threads and peers have no say in the rounding."""
    units = find_ceilings(gradients, team, peers) / 2 ** unit_bits(False, peers.sum(len(leaves)))

    def sum_run(start: int, stop: int) -> Int64s:
        sums = np.zeros((n_nodes, 2), np.int64)
        _add_rows(gradients[start:stop], leaves[start:stop], 1 / units[0], 1 / units[1], sums)
        return sums

    return np.asarray(peers.sum(np.sum(team.map_rows(sum_run, len(leaves), ROWS_PER_THREAD), axis=0)) * units)


def _with_leaves_from_weights(tree: Forest) -> Forest:
    return tree._replace(values=np.where(tree.left == LEAF, tree.weights * tree.rates[0], 0))


def _sum_upwards(left: Int32s, at_leaves: Float64s) -> Float64s:
    _add_children(left, at_leaves)
    return at_leaves


def _keep_order(tree: Forest, covers: Float64s, directions: Int8s, weights: Float64s) -> None:
    if directions.any():
        bounds = np.tile([-np.inf, np.inf], (len(weights), 1))
        _clip_downwards(tree.left.copy(), directions[tree.features], covers, bounds, weights)


@kernel
def _add_rows(gradients: Float32s, leaves: Int32s, gradient_scale: float, hessian_scale: float, sums: Int64s) -> None:
    for row in range(len(leaves)):
        sums[index(leaves[row]), 0] += as_int64(np.rint(gradients[row, 0] * gradient_scale))
        sums[index(leaves[row]), 1] += as_int64(np.rint(gradients[row, 1] * hessian_scale))


@kernel
def _add_children(left: Int32s, sums: Float64s) -> None:
    for node in range(len(left) - 1, -1, -1):
        if left[node] != LEAF:
            sums[node] = sums[left[node]] + sums[left[node] + 1]


@kernel
def _weigh(gradients: Float64s, hessians: Float64s, penalties: Penalties, weights: Float64s) -> None:
    for node in range(len(weights)):
        weights[node] = node_weight(gradients[node], hessians[node], -np.inf, np.inf, penalties)


@kernel
def _score(gradients: Float64s, hessians: Float64s, weights: Float64s, penalties: Penalties, scores: Float64s) -> None:
    for node in range(len(weights)):
        scores[node] = node_score(gradients[node], hessians[node], weights[node], penalties)


@kernel
def _clip_downwards(left: Int32s, directions: Int8s, covers: Float64s, bounds: Float64s, weights: Float64s) -> None:
    """Hand monotone bounds down as growth does. Siblings in the wrong order both take their mean."""
    for node in range(len(left)):
        if left[node] == LEAF:
            continue
        low, high = (left[node], left[node] + 1) if directions[node] >= 0 else (left[node] + 1, left[node])
        for child in (low, high):
            bounds[child, 0], bounds[child, 1] = bounds[node, 0], bounds[node, 1]
            weights[child] = min(max(weights[child], bounds[node, 0]), bounds[node, 1])
        if directions[node]:
            if weights[low] > weights[high]:
                share = covers[low] / covers[node] if covers[node] > 0 else 0.5
                weights[low] = weights[high] = weights[high] + share * (weights[low] - weights[high])
            bounds[low, 1] = bounds[high, 0] = (weights[low] + weights[high]) / 2
