"""Gaussian mixtures, with scikit-learn's interface."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.storage import stored
from latentia.engine import settings
from latentia.estimators.covariances import Shapes
from latentia.estimators.mixture import MixtureEstimator
from latentia.families import Gaussian
from latentia.families.gaussian.algebra import diagonal
from latentia.families.gaussian.family import MeansAndCovariances
from latentia.families.resolution import Resolution
from latentia.fitting.preparation import Prepared
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import open_input
from latentia.models.emissions import Emissions
from latentia.models.mixture import MixtureModel, MixtureParameters

_SET_BY_HAND = ("weights_", "means_", "covariances_")


class GaussianEstimator(MixtureEstimator):
    """Publishes means and covariances in scikit-learn's shapes."""

    means_: np.ndarray
    covariances_: np.ndarray

    def _shapes(self) -> Shapes:
        return Shapes(
            self.covariance_type_,
            self.n_components_,
            len(self._schema.fields),
            next(iter(self._dependences), None),
        )

    def _publish(self, parameters: Any) -> None:
        super()._publish(parameters)
        self.means_ = self._shapes().public_means(self.means_)
        self.__dict__.update(self._shapes().public(self.covariances_))

    def _named(self) -> dict[str, np.ndarray]:
        shapes = self._shapes()
        return super()._named() | {
            "means": shapes.own_means(self.means_, "means_"),
            "covariances": shapes.own(self.covariances_, "covariances_"),
        }

    def _table_of(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values.T)


@stored
class GaussianMixture(GaussianEstimator):
    """A Gaussian mixture in place of scikit-learn's. `docs/reference.md` describes every argument.

    Parameters
    ----------
    n_components : a number, a range to choose from, or "auto"
    covariance_type : "full", "tied", "diag", "spherical", one of mclust's 14 codes, or "auto"
    tol : None stops within 1e-3 of the optimum's total log-likelihood. A number is scikit-learn's.
    reg_covar : None is a floor that follows the data's resolution. A number is scikit-learn's ridge.
    n_init : "auto" searches for the best optimum. A number runs just that many starts.

    Attributes
    ----------
    weights_ : (K,)
    means_ : (K, D)
    covariances_, precisions_, precisions_cholesky_ : as in scikit-learn; (K, D, D) for mclust's codes
    """

    _title = "Gaussian mixture"

    weights_init: ArrayLike | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: int | str = "auto",
        init_params: str = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int | None = None,
        verbose_interval: int = 10,
        param_tol: float | None = None,
        criterion: str = "bic",
        accelerate: bool = True,
        prior: Any = None,
        fixed: Any = (),
        forgetting: float = 0.0,
        checkpoint: FilePath | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        **options: Any,
    ) -> Self:
        """A model that is ready to predict, score and sample. In one dimension, plain lists will do."""
        weights, means, covariances = (
            np.array(values, dtype=float) for values in (weights, means, covariances)
        )
        if weights.ndim != 1 or means.ndim not in (1, 2) or not (np.isfinite(means).all() and means.size):
            raise InputError(
                "weights must have the shape (K,), and means must be finite, of the shape (K, D)"
            )
        means = means[:, None] if means.ndim == 1 else means
        if covariances.ndim == 1 and means.shape[1] == 1 and covariance_type == "full":
            covariances = covariances[:, None, None]
        shapes = Shapes(covariance_type, len(weights), means.shape[1], None)
        own = MeansAndCovariances(
            shapes.own_means(means, "means")[None], shapes.own(covariances, "covariances")[None]
        )
        parameters, layout = (
            MixtureParameters(weights[None], (own,)),
            lay_out(open_input(means, 1), "gaussian"),
        )
        family = Gaussian(covariance_type, follows=True, columns=layout.groups[0][1])
        MixtureModel(Emissions((family,)), len(weights)).check(parameters)
        centre = weights @ means
        spread = np.sqrt(weights @ (diagonal(own.covariances)[0] + (means - centre) ** 2))
        family = replace(
            family,
            centre=centre,
            spread=spread,
            resolution=Resolution.of(np.zeros((len(centre), 1)), np.ones(1)),
        )

        built = cls(len(weights), covariance_type=covariance_type, **options)
        built._schema, built._dependences, built._model = (
            layout.schema,
            (),
            MixtureModel(Emissions((family,)), len(weights)),
        )
        built._statistics, built._rng = None, settings.generator_from(built.random_state)
        built.covariance_type_, built.n_parameters_ = covariance_type, built._model.n_parameters(parameters)
        built.converged_, built.n_iter_, built.notes_ = True, 0, []
        built.outliers_ = np.empty(0, np.int64)
        built._describe_columns()
        built._publish(parameters)
        return built

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__() and all(hasattr(self, name) for name in _SET_BY_HAND):
            # scikit-learn's users build a model by assigning these attributes.
            weights, means, covariances = (getattr(self, name) for name in _SET_BY_HAND)
            built = self.from_parameters(
                weights, means, covariances, self.covariance_type, random_state=self.random_state
            )
            self.__dict__ = built.__dict__ | self.__dict__
        super()._require_fit()

    def _given(self, prepared: Prepared, emissions: Emissions, n_components: int) -> dict[str, np.ndarray]:
        family = emissions.families[0]
        assert isinstance(family, Gaussian)
        shapes = Shapes(
            str(family.covariance_type),
            n_components,
            len(prepared.schema.fields),
            next(iter(prepared.dependences), None),
        )
        given = {}
        if self.weights_init is not None:
            given["weights"] = np.array(self.weights_init, dtype=float)
        if self.means_init is not None:
            given["means"] = shapes.own_means(self.means_init, "means_init").copy()
        if self.precisions_init is not None:
            given["covariances"] = shapes.from_precisions(self.precisions_init)
        return given

    def _n_parameters(self) -> int:
        return self.n_parameters_
