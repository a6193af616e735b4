"""A job's foothold on one Dask worker. Calls go straight to it, by an actor, and never wait for the scheduler."""

import asyncio
import math
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from distributed import get_worker
from distributed.core import Status
from distributed.protocol.serialize import to_serialize
from tblib.pickling_support import install as pickle_with_tracebacks

from engine.cluster.errors import WorkerLostError

PATIENCE_SECONDS = 0.1  # between looks at whether a wait still has a point
_LONGEST_SILENCE_SECONDS = 60


@dataclass(frozen=True)
class Parcel:
    """Dask pickles this whole, without copying arrays, and never shows what is inside."""

    content: Any

    def __repr__(self) -> str:
        return "<parcel>"


class Address(NamedTuple):
    worker: str
    key: str


class Member:
    """It lasts until the job lets go of it or its process dies. Dask then forgets it, and its work stops."""

    def __init__(self, key: str) -> None:
        self._worker = get_worker()
        self.address = Address(self._worker.address, key)
        self.threads: int = self._worker.state.nthreads
        self.memory_bytes: float = self._worker.memory_manager.memory_limit or math.inf
        self.folder = Path(self._worker.local_directory)
        self.kept: Any = None  # from one call to the next
        self.news: Any = None  # for the job to read during a call
        self._mail: dict[object, Any] = {}
        self._arrival = threading.Condition()

    def deliver(self, label: object, content: Any) -> None:
        with self._arrival:
            self._mail[label] = content
            self._arrival.notify()

    @property
    def is_dismissed(self) -> bool:
        """A worker that is closing counts too, for it cannot exit while a member waits."""
        worker = self._worker
        return self.address.key not in worker.state.actors or worker.status in (Status.closing, Status.closed)

    def check(self) -> None:
        """Raise if nobody waits for the work any more."""
        if self.is_dismissed:
            raise WorkerLostError

    def collect(self, label: object, meanwhile: Callable[[], None]) -> Any:
        """Wait for what another member sends under this label. `meanwhile` may raise to give up."""
        with self._arrival:
            while not self._arrival.wait_for(lambda: label in self._mail, PATIENCE_SECONDS):
                self.check()
                meanwhile()
            return self._mail.pop(label)

    def reach(self, other: Address) -> "Line":
        return Line(self._worker, other)


class Door:
    """The actor through which a member is reached."""

    def __init__(self, key: str) -> None:
        self._member = Member(key)
        # Dask has one thread for all actors, in which two jobs that each wait for their peers would deadlock.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="member")

    def __del__(self) -> None:
        self._member.kept = None  # it refers back to the member, so the rows would wait for the garbage collector

    async def call(self, parcel: Parcel) -> Parcel:
        function, *arguments = parcel.content
        return Parcel(await asyncio.wrap_future(self._thread.submit(_try, function, self._member, *arguments)))

    async def receive(self, parcel: Parcel) -> Parcel:
        self._member.deliver(*parcel.content)
        return Parcel(None)

    async def read_news(self, _: Parcel) -> Parcel:
        return Parcel(self._member.news)


class Line:
    """The way to a member, from the job's process or from another member."""

    def __init__(self, client_or_worker: Any, address: Address) -> None:
        self._remote, self._key = client_or_worker.rpc(address.worker), address.key
        self._loop = client_or_worker.loop.asyncio_loop

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Start `function(member, *arguments)`."""
        return self._ask("call", (function, *arguments))

    def send(self, label: object, content: Any) -> Future[None]:
        return self._ask("receive", (label, content))

    def read_news(self) -> Future[Any]:
        return self._ask("read_news", None)

    def _ask(self, method: str, content: Any) -> Future[Any]:
        """This is the request that Dask's `Actor` makes. That one never answers if the actor is gone."""

        async def ask() -> Any:
            parcel = to_serialize(Parcel(content))
            try:
                reply = await self._remote.actor_execute(function=method, actor=self._key, args=[parcel])
            except (OSError, KeyError) as failure:  # Dask's own: the member's come in the parcel
                raise WorkerLostError from failure
            if "exception" in reply:
                raise reply["exception"]
            if isinstance(answer := reply["result"].content, _Failure):
                raise answer.error
            return answer

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)


class Pulse:
    """Tells of a member whose machine has frozen, which breaks no connection."""

    def __init__(self, line: Line) -> None:
        self._line, self._asked, self._question = line, time.monotonic(), line.read_news()

    def has_stopped(self) -> bool:
        if self._question.done():
            self._asked, self._question = time.monotonic(), self._line.read_news()
        return time.monotonic() - self._asked > _LONGEST_SILENCE_SECONDS


class _Failure(NamedTuple):
    error: Exception


def _try(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or they would hold the rows until garbage is collected
        pickle_with_tracebacks(error)  # for the server's log
        return _Failure(error)
