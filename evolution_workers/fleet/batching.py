"""Splits a stream of items into batches, bounded by count and by size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..contracts import limits

Item = TypeVar("Item")


def batches(
    items: Iterable[Item], most: int, size: Callable[[Item], int], room: int = limits.OUTCOME_BYTES
) -> Iterator[list[Item]]:
    batch, total = list[Item](), 0
    for item in items:
        batch.append(item)
        total += size(item)
        if len(batch) >= most or total >= room:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
