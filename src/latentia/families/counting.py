"""What the families for counts share."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from latentia.backends.features import Feature, observed, product, value
from latentia.core.block import Block, Values
from latentia.families.columns import Columns

_LOG_FACTORIALS = gammaln(np.arange(1, 1025))


def not_counts(values: np.ndarray) -> np.ndarray | None:
    if values.dtype.kind == "u":
        return None
    return (values < 0) | (np.floor(values) < values)


def log_factorial(counts: np.ndarray) -> np.ndarray:
    """log(counts!), and 0 for a missing cell."""
    counts = counts if counts.dtype.kind == "u" else np.fmax(counts, 0)
    if counts.max(initial=0) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS.take(counts.astype(np.intp))
    return gammaln(counts + 1.0)


def counts_of(block: Block, columns: Columns) -> Values:
    """The columns as they are stored, sparse or not, (C, rows)."""
    return block.values if len(columns) == block.values.shape[0] else block.values[columns.index]


def sum_cells(counts: Values, function: Callable[[np.ndarray], np.ndarray] | None = None) -> np.ndarray:
    """Each row's total of `function(cell)`, which must map 0 to 0. Missing cells add nothing."""
    if isinstance(counts, np.ndarray):
        return np.nansum(function(counts) if function else counts, axis=0, dtype=float)
    cells = counts.astype(float)
    cells.data = np.nan_to_num(function(counts.data) if function else cells.data)
    return cells.sum(axis=0)


def amounts(block: Block, columns: Columns, default: float = 1.0) -> np.ndarray:
    """Each row's exposure or number of trials."""
    exposure = columns.exposure
    return np.full(block.n_rows, default) if exposure is None else block.columns([exposure.slot])[0]


def opportunities(columns: Columns) -> list[Feature]:
    """For each column, the row's exposure or trials where the cell is observed."""
    seen, exposure = [observed(column) for column in columns.index], columns.exposure
    return seen if exposure is None else [product(one, value(exposure.slot)) for one in seen]


def root_embedding(block: Block, columns: Columns) -> Values:
    """Square roots of the rates, which have about the same noise at every level."""
    counts, amount = counts_of(block, columns), amounts(block, columns)
    inverse = 1 / np.where(amount > 0, amount, np.inf) * amount.mean()
    if block.is_sparse:
        roots = (counts * inverse).sqrt().tocsc()
        roots.data = np.nan_to_num(2 * roots.data)
        return roots
    roots = 2 * np.sqrt(counts * inverse.astype(np.float32 if counts.dtype == np.uint8 else float))
    return fill_with_means(roots)


def fill_with_means(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    if not missing.any():
        return values
    means = np.nansum(values, axis=1) / np.maximum((~missing).sum(axis=1), 1)
    return np.where(missing, means[:, None], values)
