"""Following a job from the event loop."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from anyio import to_thread

from service.jobs.queue import JobQueue
from service.jobs.schemas import UNFINISHED, Job, Status

_POLL_SECONDS = 0.5  # only for what other processes do


class JobWatcher:
    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Event, str] = {}
        self._closed = False
        queue.listeners.append(self._hear)

    async def follow(self, job_id: str, seconds: float = float("inf")) -> AsyncGenerator[Job]:
        """The job as it is now, then after each change, until it ends or the time is up."""
        deadline = time.monotonic() + seconds
        changed, before = asyncio.Event(), None
        self._waiting[changed] = job_id
        try:
            while True:
                changed.clear()
                job = await to_thread.run_sync(self._queue.get, job_id)
                if job != before:
                    yield (before := job)
                left = deadline - time.monotonic()
                if job.status not in UNFINISHED or left <= 0 or self._closed:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), min(left, _POLL_SECONDS))
        finally:
            del self._waiting[changed]

    async def wait(self, job_id: str, seconds: float) -> Job:
        """The job when it ends, or when the time is up."""
        async with aclosing(self.follow(job_id, seconds)) as states:
            async for job in states:
                latest = job
        return latest

    def close(self) -> None:
        """Answer everyone who waits, so that the server can stop."""
        self._closed = True

    def _hear(self, job_id: str, _status: Status) -> None:
        self._loop.call_soon_threadsafe(self._wake, job_id)

    def _wake(self, job_id: str) -> None:
        for changed, watched in self._waiting.items():
            if watched == job_id:
                changed.set()
