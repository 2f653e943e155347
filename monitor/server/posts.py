"""Posted events. A commit costs as much as thousands of events, so requests that wait share the next."""

import asyncio
import contextlib
import logging
import queue
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from monitor.daemon import Daemon
from monitor.errors import StoreError, UsageError
from monitor.events import Kind
from monitor.ledger.intake import Receipt
from monitor.sources.decode import Body, Decoder

log = logging.getLogger(__name__)

_WORKERS = 2  # one decodes while the other stores


class _Post(NamedTuple):
    data: bytes
    lines: bool
    receipt: Future[Receipt]


class Posts:
    """The requests of one route. Each gets the receipt that it would have got alone."""

    def __init__(self, daemon: Daemon, kind: Kind) -> None:
        self._daemon, self._kind = daemon, kind
        self._waiting: queue.SimpleQueue[_Post] = queue.SimpleQueue()
        self._workers = ThreadPoolExecutor(_WORKERS, f"posted-{kind}")
        self._failing = False

    async def store(self, data: bytes, lines: bool) -> Receipt:
        self._waiting.put(post := _Post(data, lines, Future()))
        self._workers.submit(self._store_waiting)
        return await asyncio.wrap_future(post.receipt)

    def _store_waiting(self) -> None:
        receipts: list[Future[Receipt]] = []
        try:
            if bodies := list(self._take(receipts)):
                batch = Decoder(self._daemon.settings, self._kind).decode_bodies(bodies, time.time())
                whole = self._daemon.append([batch])
                for sender, receipt in enumerate(receipts):
                    receipt.set_result(whole.of(sender))
                self._failing = False
        except Exception as error:
            if isinstance(error, StoreError) and not self._failing:
                log.error("Refusing posted %s until there is room or a sound store: %s", self._kind, error)
                self._failing = True
            for receipt in receipts:
                receipt.set_exception(error)

    def _take(self, receipts: list[Future[Receipt]]) -> Iterator[Body]:
        """The bodies that wait, with a receipt noted for each. One that is refused whole fails alone."""
        with contextlib.suppress(queue.Empty):
            for _ in range(self._waiting.qsize()):
                data, lines, receipt = self._waiting.get_nowait()
                if receipt.set_running_or_notify_cancel():
                    receipts.append(receipt)
                    try:
                        yield Body.of(data, lines)
                    except UsageError as error:
                        receipts.pop().set_exception(error)
