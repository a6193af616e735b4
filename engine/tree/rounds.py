"""Where a round's trees come from: grown afresh, or taken from an earlier model and reworked."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Float32s, UInt64s
from engine.errors import ParameterError
from engine.hashing import Stream, derive_key, mix
from engine.params import TreeParams
from engine.sampling.samplers import Sampler, make_sampler
from engine.threads import Team
from engine.tree.follow import Followers
from engine.tree.forest import Forest, join_forests, slice_forest
from engine.tree.grower import Grower
from engine.tree.harvest import GrownTree, forest_of
from engine.tree.model import TreeModel
from engine.tree.placement import Batches, Crew
from engine.tree.predict import Predictor
from engine.tree.updaters import Draft, Updaters

_KEYED_ROUNDS = 16


class Round(NamedTuple):
    trees: Forest | list[GrownTree]  # as grown if nothing has changed them, since making a forest is slow beside that
    nodes_pruned: int = 0

    @property
    def n_trees(self) -> int:
        return self.trees.n_trees if isinstance(self.trees, Forest) else len(self.trees)

    @property
    def forest(self) -> Forest:
        return self.trees if isinstance(self.trees, Forest) else forest_of(self.trees)


def join_rounds(start: Forest, rounds: Sequence[Round]) -> Forest:
    grown = [tree for done in rounds if isinstance(done.trees, list) for tree in done.trees]
    return join_forests([start, forest_of(grown)] if grown else [start, *(done.forest for done in rounds)])


def _finish(drafts: list[tuple[Forest, int]]) -> Round:
    trees, pruned = zip(*drafts, strict=True)
    return Round(join_forests(trees) if len(trees) > 1 else trees[0], sum(pruned))


@lru_cache(maxsize=1)
def _tree_keys(seed: int, block: int, n_trees: int) -> UInt64s:
    """(_KEYED_ROUNDS, 2, n_trees): for drawing each tree's rows and columns, in a block of rounds."""
    streams = np.array([[derive_key(seed, stream)] for stream in (Stream.ROWS, Stream.COLUMNS)])
    numbers = block * _KEYED_ROUNDS + np.arange(_KEYED_ROUNDS)
    return np.asarray(mix(mix(streams, numbers[:, None, None]), np.arange(n_trees)))


class Growing:
    def __init__(
        self,
        params: TreeParams,
        crew: Crew,
        updaters: Updaters,
        new_sampler: Callable[..., Any] = make_sampler,
        followers: Followers | None = None,
    ) -> None:
        self._params, self._updaters, self._rate = params, updaters, params.eta / params.num_parallel_tree
        self._across, self._within, self._followers = crew.across, crew.within, followers
        self._idle: SimpleQueue[tuple[Sampler, Grower]] = SimpleQueue()
        for grower in crew.growers:
            self._idle.put((new_sampler(params, len(grower.leaves), crew.within), grower))

    def next_round(self, number: int, gradients: Float32s, margins: Float32s) -> Round:
        n_parallel = self._params.num_parallel_tree
        row_keys, column_keys = _tree_keys(self._params.seed, number // _KEYED_ROUNDS, len(margins) * n_parallel)[
            number % _KEYED_ROUNDS
        ]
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
                        if self._followers:
                            self._followers.follow(grower.plot, output)
                    else:
                        forest = forest_of([grower.grow(output, drawn, column_keys[tree], self._rate)])
                        draft = Draft(forest, grower.leaves.view(np.int32), own, drawn, before)
                        updated[tree] = self._updaters.apply(draft, margins[output], self._within)
            finally:
                self._idle.put((sampler, grower))

        self._across.map(grow_output, range(len(margins)))
        if plain:
            return Round([grown[tree] for tree in sorted(grown)])
        return _finish([updated[tree] for tree in sorted(updated)])


class Reworking:
    def __init__(self, params: TreeParams, batches: Batches, base: TreeModel, updaters: Updaters, team: Team) -> None:
        self._batches, self._base, self._updaters, self._team = batches, base, updaters, team
        rates, keeps_eta = base.forest.rates, params.eta == base.params.eta
        if not (keeps_eta or np.isnan(rates).any() or params.refreshes_leaves):
            raise ParameterError(
                f"The model's trees were made with `eta` {base.params.eta}, and only refreshing their leaves can "
                'change that. Leave `eta` out, or add "refresh" to `updater`.'
            )
        renewed = (np.isnan(rates) & params.needs_rates) | (params.refreshes_leaves and not keeps_eta)
        self._forest = base.forest._replace(rates=np.where(renewed, base.shared_rates(params.eta), rates))

    def next_round(self, number: int, gradients: Float32s, margins: Float32s) -> Round:
        if number >= self._base.n_rounds:
            raise ParameterError(f"The model has only {self._base.n_rounds} rounds to update. Lower `num_boost_round`.")
        before, updated = margins.copy(), []
        for position in range(self._base.round_starts[number], self._base.round_starts[number + 1]):
            tree = slice_forest(self._forest, position, position + 1)
            output = tree.outputs[0]
            predictor = Predictor(tree, self._base.n_features)
            leaves = np.concatenate([predictor.leaves(batch, self._team)[:, 0] for batch in self._batches()])
            own = gradients[output]
            draft = Draft(tree, leaves, own, own, before[output])
            updated.append(self._updaters.apply(draft, margins[output], self._team))
        return _finish(updated)
