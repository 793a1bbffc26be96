"""Items that live on Dask's workers. Only functions and their results travel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import dask

from latentia.core.threads import serial_blas
from latentia.sources.base import Maker, Result, Source, fold_items, merge_some, remake


@dataclass(frozen=True)
class DaskSource(Source):
    """Dask remembers how each partition was made, and makes it again if its worker dies."""

    partitions: Sequence[Any]  # Each a delayed list of items.

    def fold(self, function: Callable[[Any], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(
            partial(merge_some, merge), dask.compute(*self.each(partial(fold_items, function, merge)))
        )

    def transform(self, function: Callable[[Any], Sequence[Maker]]) -> "DaskSource":
        return DaskSource(dask.persist(*self.transient(function).partitions))

    def transient(self, function: Callable[[Any], Sequence[Maker]]) -> "DaskSource":
        return DaskSource(self.each(lambda items: list(remake(function, items))))

    def each(self, function: Callable[[list[Any]], Any]) -> list[Any]:
        """A delayed result for each partition."""
        job = dask.delayed(_Job(function), pure=False, traverse=False)  # One copy in the graph.
        return [dask.delayed(_Job.run, pure=False)(job, partition) for partition in self.partitions]


class _Job:
    """Hides a function from Dask, which would otherwise search its arguments for tasks."""

    def __init__(self, function: Callable[[list[Any]], Any]) -> None:
        self.function = function

    def run(self, items: list[Any]) -> Any:
        with serial_blas():
            return self.function(items)
