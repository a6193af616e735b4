"""Which columns a tree, a level and a node may split on. Draws go by feature, so storage has no say in them."""

import numpy as np

from engine.arrays import Bools, Int32s, Records
from engine.hashing import mix, uniform
from engine.jit import inline, subroutine
from engine.tree.state import NONE, Rules


@inline
def _quota(size: int, share: float) -> int:
    return max(1, int(share * size + 1e-9))  # 0.29 * 100 is 28.999...


@inline
def _is_drawn(key: np.uint64, turn: int, wanted: int, remaining: int) -> bool:
    """Going through a list in order, this draws exactly `wanted` of it, each subset as likely as any other."""
    return uniform(key, turn) * remaining < wanted  # type: ignore[no-any-return]


@subroutine
def draw_tree_columns(key: np.uint64, rules: Rules, stripes: Records, live: Int32s, live_counts: Int32s) -> None:
    """`key` is the root's."""
    tree_key, wanted = mix(key, 3), _quota(len(live), rules.colsample_bytree)
    for turn, column in enumerate(rules.by_feature):
        live[column] = rules.colsample_bytree == 1 or _is_drawn(tree_key, turn, wanted, len(live) - turn)
        wanted -= live[column]
    for number, stripe in enumerate(stripes):
        count = 0
        for column in range(stripe.first_column, stripe.first_column + stripe.n_columns):
            is_drawn, live[stripe.first_column + count] = live[column], column
            count += is_drawn
        live_counts[number] = count


@subroutine
def mark_allowed(nodes: Records, number: int, rules: Rules, allowed: Bools) -> None:
    """Narrow the tree's columns to the node's."""
    constrained = len(rules.groups) > 0 and number > 0
    for column in range(len(allowed)):
        allowed[column] = not constrained
    if constrained:
        _allow_interactions(nodes, number, rules.groups, allowed)

    node = nodes[number]
    tree_key, level_key, node_key = mix(nodes[0].key, 3), mix(~nodes[0].key, node.depth), mix(node.key, 2)
    in_tree = tree_wanted = _quota(len(allowed), rules.colsample_bytree)
    in_level = level_wanted = _quota(in_tree, rules.colsample_bylevel)
    node_wanted = _quota(in_level, rules.colsample_bynode)
    for turn, column in enumerate(rules.by_feature):
        if rules.colsample_bytree == 1 or _is_drawn(tree_key, turn, tree_wanted, len(allowed) - turn):
            for_level = _is_drawn(level_key, turn, level_wanted, in_tree)
            for_node = for_level & _is_drawn(node_key, turn, node_wanted, in_level)
            allowed[column] &= for_node
            in_tree, in_level, tree_wanted = in_tree - 1, in_level - for_level, tree_wanted - 1
            level_wanted, node_wanted = level_wanted - for_level, node_wanted - for_node


@subroutine
def _allow_interactions(nodes: Records, number: int, groups: Bools, allowed: Bools) -> None:
    """The columns on the path from the root, and every group that holds them all."""
    for group in range(len(groups)):
        holds_path, above = True, nodes[number].parent
        while above != NONE:
            holds_path &= groups[group, nodes[above].column]
            allowed[nodes[above].column] = True
            above = nodes[above].parent
        if holds_path:
            for column in range(len(allowed)):
                allowed[column] |= groups[group, column]
