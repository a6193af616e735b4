"""Peers that are members of one job, and send to one another directly."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from engine.cluster.member import Address, Member
from engine.peers import Peers, Value


class ClusterPeers(Peers):
    def __init__(self, member: Member, addresses: Sequence[Address]) -> None:
        self.rank, self.size = addresses.index(member.address), len(addresses)
        self._n_meetings = 0  # calls to `combine` and `exchange` so far
        self._member, self._lines = member, [member.reach(address) for address in addresses]
        self._in_flight: list[Future[None]] = []

    def combine(self, own: Value, merge: Callable[[Value, Value], Value]) -> Value:
        """Pairs swap and merge, then pairs of pairs, and so on: log2(size) swaps, and no one carries them all.

        Those beyond the largest power of two hand their value to a stand-in, and get the result from it.
        """
        self._meet()
        rank, n_paired = self.rank, 1 << self.size.bit_length() - 1
        if rank >= n_paired:
            self._send(rank - n_paired, own)
            return self._collect(rank - n_paired)  # type: ignore[no-any-return]
        if stands_in := rank + n_paired < self.size:
            own = merge(own, self._collect(rank + n_paired))
        for stage in range(n_paired.bit_length() - 1):
            self._send(partner := rank ^ 1 << stage, own)
            theirs = self._collect(partner)
            own = merge(own, theirs) if rank < partner else merge(theirs, own)
        if stands_in:
            self._send(rank + n_paired, own)
        return own

    def exchange(self, pieces: list[Value]) -> list[Value]:
        self._meet()
        for rank, piece in enumerate(pieces):
            if rank != self.rank:
                self._send(rank, piece)
        return [piece if rank == self.rank else self._collect(rank) for rank, piece in enumerate(pieces)]

    def _meet(self) -> None:
        self._n_meetings += 1
        self._member.check()
        self._check_deliveries()

    def _send(self, rank: int, value: Any) -> None:
        self._in_flight.append(self._lines[rank].send((self._n_meetings, self.rank), value))

    def _collect(self, rank: int) -> Any:
        return self._member.collect((self._n_meetings, rank), self._check_deliveries)

    def _check_deliveries(self) -> None:
        for delivery in [delivery for delivery in self._in_flight if delivery.done()]:
            self._in_flight.remove(delivery)
            delivery.result()
