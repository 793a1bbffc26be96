"""Specifications of Gaussian mixtures whose starting values and priors have scikit-learn's shapes."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import as_numbers, probabilities
from latentia.core.errors import InputError
from latentia.families import Gaussian
from latentia.families.gaussian.algebra import diagonal
from latentia.families.gaussian.elliptical import MeansAndCovariances
from latentia.families.gaussian.factor import FACTOR
from latentia.families.gaussian.prior import GaussianPrior
from latentia.families.gaussian.variational import VariationalGaussian
from latentia.families.resolution import Resolution
from latentia.fitting.priors import Priors
from latentia.fitting.screening.outliers import RowMask
from latentia.fitting.screening.preparation import Prepared
from latentia.fitting.tables import MixtureSpecification
from latentia.inputs.layout import Plan, plan_for
from latentia.inputs.opening import Input, open_input
from latentia.inputs.schema import Schema
from latentia.models.emissions import Emissions
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.latents.mixture import MixtureModel, MixtureParameters
from latentia.models.latents.partitioned import Common
from latentia.models.latents.variational import VariationalMixture
from latentia.models.shapes import Shapes
from latentia.models.weights import Proportions

_NARROWEST = 1e-7


@dataclass(frozen=True, kw_only=True)
class GaussianSpecification(MixtureSpecification):
    weights: ArrayLike | None = None
    means: ArrayLike | None = None
    precisions: ArrayLike | None = None

    def starting_values(self, prepared: Prepared, n_components: int, structure: str) -> dict[str, np.ndarray]:
        shapes, given = _shapes(prepared, structure, n_components), {}
        if self.weights is not None:
            given["weights"] = probabilities((n_components,)).check(self.weights, "weights_init").copy()
        if self.means is not None:
            given["means"] = shapes.own_means(self.means, "means_init").copy()
        if self.precisions is not None and structure == FACTOR:
            raise InputError('precisions_init cannot start covariance_type="factor". Give means_init alone')
        if self.precisions is not None:
            given["covariances"] = shapes.from_starting_precisions(self.precisions)
        return given


@dataclass(frozen=True, kw_only=True)
class VariationalSpecification(MixtureSpecification):
    """A part of the prior that is None follows the data, as in scikit-learn."""

    weighting: type[Proportions]
    concentration: float | None
    mean: ArrayLike | None
    mean_precision: float | None
    covariance: ArrayLike | None
    degrees_of_freedom: float | None

    def prepared(self, source: Input, plan: Plan, strays: RowMask | None = None) -> Prepared:
        prepared = super().prepared(source, plan, strays)
        family = prepared.families[0]
        assert isinstance(family, Gaussian)
        variational = VariationalGaussian(
            **{field.name: getattr(family, field.name) for field in fields(family)}
        )
        return replace(prepared, families=(replace(variational, prior=self._prior(family, prepared)),))

    def latent_model(self, schema: Schema, priors: Priors, common: Common) -> VariationalMixture:
        concentration = self.concentration or 1 / common["n_components"]
        return VariationalMixture(weighting=self.weighting(concentration), **common)

    def objective_is_likelihood(self, prepared: Prepared) -> bool:
        return False

    def _prior(self, family: Gaussian, prepared: Prepared) -> GaussianPrior:
        size, survey = len(family.centre), prepared.survey
        shapes = _shapes(prepared, "tied" if self._structure == "full" else self._structure, 1)
        if self.covariance is None:
            n_rows = max(survey.data.total_weight, survey.data.n_rows)
            scatter = family.total_covariance(survey.pool) * n_rows / max(n_rows - 1, 1)
            if scatter.ndim == 2:
                scatter = _well_conditioned(scatter, survey.n_distinct)
            scatter = np.full(size, scatter.mean()) if self.covariance_type == "spherical" else scatter
        else:
            given = as_numbers(self.covariance, "covariance_prior")
            given = given[None] if family.is_diagonal else given
            scatter = shapes.own_covariances(given, "covariance_prior")[0]
        freedom = size if self.degrees_of_freedom is None else self.degrees_of_freedom
        if freedom <= size - 1:
            raise InputError(f"degrees_of_freedom_prior must be above {size - 1}, not {freedom}")
        mean = family.centre
        if self.mean is not None:
            mean = shapes.own_means(as_numbers(self.mean, "mean_prior")[None], "mean_prior")[0]
        return GaussianPrior(mean, self.mean_precision or 1.0, scatter, freedom)


def of_parameters(
    weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, covariance_type: str
) -> FittedMixture:
    """From checked parameters, with the covariances in the family's shape."""
    layout, own = (
        plan_for(open_input(means, 1), "gaussian").layout(),
        MeansAndCovariances(means[None], covariances[None]),
    )
    centre = weights @ means
    family = Gaussian(
        covariance_type,
        inherits_structure=True,
        columns=layout.groups[0][1],
        centre=centre,
        spread=np.sqrt(weights @ (diagonal(own.covariances)[0] + (means - centre) ** 2)),
        resolution=Resolution.of(np.zeros((len(centre), 1)), np.ones(1)),
    )
    return FittedMixture(
        model=MixtureModel(Emissions((family,)), len(weights)),
        parameters=MixtureParameters(weights[None], (own,)),
        schema=layout.schema,
        covariance_type=covariance_type,
    )


def _shapes(prepared: Prepared, covariance_type: str, n_components: int) -> Shapes:
    return Shapes.over(prepared.schema, prepared.dependences, covariance_type, n_components)


def _well_conditioned(covariance: np.ndarray, n_rows: float) -> np.ndarray:
    """With too few rows, or clusters far apart, the data's covariance is singular and no use as a prior."""
    variances = covariance.diagonal()
    if n_rows <= len(variances) + 1:
        return np.diag(variances) * len(variances)
    is_singular = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variances, variances)))[0] < _NARROWEST
    return covariance + np.diag(variances) * _NARROWEST * is_singular
