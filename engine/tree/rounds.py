"""Where a round's trees come from: grown afresh, or taken from an earlier model and reworked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from queue import SimpleQueue

import numpy as np

from engine.arrays import Float32s
from engine.data.binning import BinnedMatrix, bin_examples
from engine.data.matrix import Examples
from engine.errors import ParameterError
from engine.hashing import Stream, derive_key, mix
from engine.params import TreeParams
from engine.sampling.samplers import Sampler, make_sampler
from engine.threads import SOLO, Team
from engine.tree.forest import Forest, join_forests, slice_forest
from engine.tree.grower import Grower
from engine.tree.harvest import GrownTree, forest_of
from engine.tree.model import TreeModel
from engine.tree.predict import Predictor
from engine.tree.updaters import Draft, Updaters

_STEPS_PER_THREAD = 150_000  # about 150 microseconds of a tree, which repays waking a thread
_MOST_ROWS_FOR_TREE_THREADS = 400_000  # beyond this, each thread's own row buffers cost too much memory


@dataclass
class Round:
    n_trees: int
    assemble: Callable[[], Forest]  # put off, since that is slow beside growing a small tree
    nodes_pruned: int = 0

    @cached_property
    def forest(self) -> Forest:
        return self.assemble()


def _finish(drafts: list[tuple[Forest, int]]) -> Round:
    trees, pruned = zip(*drafts, strict=True)
    return Round(len(trees), lambda: join_forests(trees), sum(pruned))


def _update(draft: Draft, updaters: Updaters, margins: Float32s, team: Team) -> tuple[Forest, int]:
    updaters.apply(draft, team)
    margins += draft.tree.values[draft.leaves]
    return draft.tree, draft.nodes_pruned


class Growing:
    def __init__(self, params: TreeParams, examples: Examples, n_outputs: int, updaters: Updaters, team: Team) -> None:
        self._params, self._updaters, self._rate = params, updaters, params.eta / params.num_parallel_tree
        n_rows, n_features = examples.features.shape
        matrix = bin_examples(examples, params.max_bin, params.seed, team)
        # With many outputs, threads grow whole trees side by side and never wait for one another.
        side_by_side = n_outputs >= team.size > 1 and n_rows <= _MOST_ROWS_FOR_TREE_THREADS
        side_by_side &= n_outputs % team.size == 0 or n_outputs >= 2 * team.size
        self._across, self._within = (team, SOLO) if side_by_side else (SOLO, team)
        members = min(self._within.size, max(1, _steps_per_tree(matrix, params) // _STEPS_PER_THREAD))
        self._idle: SimpleQueue[tuple[Sampler, Grower]] = SimpleQueue()
        for _ in range(self._across.size):
            sampler = make_sampler(params, n_rows, self._within)
            self._idle.put((sampler, Grower(matrix, params, n_features, self._within, members)))
        self._stream_keys = np.array([[derive_key(params.seed, stream)] for stream in (Stream.ROWS, Stream.COLUMNS)])

    def next_round(self, number: int, gradients: Float32s, margins: Float32s) -> Round:
        n_parallel = self._params.num_parallel_tree
        row_keys, column_keys = mix(mix(self._stream_keys, np.array([number])), np.arange(len(margins) * n_parallel))
        grown: dict[int, GrownTree] = {}
        updated: dict[int, tuple[Forest, int]] = {}
        plain = not self._updaters.change_trees

        def grow_output(output: int) -> None:
            sampler, grower = self._idle.get()
            own, before = gradients[output], margins[output] if plain or n_parallel == 1 else margins[output].copy()
            try:
                for tree in range(output * n_parallel, (output + 1) * n_parallel):
                    drawn = sampler(own, row_keys[tree])
                    if plain:
                        grown[tree] = grower.grow(output, drawn, column_keys[tree], self._rate, margins[output])
                    else:
                        forest = forest_of([grower.grow(output, drawn, column_keys[tree], self._rate)], self._rate)
                        draft = Draft(forest, grower.leaves.view(np.int32), own, drawn, before)
                        updated[tree] = _update(draft, self._updaters, margins[output], self._within)
            finally:
                self._idle.put((sampler, grower))

        self._across.map(grow_output, range(len(margins)))
        if plain:
            return Round(len(grown), lambda: forest_of([grown[tree] for tree in sorted(grown)], self._rate))
        return _finish([updated[tree] for tree in sorted(updated)])


def _steps_per_tree(matrix: BinnedMatrix, params: TreeParams) -> int:
    """A rough cost, in nanoseconds: passes over the rows' entries, and a search of the cells at each node."""
    entries = matrix.by_column.narrow.size + matrix.by_column.wide.size + len(matrix.by_row.sparse_cells)
    n_nodes = min(params.max_leaves or 256, 2 ** min(params.max_depth or 8, 8), matrix.by_row.n_rows // 16 + 1)
    return int(entries + 8 * matrix.by_row.n_rows + n_nodes * matrix.layout.n_cells)


class Reworking:
    def __init__(self, params: TreeParams, examples: Examples, base: TreeModel, updaters: Updaters, team: Team) -> None:
        self._features, self._base, self._updaters, self._team = examples.features, base, updaters, team
        rates, rate = base.forest.rates, np.float32(params.eta / params.num_parallel_tree)
        keeps_eta = params.eta == base.params.eta
        if not (keeps_eta or np.isnan(rates).any() or ("refresh" in params.updater and params.refresh_leaf)):
            raise ParameterError(
                f"The model's trees were made with `eta` {base.params.eta}, and only refreshing their leaves can "
                'change that. Leave `eta` out, or add "refresh" to `updater`.'
            )
        renews_all = not keeps_eta and "refresh" in params.updater and params.refresh_leaf
        self._forest = base.forest._replace(rates=np.where(np.isnan(rates) | renews_all, rate, rates))

    def next_round(self, number: int, gradients: Float32s, margins: Float32s) -> Round:
        if number >= self._base.n_rounds:
            raise ParameterError(f"The model has only {self._base.n_rounds} rounds to update. Lower `num_boost_round`.")
        before, updated = margins.copy(), []
        for position in range(self._base.round_starts[number], self._base.round_starts[number + 1]):
            tree = slice_forest(self._forest, position, position + 1)
            output = tree.outputs[0]
            leaves = Predictor(tree, self._base.n_features).leaves(self._features, self._team)[:, 0]
            own = gradients[output]
            updated.append(
                _update(Draft(tree, leaves, own, own, before[output]), self._updaters, margins[output], self._team)
            )
        return _finish(updated)
