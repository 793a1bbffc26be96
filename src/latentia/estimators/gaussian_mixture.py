"""Gaussian mixtures, with scikit-learn's interface."""

from __future__ import annotations  # help() then shows the types' short names.

import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.documentation import documented
from latentia.core.domains import as_numbers, probabilities
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.storage import stored
from latentia.core.types import Counts, Criterion, Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.mixture import MixtureEstimator
from latentia.families import Gaussian, PriorChoice
from latentia.families.gaussian.algebra import diagonal
from latentia.families.gaussian.family import MeansAndCovariances
from latentia.families.resolution import Resolution
from latentia.fitting.gaussian import GaussianSpecification
from latentia.fitting.selection import component_counts
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import open_input
from latentia.models.emissions import Emissions
from latentia.models.latent import LatentParameters
from latentia.models.mixture import MixtureModel, MixtureParameters
from latentia.models.shapes import Shapes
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

    init_params: str

    means_: np.ndarray
    covariances_: np.ndarray
    precisions_: np.ndarray
    precisions_cholesky_: np.ndarray

    _checksums: dict[str, int]  # Of each of the `_FORMS` when they last agreed, to tell which was edited.
    _unsaved = ("_checksums",)

    def _shapes(self, n_components: int) -> Shapes:
        return Shapes(
            self.covariance_type_,
            n_components,
            len(self._schema.fields),
            next(iter(self._dependences), None),
        )

    def _publish(self, parameters: LatentParameters) -> None:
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

    def _take_edits(self) -> LatentParameters:
        parameters = super()._take_edits()
        if edited := self._edited_forms():
            self._publish_forms(parameters.emissions[0].covariances[0].copy(), source=edited[0])
        return parameters

    def _table_of(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values.T)


@stored
@documented(glossary.ARGUMENTS, attributes=glossary.ATTRIBUTES)
class GaussianMixture(GaussianEstimator):
    """A Gaussian mixture in place of scikit-learn's, which finds the best optimum and takes blanks.

    Parameters
    ----------
    covariance_type : str
        "full", "tied", "diag", "spherical", one of mclust's 14 codes such as "EEV", or "auto" to choose
        among those.
    weights_init : array of shape (n_components,)
        Starting weights.
    means_init : array of shape (n_components, n_columns)
        Starting means. With them there is one run, and no search.
    precisions_init : array
        Starting inverse covariances, in the shape of `covariances_`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Each component's share.
    means_ : ndarray of shape (n_components, n_columns)
        Components are numbered by their means, first column first.
    covariances_, precisions_, precisions_cholesky_ : ndarrays
        With K components and D columns: (K, D, D) for "full" and mclust's codes, (D, D) for "tied", (K, D)
        for "diag" and (K,) for "spherical". Editing any of these attributes changes the model.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> X = np.random.default_rng(0).normal([[0, 0]] * 200 + [[6, 3]] * 100)
    >>> model = latentia.GaussianMixture("auto", random_state=0).fit(X)
    >>> model.weights_.round(2).tolist()
    [0.67, 0.33]
    >>> model.predict([[5, np.nan]]).tolist()
    [1]
    """

    _title = "Gaussian mixture"

    fixed: Collection[str] | str
    weights_init: ArrayLike | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None

    def __init__(
        self,
        n_components: Counts = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: Starts = "auto",
        init_params: str = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int | None = None,
        verbose_interval: int = 10,
        param_tol: float | None = None,
        criterion: Criterion = "bic",
        accelerate: bool = True,
        prior: PriorChoice = None,
        fixed: Collection[str] | str = (),
        forgetting: float = 0.0,
        checkpoint: FilePath | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self._keep(locals())

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        **options: object,
    ) -> Self:
        """A model that is ready to predict, score and sample. In one dimension, plain lists will do.

        Parameters
        ----------
        weights : array of shape (n_components,)
            The components' shares, which sum to 1.
        means : array of shape (n_components, n_columns)
            Their means.
        covariances : array
            In the shape that `covariances_` has for this `covariance_type`.
        **options
            The constructor's other arguments.

        Returns
        -------
        GaussianMixture

        Examples
        --------
        >>> import latentia
        >>> exams = latentia.GaussianMixture.from_parameters([0.4, 0.6], means=[85, 60], covariances=[25, 36])
        >>> exams.predict_proba([[70]]).round(3).tolist()
        [[0.034, 0.966]]
        """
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

        built = cls(len(weights), covariance_type=covariance_type).set_params(**options)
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

    def _specification(self) -> GaussianSpecification:
        return GaussianSpecification(
            counts=component_counts(self.n_components),
            covariance_type=self.covariance_type,
            ridge=self._ridge,
            criterion=self.criterion,
            prior=self.prior,
            fixed=self.fixed,
            start_kind=self.init_params,
            weights=self.weights_init,
            means=self.means_init,
            precisions=self.precisions_init,
        )

    def _n_parameters(self) -> int:
        self._require_fit()
        return self.n_parameters_
