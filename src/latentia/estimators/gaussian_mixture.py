"""Gaussian mixtures, with scikit-learn's interface."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.domains import as_numbers, probabilities
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.trees import take
from latentia.core.types import Counts, Criterion, Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.mixture import MixtureEstimator
from latentia.families import PriorChoice
from latentia.families.gaussian.factor import FACTOR, Factors
from latentia.fitting.gaussian import GaussianSpecification, of_parameters
from latentia.models.fitted.mixture import FittedMixture
from latentia.models.shapes import Shapes
from latentia.models.weights import Proportions

#: Three forms of one parameter, with the way from each to the family's covariances. Where edits disagree
#: the first wins, as it is the one that scikit-learn scores with.
_FORMS = {
    "precisions_cholesky_": Shapes.from_cholesky,
    "covariances_": Shapes.own_covariances,
    "precisions_": Shapes.from_precisions,
}
_DERIVED = ("precisions_", "precisions_cholesky_")


class GaussianEstimator(MixtureEstimator):
    """Publishes means and covariances in scikit-learn's shapes."""

    covariance_type: str
    init_params: str

    means_: np.ndarray

    @cached_property
    def covariances_(self) -> np.ndarray:
        """Set by a fit, or for factors made on first use."""
        return self._derived("covariances_", Shapes.public_covariances)

    @cached_property
    def precisions_(self) -> np.ndarray:
        """The inverses of `covariances_`."""
        return self._derived("precisions_", Shapes.public_precisions)

    @cached_property
    def precisions_cholesky_(self) -> np.ndarray:
        """Their Cholesky factors."""
        return self._derived("precisions_cholesky_", Shapes.public_cholesky)

    def _derived(self, form: str, derive: Callable[[Shapes, np.ndarray], np.ndarray]) -> np.ndarray:
        """Computed on first use, as the last method saw the covariances. From then on edits to it count."""
        self._require_fit()
        if self._has_factors:
            own = self.model_.parameters.emissions[0]
            values = derive(replace(shapes_of(self._fitted), covariance_type="full"), own.covariances()[0])
            values.flags.writeable = False
        else:
            values = derive(shapes_of(self._fitted), self._fitted.parameters.emissions[0].covariances[0])
            self._publish({"_snapshots": self._snapshots | {form: (values.shape, values.tobytes())}})
        self._publish({form: values})
        return values

    def _parameter_attributes(self, fitted: FittedMixture) -> dict[str, object]:
        shapes, own = shapes_of(fitted), take(fitted.parameters.emissions[0], 0)
        attributes = super()._parameter_attributes(fitted) | {"means_": shapes.public_means(own.means.copy())}
        if isinstance(own, Factors):
            return attributes | shapes.public_factors(own.loadings, own.noise_variances)
        return attributes | {"covariances_": shapes.public_covariances(own.covariances)}

    @property
    def _has_factors(self) -> bool:
        return self._fitted.covariance_type == FACTOR

    def _adopt(self, fitted: FittedMixture) -> None:
        self._drop_derived()
        super()._adopt(fitted)

    def _edited(self) -> list[str]:
        assigned = [form for form in _DERIVED if form in vars(self) and form not in self._snapshots]
        return super()._edited() + ([] if self._has_factors else assigned)

    def _edited_forms(self) -> list[str]:
        edited = self._edited()
        return [form for form in _FORMS if form in edited]

    def _named(self, n_components: int) -> dict[str, np.ndarray]:
        shapes = replace(shapes_of(self._fitted), n_components=n_components)
        named = super()._named(n_components) | {"means": shapes.own_means(self.means_, "means_")}
        if self._has_factors:
            return named | {
                name: shapes.own_columns(named[name], f"{name}_") for name in ("loadings", "noise_variances")
            }
        return named | {
            "covariances": self._covariances_from(self._edited_forms() or ["covariances_"], shapes)
        }

    def _covariances_from(self, forms: list[str], shapes: Shapes) -> np.ndarray:
        """From the first of the `forms`. The others must be valid too."""
        found = [_FORMS[form](shapes, getattr(self, form), form) for form in forms]
        return found[0]

    def _settle_edits(self) -> None:
        if self._has_factors:
            self._drop_derived()
        elif forms := self._edited_forms():
            source = {forms[0]: getattr(self, forms[0])}
            self._drop_derived()
            self._publish({"covariances_": self._parameter_attributes(self._fitted)["covariances_"]} | source)
        self._take_snapshots(
            [*self._editable(self._fitted), *(form for form in _DERIVED if form in vars(self))]
        )

    def _drop_derived(self) -> None:
        for form in _FORMS:
            self.__dict__.pop(form, None)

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
        among those. "factor" is low rank plus diagonal, for wide tables.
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
    loadings_, noise_variances_ : ndarrays of shape (K, D, n_factors) and (K, D)
        For "factor", these define the model. The (K, D, D) forms are then made on first use, and read-only.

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
        n_factors: int | None = None,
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
        means, covariances = (
            shapes.own_means(means, "means"),
            shapes.own_covariances(covariances, "covariances"),
        )
        built = cls(len(weights), covariance_type=covariance_type).set_params(**options)
        return built._begin_with(
            of_parameters(weights.copy(), means.copy(), covariances.copy(), covariance_type)
        )

    def __sklearn_is_fitted__(self) -> bool:
        is_assigned = {"weights_", "means_"} <= vars(self).keys() and not vars(self).keys().isdisjoint(_FORMS)
        return is_assigned or super().__sklearn_is_fitted__()

    def _require_fit(self) -> None:
        if not self._published:
            super()._require_fit()
            self._build_from_attributes()

    def _build_from_attributes(self) -> None:
        """scikit-learn's users build a model by assigning its attributes."""
        weights, means, assigned = self._array("weights_"), self._array("means_"), dict(vars(self))
        Proportions().domain(weights.size).check(weights, "weights_")
        if means.ndim != 2 or len(means) != len(weights):
            raise InputError(f"means_ should have a row for each of weights_, not the shape {means.shape}")
        shapes = Shapes(self.covariance_type, len(weights), means.shape[1], None)
        own = self._covariances_from([form for form in _FORMS if form in assigned], shapes)
        self._begin_with(
            of_parameters(
                weights / weights.sum(), shapes.own_means(means, "means_"), own, self.covariance_type
            )
        )
        self.__dict__.update(assigned)
        self._take_edits()

    def _specification(self) -> GaussianSpecification:
        return GaussianSpecification(
            counts=settings.component_counts(self.n_components),
            covariance_type=self.covariance_type,
            n_factors=self.n_factors,
            ridge=self._ridge,
            criterion=self.criterion,
            prior=self.prior,
            fixed=self.fixed,
            last=self._last,
            start_kind=self.init_params,
            weights=self.weights_init,
            means=self.means_init,
            precisions=self.precisions_init,
        )

    def _n_parameters(self) -> int:
        """scikit-learn's programs call this."""
        return self.model_.n_parameters


def shapes_of(fitted: FittedMixture) -> Shapes:
    return Shapes.over(fitted.schema, fitted.dependences, fitted.covariance_type, fitted.n_components)
