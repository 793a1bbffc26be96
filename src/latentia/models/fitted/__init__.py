"""A fitted model: everything that is needed to apply a fit to rows, and nothing of how it was found."""

from latentia.models.fitted.base import FittedModel
from latentia.models.fitted.markov import FittedChain, Forecast
from latentia.models.fitted.mixture import FittedMixture

__all__ = ["FittedChain", "FittedMixture", "FittedModel", "Forecast"]
