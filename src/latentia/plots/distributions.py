"""One column's histogram, under the model's density or beside the values that were filled in."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.errors import InputError, plural
from latentia.core.types import PerRow, Rows
from latentia.estimators.imputer import Imputer
from latentia.estimators.latent import TableEstimator
from latentia.families import Censored
from latentia.models.fitted.table import AnyFittedTable
from latentia.plots import glossary, style
from latentia.plots.columns import (
    MOST_ROWS,
    ShownColumn,
    columns_of,
    has_marginals,
    most_telling,
    named,
    omissions,
    thinned,
)

_MOST_BINS = 60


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
    if shown.is_discrete and len(grid) <= _MOST_BINS:
        for k, (part, top) in enumerate(zip(parts, parts.cumsum(axis=0), strict=True)):
            ax.bar(grid, part, 0.4, top - part, color=style.colours(k))
        ax.use_sticky_edges = False  # Or a stacked bar's foot would end the axis.
        _label_shares(ax, "share of rows")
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
    _label_values(ax, shown)
    style.legend(ax, fitted.noun, fitted.n_components)
    style.note(ax, *omissions(source.n_rows, shown))
    return ax


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def imputed(imputer: Imputer, X: Rows, column: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """A column's observed and filled values. By default it is the column with the most blanks.

    Parameters
    ----------
    imputer : Imputer
        A fitted imputer.
    column : str or int
        By name, or by number in the fitted table. It must have blanks.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X[::10, 1] = np.nan
    >>> imputer = latentia.Imputer(2, n_replicates=0, random_state=0).fit(X)
    >>> latentia.plots.imputed(imputer, X).get_xlabel()
    'x1'
    """
    check_is_fitted(imputer)
    fitted, source = imputer.mixture_.model_, imputer.mixture_.read(X)
    incomplete = fitted.incomplete_rows(source)
    blanks, available = (
        np.isnan(fitted.schema.decoded(incomplete.values)),
        columns_of(imputer.mixture_, thinned(fitted, source)),
    )
    shown = (
        max(available, key=lambda own: blanks[own.slot].sum())
        if column is None
        else named(fitted, available, column)
    )
    rows = np.flatnonzero(blanks[shown.slot])
    if not len(rows):
        raise InputError(f"Column {shown.name!r} has no blanks, so there are no filled values to plot")
    guesses = fitted.filled(incomplete.take(rows[:: -(-len(rows) // MOST_ROWS)]))
    observed, filled = shown.values[~np.isnan(shown.values)], guesses[shown.slot]

    ax, edges = style.axes(ax), _edges(shown, filled)
    ax.hist(
        [observed, filled],
        edges.tolist(),
        weights=[np.full(len(values), 1 / max(len(values), 1)) for values in (observed, filled)],
        color=["#aaaaaa", style.INK],
        label=["observed", f"filled ({plural(len(rows), 'blank')})"],
    )
    _label_shares(ax, "share of each kind")
    _label_values(ax, shown)
    style.legend(ax)
    return ax


def _densities(fitted: AnyFittedTable, block: Block, column: ShownColumn, grid: np.ndarray) -> np.ndarray:
    """(K, grid): the density of rows whose other cells are blank, averaged over any exposures or trials."""
    values = np.full((block.values.shape[0], len(grid)), np.nan)
    values[column.slot] = grid
    exposures = [own.columns.exposure.slot for own in fitted.families if own.columns.exposure]
    amounts = np.ones(1)
    if exposure := column.family.columns.exposure:
        amounts = np.quantile(block.columns([exposure.slot]), np.arange(0.005, 1, 0.01), method="nearest")
    total = np.zeros((fitted.n_components, len(grid)))
    for amount, count in zip(*np.unique(amounts, return_counts=True), strict=True):
        values[exposures] = amount
        total += count * np.exp(fitted.log_densities(Block(fitted.schema.encoded(values.copy()))))
    return total / len(amounts)


def _masses(column: ShownColumn) -> tuple[float, ...]:
    """The values that have a chance, where the others have a density."""
    limits = (column.family.lower, column.family.upper) if isinstance(column.family, Censored) else ()
    return (*column.points, *(limit for limit in limits if limit is not None))


def _edges(column: ShownColumn, others: ArrayLike = ()) -> np.ndarray:
    """Bins that are a whole number of the data's rounding steps wide. Any others would show false spikes."""
    if column.levels is not None:
        return np.arange(len(column.levels) + 1) - 0.5
    values = column.values[~np.isnan(column.values)]
    if not len(values):
        raise InputError(f"Column {column.name!r} has no values to plot: all are blank or far from the model")
    low, high = np.sort(np.r_[values, others])[[0, -1]]
    step = 1 if column.is_discrete or values.min() == values.max() else np.diff(np.unique(values)).min()
    n_bins = _MOST_BINS if column.is_discrete else np.clip(1.8 * np.sqrt(len(values)), 10, _MOST_BINS)
    width = step * max(np.ceil((high - low) / n_bins / step), 1)
    start = values.min() - step * (np.ceil((values.min() - low) / step) + 0.5)
    return start + width * np.arange((high - start) // width + 2)


def _label_shares(ax: Axes, name: str) -> None:
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(ylabel=name, ylim=(0, None))


def _label_values(ax: Axes, column: ShownColumn) -> None:
    if column.is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax.xaxis, column.name, column.levels)
