"""Cutting a stream into batches that are bounded in number and in size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

ItemT = TypeVar("ItemT")


def batched(
    items: Iterable[ItemT], size_of: Callable[[ItemT], int], most_items: int, most_bytes: int
) -> Iterator[list[ItemT]]:
    """A batch ends with the item that takes it over `most_bytes`."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size > most_bytes or len(batch) == most_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
