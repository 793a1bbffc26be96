"""How the responses follow a predictor, and the shares or the transitions a covariate."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes

from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.errors import InputError, listing
from latentia.core.levels import Level
from latentia.core.types import Rows
from latentia.estimators.latent import TableEstimator
from latentia.families.columns import Role
from latentia.families.regression.design import Design
from latentia.inputs.fields import Field
from latentia.models.fitted.table import AnyFittedTable
from latentia.plots import glossary, style
from latentia.plots.columns import columns_of, named, omissions, thinned
from latentia.plots.points import jittered, scatter

_GRID = 100
_SETUP = """
>>> import numpy as np
>>> import latentia
>>> rng = np.random.default_rng(0)
>>> x = rng.normal(size=200)
>>> X = np.c_[np.where(x + rng.normal(size=200) > 0, 3 + x, -x) + rng.normal(0, 0.3, 200), x]
"""


@documented(glossary.ARGUMENTS, setup=_SETUP)
def lines(
    model: TableEstimator,
    X: Rows,
    predictor: Hashable | None = None,
    column: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each component's mean of one response against one predictor, with the other predictors held typical.

    Parameters
    ----------
    predictor : str or int
        By name, or by number in the fitted table. A lag is named as "price[t-1]". By default, the steepest.
    column : str or int
        The response. By default, the first.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(2, "gaussian", predictors=[1], random_state=0).fit(X)
    >>> latentia.plots.lines(model, X).get_xlabel()
    'x1'
    """
    fitted, source = model.model_, model.read(X)
    if not (design := fitted.schema.predictors):
        raise InputError("The model has no predictors or lags, so it has no lines to plot")
    block = thinned(fitted, source)
    available = columns_of(model, block)
    y = available[0] if column is None else named(fitted, available, column)
    if not has_line(y.levels):
        raise InputError(f"Column {y.name!r} has several unordered levels, which have no mean to draw")
    slopes = np.vstack([own.coefficients for own in fitted.equations if own.column == y.name])
    slot = _chosen(fitted, Role.PREDICTOR, predictor, design, slopes)
    field, cells = fitted.schema.fields[slot], fitted.schema.decoded(block.all_columns())
    x, label = (
        y._replace(values=cells[slot], levels=field.levels, n_far=0),
        fitted.schema.fields[y.slot].label,
    )

    rows, grid = _along(fitted, slot, x.values)
    means = fitted.component_means(rows, y.slot)
    if exposure := y.family.columns.exposure:
        with np.errstate(invalid="ignore"):
            y = y._replace(values=y.values / cells[exposure.slot])
        means, label = means / exposure.typical, f"{label} per {fitted.schema.fields[exposure.slot].name}"

    ax, rng = style.axes(ax), np.random.default_rng(0)
    components = np.maximum(fitted.predict(source), 0)[block.row_numbers]
    distinct = np.unique(x.values[~np.isnan(x.values)])
    reach = np.diff(distinct).min() / 10 if 1 < len(distinct) <= style.MOST_TICKS / 2 else 0
    scatter(ax, x.values + rng.uniform(-reach, reach, block.n_rows), jittered(y, rng, 0.1), components)
    limits, n_mix = ax.get_ylim(), len(means) // fitted.n_components
    for k, line in enumerate(means):
        ax.plot(grid, line, color=style.colours(k // n_mix), linewidth=1.3)
    ax.set_ylim(limits)
    style.label(ax.xaxis, field.label, field.levels)
    style.label(ax.yaxis, label, y.levels)
    style.legend(ax, fitted.noun, fitted.n_components)
    style.note(ax, _others(fitted, Role.PREDICTOR), *omissions(source.n_rows, x, y))
    return ax


@documented(glossary.ARGUMENTS, setup=_SETUP)
def shares(model: TableEstimator, X: Rows, covariate: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Each component's share, or each state's chance of staying, against one covariate.

    Parameters
    ----------
    covariate : str or int
        By name, or by number in the fitted table. By default, the one that matters most.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(2, "gaussian", covariates=[1], random_state=0).fit(X)
    >>> latentia.plots.shares(model, X).get_ylabel()
    'share'
    """
    fitted = model.model_
    if not (design := fitted.schema.covariates):
        raise InputError("The model has no covariates, so its shares are the same for every row")
    parameters = fitted.model.named(fitted.parameters)
    is_chain = "transition_coefficients" in parameters
    slopes = parameters["transition_coefficients" if is_chain else "weight_coefficients"]
    slot = _chosen(fitted, Role.COVARIATE, covariate, design, slopes.reshape(-1, slopes.shape[-1]))
    field, values = fitted.schema.fields[slot], thinned(fitted, model.read(X)).columns([slot])[0]
    rows, grid = _along(fitted, slot, values)

    ax = style.axes(ax)
    for k, line in enumerate(fitted.chances(rows)):
        ax.plot(grid, line, "o-" if field.levels else "-", color=style.colours(k), linewidth=2)
    ax.plot(np.nanquantile(values, np.linspace(0, 1, _GRID)), np.full(_GRID, -0.03), "|", color=style.GREY)
    ax.set_ylim(-0.06, 1.02)
    style.label(ax.xaxis, field.label, field.levels)
    style.label(ax.yaxis, "chance of staying" if is_chain else "share")
    style.legend(ax, fitted.noun, fitted.n_components)
    style.note(ax, _others(fitted, Role.COVARIATE))
    return ax


def has_line(levels: Sequence[Level] | None) -> bool:
    return levels is None or len(levels) <= 2 or not any(isinstance(level, str) for level in levels)


def _chosen(
    fitted: AnyFittedTable, role: Role, wanted: Hashable | None, design: Design, coefficients: np.ndarray
) -> int:
    """The column's slot."""
    if wanted is None:
        strengths = np.abs(coefficients[:, 1:] * design.spread).max(axis=0)
        return design.terms[
            int(np.argmax(strengths / [1 if own.level is None else 3 for own in design.terms]))
        ].slot
    fields: dict[int, Field] = {
        slot: fitted.schema.fields[slot] for slot in fitted.schema.slots(role).tolist()
    }
    for slot, own in fields.items():
        if wanted in (own.label, own.place):
            return slot
    known = listing([own.label for own in fields.values()], 20)
    raise InputError(f"The model has no {role.value} {wanted!r} to plot. Its {role.value}s are {known}")


def _along(fitted: AnyFittedTable, slot: int, values: np.ndarray) -> tuple[Block, np.ndarray]:
    """Typical rows, in which one column runs over the range of its `values`."""
    levels = fitted.schema.fields[slot].levels
    grid = (
        np.arange(float(len(levels))) if levels else np.linspace(np.nanmin(values), np.nanmax(values), _GRID)
    )
    rows = fitted.typical_rows(len(grid))
    rows[slot] = grid
    return Block(fitted.schema.encoded(rows)), grid


def _others(fitted: AnyFittedTable, role: Role) -> str:
    return f"the lines are for typical values of the other {role.value}s" * (
        len(fitted.schema.slots(role)) > 1
    )
