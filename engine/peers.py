"""The processes that share a job's rows. Each holds one run of them, in order of rank, and takes the same steps."""

import operator
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")


class Peers:
    """As it stands, one process with all the rows.

    Every peer must make the same calls in the same order, from one thread. What is passed or returned may still be
    on its way to another, so it must not be changed afterwards.
    """

    rank, size = 0, 1

    def combine(self, own: Value, merge: Callable[[Value, Value], Value]) -> Value:
        """Everyone's values merged into one, which is the same for all."""
        return own

    def exchange(self, pieces: list[Value]) -> list[Value]:
        """Give each peer its piece, and return those that they gave to this one. Both are listed by rank."""
        return pieces

    def sum(self, own: Value) -> Value:
        return self.combine(own, operator.add)

    def gather(self, own: Value) -> list[Value]:
        by_rank = self.combine({self.rank: own}, operator.or_)
        return [by_rank[rank] for rank in range(self.size)]

    def place(self, n_own: int) -> tuple[int, int]:
        """How many rows come before this peer's, and how many there are in all."""
        counts = self.gather(n_own)
        return sum(counts[: self.rank]), sum(counts)


ALONE = Peers()
