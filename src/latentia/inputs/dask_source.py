"""Items that live on Dask's workers. Only functions and their results travel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Generic

import dask
from dask.delayed import Delayed

from latentia.core.sources import Item, New, Result, Source, Splitter, fold_items, merge_some, remake
from latentia.core.threads import serial_blas


@dataclass(frozen=True)
class DaskSource(Source[Item]):
    """Dask remembers how each partition was made, and makes it again if its worker dies."""

    partitions: Sequence[Delayed]  # Each a delayed list of items.

    def fold(self, function: Callable[[Item], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(
            partial(merge_some, merge), dask.compute(*self.each(partial(fold_items, function, merge)))
        )

    def transform(self, function: Splitter[Item, New]) -> "DaskSource[New]":
        return DaskSource(dask.persist(*self.transient(function).partitions))

    def transient(self, function: Splitter[Item, New]) -> "DaskSource[New]":
        return DaskSource(self.each(lambda items: list(remake(function, items))))

    def each(self, function: Callable[[list[Item]], object]) -> list[Delayed]:
        """A delayed result for each partition."""
        job = dask.delayed(_Job(function), pure=False, traverse=False)  # One copy in the graph.
        return [dask.delayed(_Job.run, pure=False)(job, partition) for partition in self.partitions]


class _Job(Generic[Item, Result]):
    """Hides a function from Dask, which would otherwise search its arguments for tasks."""

    def __init__(self, function: Callable[[list[Item]], Result]) -> None:
        self.function = function

    def run(self, items: list[Item]) -> Result:
        with serial_blas():
            return self.function(items)
