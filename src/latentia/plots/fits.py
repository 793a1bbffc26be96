"""How a fit went: the climb of the objective, and the choice of model."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.types import SelectionRow
from latentia.estimators.base import Estimator
from latentia.estimators.imputer import Imputer
from latentia.estimators.latent import LatentEstimator, TableEstimator
from latentia.estimators.topic_base import TopicEstimator
from latentia.fitting.selection import CRITERIA
from latentia.plots import glossary, style

_MEASURES = {name: name.upper() for name in CRITERIA} | {
    "perplexity": "held-out perplexity",
    "held_out": "error in held-out cells",
}


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def convergence(model: Estimator, ax: Axes | None = None) -> Axes:
    """The objective after each step of the winning run.

    Parameters
    ----------
    model : estimator
        A fitted one, whose `history_` is drawn.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(2, random_state=0).fit(X)
    >>> latentia.plots.convergence(model).get_ylabel()
    'objective (higher is better)'
    """
    check_is_fitted(model)
    ax, history = _counting_axes(ax), model.history_
    ax.plot(
        np.arange(len(history)) + 1,
        history,
        "o-" if len(history) <= 60 else "-",
        color=style.INK,
        markersize=4,
    )
    ax.set(xlabel="step", ylabel="objective (higher is better)")
    style.note(ax, "converged" if model.converged_ else "did not converge")
    return ax


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def selection(model: TableEstimator | TopicEstimator | Imputer, ax: Axes | None = None) -> Axes:
    """The criterion against the number of components, with a line for each covariance structure.

    Parameters
    ----------
    model : estimator
        A mixture, HMM, imputer or topic model that was fitted with "auto" or a range.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(range(1, 4), random_state=0).fit(X)
    >>> latentia.plots.selection(model).get_ylabel()
    'BIC (lower is better)'
    """
    check_is_fitted(model)
    model = model.mixture_ if isinstance(model, Imputer) and hasattr(model, "mixture_") else model
    rows = getattr(model, "selection_", [])
    if len(rows) < 2:
        raise InputError('There was no choice of model to plot. Fit with n_components="auto" or a range')
    ax, name = _counting_axes(ax), next(key for key in _MEASURES if key in rows[0])
    points = np.array([(row["n_components"], row[name]) for row in rows])
    # Topic models have no structures, and are never degenerate.
    structures = np.array([_structure(row) for row in rows])
    degenerate = np.array([row.get("degenerate", False) for row in rows])
    # A search for groups keeps only the best structure of each size, so its candidates form one line.
    lines = np.full(len(rows), "") if "distinct" in rows[0] else structures
    distinct = np.unique(lines)
    for number, (structure, marker) in enumerate(zip(distinct, cycle("os^D"))):
        look = (
            {"color": style.colours(number), "label": structure}
            if len(distinct) > 1
            else {"color": style.INK}
        )
        ax.plot(*points[(lines == structure) & ~degenerate].T, marker=marker, markersize=4, **look)
    if (overlapping := np.array([not row.get("distinct", True) for row in rows])).any():
        ax.plot(*points[overlapping].T, "o", color="white", markeredgecolor=style.GREY, label="overlapping")
    if degenerate.any():
        ax.plot(*points[degenerate].T, "x", color=style.GREY, label="degenerate")
    own: SelectionRow = {"covariance_type": getattr(model, "covariance_type_", "")}
    own = {"n_terms": model.n_terms_} if isinstance(model, Imputer) else own
    chosen = points[(points[:, 0] == model.n_components_) & (structures == _structure(own))]
    ax.plot(*chosen.T, "o", markersize=13, fillstyle="none", color=style.INK, label="chosen")
    noun = "component" if isinstance(model, Imputer) else "topic"
    noun = model.model_.noun if isinstance(model, LatentEstimator) else noun
    ax.set(xlabel=f"number of {noun}s", ylabel=f"{_MEASURES[name]} (lower is better)")
    best, typical = np.quantile(points[:, 1], [0, 0.5])
    if len(distinct) > 1 and 0 < 4 * (typical - best) < points[:, 1].max() - best:
        ax.set_ylim(best - (typical - best) / 4, best + 3 * (typical - best))
        style.note(ax, "the worst candidates lie above the picture")
    style.legend(ax)
    return ax


def _structure(row: SelectionRow) -> str:
    if "n_terms" in row:
        return "curved" if row["n_terms"] else "straight"
    return str(row.get("covariance_type", ""))


def _counting_axes(ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax
