"""Finite mixtures of any families."""

from __future__ import annotations  # help() then shows the types' short names.

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.section import Section
from latentia.core.types import ColumnName, Counts, Criterion, OwnRows, PerRow, Rows, Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.latent import LatentEstimator
from latentia.estimators.stepper import Stepper
from latentia.estimators.uncertainty import Bootstrap
from latentia.families import FamilyChoice, PriorChoice
from latentia.fitting.tables import MixtureSpecification
from latentia.inputs.conditioning import Given
from latentia.inputs.opening import Input, open_input
from latentia.inputs.sequences import open_sequences
from latentia.models.fitted.mixture import FittedMixture


@documented(glossary.ARGUMENTS, setup=glossary.MIXTURE_SETUP)
class MixtureEstimator(LatentEstimator[FittedMixture]):
    """The methods of `Mixture`, `GaussianMixture` and `BayesianGaussianMixture`."""

    _title = "Mixture"

    group: ColumnName | None = None
    weights_: np.ndarray

    def fit(self, X: Rows, y: None = None, sample_weight: PerRow = None, labels: PerRow = None) -> Self:
        """Search for the best fit to the rows.

        Returns
        -------
        self

        Examples
        --------
        >>> model.fit(X).means_.round(1).tolist()
        [[0.1], [6.0]]
        """
        return self._fit(*self._steps_for(self.read(X, sample_weight, labels)))

    def partial_fit(
        self, X: Rows, y: None = None, sample_weight: PerRow = None, labels: PerRow = None
    ) -> Self:
        """Take one step of online EM on a batch. The first call runs the whole search on its batch.

        Returns
        -------
        self

        Examples
        --------
        >>> model.partial_fit(X[:50]).weights_.round(2).tolist()
        [0.73, 0.27]
        """
        return self._partial_fit(self.read(X, sample_weight, labels))

    def fit_predict(
        self, X: Rows, y: None = None, sample_weight: PerRow = None, labels: PerRow = None
    ) -> np.ndarray:
        """Fit, and give each of the same rows its most probable component.

        Returns
        -------
        ndarray of shape (n_rows,)

        Examples
        --------
        >>> np.bincount(model.fit_predict(X)).tolist()
        [50, 50]
        """
        source = self.read(X, sample_weight, labels)
        return self._fit(*self._steps_for(source)).model_.predict(source)

    def predict(self, X: Rows) -> np.ndarray:
        """Each row's most probable component.

        Returns
        -------
        ndarray of shape (n_rows,)
            Lazy for a Dask input, and a tensor for a tensor.

        Examples
        --------
        >>> model.predict([[0.5], [5.0]]).tolist()
        [0, 1]
        """
        return self.model_.predict(self.read(X))

    def predict_proba(self, X: Rows) -> np.ndarray:
        """Each component's probability for each row: the responsibilities.

        Returns
        -------
        ndarray of shape (n_rows, n_components)

        Examples
        --------
        >>> model.predict_proba([[0.5], [np.nan]]).round(2).tolist()
        [[1.0, 0.0], [0.5, 0.5]]
        """
        return self.model_.predict_proba(self.read(X))

    def score_samples(self, X: Rows) -> np.ndarray:
        """Each row's log density. That of a row with blanks is the density of its other cells.

        Returns
        -------
        ndarray of shape (n_rows,)

        Examples
        --------
        >>> model.score_samples([[0.0], [3.0]]).round(1).tolist()
        [-1.5, -5.6]
        """
        return self.model_.score_samples(self.read(X))

    def log_likelihood(self, X: Rows, sample_weight: PerRow = None) -> float:
        """The total of the rows' log densities.

        Returns
        -------
        float

        Examples
        --------
        >>> round(model.log_likelihood(X), 1)
        -207.0
        """
        return self.model_.log_likelihood(self.read(X, sample_weight))[0]

    def score(self, X: Rows, y: None = None, sample_weight: PerRow = None) -> float:
        """The mean log density per row.

        Returns
        -------
        float

        Examples
        --------
        >>> round(model.score(X), 2)
        -2.07
        """
        total, weight = self.model_.log_likelihood(self.read(X, sample_weight))
        return total / weight

    def aic(self, X: Rows, sample_weight: PerRow = None) -> float:
        """Akaike's information criterion: -2 log-likelihood + 2 parameters. Lower is better.

        Returns
        -------
        float

        Examples
        --------
        >>> round(model.aic(X) + 2 * model.log_likelihood(X))
        10
        """
        return self.model_.information("aic", self.read(X, sample_weight))

    def bic(self, X: Rows, sample_weight: PerRow = None) -> float:
        """The Bayesian information criterion: -2 log-likelihood + parameters x log rows. Lower is better.

        Returns
        -------
        float

        Examples
        --------
        >>> model.bic(X) < latentia.Mixture(1).fit(X).bic(X)
        True
        """
        return self.model_.information("bic", self.read(X, sample_weight))

    def icl(self, X: Rows, sample_weight: PerRow = None) -> float:
        """BIC, plus a penalty for rows whose component is in doubt. Lower is better.

        Returns
        -------
        float

        Examples
        --------
        >>> model.icl(X) > model.bic(X)
        True
        """
        return self.model_.information("icl", self.read(X, sample_weight))

    def expected(self, X: Rows) -> OwnRows:
        """Each modelled column's mean, given the row's predictors and its other cells.

        A column's own cell plays no part, and a frame may lack the column. A group's other rows count.

        Returns
        -------
        array or frame of shape (n_rows, n_modelled)
            A frame for a frame in memory. Unordered words get a probability for each level, and a yes/no
            column that of yes. A row with a blank predictor gets NaN.

        Examples
        --------
        >>> model.expected([[np.nan]]).round(1).tolist()
        [[3.1]]
        """
        return self._expected(self.read(X))

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[OwnRows, np.ndarray]:
        """Draw independent rows. Without `random_state`, each call gives new ones.

        Returns
        -------
        rows : array or frame of shape (n_samples, n_columns)
            Of the kind that was fitted. Gaussian mixtures always give an array.
        components : ndarray of shape (n_samples,)

        Examples
        --------
        >>> rows, components = model.sample(200, random_state=0)
        >>> rows.shape, components.shape
        ((200, 1), (200,))
        """
        fitted, rng = self.model_, self._generator(random_state)
        values, components = fitted.sample(settings.whole_number("n_samples", n_samples, 1), rng)
        return self._table_of(values), components

    def bootstrap(
        self,
        X: Rows,
        n_replicates: int = 200,
        *,
        sample_weight: PerRow = None,
        labels: PerRow = None,
        level: float = 0.95,
        random_state: Seed = None,
    ) -> Bootstrap:
        """Standard errors and intervals for the parameters, from refits to the reweighted rows or groups.

        Parameters
        ----------
        n_replicates : int
            How many refits.

        Returns
        -------
        Bootstrap
            `estimates`, `standard_errors`, `intervals` and `replicates`, each by parameter name.

        Examples
        --------
        >>> low, high = model.bootstrap(X, 50, random_state=0).intervals["means"]
        >>> ((low < model.means_) & (model.means_ < high)).tolist()
        [[True], [True]]
        """
        return self._bootstrap(self.read(X, sample_weight, labels), n_replicates, level, random_state)

    def stepper(self, X: Rows, sample_weight: PerRow = None) -> Stepper:
        """Step through E and M by hand, from the fitted parameters or else from a start.

        Returns
        -------
        Stepper

        Examples
        --------
        >>> steps = latentia.Mixture(2, random_state=0).stepper(X)
        >>> before = steps.log_likelihood
        >>> steps.m_step().e_step().log_likelihood > before
        True
        """
        started = self
        if not self.__sklearn_is_fitted__():
            with warnings.catch_warnings(action="ignore"):
                started = clone(self).set_params(max_iter=0, n_init=1).fit(X, sample_weight=sample_weight)
        return Stepper(started.model_, self.read(X, sample_weight))

    def read(self, X: Rows, sample_weight: PerRow = None, labels: PerRow = None) -> Input:
        """Open rows for the methods of `model_`, without loading a file.

        Returns
        -------
        Input

        Examples
        --------
        >>> model.read(X).n_rows
        100
        """
        if self.group is not None:
            return open_sequences(X, None, self.group, None, sample_weight, labels, self.n_jobs, "group")
        return open_input(X, self.n_jobs).with_rows(sample_weight, labels)

    def _restored_model(self, saved: Section) -> FittedMixture:
        return FittedMixture.restored(saved)

    def _table_of(self, values: np.ndarray) -> OwnRows:
        return self._fitted.schema.decode(values)


@stored
@documented(glossary.ARGUMENTS, attributes=glossary.ATTRIBUTES)
class Mixture(MixtureEstimator):
    """A mixture of any family, or of mixed columns: numbers, counts, categories and blanks.

    Columns are independent within a component, except that all Gaussian columns form one block.

    Parameters
    ----------
    group : str
        The column whose equal values mark rows that share one component, such as a patient's visits.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Each component's share of the rows, or of the groups. With covariates, the average share.
    coefficients_ : ndarray of shape (n_components, n_responses, len(predictor_names_))
        With predictors, in their own units.
    weight_coefficients_ : ndarray of shape (n_components, len(covariate_names_))
        With covariates: of each component's log odds against the first.
    predictor_names_, covariate_names_ : list of str
        What each coefficient multiplies, the intercept first.
    means_, covariances_, rates_, probabilities_ : ndarrays of shape (n_components, ...)
        Those that the columns' families have. `parameters_` has all by name. Edits change the model.

    Examples
    --------
    >>> import numpy as np
    >>> import pyarrow as pa
    >>> import latentia
    >>> rng, keen = np.random.default_rng(0), np.arange(300) < 100
    >>> customers = pa.table({"spend": rng.normal(20 + 60 * keen, 8), "visits": rng.poisson(1 + 7 * keen)})
    >>> model = latentia.Mixture("auto", random_state=0).fit(customers)
    >>> model.families_
    {'spend': 'gaussian', 'visits': 'poisson'}
    >>> model.weights_.round(2).tolist()
    [0.67, 0.33]
    """

    init: Mapping[str, ArrayLike] | None
    fixed: Collection[str] | str

    def __init__(
        self,
        n_components: Counts = 1,
        family: FamilyChoice = "auto",
        covariance_type: str | None = None,
        *,
        n_factors: int | None = None,
        predictors: Sequence[ColumnName] | ColumnName | None = None,
        covariates: Sequence[ColumnName] | ColumnName | None = None,
        group: ColumnName | None = None,
        n_init: Starts = "auto",
        init: Mapping[str, ArrayLike] | None = None,
        tol: float | None = None,
        param_tol: float | None = None,
        max_iter: int = 10_000,
        criterion: Criterion | None = None,
        accelerate: bool = True,
        reg_covar: float | None = None,
        prior: PriorChoice = None,
        fixed: Collection[str] | str = (),
        forgetting: float = 0.0,
        warm_start: bool = False,
        checkpoint: FilePath | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _device(self, source: Input) -> str:
        device = super()._device(source)
        if all(own is None for own in (self.predictors, self.covariates, self.group)):
            return device
        if str(self.device or "cpu") != "cpu":
            raise InputError(f"Predictors, covariates and groups run on the CPU only, not on {device!r}")
        return "cpu"

    def _specification(self) -> MixtureSpecification:
        return MixtureSpecification(
            counts=settings.component_counts(self.n_components),
            covariance_type=self.covariance_type,
            n_factors=self.n_factors,
            ridge=self._ridge,
            family=self.family,
            given=Given(self.predictors, self.covariates, self.group is not None),
            criterion=self.criterion,
            prior=self.prior,
            init=self.init,
            fixed=self.fixed,
            last=self._last,
        )
