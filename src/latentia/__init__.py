"""Expectation-Maximization that is fast and right by default.

GaussianMixture, BayesianGaussianMixture
    Clusters and densities of numbers.
Mixture
    The same for counts, categories and mixed columns.
HMM
    Hidden states in sequences.
Imputer, pool
    Filling blanks, and Rubin's rules.
LDA, PLSA
    Topics in texts or word counts.
VAE
    A variational autoencoder.
em, ascend, families, testing
    Models and families of your own.
vision
    Regions in images, and moving objects in video.
tables, plots, report, load
    Reading tables, drawing fits, and reading saved models.
"""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from latentia import families, plots, report, tables, testing, vision
    from latentia.core.ascent import ascend
    from latentia.core.errors import FitWarning, InputError, ModelFileError
    from latentia.engine.em import em
    from latentia.estimators.bayesian import BayesianGaussianMixture
    from latentia.estimators.gaussian_mixture import GaussianMixture
    from latentia.estimators.hmm import HMM
    from latentia.estimators.imputer import Imputer
    from latentia.estimators.loaded import LoadedModel
    from latentia.estimators.mixture import Mixture
    from latentia.estimators.pooling import pool
    from latentia.estimators.topics import LDA, PLSA
    from latentia.estimators.vae import VAE

__version__ = "0.1.0"
__all__ = [
    "HMM",
    "LDA",
    "PLSA",
    "VAE",
    "BayesianGaussianMixture",
    "FitWarning",
    "GaussianMixture",
    "Imputer",
    "InputError",
    "Mixture",
    "ModelFileError",
    "ascend",
    "em",
    "families",
    "load",
    "plots",
    "pool",
    "report",
    "tables",
    "testing",
    "vision",
]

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


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        from latentia.core.shutdown import import_at_any_time

        if name in _SUBPACKAGES:
            return import_at_any_time(f"latentia.{name}")
        if name in _HOMES:
            return getattr(import_at_any_time(f"latentia.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES, "load"])


def load(path: str | PathLike[str]) -> "LoadedModel":
    """Read what any model's `save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    model
        Of the class that was saved, which only the file knows. To have an editor check every name, say
        which you expect: `model: latentia.HMM = latentia.load(path)`.

    Raises
    ------
    ModelFileError
        The file is damaged, too new, or uses a class of your own that has not been imported.

    Examples
    --------
    >>> import latentia
    >>> latentia.Mixture(1).fit([[1.5], [2.0], [4.0]]).save("model.latentia")
    >>> latentia.load("model.latentia").means_.round(2).tolist()
    [[2.5]]
    """
    from latentia.core.shutdown import import_at_any_time

    return import_at_any_time("latentia.core.saving").read_model(path, _SAVED_IN)
