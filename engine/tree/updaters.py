"""What is done to a tree after it is grown, or in place of growing it."""

from dataclasses import dataclass, field

import numpy as np

from engine.arrays import Float32s, Int8s, Int32s
from engine.data.matrix import Targets
from engine.jit import index, kernel
from engine.objectives.base import Objective
from engine.objectives.quantiles import leaf_quantiles
from engine.params import GROWER, TreeParams
from engine.threads import Team
from engine.tree.forest import Forest
from engine.tree.gain import penalties_of
from engine.tree.prune import prune
from engine.tree.quantise import ROWS_PER_THREAD
from engine.tree.refresh import refresh, with_leaf_steps


@dataclass
class Draft:
    """One tree on its way through the updaters."""

    tree: Forest
    leaves: Int32s  # (n_rows,) each row's node
    gradients: Float32s  # (n_rows, 2) of all rows
    drawn: Float32s  # (n_rows, 2) after sampling
    margins: Float32s  # (n_rows,) from before this round
    nodes_pruned: int = field(default=0, init=False)


@dataclass(frozen=True)
class Updaters:
    params: TreeParams
    objective: Objective
    targets: Targets
    directions: Int8s

    @property
    def change_trees(self) -> bool:
        return bool(self.objective.leaf_quantiles or self.params.edits_trees)

    def apply(self, draft: Draft, margins: Float32s, team: Team) -> tuple[Forest, int]:
        """Finish the tree and add it to `margins`. Returns it, and how many nodes were pruned."""
        params = self.params
        for name in params.updater:  # "sync" has nothing to do: peers work from the same sums
            if name == "prune":
                before = len(draft.tree.left)
                draft.tree, successors = prune(draft.tree, params.gamma, params.max_depth)
                draft.leaves = successors[draft.leaves]
                draft.nodes_pruned += before - len(draft.tree.left)
            elif name == "refresh":
                self._refresh(draft, params.refresh_leaf, team)
            elif name == GROWER and params.gradient_bits:
                self._refresh(draft, True, team)
        has_new_leaves = GROWER in params.updater or params.refreshes_leaves
        if self.objective.leaf_quantiles and (has_new_leaves or draft.nodes_pruned):
            self._set_quantile_leaves(draft, team)
        values, leaves = draft.tree.values, draft.leaves
        team.map_rows(
            lambda start, stop: _add_values(values, leaves[start:stop], margins[start:stop]),
            len(leaves),
            ROWS_PER_THREAD,
        )
        return draft.tree, draft.nodes_pruned

    def _refresh(self, draft: Draft, renew_leaves: bool, team: Team) -> None:
        rules, draft.drawn = (penalties_of(self.params), self.directions, renew_leaves), draft.gradients
        draft.tree = refresh(draft.tree, draft.leaves, draft.gradients, *rules, team, self.targets.peers)

    def _set_quantile_leaves(self, draft: Draft, team: Team) -> None:
        leaves, weights = draft.leaves, self.targets.weights
        if draft.drawn is not draft.gradients:
            hessians = draft.drawn[:, 1]
            leaves = np.where(hessians > 0, leaves, -1)
            if self.params.sampling_method == "gradient_based":
                weights = hessians.copy()  # for these losses, a row's weight over its chance of being drawn
        quantile = self.objective.leaf_quantiles[draft.tree.outputs[0]]
        residuals = self.targets.labels - draft.margins
        steps = leaf_quantiles(residuals, weights, leaves, len(draft.tree.left), quantile, team, self.targets.peers)
        draft.tree = with_leaf_steps(draft.tree, steps, self.directions)


@kernel
def _add_values(values: Float32s, leaves: Int32s, margins: Float32s) -> None:
    for row in range(len(leaves)):
        margins[row] += values[index(leaves[row])]
