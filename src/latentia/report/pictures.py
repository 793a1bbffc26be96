"""Which pictures suit a fitted model, and how to read each."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from latentia import plots
from latentia.core.documentation import documented
from latentia.core.types import PerRow, Rows
from latentia.estimators.base import Estimator
from latentia.estimators.blanks import blank_counts
from latentia.estimators.hmm import HMM
from latentia.estimators.imputer import Imputer
from latentia.estimators.latent import LatentEstimator, TableEstimator
from latentia.estimators.topic_base import TopicEstimator
from latentia.plots import glossary, style
from latentia.plots.columns import has_marginals
from latentia.plots.regressions import has_line
from latentia.report.page import Picture

_MOST_RESPONSES = 4
_MOST_IMPUTED = 40  # The summary has a line for every column.

_CAPTIONS: dict[Callable[..., Axes], str] = {
    plots.clusters: "Each point is a row, in the colour of its most probable component. Any ellipse holds "
    "95% of its component, and points with equal levels or counts are spread out a little.",
    plots.lines: "Each line is a component's mean along the predictor, and each point a row in the colour of "
    "its most probable component.",
    plots.shares: "How the covariate moves each component's chance. The ticks below show where the rows lie.",
    plots.density: "Grey bars are the data, and the colours are the parts of the model. Where the model "
    "fits, the parts add up to the height of the grey bars.",
    plots.profiles: "Each cell is a mean or a percentage: red where it is above the whole table's, and blue "
    "where it is below.",
    plots.regimes: "The series in time order, with each step in the colour of its most likely state.",
    plots.transitions: "Each row gives the chances of the next state. A dark diagonal means long stays.",
    plots.blanks: "Each line is a pattern of blanks, dark in the columns that its rows lack.",
    plots.imputed: "The observed values beside those that were filled in. Best guesses bunch more tightly "
    "than real values, but a draw should not. A shift means that the rows with blanks differ from the rest.",
    plots.topics: "Each topic's most probable words, with each word's share of the topic.",
    plots.selection: "Each point is a model that was tried, scored so that needless size does not pay. "
    "Lower is better, and the ring marks the choice.",
    plots.convergence: "How well the model fitted after each step. A curve that levels off, or rises "
    "by very little in all, has reached an optimum.",
}


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def pictures_for(model: Estimator, X: Rows | None = None, *, sample_weight: PerRow = None) -> list[Picture]:
    """Captioned figures of a fitted model. Without `X`, those that show rows are left out.

    Parameters
    ----------
    model : estimator
        A fitted mixture, HMM, imputer or topic model.

    Returns
    -------
    list of Picture
        Each has a `caption` and a matplotlib figure as its `image`.

    Examples
    --------
    >>> model = latentia.Mixture(2, random_state=0).fit(X)
    >>> latentia.report.pictures_for(model, X)[0].caption.split(",")[0]
    'Each point is a row'
    """
    check_is_fitted(model)
    pictures: list[Picture] = []
    if isinstance(model, Imputer):
        if X is not None:
            pictures += _of_blanks(model, X)
        model, X = model.mixture_ if hasattr(model, "mixture_") else model, None
    if isinstance(model, LatentEstimator):
        pictures += _of_components(model, X, sample_weight)
    if isinstance(model, TopicEstimator):
        pictures.append(_picture(plots.topics, model))
    if len(getattr(model, "selection_", ())) > 1:
        pictures.append(_picture(plots.selection, model))
    if len(getattr(model, "history_", ())) > 1:
        pictures.append(_picture(plots.convergence, model))
    return pictures


def _of_components(model: TableEstimator, X: Rows | None, sample_weight: PerRow) -> Iterator[Picture]:
    is_several = model.n_components_ > 1
    schema = model.model_.schema
    if X is not None:
        if isinstance(model, HMM):
            yield _picture(plots.regimes, model, X)
        elif len(model.families_) > 1 and not schema.predictors:
            yield _picture(plots.clusters, model, X)
        responses = [name for name in model.families_ if has_line(model.levels_.get(name))]
        for name in responses[:_MOST_RESPONSES] if schema.predictors else ():
            yield _picture(plots.lines, model, X, column=name)
        if is_several and schema.covariates:
            yield _picture(plots.shares, model, X)
        if any(map(has_marginals, model.model_.families)) and not schema.predictors:
            yield _picture(plots.density, model, X, sample_weight=sample_weight)
    if is_several and len(model.model_.marginals) > 1:
        yield _picture(plots.profiles, model)
    if is_several and isinstance(model, HMM):
        yield _picture(plots.transitions, model)


def _of_blanks(imputer: Imputer, X: Rows) -> Iterator[Picture]:
    counts = blank_counts(imputer.model_.schema, imputer.read(X))
    names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if len(names) > 1:
        yield _picture(plots.blanks, imputer, X)
    for name in names[:_MOST_IMPUTED]:
        yield _picture(plots.imputed, imputer, X, name)


def _picture(plot: Callable[..., Axes], *arguments: object, **options: object) -> Picture:
    figure = Figure((style.WIDTH, style.HEIGHT), layout="constrained")
    ax = plot(*arguments, **options, ax=figure.add_subplot())
    if ax.yaxis_inverted():  # A table, whose lines run downwards.
        figure.set_figheight(style.height_for(min(np.ptp(ax.get_ylim()), 24 if ax.images else np.inf)))
    return Picture(_CAPTIONS[plot], figure)
