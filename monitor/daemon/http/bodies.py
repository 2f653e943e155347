"""Receiving the bodies of requests, in bounded memory, such that a slow one holds up no other."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from monitor.daemon.http.timeouts import Deadline
from monitor.errors import StoreError

MAX_POST_BYTES = 32 * 2**20
MAX_HELD_BYTES = 2 * 2**30
"""The limit on all the posts that still wait for a response."""

_MEMORY_BYTES = 64 * 2**20
_SMALL_BYTES = 2**16  # a connection's own buffer holds as much
_READ_BACK_AT_ONCE = 2


async def chunks_of(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """The body as it arrives. One that is too large gets 413, and one that stalls or trickles 408."""
    too_large = HTTPException(413, f"the request is over {max_bytes >> 20:,} MB; send it in parts")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    stream, deadline, size = request.stream(), Deadline(), 0
    while True:
        try:
            async with asyncio.timeout(deadline.seconds_left):
                chunk = await anext(stream, b"")
        except TimeoutError:
            raise HTTPException(408, "the request stalled", {"Connection": "close"}) from None
        if not chunk:
            return
        if (size := size + len(chunk)) > max_bytes:
            raise too_large
        deadline.extend(len(chunk))
        yield chunk


@contextlib.contextmanager
def writing_to_disk() -> Iterator[None]:
    """Around the writes of a body, so that a full disk is answered as a failure of the store is."""
    try:
        yield
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(f"the store's folder cannot take the request: {error.strerror}") from error


class Spool:
    """Holds posts from their first byte to their answer: in memory, and past a budget in unnamed files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held_bytes = 0
        self._reading_back = asyncio.Semaphore(_READ_BACK_AT_ONCE)

    @contextlib.asynccontextmanager
    async def body_of(self, request: Request) -> AsyncIterator[bytes]:
        """The whole body. It waits for a turn only once it has arrived, so no turn waits for a client."""
        size, on_disk = 0, False
        try:
            with writing_to_disk(), tempfile.SpooledTemporaryFile(dir=str(self._folder)) as file:
                async for chunk in chunks_of(request, MAX_POST_BYTES):
                    size += len(chunk)
                    self._held_bytes += len(chunk)
                    if size > _SMALL_BYTES and self._held_bytes > _MEMORY_BYTES:
                        if self._held_bytes > MAX_HELD_BYTES:
                            raise HTTPException(503, "too many posts are waiting", {"Retry-After": "5"})
                        file.rollover()
                        on_disk = True
                    file.write(chunk)
                async with self._reading_back if on_disk else contextlib.nullcontext():
                    file.seek(0)
                    body = file.read()
                    file.close()
                    yield body
        finally:
            self._held_bytes -= size
