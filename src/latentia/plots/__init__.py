"""Pictures of fitted models. Each function draws on `ax`, or on a new pyplot figure, and returns the Axes."""

from latentia.plots.blanks import blanks, imputed
from latentia.plots.distributions import density
from latentia.plots.fits import convergence, selection
from latentia.plots.grids import profiles, topics, transitions
from latentia.plots.points import clusters, regimes
from latentia.plots.regressions import lines, shares
from latentia.plots.style import colours

__all__ = [
    "blanks",
    "clusters",
    "colours",
    "convergence",
    "density",
    "imputed",
    "lines",
    "profiles",
    "regimes",
    "selection",
    "shares",
    "topics",
    "transitions",
]
