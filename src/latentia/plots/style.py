"""The look that all plots share. It is set on the artists, so matplotlib's settings stay the user's."""

from __future__ import annotations  # help() then shows the types' short names.

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

INK, GREY, PALE = "#222222", "#666666", "#d4d4d4"
WIDTH, HEIGHT = 8.0, 4.2  # Inches.
MOST_TICKS = 30

# Okabe and Ito's colours without yellow and black, then four of Paul Tol's muted ones.
_PALETTE = to_rgba_array(["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
                          "#332288", "#999933", "#882255", "#117733"])  # fmt: skip
_CHINESE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC",
                  "Hiragino Sans GB", "Microsoft YaHei", "WenQuanYi Micro Hei")  # fmt: skip


def colours(components: ArrayLike) -> np.ndarray:
    """The RGBA colour of each given component number. They repeat after ten.

    Parameters
    ----------
    components : int or array of int
        Component k has the same colour in every plot.

    Returns
    -------
    ndarray of shape (..., 4)
        Red, green, blue and alpha, from 0 to 1.

    Examples
    --------
    >>> import latentia
    >>> latentia.plots.colours([0, 1, 1]).shape
    (3, 4)
    """
    return _PALETTE[np.asarray(components) % len(_PALETTE)]


def axes(ax: Axes | None, height: float = HEIGHT) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(WIDTH, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def height_for(n_lines: float) -> float:
    return max(1.2 + 0.21 * n_lines, HEIGHT * 0.75)


def literal() -> dict[str, Any]:
    """Text properties under which users' words show as they are."""
    installed = font_manager.get_font_names()
    fonts = [*rcParams["font.family"], *(name for name in _CHINESE_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


def short(words: object, length: int = 40) -> str:
    """One line, cut in the middle, since long names often differ only at the end."""
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", str(words))
    length = length if max(line, default="") < "\u2e80" else length * 2 // 3  # Chinese letters are wide.
    return line if len(line) <= length else f"{line[: length // 2]}…{line[-((length - 1) // 2) :]}"


def label(axis: Axis, name: str, levels: Sequence[object] | None = None, length: int = 20) -> None:
    """Name an axis and, if it has levels at 0, 1, 2..., its ticks."""
    axis.set_label_text(short(name), **literal())
    if levels is not None:
        places = range(0, len(levels), -(-len(levels) // MOST_TICKS))
        names = [short(levels[place], length) for place in places]
        crowded = axis is axis.axes.xaxis and len(names) * max(map(len, names)) > 70
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(places, names, **literal(), **slant)


def legend(ax: Axes, noun: str = "", n_components: int = 0) -> None:
    """Beside the plot, where it hides nothing. Components are listed if their colours all differ."""
    handles = ax.get_legend_handles_labels()[0]
    if 1 < n_components <= len(_PALETTE):
        handles += [Patch(color=tuple(colours(k)), label=f"{noun} {k}") for k in range(n_components)]
    if handles:
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def note(ax: Axes, *remarks: str) -> None:
    """Say what is not shown."""
    ax.set_title("; ".join(filter(None, remarks)), loc="right", fontsize="small", color=GREY)
