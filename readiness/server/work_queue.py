"""Bounds the concurrency and the memory use of requests."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from anyio import CapacityLimiter, Event, Semaphore, to_thread
from fastapi import Request

from readiness.server.request_body import RequestBody, read_body, validate_body_headers

_MAX_BUFFERED_BODIES = 4


class WorkQueue:
    """Runs one job at a time, and buffers the bodies of a few requests. Further requests wait in their sockets."""

    def __init__(self, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._buffer_slots = Semaphore(_MAX_BUFFERED_BODIES)
        self._thread_limiter = CapacityLimiter(1)
        self.first_request = Event()

    @asynccontextmanager
    async def buffer_body(self, request: Request) -> AsyncIterator[RequestBody]:
        """Wait for a buffer slot and read the body of `request`. The slot is released when the block exits."""
        validate_body_headers(request, self._max_body_bytes)
        self.first_request.set()
        async with self._buffer_slots:
            yield await read_body(request, self._max_body_bytes)

    async def run_job[*Arguments, Result](self, job: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Call `job` in a worker thread, after the jobs that were queued before it."""
        return await to_thread.run_sync(job, *arguments, limiter=self._thread_limiter)
