"""Gaussian mixtures, with scikit-learn's interface."""

import zlib
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.domains import as_numbers, probabilities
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
from latentia.models.weights import Proportions

#: Three forms of one parameter, with the way from each to the family's covariances. Where edits disagree
#: the first wins, as it is the one that scikit-learn scores with.
_FORMS = {
    "precisions_cholesky_": Shapes.from_cholesky,
    "covariances_": Shapes.own_covariances,
    "precisions_": Shapes.from_precisions,
}


class GaussianEstimator(MixtureEstimator):
    """Publishes means and covariances in scikit-learn's shapes."""

    means_: np.ndarray
    covariances_: np.ndarray

    _checksums: dict[str, int]  # Of each of the `_FORMS` when they last agreed, to tell which was edited.
    _unsaved = ("_checksums",)

    def _shapes(self, n_components: int) -> Shapes:
        return Shapes(
            self.covariance_type_,
            n_components,
            len(self._schema.fields),
            next(iter(self._dependences), None),
        )

    def _publish(self, parameters: Any) -> None:
        super()._publish(parameters)
        self.means_ = self._shapes(self.n_components_).public_means(self.means_)
        self._publish_forms(self.covariances_)

    def _publish_forms(self, covariances: np.ndarray, source: str | None = None) -> None:
        """The `source` of the covariances stays the user's own array, which they may go on editing."""
        forms = self._shapes(self.n_components_).public(covariances)
        self.__dict__.update({form: values for form, values in forms.items() if form != source})
        self._checksums = {form: self._checksum(form) for form in _FORMS}

    def _checksum(self, form: str) -> int:
        values = self._array(form)
        return zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(repr(values.shape).encode()))

    def _edited_forms(self) -> list[str]:
        if "_checksums" not in vars(self):  # In a model file, it is the covariances that count.
            return ["covariances_"]
        return [form for form in _FORMS if self._checksum(form) != self._checksums[form]]

    def _editable(self) -> list[str]:
        return [*super()._editable(), "precisions_", "precisions_cholesky_"]

    def _named(self, n_components: int) -> dict[str, np.ndarray]:
        shapes = self._shapes(n_components)
        return super()._named(n_components) | {
            "means": shapes.own_means(self.means_, "means_"),
            "covariances": self._covariances_from(self._edited_forms() or ["covariances_"], shapes),
        }

    def _covariances_from(self, forms: list[str], shapes: Shapes) -> np.ndarray:
        """From the first of the `forms`. The others must be valid too."""
        found = [_FORMS[form](shapes, getattr(self, form), form) for form in forms]
        return found[0]

    def _take_edits(self) -> Any:
        parameters = super()._take_edits()
        if edited := self._edited_forms():
            self._publish_forms(parameters.emissions[0].covariances[0].copy(), source=edited[0])
        return parameters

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
        weights, means = as_numbers(weights, "weights"), as_numbers(means, "means")
        covariances = as_numbers(covariances, "covariances")
        if weights.ndim != 1 or means.ndim not in (1, 2) or not (np.isfinite(means).all() and means.size):
            raise InputError(
                "weights must have the shape (K,), and means must be finite, of the shape (K, D)"
            )
        means = means[:, None] if means.ndim == 1 else means
        if covariances.ndim == 1 and means.shape[1] == 1 and covariance_type == "full":
            covariances = covariances[:, None, None]
        probabilities(weights.shape).check(weights, "weights")
        shapes = Shapes(covariance_type, len(weights), means.shape[1], None)
        own = MeansAndCovariances(
            shapes.own_means(means, "means")[None], shapes.own_covariances(covariances, "covariances")[None]
        )
        parameters, layout = (
            MixtureParameters(weights[None], (own,)),
            lay_out(open_input(means, 1), "gaussian"),
        )
        family = Gaussian(covariance_type, follows=True, columns=layout.groups[0][1])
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

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_model or (
            {"weights_", "means_"} <= vars(self).keys() and not vars(self).keys().isdisjoint(_FORMS)
        )

    def _require_model(self) -> None:
        if not self._has_model:
            super()._require_model()
            self._build_from_attributes()

    def _build_from_attributes(self) -> None:
        """scikit-learn's users build a model by assigning its attributes."""
        weights, means = self._array("weights_"), self._array("means_")
        Proportions().domain(weights.size).check(weights, "weights_")
        if means.ndim != 2 or len(means) != len(weights):
            raise InputError(f"means_ should have a row for each of weights_, not the shape {means.shape}")
        shapes = Shapes(self.covariance_type, len(weights), means.shape[1], None)
        own = self._covariances_from([form for form in _FORMS if form in vars(self)], shapes)
        built = self.from_parameters(
            weights / weights.sum(),
            shapes.own_means(means, "means_"),
            shapes.public(own)["covariances_"],
            self.covariance_type,
            random_state=self.random_state,
        )
        self.__dict__ = vars(built) | vars(self)
        self.n_components_ = len(weights)
        self._publish_forms(own)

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
            given["weights"] = probabilities((n_components,)).check(self.weights_init, "weights_init").copy()
        if self.means_init is not None:
            given["means"] = shapes.own_means(self.means_init, "means_init").copy()
        if self.precisions_init is not None:
            given["covariances"] = shapes.from_starting_precisions(self.precisions_init)
        return given

    def _n_parameters(self) -> int:
        self._require_fit()
        return self.n_parameters_
