"""A set of whole numbers that mostly follow each other."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import sub

from msgspec import Struct

Span = tuple[int, int]
"""From the first number up to the second, which is not included."""


class Numbers(Struct, array_like=True, gc=False):
    bounds: list[int] = []
    """The spans, in order, one after the other."""

    def __contains__(self, number: int) -> bool:
        return bisect_right(self.bounds, number) % 2 == 1

    def add(self, first: int, end: int) -> None:
        if self.bounds and self.bounds[-1] == first:
            self.bounds[-1] = end
            return
        left, right = bisect_left(self.bounds, first), bisect_right(self.bounds, end)
        # A bound that falls inside a span, or touches one, is swallowed by it.
        self.bounds[left:right] = [first] * (left % 2 == 0) + [end] * (right % 2 == 0)

    def update(self, other: "Numbers") -> None:
        for first, end in zip(other.bounds[::2], other.bounds[1::2], strict=True):
            self.add(first, end)

    def span_lengths(self) -> list[int]:
        return list(map(sub, self.bounds[1::2], self.bounds[::2]))

    def span_start(self, number: int) -> int:
        """The first number of the span that holds this one, or else the number itself."""
        index = bisect_right(self.bounds, number)
        return self.bounds[index - 1] if index % 2 else number

    def lacking(self, first: int, end: int) -> Iterator[Span]:
        """The spans between these numbers that are not in the set."""
        bounds, index = self.bounds, bisect_right(self.bounds, first)
        if index % 2:
            first, index = bounds[index], index + 1
        while first < end:
            if index == len(bounds):
                yield first, end
                return
            yield first, min(bounds[index], end)
            first, index = bounds[index + 1], index + 2
