"""Variational Gaussian mixtures, with scikit-learn's interface."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import as_numbers
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.storage import stored
from latentia.engine import settings
from latentia.estimators.covariances import Shapes
from latentia.estimators.gaussian_mixture import GaussianEstimator
from latentia.estimators.priors import Priors
from latentia.families import Gaussian
from latentia.families.gaussian.prior import GaussianPrior
from latentia.families.gaussian.structures import ALIASES
from latentia.families.gaussian.variational import VariationalGaussian
from latentia.fitting.preparation import Prepared
from latentia.models.emissions import Emissions
from latentia.models.mixture import MixtureParameters
from latentia.models.variational import VariationalMixture, predictive
from latentia.models.weights import DirichletPosterior, Proportions, StickBreaking

_NARROWEST = 1e-7
_WEIGHTINGS = {"dirichlet_process": StickBreaking, "dirichlet_distribution": DirichletPosterior}


@stored
class BayesianGaussianMixture(GaussianEstimator):
    """Variational EM for a Gaussian mixture, with scikit-learn's arguments.

    `n_components` is an upper limit: components that the data does not need get almost no weight.
    `history_` is the evidence lower bound with all its constants, and `score_samples` is the posterior
    predictive density, which integrates to 1.
    """

    _title = "Variational Gaussian mixture"
    _has_own_density = True

    weight_concentration_prior_type: str
    weight_concentration_prior: float | None
    mean_precision_prior: float | None
    mean_prior: ArrayLike | None
    degrees_of_freedom_prior: float | None
    covariance_prior: ArrayLike | None

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: int | str = "auto",
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int | None = None,
        verbose_interval: int = 10,
        param_tol: float | None = None,
        accelerate: bool = True,
        forgetting: float = 0.0,
        checkpoint: FilePath | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())

    def _prepare(self, source: Any, n_components: int, strays: Any = None) -> Prepared:
        settings.one_of("covariance_type", self.covariance_type, ALIASES)
        settings.whole_number("n_components", self.n_components, 1)
        prepared = super()._prepare(source, n_components, strays)
        family = prepared.families[0]
        assert isinstance(family, Gaussian)
        state: dict[str, Any] = {field.name: getattr(family, field.name) for field in fields(family)}
        variational = replace(VariationalGaussian(**state), prior=self._gaussian_prior(family, prepared))
        return replace(prepared, families=(variational,))

    def _gaussian_prior(self, family: Gaussian, prepared: Prepared) -> GaussianPrior:
        size, pool = len(family.centre), prepared.survey.pool
        shapes = Shapes(
            "tied" if self.covariance_type == "full" else self.covariance_type,
            1,
            len(prepared.schema.fields),
            next(iter(prepared.dependences), None),
        )
        if self.covariance_prior is None:
            n_rows = max(prepared.survey.data.total_weight, prepared.survey.data.n_rows)
            scatter = family.total_covariance(pool) * n_rows / max(n_rows - 1, 1)
            if scatter.ndim == 2:
                scatter = _well_conditioned(scatter, prepared.survey.n_distinct)
            scatter = np.full(size, scatter.mean()) if self.covariance_type == "spherical" else scatter
        else:
            given = as_numbers(self.covariance_prior, "covariance_prior")
            given = given[None] if family.structure.is_diagonal else given
            scatter = shapes.own_covariances(given, "covariance_prior")[0]
        freedom = (
            size
            if self.degrees_of_freedom_prior is None
            else settings.number("degrees_of_freedom_prior", self.degrees_of_freedom_prior)
        )
        if freedom <= size - 1:
            raise InputError(f"degrees_of_freedom_prior must be above {size - 1}, not {freedom}")
        mean = (
            family.centre
            if self.mean_prior is None
            else shapes.own_means(as_numbers(self.mean_prior, "mean_prior")[None], "mean_prior")[0]
        )
        precision = (
            1.0
            if self.mean_precision_prior is None
            else settings.number("mean_precision_prior", self.mean_precision_prior, above_zero=True)
        )
        return GaussianPrior(mean, precision, scatter, freedom)

    def _new_model(
        self, emissions: Emissions, n_components: int, priors: Priors, **shared: Any
    ) -> VariationalMixture:
        kind = settings.one_of(
            "weight_concentration_prior_type", self.weight_concentration_prior_type, _WEIGHTINGS
        )
        given = self.weight_concentration_prior
        concentration = (
            1 / n_components
            if given is None
            else settings.number("weight_concentration_prior", given, above_zero=True)
        )
        return VariationalMixture(
            emissions, n_components, weighting=_WEIGHTINGS[kind](concentration), **shared
        )

    def _remarks(self, model: Any, parameters: Any, statistics: Any, prepared: Prepared) -> list[str]:
        family = model.emissions.families[0]
        if family.structure.is_diagonal or prepared.survey.n_distinct > len(family.centre) + 1:
            return []
        return ["There are too few rows for so many columns, so the covariances are shrunk toward the prior."]

    def _objective_is_likelihood(self, prepared: Prepared) -> bool:
        return False

    def _natural_order(self, model: Any, parameters: Any, prepared: Prepared) -> None:
        """The sticks' order is part of the model."""

    def _publish(self, parameters: MixtureParameters) -> None:
        super()._publish(parameters)
        weighting, prior = self._model.weighting, self._family().prior
        posterior, shapes = parameters.weights[0], self._shapes(self.n_components_)
        self.weights_ = weighting.proportions(posterior)
        self.weight_concentration_ = tuple(posterior.T.copy()) if posterior.ndim == 2 else posterior.copy()
        self.weight_concentration_prior_, self.mean_precision_prior_ = (
            weighting.imagined,
            prior.mean_precision,
        )
        self.mean_prior_, self.degrees_of_freedom_prior_ = (
            shapes.public_means(prior.mean),
            prior.count,
        )
        self.covariance_prior_ = replace(
            shapes, covariance_type=self.covariance_type_.replace("tied", "full")
        ).public(prior.scatter[None])["covariances_"][0]
        if self.covariance_type_ == "tied":
            self.degrees_of_freedom_: Any = float(self.degrees_of_freedom_[0])

    def _editable(self) -> list[str]:
        return [*super()._editable(), "weight_concentration_"]

    def _attribute_of(self, parameter: str) -> str:
        return "weight_concentration_" if parameter == "weights" else super()._attribute_of(parameter)

    def _named(self, n_components: int) -> dict[str, np.ndarray]:
        """As in scikit-learn, the posterior's concentrations count, and `weights_` only describes them."""
        named = super()._named(n_components)
        Proportions().domain(n_components).check(named["weights"], "weights_")
        if named["degrees_of_freedom"].ndim == 0:
            named["degrees_of_freedom"] = np.full(n_components, named["degrees_of_freedom"])
        return named | {"weights": self._array("weight_concentration_").T}

    def _density(self) -> Any:
        parameters = self._parameters()
        return predictive(self._model, parameters)

    def _family(self) -> VariationalGaussian:
        family = self._model.emissions.families[0]
        assert isinstance(family, VariationalGaussian)
        return family


def _well_conditioned(covariance: np.ndarray, n_rows: float) -> np.ndarray:
    """With too few rows, or clusters far apart, the data's covariance is singular and no use as a prior."""
    variances = covariance.diagonal()
    if n_rows <= len(variances) + 1:
        return np.diag(variances) * len(variances)
    is_singular = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variances, variances)))[0] < _NARROWEST
    return covariance + np.diag(variances) * _NARROWEST * is_singular
