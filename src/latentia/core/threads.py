"""Our own thread pool for serial `nogil` kernels.

Numba's `parallel=True` aborts the process under concurrent calls or after a fork, and BLAS's own
threads would change the order of sums, so both are kept out.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from latentia.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_PER_THREAD = 64  # Bounds the results that wait to be merged.


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean all cores, -2 all but one, as in scikit-learn."""
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0: use None for all cores")
    return n_jobs if n_jobs and n_jobs > 0 else max(1, _cores() + 1 + (n_jobs or -1))


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in the items' order, whatever the number of threads."""
    n_threads = min(thread_count(n_jobs), len(items))
    if n_threads <= 1:
        yield from map(function, items)
        return
    window = n_threads * _ITEMS_PER_THREAD
    for start in range(0, len(items), window):
        yield from _share(function, items[start : start + window], n_threads)


def fold_threads(
    function: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
    n_jobs: int | None = None,
) -> Result:
    """Merge the results in the items' order, each as soon as its turn comes, so that few are held."""
    if len(items) == 1:
        return function(items[0])
    lock = threading.Lock()
    ready: dict[int, Result] = {}
    total: Any = None
    turn = 0

    def work(index: int) -> None:
        nonlocal total, turn
        ready[index] = function(items[index])
        with lock:
            while turn in ready:
                total = merge(total, ready.pop(turn)) if turn else ready.pop(turn)
                turn += 1

    deque(map_threads(work, range(len(items)), n_jobs), maxlen=0)
    return total


def _share(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # After an error or Ctrl-C, no thread takes another item.

    # The caller works too: it starts at once, and it is the thread that hears Ctrl-C.
    helpers = _start_helpers(work, n_threads - 1)
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def _start_helpers(work: Callable[[], None], count: int) -> list[Future[None]]:
    """Python closes every pool when the main thread ends. From then on the caller works alone."""
    pool, helpers = _pool(os.getpid()), []
    try:
        for _ in range(count):
            helpers.append(pool.submit(copy_context().run, work))
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    return helpers


@cache
def _cores() -> int:
    return int(cpu_count())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(32, _cores()), thread_name_prefix="latentia")


class _BlasLimit:
    """Counts its holders, so that concurrent fits restore the setting only when the last one ends."""

    def __init__(self) -> None:
        import scipy.linalg  # noqa: F401  SciPy carries a BLAS of its own, which must be loaded to be seen.

        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self.lock = threading.Lock()
        self.holders = 0
        self.previous: list[int] = []

    def change(self, by: int) -> None:
        with self.lock:
            if self.holders == 0:
                self.previous = [library.num_threads for library in self.libraries]
            self.holders += by
            for library, previous in zip(self.libraries, self.previous, strict=True):
                library.set_num_threads(1 if self.holders else previous)


@cache
def _blas_limit(process: int) -> _BlasLimit:
    return _BlasLimit()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold every BLAS to one thread."""
    limit = _blas_limit(os.getpid())
    limit.change(+1)
    try:
        yield
    finally:
        limit.change(-1)
