"""The host's back end. It also serves what no other does yet: chains, lattices, starts and predictions."""

from collections.abc import Callable

import numpy as np

from latentia.backends.base import Backend, Collector, Densities, Totals
from latentia.backends.numba import linear
from latentia.backends.numba.softmax import softmax_pass
from latentia.core.block import Block
from latentia.core.sources import Source


class NumbaBackend(Backend[Block]):
    @property
    def rounding(self) -> float:
        return 1e-15

    def place(self, blocks: Source[Block], n_rows: int, n_columns: int) -> Source[Block]:
        return blocks

    def mixture_pass(self, block: Block, densities: Densities) -> Totals:
        return _fused_pass(block, densities, *_unfused(block, densities))


HOST = NumbaBackend()


def evaluate(block: Block, densities: Densities) -> tuple[np.ndarray, Callable[[np.ndarray], Totals]]:
    """The two halves of a pass, for structures that put more than a softmax between them.

    They are the log densities (R, K, rows), and a function from weights of that shape to the totals, in
    which the log-likelihood is left at zero.
    """
    general, collectors = _general(block, densities)
    program, shape = densities.program, densities.coefficients.shape
    log_densities = linear.log_densities(block.values, program, densities.coefficients.reshape(-1, shape[-1]))
    log_densities = log_densities.reshape(*shape[:2], -1)
    if general is not None:
        log_densities += general

    def totals(weights: np.ndarray) -> Totals:
        sums = linear.weighted_sums(block.values, program, weights.reshape(-1, block.n_rows)).reshape(shape)
        statistics = tuple(collect(weights) for collect in collectors)
        return Totals(np.zeros(len(weights)), sums, weights @ block.row_weights, statistics)

    return log_densities, totals


def pass_with_shares(block: Block, densities: Densities, shares: np.ndarray) -> tuple[Totals, np.ndarray]:
    """A mixture's pass with each row's own `shares` (R, K, rows), and its weighted responsibilities."""
    unfused, collectors = _unfused(block, densities)
    shared = np.log(np.maximum(shares, 1e-300))
    if unfused is not None:
        shared += unfused
    return _fused_pass(block, densities, shared, collectors), shared


def responsibilities(block: Block, densities: Densities) -> np.ndarray:
    """One run's, (K, rows)."""
    shared = _unfused(block, densities)[0]
    shared = np.zeros((*densities.coefficients.shape[:2], block.n_rows)) if shared is None else shared
    softmax_pass(block.values, densities.program, densities.coefficients, shared=shared)
    return shared[0]


def most_probable(block: Block, densities: Densities) -> np.ndarray:
    labels, shared = np.empty(block.n_rows, np.int64), _unfused(block, densities)[0]
    softmax_pass(block.values, densities.program, densities.coefficients, shared=shared, labels=labels)
    return labels


def log_marginals(block: Block, densities: Densities) -> np.ndarray:
    """For each row, the log of the sum over one run's components, whatever its label."""
    scores, shared = np.empty((1, block.n_rows)), _general(block, densities)[0]
    softmax_pass(block.values, densities.program, densities.coefficients, shared=shared, log_density=scores)
    return scores[0]


def label_mask(labels: np.ndarray, n_components: int) -> np.ndarray:
    """Log densities (K, rows) that rule out every component but a row's known one."""
    return np.where((labels < 0) | (labels == np.arange(n_components)[:, None]), 0.0, -np.inf)


def _fused_pass(
    block: Block, densities: Densities, shared: np.ndarray | None, collectors: list[Collector]
) -> Totals:
    totals = softmax_pass(
        block.values, densities.program, densities.coefficients, block.weights, shared=shared, summing=True
    )
    if shared is None:
        return totals
    return totals._replace(general=tuple(collect(shared) for collect in collectors))


def _general(block: Block, densities: Densities) -> tuple[np.ndarray | None, list[Collector]]:
    total, collectors = None, []
    for density in densities.general:
        log_density, collect = density(block)
        total = np.ascontiguousarray(log_density) if total is None else np.add(total, log_density, out=total)
        collectors.append(collect)
    return total, collectors


def _unfused(block: Block, densities: Densities) -> tuple[np.ndarray | None, list[Collector]]:
    """The log densities that the fused kernel does not compute itself."""
    shared, collectors = _general(block, densities)
    if block.labels is not None:
        n_runs, n_components, _ = densities.coefficients.shape
        shared = label_mask(block.labels, n_components) + (
            np.zeros((n_runs, 1, 1)) if shared is None else shared
        )
    return shared, collectors
