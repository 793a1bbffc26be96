"""A source holds items, usually blocks, and runs a function where each of them lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, TypeAlias, TypeVar

from latentia.core.threads import fold_threads, map_threads

Result = TypeVar("Result")
Item = TypeVar("Item")
New = TypeVar("New")
#: From an item to the makers of its replacements. A maker may make None, which is dropped.
Splitter: TypeAlias = Callable[[Item], Sequence[Callable[[], New | None]]]


class Source(ABC, Generic[Item]):
    @abstractmethod
    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """Merge `function(item)` over all items, in their order."""

    @abstractmethod
    def transform(self, function: Splitter[Item, New]) -> "Source[New]":
        """Replace each item by new ones. `function` returns their makers, which may make None."""

    def transient(self, function: Splitter[Item, New]) -> "Source[New]":
        """As `transform`, for a single pass: the new items need not be kept."""
        return self.transform(function)

    def collect(self, function: Callable[[Item], Result]) -> list[Result]:
        return self.fold(lambda item: [function(item)], _extend) or []

    def map(self, function: Callable[[Item], New | None]) -> "Source[New]":
        return self.transform(lambda item: [lambda: function(item)])


@dataclass(frozen=True)
class MemorySource(Source[Item]):
    """Items that are made once and kept."""

    items: Sequence[Item]
    n_jobs: int | None = None

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return fold_threads(function, merge, self.items, self.n_jobs)

    def transform(self, function: Splitter[Item, New]) -> Source[New]:
        makers = [make for item in self.items for make in function(item)]
        made = map_threads(lambda make: make(), makers, self.n_jobs)
        return MemorySource([item for item in made if item is not None], self.n_jobs)

    def transient(self, function: Splitter[Item, New]) -> Source[New]:
        parts = [partial(lambda make: [make()], make) for item in self.items for make in function(item)]
        return StreamSource(parts, self.n_jobs)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)


@dataclass(frozen=True)
class StreamSource(Source[Item]):
    """Items that are made afresh in every pass. Each thread reads one part, an item at a time."""

    parts: Sequence[Callable[[], Iterable[Item]]]
    n_jobs: int | None = None

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return fold_threads(
            lambda part: fold_items(function, merge, part()),
            partial(merge_some, merge),
            self.parts,
            self.n_jobs,
        )

    def transform(self, function: Splitter[Item, New]) -> Source[New]:
        def transformed(part: Callable[[], Iterable[Item]]) -> Callable[[], Iterable[New]]:
            return lambda: remake(function, part())

        return StreamSource([transformed(part) for part in self.parts], self.n_jobs)

    def __iter__(self) -> Iterator[Item]:
        return (item for part in self.parts for item in part())


def fold_items(
    function: Callable[[Item], Result], merge: Callable[[Result, Result], Result], items: Iterable[Item]
) -> Any:
    """None if there are no items."""
    return reduce(partial(merge_some, merge), map(function, items), None)


def merge_some(merge: Callable[[Result, Result], Result], first: Result | None, second: Result | None) -> Any:
    return second if first is None else first if second is None else merge(first, second)


def remake(function: Splitter[Item, New], items: Iterable[Item]) -> Iterator[New]:
    return (made for item in items for make in function(item) if (made := make()) is not None)


def _extend(first: list[Result], second: list[Result]) -> list[Result]:
    first.extend(second)
    return first
