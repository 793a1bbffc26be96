"""The bins and axes of one column's histogram."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from latentia.core.levels import Level
from latentia.plots import style

MOST_BINS = 60


def edges_for(
    values: np.ndarray, levels: Sequence[Level] | None, is_discrete: bool, most: int = MOST_BINS
) -> np.ndarray:
    """Bins that are a whole number of the data's rounding steps wide. Any others would show false spikes."""
    if levels is not None:
        return np.arange(len(levels) + 1) - 0.5
    low, high = values.min(), values.max()
    step = 1 if is_discrete or low == high else np.diff(np.unique(values)).min()
    n_bins = most if is_discrete else np.clip(1.8 * np.sqrt(len(values)), 10, most)
    width = step * max(np.ceil((high - low) / n_bins / step), 1)
    start = low - step / 2
    return start + width * np.arange((high - start) // width + 2)


def label_shares(ax: Axes, name: str) -> None:
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(ylabel=name, ylim=(0, None))


def label_values(ax: Axes, name: str, levels: Sequence[Level] | None, is_discrete: bool) -> None:
    if is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label(ax.xaxis, name, levels)
