"""Timing, and the table of ratios against targets."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    target: float  # The least ratio of theirs to ours.
    agrees: bool  # Whether the answers passed the row's check.
    unit: str = "s"

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        verdict = "WRONG ANSWER" if not self.agrees else "met" if ratio >= self.target else "**missed**"
        cells = [self.work, self._show(self.ours), f"{self.peer} {self._show(self.theirs)}"]
        return "| " + " | ".join([*cells, f"{ratio:.3g}x", f"{self.target:.3g}x", verdict]) + " |"

    def _show(self, value: float) -> str:
        if self.unit != "s":
            return f"{value:,.0f} {self.unit}"
        return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"


HEADER = "| Work | latentia | Peer | Ratio | Target | |\n|---|---|---|---|---|---|"


def clock(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def best(function: Callable[[], object], repeats: int = 5, patience: float = 4.0) -> float:
    """The shortest of several calls. Slow calls are repeated less often."""
    times = [clock(function)]
    while len(times) < 2 or (len(times) <= repeats and sum(times[1:]) < patience):
        times.append(clock(function))
    return min(times)


def peer_best(function: Callable[[], object], repeats: int = 3) -> float:
    """A peer's time with whichever thread count suits it better."""
    with threadpool_limits(1):
        serial = best(function, repeats, patience=2.0)
    return min(serial, best(function, repeats, patience=2.0))


def per_iteration(fit: Callable[[int], object], few: int, many: int, timer: Callable = best) -> float:
    """The cost of one more iteration, through the public `fit`, so that set-up counts for neither side."""
    return (timer(lambda: fit(many)) - timer(lambda: fit(few))) / (many - few)


def over_seeds(fit: Callable[[int], float], n_seeds: int = 5) -> tuple[float, float]:
    """The median time and the median result."""
    fit(0)
    results: list[float] = []
    times = [clock(lambda seed=seed: results.append(fit(seed))) for seed in range(n_seeds)]
    return statistics.median(times), statistics.median(results)


def clusters(n_rows: int, n_columns: int, n_components: int, spread: float, seed: int = 0):
    """Unit-variance clusters whose centres have the standard deviation `spread`."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(n_components, n_columns)) * spread
    return centres[rng.integers(n_components, size=n_rows)] + rng.normal(size=(n_rows, n_columns))
