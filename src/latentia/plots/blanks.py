"""Which cells are blank, and the values that were filled in beside the observed ones."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_hex

from latentia.core.block import Block, join
from latentia.core.documentation import documented
from latentia.core.errors import InputError, listing, plural
from latentia.core.types import Rows
from latentia.estimators.blanks import blank_counts, commonest_patterns
from latentia.estimators.imputer import Imputer
from latentia.estimators.summary import percent
from latentia.fitting.screening.survey import thinned
from latentia.models.fitted.imputation import cell_blocks
from latentia.plots import glossary, style
from latentia.plots.columns import MOST_CELLS, MOST_ROWS
from latentia.plots.histograms import edges_for, label_shares, label_values

_MOST_LEVELS, _MOST_PATTERNS = 24, 16
_FAR = 0.002  # The share of the cells at each end that may be too far off to show.
_SETUP = (
    glossary.SETUP
    + """>>> X[::10, 1] = np.nan
>>> imputer = latentia.Imputer(random_state=0).fit(X)
"""
)
_ARGUMENTS = """
imputer : Imputer
    A fitted imputer.
"""


@documented(glossary.ARGUMENTS, _ARGUMENTS, setup=_SETUP)
def imputed(imputer: Imputer, X: Rows, column: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """A column's observed values, its best guesses and one draw. By default it is that with the most blanks.

    Parameters
    ----------
    column : str or int
        By name, or by number in the fitted table. It must have blanks.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> latentia.plots.imputed(imputer, X).get_xlabel()
    'x1'
    """
    fitted, source = imputer.model_, imputer.read(X)
    schema, counts = fitted.schema, blank_counts(fitted.schema, source)
    name = (
        max(counts, key=counts.__getitem__)
        if column is None
        else dict[Hashable, str](enumerate(schema.names)).get(column, column)
    )
    if column is None and not any(counts.values()):
        raise InputError("The table has no blanks, so there are no filled values to plot")
    if name not in counts:
        raise InputError(f"The model has no column {column!r} to plot. Its columns are {listing(counts, 20)}")
    slot = [own.name for own in schema.fields].index(name)
    field = schema.fields[slot]
    if not counts[field.name]:
        raise InputError(f"Column {name!r} has no blanks, so there are no filled values to plot")

    def sampled(block: Block, are_blank: bool, count: int) -> Block:
        own = block.take(np.isnan(schema.decoded(block.all_columns())[slot]) == are_blank)
        return thinned(own, min(MOST_ROWS, MOST_CELLS / len(schema.fields)) / max(count, 1))

    blocks = cell_blocks(schema, source)
    gaps = join(blocks.collect(lambda block: sampled(block, True, counts[field.name]))).incomplete()
    seen = join(blocks.collect(lambda block: sampled(block, False, source.n_rows - counts[field.name])))
    kinds = [
        schema.decoded(seen.all_columns())[slot],
        fitted.filled(gaps)[slot],
        fitted.filled(gaps, np.random.default_rng(0))[slot],
    ]
    ax, levels, remark = style.axes(ax), field.levels, ""
    weights = [np.full(len(values), 1 / max(len(values), 1)) for values in kinds]
    if levels and len(levels) > _MOST_LEVELS:
        shown = np.argsort(-np.bincount(np.concatenate(kinds).astype(int)), kind="stable")[:_MOST_LEVELS]
        kinds = [np.where(np.isin(own, shown), (own[:, None] == shown).argmax(axis=1), -9) for own in kinds]
        remark, levels = (
            f"{len(shown)} of {plural(len(levels), 'level')}",
            tuple(levels[code] for code in shown),
        )
    values = np.concatenate(kinds)
    values = values[~np.isnan(values)]
    low, high = np.quantile(values, [_FAR, 1 - _FAR])
    is_near = (values >= 2 * low - high) & (values <= 2 * high - low)
    if not levels and not is_near.all():
        remark, values = f"not shown: {plural((~is_near).sum(), 'value')} (far off)", values[is_near]
    is_whole = not (values % 1).any()
    ax.hist(
        kinds,
        edges_for(values, levels, is_whole, _MOST_LEVELS).tolist(),
        weights=weights,
        color=["#aaaaaa", style.INK, to_hex(tuple(style.colours(0)))],
        label=["observed", f"filled ({plural(counts[field.name], 'blank')})", "one random draw"],
    )
    label_shares(ax, "share of each kind")
    label_values(ax, field.name, levels, is_whole)
    style.note(ax, remark)
    style.legend(ax)
    return ax


@documented(glossary.ARGUMENTS, _ARGUMENTS, setup=_SETUP)
def blanks(imputer: Imputer, X: Rows, ax: Axes | None = None) -> Axes:
    """The commonest patterns of blanks: a line for each, dark in the columns that it lacks.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> latentia.plots.blanks(imputer, X).get_ylabel()
    'share of the rows'
    """
    schema, source = imputer.model_.schema, imputer.read(X)
    counts = blank_counts(schema, source)
    names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if not names:
        raise InputError("The table has no blanks to plot")
    shown, share = names[: style.MOST_TICKS], MOST_CELLS / len(schema.fields) / source.n_rows
    slots = [[own.name for own in schema.fields].index(name) for name in shown]
    sample = join(cell_blocks(schema, source).collect(lambda block: thinned(block, share)))
    patterns = commonest_patterns(
        np.isnan(schema.decoded(sample.all_columns())[slots]), shown, _MOST_PATTERNS
    )

    ax, rest = style.axes(ax), 1 - sum(own.share for own in patterns)
    cells = [[name in own.columns for name in shown] for own in patterns]
    ax.pcolormesh(
        np.arange(len(shown) + 1) - 0.5,
        np.arange(len(patterns) + 1) - 0.5,
        np.array(cells),
        cmap=ListedColormap(["#e8e8e8", style.INK]),
        vmin=0,
        vmax=1,
        edgecolors="white",
    )
    ax.invert_yaxis()
    style.label(ax.xaxis, "blank in", shown)
    style.label(ax.yaxis, "share of the rows", [percent(own.share) for own in patterns])
    style.note(
        ax,
        f"{len(shown)} of {len(names)} columns with blanks" if len(shown) < len(names) else "",
        f"other patterns: {percent(rest)}" if rest > 1e-9 else "",
    )
    return ax
