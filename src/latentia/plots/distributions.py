"""One column's histogram, under the model's density."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes

from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.types import PerRow, Rows
from latentia.estimators.latent import TableEstimator
from latentia.families import Censored
from latentia.families.columns import Role
from latentia.models.fitted.table import AnyFittedTable
from latentia.plots import glossary, style
from latentia.plots.columns import (
    ShownColumn,
    columns_of,
    has_marginals,
    most_telling,
    named,
    omissions,
    thinned,
)
from latentia.plots.histograms import MOST_BINS, edges_for, label_shares, label_values

_MOST_GIVEN = 100  # Rows, over whose exposures and predictors a density is averaged.


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def density(
    model: TableEstimator,
    X: Rows,
    column: Hashable | None = None,
    ax: Axes | None = None,
    *,
    sample_weight: PerRow = None,
) -> Axes:
    """The model's distribution of one column, and each component's part of it, over the histogram.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(2, random_state=0).fit(X)
    >>> latentia.plots.density(model, X, "x1").get_xlabel()
    'x1'
    """
    fitted, source = model.model_, model.read(X, sample_weight=sample_weight)
    block = thinned(fitted, source)
    available = columns_of(model, block)
    if column is None:
        separate = [own for own in available if has_marginals(own.family)] or available
        shown = most_telling(separate, fitted.log_densities(block).argmax(0), 1)[0]
    else:
        shown = named(fitted, available, column)
    if not has_marginals(shown.family):
        raise InputError(f"Column {shown.name!r} has a density only together with its family's others")
    edges, seen = _edges(shown), ~np.isnan(shown.values)
    values = shown.values[seen]
    # Quantiles put points on narrow peaks, which an even grid would step over.
    grid = np.union1d(
        np.linspace(values.min(), values.max(), 300), np.quantile(values, np.linspace(0, 1, 300))
    )
    grid = np.unique(np.rint(grid)) if shown.is_discrete else grid
    masses = () if shown.is_discrete else _masses(shown)
    grid = grid[~np.isin(grid, masses)]
    parts = _densities(fitted.predictive, block, shown, grid) * fitted.shares[:, None]

    ax, gap = style.axes(ax), 0.85 if shown.is_discrete else 1
    ax.hist(
        values,
        edges.tolist(),
        weights=block.row_weights[seen],
        density=True,
        rwidth=gap,
        color=style.PALE,
        label="data",
    )
    if shown.is_discrete and len(grid) <= MOST_BINS:
        for k, (part, top) in enumerate(zip(parts, parts.cumsum(axis=0), strict=True)):
            ax.bar(grid, part, 0.4, top - part, color=style.colours(k))
        ax.use_sticky_edges = False  # Or a stacked bar's foot would end the axis.
        label_shares(ax, "share of rows")
    else:
        for k, part in enumerate(parts):
            ax.plot(
                grid, np.where(part > part.max() / 300, part, np.nan), color=style.colours(k), linewidth=2.2
            )
        ax.plot(grid, parts.sum(axis=0), color=style.INK, linewidth=1, label="model")
        if masses:  # Each is as high as its chance would make its bin.
            chances = fitted.shares @ _densities(fitted.predictive, block, shown, np.array(masses, float))
            ax.plot(masses, chances / (edges[1] - edges[0]), "o", color=style.INK)
        style.label(ax.yaxis, "density")
    label_values(ax, fitted.schema.fields[shown.slot].label, shown.levels, shown.is_discrete)
    style.legend(ax, fitted.noun, fitted.n_components)
    style.note(ax, *omissions(source.n_rows, shown))
    return ax


def _densities(fitted: AnyFittedTable, block: Block, column: ShownColumn, grid: np.ndarray) -> np.ndarray:
    """(K, grid): the density of rows whose other cells are blank, averaged over exposures and predictors."""
    schema, values = fitted.schema, np.full((block.values.shape[0], len(grid)), np.nan)
    values[column.slot], values[schema.slots(Role.LEVEL)] = grid, 1
    given = schema.slots(Role.EXPOSURE, Role.PREDICTOR)
    rows = np.flatnonzero(~block.has_blank(given))[: block.n_rows if len(given) else 1]
    cells = schema.decoded(block.all_columns())[given][:, rows]
    order = np.lexsort(cells) if len(given) else rows * 0
    picked = order[(np.arange(0.5, _MOST_GIVEN) * len(order) / _MOST_GIVEN).astype(int)]
    total = np.zeros((fitted.n_components, len(grid)))
    for row, count in zip(*np.unique(picked, return_counts=True), strict=True):
        values[given] = cells[:, [row]]
        total += count * np.exp(fitted.log_densities(Block(schema.encoded(values.copy()))))
    return total / _MOST_GIVEN


def _masses(column: ShownColumn) -> tuple[float, ...]:
    """The values that have a chance, where the others have a density."""
    limits = (column.family.lower, column.family.upper) if isinstance(column.family, Censored) else ()
    return (*column.points, *(limit for limit in limits if limit is not None))


def _edges(column: ShownColumn) -> np.ndarray:
    values = column.values[~np.isnan(column.values)]
    if not len(values) and column.levels is None:
        raise InputError(f"Column {column.name!r} has no values to plot: all are blank or far from the model")
    return edges_for(values, column.levels, column.is_discrete)
