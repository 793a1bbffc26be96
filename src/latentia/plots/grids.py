"""A model's parameters as tables in colour."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.estimators.hmm import HMM
from latentia.estimators.latent import TableEstimator
from latentia.estimators.summary import cell_text, contrasts_of, telling_marginals
from latentia.estimators.topic_base import TopicEstimator
from latentia.plots import glossary, style

_MOST_LINES = 24
_MOST_WRITTEN = 12  # With more components, numbers no longer fit in the cells.
_TOPICS_ACROSS, _MOST_TOPICS = 5, 50


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def profiles(model: TableEstimator, ax: Axes | None = None) -> Axes:
    """Each component's mean or percentage where they differ most, coloured by how far from average it is.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.Mixture(2, random_state=0).fit(X)
    >>> [label.get_text() for label in latentia.plots.profiles(model).get_yticklabels()]
    ['x0', 'x1']
    """
    fitted = model.model_
    marginals, shares = fitted.marginals, fitted.shares
    if not marginals:
        raise InputError("The model's family has no means to compare. Give it a sample method")
    contrasts = contrasts_of(shares, marginals)
    telling = telling_marginals(shares, contrasts)

    ax = style.axes(ax, style.height_for(len(telling)))
    image = ax.imshow(contrasts[telling], "RdBu_r", vmin=-2, vmax=2, aspect="auto", interpolation="none")
    ax.figure.colorbar(
        image, label="standard deviations\nfrom the average", ticks=range(-2, 3), extend="both"
    )
    _write(
        ax, np.abs(contrasts[telling]) > 1.25, lambda t, k: cell_text(marginals[telling[t]], k).split(" ±")[0]
    )
    style.label(ax.xaxis, fitted.noun, range(len(shares)))
    style.label(ax.yaxis, "", [marginals[t].label for t in telling], 32)
    if len(telling) < len(marginals):
        style.note(ax, f"{len(telling)} of {len(marginals):,} lines")
    return ax


@documented(glossary.ARGUMENTS, setup=glossary.SETUP)
def transitions(model: HMM, ax: Axes | None = None) -> Axes:
    """The chance of each next state. Only a transition that cannot happen reads 0.

    Parameters
    ----------
    model : HMM
        A fitted model, whose `transmat_` is drawn.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> model = latentia.HMM(2, random_state=0).fit(X)
    >>> latentia.plots.transitions(model).get_xlabel()
    'to state'
    """
    chances = model.model_.parameters.transmat[0]

    def chance(row: int, to: int) -> str:
        value = chances[row, to]
        if 0 < value < 0.001:
            return "<0.1%"
        if 0.999 < value < 1:
            return ">99.9%"
        return f"{value:.1%}" if value else "0"

    ax = style.axes(ax, style.height_for(len(chances[:_MOST_LINES])))
    image = ax.imshow(chances, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.figure.colorbar(image, label="chance", format=PercentFormatter(1))
    _write(ax, chances > 0.6, chance)
    style.label(ax.xaxis, "to state", range(len(chances)))
    style.label(ax.yaxis, "from state", range(len(chances)))
    return ax


@documented(glossary.ARGUMENTS)
def topics(model: TopicEstimator, n_words: int = 10, ax: Axes | None = None) -> Axes:
    """Each topic's most probable words, with bars that are to scale within the topic.

    Parameters
    ----------
    model : LDA or PLSA
        A fitted model. Its first 50 topics are drawn.
    n_words : int
        How many words for each topic.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import latentia
    >>> model = latentia.LDA(2, random_state=0).fit(["goal team goal", "bank rates bank"])
    >>> latentia.plots.topics(model, 2).texts[0].get_text()
    'topic 0'
    """
    found = model.top_words(n_words)
    shown, pitch = found[:_MOST_TOPICS], len(found[0]) + 2
    n_lines = -(-len(shown) // _TOPICS_ACROSS) * pitch
    ax, literal = style.axes(ax, style.height_for(n_lines)), style.literal()
    for k, words in enumerate(shown):
        left, top = k % _TOPICS_ACROSS, k // _TOPICS_ACROSS * pitch
        chances, lines = np.array([chance for _, chance in words]), range(top + 1, top + 1 + len(words))
        ax.text(left, top, f"topic {k}", va="center", fontweight="bold")
        ax.barh(lines, 0.92 * chances / chances.max(), 0.88, left, color=style.colours(k), alpha=0.35)
        for line, (word, chance) in zip(lines, words, strict=True):
            ax.text(left + 0.02, line, style.short(word, 15), va="center", fontsize=9, **literal)
            ax.text(left + 0.91, line, f"{chance:.1%}", va="center", ha="right", fontsize=7, color=style.GREY)
    ax.set(xlim=(0, min(len(shown), _TOPICS_ACROSS)), ylim=(n_lines - 1, -1))
    ax.set_axis_off()
    if len(shown) < len(found):
        style.note(ax, f"the first {len(shown)} of {len(found):,} topics")
    return ax


def _write(ax: Axes, is_dark: np.ndarray, words: Callable[[int, int], str]) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if is_dark.shape[1] <= _MOST_WRITTEN:
        size = 9 if is_dark.shape[1] <= 8 else 7
        for (row, k), dark in np.ndenumerate(is_dark):
            ink = "white" if dark else style.INK
            ax.text(k, row, words(row, k), ha="center", va="center", fontsize=size, color=ink)
