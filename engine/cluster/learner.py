"""Boosting trees on a cluster, as the job's process sees it: it holds the trees, and no rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

from engine.cluster import steps
from engine.cluster.connection import Cluster, Squad
from engine.cluster.errors import ClusterError
from engine.cluster.member import Line
from engine.cluster.shares import Divide
from engine.data.matrix import Examples
from engine.learning import Scores, Snapshot
from engine.objectives.base import Metric
from engine.params import TreeParams
from engine.tree.learner import TreeLearner
from engine.tree.model import TreeModel
from engine.tree.rounds import Round

Result = TypeVar("Result")


class ClusterLearner(TreeLearner):
    """If a worker is lost, the rows are divided afresh among those there are, which go on from the last round."""

    def __init__(self, cluster: Cluster, params: TreeParams, divide: Divide, base: TreeModel | None) -> None:
        self._cluster, self._params, self._divide, self._base = cluster, params, divide, base and replace(base)
        self._rounds, self._n_kept, self._from_disk = [], 0, False
        self._squad: Squad | None = None
        self._lines: list[Line] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._disband()

    def start(self, resumed: Snapshot | None) -> Self:
        """Have the workers read and bin their rows."""
        start, facts = self._cluster.persevere(lambda: self._set_up(resumed))
        self._start, self._pruned_before = cast(TreeModel, start), facts.get("nodes_pruned", 0)
        return self

    def boost(self) -> None:
        first, *others = self._everyone(steps.boost)
        if any(other.checksum != first.checksum for other in others):
            raise ClusterError("The Dask workers grew different trees. Install the same boostyard and numpy on each.")
        forest = first.forest
        assert forest
        self._rounds.append(Round(forest, first.nodes_pruned))

    def evaluate(self, metrics: Sequence[Metric]) -> Scores:
        """The workers make the same metrics from the parameters."""
        return self._everyone(steps.evaluate)[0]

    def visit_validation(self, visit: Callable[[Examples, int], Result]) -> list[Result]:
        """Call `visit(validation rows, number of shares)` on each worker that has some."""
        return [result for own in self._everyone(steps.visit_validation, visit) for result in own]

    def _everyone(self, step: Callable[..., Result], *arguments: Any) -> list[Result]:
        def attempt() -> list[Result]:
            if not self._lines:
                self._set_up(self.snapshot())
            assert self._squad
            lines, self._lines = self._lines, []  # they are in step again only if all succeed
            results = self._squad.results([line.call(step, *arguments) for line in lines])
            self._lines = lines
            return results

        return self._cluster.persevere(attempt)

    def _set_up(self, resumed: Snapshot | None) -> Snapshot:
        self._disband()
        squad = self._squad = self._cluster.recruit()
        [size] = squad.results([squad.lines[0].call(steps.make_shares, self._divide, len(squad.lines))])
        given = squad.addresses[:size], self._params, self._base, resumed
        snapshot: Snapshot = squad.results([line.call(steps.set_up, *given) for line in squad.lines[:size]])[0]
        self._lines = squad.lines[:size]
        self._from_disk |= bool(snapshot.facts["from_disk"])
        return snapshot

    def _disband(self) -> None:
        if self._squad:
            self._squad.close()
