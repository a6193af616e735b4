"""Deciding which nodes to expand next.

Without a limit on leaves the order does not change the tree, so growth goes deepest first, which needs few
histograms at a time. With a limit, splits are *accepted* strictly by priority, but several of the best are
*expanded* at once to keep threads busy. One that is never accepted simply stays a leaf.
"""

import numpy as np

from engine.arrays import Int64s, Record, Records
from engine.hashing import mix
from engine.jit import inline, subroutine
from engine.tree.eligibility import draw_tree_columns
from engine.tree.gain import LEAST_GAIN, Penalties, node_score
from engine.tree.quantise import totals
from engine.tree.slots import free_all_slots, free_slot
from engine.tree.split import weight_of
from engine.tree.state import NO_LIMIT, NONE, Growth, Histograms, Rules


@subroutine
def plant_root(
    tallies: Int64s,
    key: np.uint64,
    growth: Growth,
    histograms: Histograms,
    stripes: Records,
    rules: Rules,
    penalties: Penalties,
) -> None:
    gradient, hessian = totals(tallies)
    status, root = growth.status[0], growth.nodes[0]
    status.n_nodes = status.n_leaves = status.n_waiting = 1
    status.n_batch, status.out_of_nodes = 0, False
    root.lower, root.upper, root.key, root.parent, root.depth = -np.inf, np.inf, key, NONE, 0
    _start_node(root, gradient, hessian, root, status, rules.max_depth, penalties)
    growth.waiting[0] = 0
    free_all_slots(histograms, status)
    draw_tree_columns(key, rules, stripes, histograms.live[-1], histograms.live_counts[-1])


@subroutine
def plan_batch(growth: Growth, histograms: Histograms, rules: Rules, penalties: Penalties) -> None:
    """Once the last jobs are searched, fill `batch` with the nodes to partition next. None means the tree is done."""
    status, nodes = growth.status[0], growth.nodes
    for job in growth.jobs[: status.n_jobs]:
        for number in (job.built, job.derived):
            if number == NONE:
                continue
            gain = nodes[number].gain
            if nodes[number].column == NONE or gain <= status.negligible_gain or gain < rules.least_gain:
                nodes[number].column = NONE
                free_slot(histograms, status, nodes[number])
    status.n_batch = 0
    if nodes[0].column == NONE:
        return
    while not status.n_batch:
        while status.n_waiting and status.n_leaves < rules.max_leaves and nodes[growth.waiting[0]].left != NONE:
            _accept(growth, _pop(growth), rules)
        # Reaching far down the queue would mostly expand nodes that the limit then leaves out.
        n_waiting = status.n_waiting
        reach = min(n_waiting, (rules.max_leaves - status.n_leaves + 2) // 3)
        status.out_of_nodes = status.n_nodes + 2 * reach > len(nodes)
        if not reach or status.out_of_nodes:
            return
        while status.n_batch < len(growth.batch) and n_waiting - status.n_waiting < reach:
            number = _pop(growth)
            growth.waiting[status.n_waiting] = number  # set aside just past the end of the heap
            node = nodes[number]
            if node.left == NONE:
                _expand(growth, number, rules, penalties)
                growth.batch[status.n_batch] = number
                status.n_batch += node.partitioned
                if not node.partitioned:
                    free_slot(histograms, status, node)
            if rules.max_leaves == NO_LIMIT:
                node.priority = np.inf
        while status.n_waiting < n_waiting:
            _push(growth, growth.waiting[status.n_waiting])


@subroutine
def _start_node(
    node: Record, gradient: int, hessian: int, bounds: Record, status: Record, max_depth: int, penalties: Penalties
) -> None:
    node.gradient, node.hessian = gradient, hessian
    node.weight = weight_of(gradient, hessian, bounds, status, penalties)
    node.score = node_score(gradient * status.gradient_unit, hessian * status.hessian_unit, node.weight, penalties)
    node.lower, node.upper = bounds.lower, bounds.upper
    node.left = node.slot = node.column = NONE
    node.gain, node.accepted, node.partitioned = LEAST_GAIN, False, False
    node.searchable = node.depth < max_depth and hessian >= 2 * status.least_hessian


@subroutine
def _expand(growth: Growth, number: int, rules: Rules, penalties: Penalties) -> None:
    status, node = growth.status[0], growth.nodes[number]
    node.left = status.n_nodes
    status.n_nodes += 2
    for side in range(2):
        child = growth.nodes[node.left + side]
        child.parent, child.depth, child.key = number, node.depth + 1, mix(node.key, side)
        gradient = node.gradient - node.left_gradient if side else node.left_gradient
        hessian = node.hessian - node.left_hessian if side else node.left_hessian
        _start_node(child, gradient, hessian, node, status, rules.max_depth, penalties)
        node.partitioned |= child.searchable
    left, right = growth.nodes[node.left], growth.nodes[node.left + 1]
    middle = (left.weight + right.weight) / 2
    if rules.directions[node.column] > 0:
        left.upper = right.lower = middle
    elif rules.directions[node.column] < 0:
        left.lower = right.upper = middle


@subroutine
def _accept(growth: Growth, number: int, rules: Rules) -> None:
    status, node = growth.status[0], growth.nodes[number]
    node.accepted = True
    status.n_leaves += 1
    for side in range(2):
        child = growth.nodes[node.left + side]
        child.arrival = 2 * status.n_leaves + side
        child.priority = child.depth if rules.max_leaves == NO_LIMIT else child.gain if rules.best_first else 0.0
        if child.column != NONE:
            _push(growth, node.left + side)


@inline
def _comes_first(node: Record, other: Record) -> bool:
    return node.priority > other.priority or (node.priority == other.priority and node.arrival < other.arrival)  # type: ignore[no-any-return]


@subroutine
def _push(growth: Growth, number: int) -> None:
    heap, nodes, place = growth.waiting, growth.nodes, growth.status[0].n_waiting
    growth.status[0].n_waiting += 1
    while place and _comes_first(nodes[number], nodes[heap[(place - 1) // 2]]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = number


@subroutine
def _pop(growth: Growth) -> int:
    heap, nodes = growth.waiting, growth.nodes
    size = growth.status[0].n_waiting = growth.status[0].n_waiting - 1
    first, moved, place = heap[0], heap[size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _comes_first(nodes[heap[child + 1]], nodes[heap[child]])
        if not _comes_first(nodes[heap[child]], nodes[moved]):
            break
        heap[place], place = heap[child], child
    heap[place] = moved
    return int(first)
