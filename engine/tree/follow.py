"""Keeping validation margins up to date by partitioning binned rows, which is quicker than predicting."""

from queue import SimpleQueue

from engine.arrays import Float32s, UInt8s
from engine.data.binning import BinnedMatrix
from engine.threads import Team, split_rows
from engine.tree.grower import Plot, allocate_sides
from engine.tree.partition import follow_tree
from engine.tree.state import Shards

_ROWS_PER_THREAD = 30_000


class Followers:
    """Rows that go through every new tree. Up to `n_growers` threads may bring one at a time, for different outputs."""

    def __init__(self, matrix: BinnedMatrix, margins: Float32s, n_growers: int, team: Team) -> None:
        self._matrix, self._margins, self._team = matrix, margins, team
        n_rows = margins.shape[1]
        members = max(1, min(team.size, n_rows // _ROWS_PER_THREAD))
        self._idle: SimpleQueue[tuple[Shards, list[UInt8s]]] = SimpleQueue()
        for _ in range(n_growers):
            shards = Shards.allocate(split_rows(n_rows, members), n_words=0)
            self._idle.put((shards, [allocate_sides(matrix.layout) for _ in range(members)]))

    def follow(self, plot: Plot, output: int) -> None:
        """Add the tree last grown in the plot."""
        shards, sides = self._idle.get()
        shards, margins = shards.with_room(plot.capacity), self._margins[output]
        self._team.run(
            lambda shard: follow_tree(plot.growth, plot.crop, self._matrix, shards, shard, sides[shard], margins),
            len(sides),
        )
        self._idle.put((shards, sides))
