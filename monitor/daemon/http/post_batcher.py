"""Posted events. A commit costs as much as thousands of events, so requests that wait share the next."""

import asyncio
import contextlib
import queue
import time
from concurrent.futures import Future, ThreadPoolExecutor

from monitor.daemon.daemon import Daemon
from monitor.events import Kind
from monitor.ledger.intake.intake import Receipt
from monitor.sources.messages.decoder import Body, Decoder

_WORKERS = 2  # one decodes while the other stores
_ENOUGH_BYTES = 2**23


class PostBatcher:
    """The requests of one route. Each gets the receipt that it would have got alone."""

    def __init__(self, daemon: Daemon, kind: Kind) -> None:
        self._daemon, self._kind = daemon, kind
        self._waiting: queue.SimpleQueue[tuple[bytes, bool, Future[Receipt]]] = queue.SimpleQueue()
        self._workers = ThreadPoolExecutor(_WORKERS, f"posted-{kind}")

    async def store(self, data: bytes, lines: bool) -> Receipt:
        """Wait until a body's events are stored, and return its receipt.

        `lines` says that it is JSON lines.
        """
        receipt: Future[Receipt] = Future()
        receipt.set_running_or_notify_cancel()  # it is stored even if nobody waits for the answer
        self._waiting.put((data, lines, receipt))
        self._workers.submit(self._store_waiting)
        return await asyncio.wrap_future(receipt)

    def _store_waiting(self) -> None:
        if not (bodies := self._take()):
            return
        try:
            decoder = Decoder(self._daemon.settings, self._kind)
            whole = self._daemon.append([decoder.decode_bodies(list(bodies.values()), time.time())])
        except Exception as error:
            for receipt in bodies:
                receipt.set_exception(error)
        else:
            for sender, receipt in enumerate(bodies):
                receipt.set_result(whole.of(sender))

    def _take(self) -> dict[Future[Receipt], Body]:
        """A body that is refused whole fails alone."""
        bodies, size = {}, 0
        with contextlib.suppress(queue.Empty):
            while size < _ENOUGH_BYTES:
                data, lines, receipt = self._waiting.get_nowait()
                size += len(data)
                try:
                    bodies[receipt] = Body.of(data, lines)
                except Exception as error:
                    receipt.set_exception(error)
        return bodies
