"""Rows as points, in their components' colours."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import ConciseDateFormatter
from scipy.special import chdtri

from latentia.core.documentation import documented
from latentia.core.errors import InputError, plural
from latentia.core.levels import Level
from latentia.core.trees import stack, take
from latentia.core.types import PerRow, Rows
from latentia.estimators.hmm import HMM
from latentia.estimators.latent import TableEstimator
from latentia.families.columns import Role
from latentia.families.gaussian.factor import Factors
from latentia.inputs.cells import Words
from latentia.inputs.opening import Input
from latentia.inputs.sequences import sort_keys
from latentia.models.fitted.table import AnyFittedTable
from latentia.models.latents.markov import sequence_bounds
from latentia.plots import glossary, style
from latentia.plots.columns import MOST_ROWS, ShownColumn, columns_of, most_telling, named, omissions, thinned

_MOST_SEQUENCES = 4


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def clusters(
    model: TableEstimator, X: Rows, columns: Sequence[Hashable] | None = None, ax: Axes | None = None
) -> Axes:
    """Two columns, by default those that part the components best. An ellipse holds 95% of a Gaussian.

    Parameters
    ----------
    columns : sequence of str or int
        One or two, by name or by number in the fitted table. One column gets a lane for each component.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(2, random_state=0).fit(X)
    >>> ax = latentia.plots.clusters(model, X)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x0', 'x1')
    """
    fitted, source = model.model_, model.read(X)
    components = np.maximum(fitted.predict(source), 0)  # A blank row has no point to colour.
    # Thinning must not make a small component vanish.
    favour = np.maximum(1, len(components) / 200 / np.bincount(components).clip(1))[components]
    block = thinned(fitted, source, favour)
    components, available = components[block.row_numbers], columns_of(model, block)
    if columns is None:
        shown = sorted(most_telling(available, components, 2), key=lambda column: column.slot)
    else:
        shown = [named(fitted, available, name) for name in ([columns] if np.isscalar(columns) else columns)]
    if len(shown) not in (1, 2):
        raise InputError(f"clusters shows one or two columns, not {len(shown)}")
    lanes = shown[0]._replace(name=fitted.noun, values=components, levels=range(model.n_components_))
    x, y = [*shown, lanes][:2]

    ax, rng = style.axes(ax), np.random.default_rng(0)
    order = rng.permutation(block.n_rows)  # In a sorted table the last component would cover the others.
    scatter(ax, jittered(x, rng)[order], jittered(y, rng)[order], components[order])
    if (
        len(shown) == 2
        and x.family is y.family
        and x.family.name == "gaussian"
        and not fitted.schema.predictors
    ):
        _ellipses(ax, fitted, x, y, components)
    style.label(ax.xaxis, fitted.schema.fields[x.slot].label, x.levels)
    style.label(ax.yaxis, fitted.schema.fields[y.slot].label if len(shown) == 2 else y.name, y.levels)
    style.legend(ax, fitted.noun, model.n_components_)
    style.note(ax, *omissions(source.n_rows, *shown))
    return ax


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def regimes(
    model: HMM, X: Rows, lengths: PerRow = None, column: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """A column in time order, coloured by the most probable path. The first few sequences go side by side.

    Parameters
    ----------
    model : HMM
        A fitted model.
    lengths : array of shape (n_sequences,)
        The rows in each sequence, if `X` holds several in turn.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.HMM(2, random_state=0).fit(X)
    >>> latentia.plots.regimes(model, X, column="x0").get_xlabel()
    'step'
    """
    fitted, source = model.model_, model.read(X, lengths)
    block = fitted.blocks(source).fold(lambda block: block, lambda first, _: first)
    bounds = sequence_bounds(block)[: _MOST_SEQUENCES + 1]
    steps = np.arange(0, bounds[-1], -(-bounds[-1] // MOST_ROWS))
    states = fitted.path(block)[steps]
    available = columns_of(model, block.take(steps))
    shown = most_telling(available, states, 1)[0] if column is None else named(fitted, available, column)

    if (field := fitted.schema.fields[shown.slot]).change:
        shown = shown._replace(
            values=block.columns([fitted.schema.slot_of(field.place, Role.LEVEL)])[0, steps], n_far=0
        )

    ax = style.axes(ax)
    is_timed = model.time is not None and source.in_memory and len(bounds) == 2
    times = sort_keys(source.head, model.time, "time")[block.row_numbers[steps]] if is_timed else steps
    for part in np.split(np.arange(len(steps)), np.searchsorted(steps, bounds[1:-1])):
        ax.plot(times[part], shown.values[part], color=style.PALE, linewidth=1, zorder=0)
    scatter(ax, times, shown.values, states)
    if len(bounds) > 2:
        ax.vlines(bounds[1:-1] - 0.5, 0, 1, style.GREY, linewidth=0.8, transform=ax.get_xaxis_transform())
        names = [style.short(name, 16) for name in _names(model, source, block.row_numbers[bounds[:-1]])]
        ax.set_xticks((bounds[:-1] + bounds[1:] - 1) / 2, names, **style.literal())
    elif times.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if is_timed:
        style.label(ax.xaxis, str(model.time), _time_levels(model, source))
    else:
        style.label(ax.xaxis, "step" if len(bounds) == 2 else "each in time order")
    style.label(ax.yaxis, shown.name, shown.levels)
    style.legend(ax, "state", model.n_components_)
    partial = f"the first {plural(len(bounds) - 1, 'sequence')}" if bounds[-1] < source.n_rows else ""
    style.note(ax, partial, *omissions(int(bounds[-1]), shown))
    return ax


def _time_levels(model: HMM, source: Input) -> list[Level] | None:
    cells = source.head.cells(source.head.place(model.time, "for the time"))
    return cells.levels if isinstance(cells, Words) and cells.ordered else None


def _names(model: HMM, source: Input, first_rows: np.ndarray) -> list[Level]:
    if model.id is None or not source.in_memory:
        return [f"sequence {number}" for number in range(len(first_rows))]
    ids = source.head.cells(source.head.place(model.id, "for the id"))
    if isinstance(ids, Words):
        return [ids.levels[code] for code in ids.codes[first_rows]]
    return [str(name).removesuffix(".0") for name in ids[first_rows]]


def scatter(ax: Axes, x: np.ndarray, y: np.ndarray, components: np.ndarray) -> None:
    size = np.clip(500 / np.sqrt(len(x)), 3, 24)
    ax.scatter(x, y, size, style.colours(components), alpha=0.8, linewidths=0, rasterized=len(x) > 1000)


def jittered(column: ShownColumn, rng: np.random.Generator, reach: float = 0.3) -> np.ndarray:
    """Rows with the same level or count would hide each other."""
    reach *= column.levels is not None or column.is_discrete
    return column.values + rng.uniform(-reach, reach, len(column.values))


def _ellipses(
    ax: Axes, fitted: AnyFittedTable, x: ShownColumn, y: ShownColumn, components: np.ndarray
) -> None:
    own = take(fitted.parameters, 0).emissions[fitted.families.index(x.family)]
    i, j = (x.family.columns.names.index(column.name) for column in (x, y))
    if isinstance(own, Factors):
        pair = Factors(own.means[:, [i, j]], own.loadings[:, [i, j]], own.noise_variances[:, [i, j]])
        covariances = stack([pair]).covariances()[0]
    elif own.covariances.ndim == 3:
        covariances = own.covariances[:, [i, j]][..., [i, j]]
    else:
        covariances = own.covariances[:, [i, j], None] * np.eye(2)
    deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    correlations = covariances[:, 0, 1] / deviations.prod(axis=1)
    # Two cosines whose phases differ by arccos(correlation) trace the ellipse, in any units.
    phases = np.arccos(correlations.clip(-1, 1))[:, None, None] * [0, 1]
    waves = np.cos(np.linspace(0, 2 * np.pi, 90)[:, None] + phases)
    outlines = own.means[:, None, [i, j]] + np.sqrt(chdtri(2, 0.05)) * deviations[:, None] * waves
    # A hidden Markov model's state may own several Gaussians.
    owners = np.arange(len(outlines)) * fitted.n_components // len(outlines)
    used = np.isin(owners, components)
    for marginal in fitted.marginals:  # A component that sits at a hurdle's point has no spread to show.
        if marginal.column in (x.name, y.name) and marginal.level is not None:
            used &= marginal.means[owners] < 0.9
    owners, outlines, centres = owners[used], outlines[used], own.means[used][:, [i, j]]
    for axis, column in enumerate((x, y)):
        if column.scale:
            outlines[..., axis], centres[:, axis] = (
                column.scale.back(outlines[..., axis]),
                column.scale.back(centres[:, axis]),
            )
    # On a log-like scale an outline may reach far past the rows.
    lines = LineCollection(list(outlines), colors=style.colours(owners), linewidths=1.3)
    ax.add_collection(lines, autolim=not (x.scale or y.scale))
    ax.autoscale_view()
    if 1 < len(owners) <= style.MOST_TICKS:
        disc = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85, "linewidth": 0}
        for k, centre in zip(owners, centres, strict=True):
            ax.annotate(str(k), centre, ha="center", va="center", weight="bold", color=style.INK, bbox=disc)
