"""A job's connection to the cluster, and its members there."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, Self, TypeVar

from distributed import Client
from distributed.client import ClosedClientError, FutureCancelledError

from engine.cluster.errors import ClusterError, WorkerLostError
from engine.cluster.member import PATIENCE_SECONDS, Address, Door, Line

Result = TypeVar("Result")

_SECONDS_BETWEEN_ROLL_CALLS = 1.0
_SECONDS_TO_NOTICE = 0.3  # for the scheduler, that a worker has died
_MOST_LOSSES = 3  # with no progress between


class Cluster:
    """`timeout` is how long the scheduler may take to answer, or a first worker to turn up.

    `pulse` is called often while waiting, and may raise to abandon the job.
    """

    def __init__(self, address: str, timeout: float, pulse: Callable[[], None] = lambda: None) -> None:
        self.pulse, self._timeout = pulse, timeout
        self._scheduler_gone = f"The Dask scheduler at {address} cannot be reached. Check that it is running"
        try:
            self.client = Client(address, timeout=timeout, set_as_default=False, direct_to_workers=True)
        except (OSError, RuntimeError, TypeError, ValueError) as failure:  # the others are for TLS that is not set up
            raise ClusterError(f"{self._scheduler_gone}, and the address and any TLS settings.") from failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(TimeoutError):
            self.client.close(self._timeout)

    def workers(self) -> list[str]:
        """The addresses of those that are there now."""
        with self._reaching():
            return sorted(self.client.nthreads(callback_timeout=self._timeout))

    def recruit(self, *, with_foreman: bool = False) -> "Squad":
        """A member on every worker. A foreman comes before them, and is then the only one that cannot be spared."""
        deadline = time.monotonic() + self._timeout
        while not (workers := self.workers()):
            if time.monotonic() > deadline:
                raise ClusterError("The Dask cluster has no workers. Start some, or leave out `distributed`.")
            self.pulse()
            time.sleep(PATIENCE_SECONDS)
        with self._reaching():
            return Squad(self, workers[:1] + workers, 1) if with_foreman else Squad(self, workers, len(workers))

    def spread(self, function: Callable[..., Result], items: Sequence[Any], *arguments: Any) -> Iterator[Result]:
        """`function(member, item, *arguments)` for each item, in order. Workers get only a little ahead."""
        squad: Squad | None = None
        calls: deque[Future[Result]] = deque()

        def finish(number: int) -> Result:
            nonlocal squad
            squad = squad or self.recruit()
            try:
                for ahead in range(number + len(calls), min(len(items), number + 2 * len(squad.lines))):
                    calls.append(squad.lines[ahead % len(squad.lines)].call(function, items[ahead], *arguments))
                return squad.results([calls.popleft()])[0]
            except WorkerLostError:
                squad.close()
                squad = None
                calls.clear()
                raise

        try:
            for number in range(len(items)):
                yield self.persevere(partial(finish, number))
        finally:
            if squad:
                squad.close()

    def persevere(self, work: Callable[[], Result]) -> Result:
        """Do `work`, and start it again if it loses a worker."""
        for _ in range(_MOST_LOSSES):
            with suppress(WorkerLostError):
                return work()
            time.sleep(_SECONDS_TO_NOTICE)
        raise ClusterError(
            f"The job lost a Dask worker {_MOST_LOSSES} times in a row. Check that the workers have enough memory "
            "and can reach one another, and see their logs."
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ClosedClientError, FutureCancelledError) as failure:
            raise ClusterError(f"{self._scheduler_gone}, and send the job again.") from failure


class Squad:
    """Members that work together. Closing it frees the workers, as the end of this process would."""

    def __init__(self, cluster: Cluster, workers: Sequence[str], n_needed: int) -> None:
        self._cluster, self._next_roll_call = cluster, time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS
        self.addresses = [Address(worker, f"boostyard-{uuid.uuid4().hex}") for worker in workers]
        self._holds: list[Any] = []
        self._n_needed = len(workers)
        loop: Any = cluster.client.loop
        self._enlisting = asyncio.run_coroutine_threadsafe(self._enlist(cluster.client), loop.asyncio_loop)
        try:
            self.results([self._enlisting])
        except BaseException:
            self.close()
            raise
        self.lines = [Line(cluster.client, address) for address in self.addresses]
        self._n_needed = n_needed

    async def _enlist(self, client: Any) -> None:
        """Versions are asked for with a function of Python's own, which a worker can run even without boostyard."""
        workers = list({address.worker for address in self.addresses})
        for worker, theirs in (await client.run(version, "boostyard", workers=workers, on_error="return")).items():
            if isinstance(theirs, OSError):
                raise WorkerLostError
            if theirs != (own := version("boostyard")):
                has = f"boostyard {theirs}" if isinstance(theirs, str) else "no boostyard"
                raise ClusterError(f"The Dask worker {worker} has {has}. Install boostyard[cluster] {own} on each.")
        self._holds += [client.submit(Door, key, key=key, workers=[on], actor=True) for on, key in self.addresses]
        for hold in self._holds:
            await hold

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._enlisting.cancel()
        with suppress(ClosedClientError):
            self._cluster.client.cancel(self._holds)

    def results(self, calls: Sequence[Future[Result]]) -> list[Result]:
        """Raises as soon as one fails, for the others may be waiting for it."""
        waiting = set(calls)
        while waiting:
            waiting -= self.next_done(waiting)
        return [call.result() for call in calls]

    def next_done(self, calls: Collection[Future[Result]]) -> set[Future[Result]]:
        """Those that succeed within a moment."""
        done, _ = wait(calls, PATIENCE_SECONDS, FIRST_COMPLETED)
        for call in done:
            call.result()
        if not done:
            self._look_around()
        return done

    def _look_around(self) -> None:
        """A worker whose machine has gone silent breaks no connection. Only the scheduler gives up on it."""
        self._cluster.pulse()
        if time.monotonic() >= self._next_roll_call:
            absent = {on for on, _ in self.addresses[: self._n_needed]} - set(self._cluster.workers())
            if absent or any(hold.status == "lost" for hold in self._holds[: self._n_needed]):
                raise WorkerLostError
            self._next_roll_call = time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS
