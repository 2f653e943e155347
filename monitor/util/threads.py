"""Overlapping the stages of a job. DuckDB, Arrow and numpy leave the interpreter free while they work."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


def map_ahead(work: Callable[[In], Out], items: Iterable[In], lead: int) -> Generator[Out, None, None]:
    """Like `map`, with `lead` later items under way while each result is used.

    >>> list(map_ahead(abs, [-1, 2, -3], 1))
    [1, 2, 3]
    """
    if not lead:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(lead + 1) as pool:
        coming: collections.deque[Future[Out]] = collections.deque()
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > lead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def read_ahead(items: Iterable[Out]) -> Generator[Out, None, None]:
    """Yield the items, making each on another thread while the one before is used. No item may be None."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, remaining, None)
            yield item
