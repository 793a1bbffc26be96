"""Expectation-Maximization that is fast and right by default."""

from os import PathLike
from typing import Any

__version__ = "0.1.0"

# Names resolve on first use, so that `latentia --help` imports neither Numba nor scikit-learn.
_HOMES = {
    "BayesianGaussianMixture": "estimators.bayesian",
    "GaussianMixture": "estimators.gaussian_mixture",
    "HMM": "estimators.hmm",
    "Imputer": "estimators.imputer",
    "LDA": "estimators.topics",
    "Mixture": "estimators.mixture",
    "PLSA": "estimators.topics",
    "VAE": "estimators.vae",
    "FitWarning": "core.errors",
    "InputError": "core.errors",
    "ModelFileError": "core.errors",
    "ascend": "core.ascent",
    "em": "engine.em",
    "pool": "estimators.pooling",
}
_SUBPACKAGES = ("families", "plots", "report", "tables", "testing", "vision")
_SAVED_IN = _HOMES | {"BackgroundModel": "vision.background"}


def __getattr__(name: str) -> Any:
    from latentia.core.shutdown import import_at_any_time

    if name in _SUBPACKAGES:
        return import_at_any_time(f"latentia.{name}")
    if name in _HOMES:
        return getattr(import_at_any_time(f"latentia.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES, "load"])


def load(path: str | PathLike[str]) -> Any:
    """Read what any model's `save` wrote. Loading runs no code from the file."""
    from latentia.core.shutdown import import_at_any_time

    return import_at_any_time("latentia.core.storage").read_model(path, _SAVED_IN)
