"""Keep clients that connect and then stall from using up the worker's file descriptors."""

import asyncio
import os
import socket
from collections import OrderedDict
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IDLE_SECONDS = 10  # From a connection's start, or its last reply, to the end of the next headers.
MAX_CONNECTIONS = 10_000
ACCEPTS_PER_STEP = 16
# For the worker's own files, and for connections that are accepted and not yet counted.
SPARE_DESCRIPTORS = 128


def capacity() -> int:
    """How many connections a worker keeps open, given `ulimit -n`."""
    descriptors = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
    return min(MAX_CONNECTIONS, max(descriptors - SPARE_DESCRIPTORS, descriptors // 2))


class Connection(HttpToolsProtocol):
    """An HTTP connection that is closed when it stalls, or when a newer one needs its place.

    Uvicorn's own timeout starts only after a reply, and a single byte cancels it.
    """

    # This process's connections. The first has gone longest without a reply or a piece of a body.
    _open: ClassVar[OrderedDict["Connection", None]] = OrderedDict()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)
        self._open[self] = None
        if len(self._open) > capacity():
            # There is always one, since the new connection has sent nothing yet.
            next(other for other in self._open if other._waits_for_client())._abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        self._open.pop(self, None)
        super().connection_lost(exc)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        if self in self._open:
            self._open.move_to_end(self)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self in self._open:
            self._open.move_to_end(self)
            self._restart_idle_timer()

    def _is_idle(self) -> bool:
        """Whether no request is under way, or the client has stopped reading its replies."""
        return self.cycle is None or self.cycle.response_complete or self.flow.write_paused

    def _waits_for_client(self) -> bool:
        """Whether the connection is idle, or the rest of a request's body has yet to come."""
        return self._is_idle() or self.cycle.more_body

    def _restart_idle_timer(self) -> None:
        self._idle_timer.cancel()
        self._idle_timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._is_idle():
            self._abort()
        else:
            self._restart_idle_timer()

    def _abort(self) -> None:
        self._open.pop(self, None)
        self.transport.abort()  # `close` would wait for the client to read what is left to send.


class _PacedLoop(asyncio.SelectorEventLoop):
    """An event loop that accepts only a few connections at each step.

    By default asyncio accepts a whole backlog at once, and so can run out of descriptors before
    `Connection` has seen any of them.
    """

    async def create_server(  # type: ignore[override]
        self, protocol_factory: Any, *, sock: socket.socket, backlog: int, **options: Any
    ) -> asyncio.Server:
        server = await super().create_server(
            protocol_factory, sock=sock, backlog=ACCEPTS_PER_STEP, **options
        )
        sock.listen(backlog)  # asyncio has also given its number to the kernel's queue.
        return server


def new_loop() -> asyncio.AbstractEventLoop:
    """Create a worker's event loop. Like Uvicorn, prefer uvloop, which accepts one at a step."""
    try:
        import uvloop
    except ImportError:
        return _PacedLoop()
    return uvloop.new_event_loop()
