"""Work that has been sent, and whose result is fetched or awaited later."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic

from . import _native
from ._errors import CancelledError, DisconnectedError, Error
from ._types import Reply, nanoseconds
from ._work import T_co, Work, pair_of

if TYPE_CHECKING:
    import asyncio

_ANY_TICKET = 0
_FOREVER = -1
_FIRST_SWEEP = 1024


class Future(Generic[T_co]):
    """The result of submitted work. Call `result`, or await it."""

    __slots__ = ("_ending", "_ticket", "_tickets", "_waiters", "_work")

    def __init__(self, tickets: Tickets, ticket: int, work: Work[T_co]) -> None:
        self._tickets = tickets
        self._ticket = ticket
        self._work = work
        self._ending: Reply | Error | None = None
        self._waiters: list[asyncio.Future[None]] = []

    def done(self) -> bool:
        """Whether the work has ended, well or not."""
        if self._ending is None:
            self._tickets.wait_for(self, 0)
        return self._ending is not None

    def result(self, timeout: float | None = None) -> T_co:
        """Waits for the result, or raises the work's error.

        After `timeout` seconds it raises the built-in TimeoutError, and the work goes on.
        """
        deadline = (
            None if timeout is None else time.monotonic_ns() + nanoseconds("timeout", timeout)
        )
        while self._ending is None:
            left = _FOREVER if deadline is None else max(deadline - time.monotonic_ns(), 0)
            self._tickets.wait_for(self, left)
            if self._ending is None and left == 0:
                raise TimeoutError(f"the work has not ended after {timeout} s")
        if isinstance(self._ending, Error):
            raise self._ending
        return self._work._outcome(self._ending)

    def cancel(self) -> bool:
        """Withdraws the work if it is still queued, and says whether it was."""
        link = self._tickets.link
        # An id names the work by itself, even on a stream that has been closed.
        with link:
            return self._ending is None and link.cancel(None, self._ticket)["cancelled"] > 0

    def __await__(self) -> Generator[Any, None, T_co]:
        """Cancelling the task that awaits does not withdraw the work."""
        if self._ending is None:
            yield from self._tickets.until_ended(self).__await__()
        return self.result()

    def _end(self, ending: Reply | Error, caller: asyncio.AbstractEventLoop | None = None) -> None:
        self._ending = ending
        for waiter in self._waiters:
            if waiter.get_loop() is caller:
                _wake(waiter)
                continue
            # A loop may have been closed with its tasks still waiting.
            with suppress(RuntimeError):
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class _Watch:
    """One event loop's interest in a connection, for as long as any of its tasks waits."""

    def __init__(self, loop: asyncio.AbstractEventLoop, tickets: Tickets) -> None:
        self.loop = loop
        self.tasks = 0
        # A copy, since the connection may close its own while the loop still has it.
        self.descriptor = os.dup(tickets.link.descriptor())
        loop.add_reader(self.descriptor, tickets.sweep, loop)

    def close(self) -> None:
        self.loop.remove_reader(self.descriptor)
        os.close(self.descriptor)


class Tickets:
    """A connection's unfinished futures. They change only during a turn, `with link`.

    Holding a future keeps alive the array that its Read will fill, even if its owner drops it.
    """

    def __init__(self, link: _native.Link) -> None:
        self.link = link
        self._pending: dict[int, Future[Any]] = {}
        self._next_sweep = _FIRST_SWEEP
        self._watches: dict[asyncio.AbstractEventLoop, _Watch] = {}

    def submit(
        self, work: Work[T_co], stream: _native.Handle | None, timeout_ns: int | None
    ) -> Future[T_co]:
        with self.link:
            # Otherwise futures that nobody asks about would pile up.
            if len(self._pending) >= self._next_sweep:
                self.sweep()
                self._next_sweep = max(2 * len(self._pending), _FIRST_SWEEP)
            ticket = self.link.submit(pair_of(work), stream, timeout_ns)
            future = self._pending[ticket] = Future(self, ticket, work)
        return future

    def any_pending(self) -> bool:
        return bool(self._pending)

    def wait_for(self, future: Future[Any], timeout_ns: int) -> None:
        """May return early, after a signal."""
        with self.link:
            if future._ending is None and self.link.wait(future._ticket, timeout_ns):
                self._finish(future._ticket)

    def sweep(self, caller: asyncio.AbstractEventLoop | None = None) -> None:
        """Finishes all that has ended. A loop that calls it has its own tasks woken directly."""
        with self.link, suppress(DisconnectedError):
            while ticket := self.link.wait(_ANY_TICKET, 0):
                self._finish(ticket, caller)
                if not self._pending:
                    break

    def _finish(self, ticket: int, caller: asyncio.AbstractEventLoop | None = None) -> None:
        future = self._pending.get(ticket)
        if future is None:
            self.link.abandon(ticket)  # Ctrl-C came between the sending and the future
            return
        ending: Reply | Error | None = None
        try:
            ending = self.link.finish(ticket) or {}  # a transfer in pieces has no reply
        except Error as error:
            ending = error.with_traceback(None)
        finally:
            if ending is None:
                ending = CancelledError("the work ended, but an interrupt lost its result")
                ending.ran = "maybe"
            future._end(ending, caller)
            del self._pending[ticket]

    async def until_ended(self, future: Future[Any]) -> None:
        import asyncio  # not at the top, since it takes longer to import than this package

        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        with self.link:
            self.sweep()
            if future._ending is not None:
                return
            watch = self._watches[loop] = self._watches.get(loop) or _Watch(loop, self)
            watch.tasks += 1
            future._waiters.append(waiter)
        try:
            await waiter
        finally:
            watch.tasks -= 1
            # Not before the task has gone on, which is in a hurry and may well wait again.
            if loop.is_closed():
                self._close_if_unused(watch)
            else:
                loop.call_soon(self._close_if_unused, watch)

    def _close_if_unused(self, watch: _Watch) -> None:
        if not watch.tasks and self._watches.get(watch.loop) is watch:
            self._watches.pop(watch.loop).close()

    def close(self) -> None:
        """Ends the connection, and with it the work that has not been answered."""
        with self.link:
            self.sweep()
            self.link.close()
            while self._pending:
                error = DisconnectedError("the connection was closed before the work had ended")
                error.ran = "maybe"
                self._pending.popitem()[1]._end(error)
