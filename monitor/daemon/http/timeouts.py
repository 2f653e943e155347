"""How long the daemon waits for a client to send its request."""

import asyncio
import time

from uvicorn.protocols.http.h11_impl import H11Protocol

SILENCE_SECONDS = 30.0
MIN_BYTES_PER_SECOND = 1000


class Deadline:
    """When a client is given up.

    Each byte puts it off a little, so only a silence or a trickle reaches it.
    """

    def __init__(self) -> None:
        self._at = time.monotonic() + SILENCE_SECONDS

    def extend(self, received_bytes: int) -> None:
        """Give the client credit for what it sent, but never enough for a longer silence."""
        self._at = min(self._at + received_bytes / MIN_BYTES_PER_SECOND, time.monotonic() + SILENCE_SECONDS)

    @property
    def seconds_left(self) -> float:
        """The time until the client is given up. It is negative once that has passed."""
        return self._at - time.monotonic()


class TimedProtocol(H11Protocol):
    """Closes a connection that stalls where no route reads it: in the headers, or in a refused body.

    uvicorn's own timer runs only after an answer, and a single byte stops it.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the deadline of the first request."""
        super().connection_made(transport)
        self._sending = Deadline()
        self._check()

    def data_received(self, data: bytes) -> None:
        """Put the deadline off by what has arrived."""
        self._sending.extend(len(data))
        super().data_received(data)

    def on_response_complete(self) -> None:
        """Start the deadline of the next request."""
        self._sending = Deadline()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop the timer, so that it does not hold the connection in memory."""
        self._next_check.cancel()
        super().connection_lost(exc)

    def _check(self) -> None:
        is_answering = self.cycle and not self.cycle.response_complete
        seconds = SILENCE_SECONDS if is_answering else self._sending.seconds_left
        if seconds > 0:
            self._next_check = self.loop.call_later(seconds, self._check)
        else:
            self.transport.close()
