"""A team of threads for kernels that release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count, pairwise
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

ROW_BLOCK = 1024
"""Row ranges start at multiples of this, so that sums taken block by block do not depend on the thread count."""


def split_rows(n_rows: int, parts: int) -> list[int]:
    """Bounds of `parts` runs of about equal length. Some may be empty."""
    blocks = -(-n_rows // ROW_BLOCK)
    return [min(n_rows, blocks * part // parts * ROW_BLOCK) for part in range(parts + 1)]


class Team:
    """The calling thread and `size - 1` others. A team serves one caller at a time; a team of one serves any."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(max(1, size - 1), thread_name_prefix="team")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def run(self, work: Callable[[int], Result], members: int) -> list[Result]:
        """Call `work(rank)` on `members` threads at once."""
        if members == 1:
            return [work(0)]
        others = [self._pool.submit(work, rank) for rank in range(1, members)]
        try:
            return [work(0), *(other.result() for other in others)]
        except BaseException:
            wait(others)
            raise

    def map(self, work: Callable[[Item], Result], items: Iterable[Item], members: int | None = None) -> list[Result]:
        """Call `work` on every item, each on whichever thread is free. Results keep the order of the items."""
        waiting = list(items)
        tickets = count()
        results: dict[int, Result] = {}

        def drain(_rank: int) -> None:
            while (ticket := next(tickets)) < len(waiting):
                results[ticket] = work(waiting[ticket])

        self.run(drain, max(1, min(members or self.size, len(waiting))))
        return [results[ticket] for ticket in range(len(waiting))]

    def map_rows(self, work: Callable[[int, int], Result], n_rows: int, rows_per_thread: int) -> list[Result]:
        """Call `work(start, stop)` on runs of rows, waking one thread for every `rows_per_thread` rows."""
        members = max(1, min(self.size, n_rows // max(rows_per_thread, ROW_BLOCK)))
        runs = list(pairwise(split_rows(n_rows, members)))
        return self.run(lambda rank: work(*runs[rank]), members)


SOLO = Team(1)
