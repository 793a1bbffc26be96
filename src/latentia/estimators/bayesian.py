"""Variational Gaussian mixtures, with scikit-learn's interface."""

from __future__ import annotations  # help() then shows the types' short names.

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.files import FilePath
from latentia.core.types import Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.gaussian_mixture import GaussianEstimator, shapes_of
from latentia.families.gaussian.structures import ALIASES
from latentia.fitting.gaussian import VariationalSpecification
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.variational import VariationalMixture
from latentia.models.weights import POSTERIORS, Proportions, StickBreaking


@stored
@documented(glossary.ARGUMENTS, attributes=glossary.RUN_ATTRIBUTES)
class BayesianGaussianMixture(GaussianEstimator):
    """Variational EM for a Gaussian mixture, with scikit-learn's arguments.

    `history_` is the evidence lower bound with all its constants, and `score_samples` is the posterior
    predictive density, which integrates to 1.

    Parameters
    ----------
    n_components : int
        An upper limit: components that the data does not need get almost no weight.
    covariance_type : {"full", "tied", "diag", "spherical"}
        As in scikit-learn.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        The prior on the weights: stick-breaking, or a symmetric Dirichlet.
    weight_concentration_prior : float
        A higher one keeps more components in use. None is 1 / n_components.
    mean_precision_prior : float
        How many rows the prior's mean is worth. None is 1.
    mean_prior : array of shape (n_columns,)
        None is the data's mean.
    degrees_of_freedom_prior : float
        The Wishart prior's, above n_columns - 1. None is n_columns.
    covariance_prior : array or float
        The Wishart prior's scale: (n_columns, n_columns) for "full" and "tied", (n_columns,) for "diag", and
        a number for "spherical". None is the data's covariance.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The posterior's expected shares.
    means_, covariances_, precisions_, precisions_cholesky_ : ndarrays
        In the shapes of `GaussianMixture`'s.
    weight_concentration_, mean_precision_, degrees_of_freedom_ : ndarrays
        The posterior's other parameters, as in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 200 + [[6, 3]] * 100)
    >>> latentia.BayesianGaussianMixture(5, random_state=0).fit(X).weights_.round(1).tolist()
    [0.7, 0.3, 0.0, 0.0, 0.0]
    """

    _title = "Variational Gaussian mixture"

    weight_concentration_prior_type: str
    weight_concentration_prior: float | None
    mean_precision_prior: float | None
    mean_prior: ArrayLike | None
    degrees_of_freedom_prior: float | None
    covariance_prior: ArrayLike | None

    mean_precision_: np.ndarray
    degrees_of_freedom_: np.ndarray | float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: Starts = "auto",
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int | None = None,
        verbose_interval: int = 10,
        param_tol: float | None = None,
        accelerate: bool = True,
        forgetting: float = 0.0,
        checkpoint: FilePath | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self._keep(locals())

    def _specification(self) -> VariationalSpecification:
        def positive(name: str) -> float | None:
            value = getattr(self, name)
            return None if value is None else settings.number(name, value, above_zero=True)

        kind = settings.one_of(
            "weight_concentration_prior_type", self.weight_concentration_prior_type, POSTERIORS
        )
        return VariationalSpecification(
            covariance_type=settings.one_of("covariance_type", self.covariance_type, ALIASES),
            counts=settings.component_counts(settings.whole_number("n_components", self.n_components, 1)),
            ridge=self._ridge,
            last=self._last,
            start_kind=self.init_params,
            weighting=POSTERIORS[kind],
            concentration=positive("weight_concentration_prior"),
            mean=self.mean_prior,
            mean_precision=positive("mean_precision_prior"),
            covariance=self.covariance_prior,
            degrees_of_freedom=positive("degrees_of_freedom_prior"),
        )

    def _description(self, fitted: FittedMixture) -> dict[str, object]:
        assert isinstance(fitted.model, VariationalMixture)
        prior, shapes = fitted.model.family.prior, shapes_of(fitted)
        of_one = replace(shapes, covariance_type=fitted.covariance_type.replace("tied", "full"))
        return super()._description(fitted) | {
            "weight_concentration_prior_": fitted.model.weighting.prior_counts,
            "mean_precision_prior_": prior.mean_precision,
            "mean_prior_": shapes.public_means(prior.mean.copy()),
            "degrees_of_freedom_prior_": prior.count,
            "covariance_prior_": of_one.public_covariances(prior.scatter[None])[0],
        }

    def _parameter_attributes(self, fitted: FittedMixture) -> dict[str, object]:
        attributes, posterior = super()._parameter_attributes(fitted), fitted.parameters.weights[0]
        attributes["weights_"] = fitted.model.weighting.proportions(posterior)
        is_sticks = isinstance(fitted.model.weighting, StickBreaking)
        attributes["weight_concentration_"] = tuple(posterior.T.copy()) if is_sticks else posterior.copy()
        if fitted.covariance_type == "tied":
            attributes["degrees_of_freedom_"] = float(fitted.parameters.emissions[0].degrees_of_freedom[0, 0])
        return attributes

    def _editable(self, fitted: FittedMixture) -> list[str]:
        return [*super()._editable(fitted), "weight_concentration_"]

    def _attribute_of(self, parameter: str) -> str:
        return "weight_concentration_" if parameter == "weights" else super()._attribute_of(parameter)

    def _named(self, n_components: int) -> dict[str, np.ndarray]:
        """As in scikit-learn, the posterior's concentrations count, and `weights_` only describes them."""
        named = super()._named(n_components)
        Proportions().domain(n_components).check(named["weights"], "weights_")
        if named["degrees_of_freedom"].ndim == 0:
            named["degrees_of_freedom"] = np.full(n_components, named["degrees_of_freedom"])
        return named | {"weights": self._array("weight_concentration_").T}
