"""Hidden Markov models on the same families as mixtures."""

from __future__ import annotations  # help() then shows the types' short names.

from collections.abc import Collection, Mapping, Sequence, Sized
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.domains import as_numbers, probabilities
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.section import Section
from latentia.core.types import ColumnName, Counts, Criterion, OwnRows, PerRow, Rows, Seed, Starts
from latentia.engine import settings
from latentia.estimators import glossary
from latentia.estimators.findings import transition_table
from latentia.estimators.latent import LatentEstimator
from latentia.estimators.pooling import tails
from latentia.estimators.summary import TextTable
from latentia.estimators.uncertainty import Bootstrap
from latentia.families import FamilyChoice, PriorChoice
from latentia.fitting.chains import MarkovSpecification
from latentia.inputs.conditioning import Given
from latentia.inputs.opening import Input, input_files
from latentia.inputs.schema import Schema
from latentia.inputs.sequences import open_sequences
from latentia.inputs.stacking import stacked
from latentia.models.fitted.forecast import Forecast, forecast, future_cells
from latentia.models.fitted.markov import FittedChain
from latentia.models.latents.markov import stationary_distribution

_ARGUMENTS = """
X : array, frame, string, list of sequences, path or Dask collection
    Rows of shape (n_rows, n_columns), with NaN or null for blanks. Or one sequence as a string or a flat
    list, or several as a 3-D array or a list of arrays, frames or strings, whose results are stacked.
y : array
    Ignored, unless its size shows that it is `lengths`, which hmmlearn's programs pass second.
lengths : array of shape (n_sequences,)
    The rows in each of the stacked sequences. Without it or an `id` column, the rows are one sequence.
sample_weight : array of shape (n_sequences,) or (n_rows,), or str
    How many times each sequence counts, or the name of a column that says so.
labels : array of shape (n_rows,) or str
    Each row's known state, -1 where it is unknown, or the name of a column that holds them.
"""
_SETUP = """
>>> import numpy as np
>>> import latentia
>>> X = np.random.default_rng(0).normal(([[0]] * 20 + [[6]] * 20) * 3)
>>> model = latentia.HMM(2, "gaussian", random_state=0).fit(X)
"""


@stored
@documented(glossary.ARGUMENTS, _ARGUMENTS, attributes=glossary.ATTRIBUTES, setup=_SETUP)
class HMM(LatentEstimator[FittedChain]):
    """A hidden Markov model, trained by Baum-Welch.

    Sequences are rows with `lengths`, as in hmmlearn, or a long frame in any row order. Results for rows
    come back in the input's order. Sequences are numbered in the order in which they first appear.

    Parameters
    ----------
    lags : int
        Each state regresses every column on so many earlier rows, and the likelihood is conditional on each
        sequence's first ones. None is 0 where every column's family is named, and otherwise a choice.
    changes : {"differences", "returns"} or dict
        Model each step's difference or log return in place of the value: of all columns of numbers, or of
        those in a dict. None takes them of the automatic columns that wander, unless `lags` is given.
    transitions : {"full", "left_to_right"}
        From left to right, a sequence begins in state 0, and each step stays or moves on by one.
    id : str
        The column that says which sequence a row belongs to.
    time : str
        The column that orders a sequence's rows. Each row is one step, whatever the gap.
    n_mix : int
        Each state emits a mixture of this many components.
    init : dict
        Starting values by parameter name. A zero in "startprob" or "transmat" stays exactly zero.
    device : str
        Only "cpu".

    Attributes
    ----------
    startprob_ : ndarray of shape (n_components,)
        The first state's probabilities.
    transmat_ : ndarray of shape (n_components, n_components)
        Each row gives the chances of the next state. With covariates, their average.
    coefficients_ : ndarray of shape (n_components * n_mix, n_responses, len(predictor_names_))
        With predictors or lags, in their own units.
    transition_coefficients_ : ndarray of shape (n_components, n_components, len(covariate_names_))
        With covariates: from each state, of the next one's log odds against the first that can follow.
    predictor_names_, covariate_names_ : list of str
        What each coefficient multiplies, the intercept first.
    mixing_ : ndarray of shape (n_components, n_mix)
        The weights within each state.
    means_, covariances_, rates_, probabilities_ : ndarrays of shape (n_components * n_mix, ...)
        Those that the columns' families have. `parameters_` has all by name. Edits change the model.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> failures = np.random.default_rng(0).poisson(([[1]] * 50 + [[8]] * 25) * 4)
    >>> model = latentia.HMM(2, "poisson", random_state=0).fit(failures)
    >>> model.rates_.round().tolist()
    [[1.0], [8.0]]
    """

    _title = "Hidden Markov model"

    id: ColumnName | None
    time: ColumnName | None
    n_mix: int
    lags: int | None
    changes: str | Mapping[ColumnName, str] | None
    transitions: str
    init: Mapping[str, ArrayLike] | None
    fixed: Collection[str] | str

    startprob_: np.ndarray
    transmat_: np.ndarray
    mixing_: np.ndarray

    def __init__(
        self,
        n_components: Counts = 1,
        family: FamilyChoice = "auto",
        covariance_type: str | None = None,
        *,
        n_factors: int | None = None,
        predictors: Sequence[ColumnName] | ColumnName | None = None,
        covariates: Sequence[ColumnName] | ColumnName | None = None,
        lags: int | None = None,
        changes: str | Mapping[ColumnName, str] | None = None,
        transitions: Literal["full", "left_to_right"] = "full",
        id: ColumnName | None = None,
        time: ColumnName | None = None,
        n_mix: int = 1,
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

    def fit(
        self,
        X: Rows,
        y: PerRow = None,
        lengths: PerRow = None,
        sample_weight: PerRow = None,
        labels: PerRow = None,
    ) -> Self:
        """Search for the best fit to the sequences.

        Returns
        -------
        self

        Examples
        --------
        >>> model.fit(X, lengths=[40, 40, 40]).startprob_.round(2).tolist()
        [1.0, 0.0]
        """
        return self._fit(*self._steps_for(self._to_fit(X, y, lengths, sample_weight, labels)))

    def partial_fit(
        self,
        X: Rows,
        y: PerRow = None,
        lengths: PerRow = None,
        sample_weight: PerRow = None,
        labels: PerRow = None,
    ) -> Self:
        """Take one step of online EM on a batch of whole sequences. The first call runs the search.

        Returns
        -------
        self

        Examples
        --------
        >>> model.partial_fit(X[:40]).stop_reason_
        'online'
        """
        return self._partial_fit(self.read(X, _lengths(X, y, lengths), sample_weight, labels))

    def fit_predict(
        self,
        X: Rows,
        y: PerRow = None,
        lengths: PerRow = None,
        sample_weight: PerRow = None,
        labels: PerRow = None,
    ) -> np.ndarray:
        """Fit, and give the most probable path through the same rows.

        Returns
        -------
        ndarray of shape (n_rows,)

        Examples
        --------
        >>> model.fit_predict(X)[18:22].tolist()
        [0, 0, 1, 1]
        """
        source = self._to_fit(X, y, lengths, sample_weight, labels)
        return self._fit(*self._steps_for(source)).model_.predict(source)

    def predict(self, X: Rows, lengths: PerRow = None) -> np.ndarray:
        """The most probable path (Viterbi).

        Returns
        -------
        ndarray of shape (n_rows,)

        Examples
        --------
        >>> model.predict([[0.0], [np.nan], [0.5], [6.0]]).tolist()
        [0, 0, 0, 1]
        """
        return self.model_.predict(self.read(X, lengths))

    def decode(self, X: Rows, lengths: PerRow = None) -> tuple[float, np.ndarray]:
        """The most probable path, and how probable it is.

        Returns
        -------
        log_probability : float
            Of the path and the rows together.
        states : ndarray of shape (n_rows,)

        Examples
        --------
        >>> log_probability, states = model.decode(X)
        >>> log_probability < model.log_likelihood(X)
        True
        """
        fitted, source = self.model_, self.read(X, lengths)
        return fitted.best_joint(source)[0], fitted.predict(source)

    def predict_proba(self, X: Rows, lengths: PerRow = None) -> np.ndarray:
        """Each state's probability given the whole sequence.

        Returns
        -------
        ndarray of shape (n_rows, n_components)

        Examples
        --------
        >>> model.predict_proba([[0.0], [np.nan], [6.0]]).round(1).tolist()
        [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
        """
        return self.model_.predict_proba(self.read(X, lengths))

    def filter(self, X: Rows, lengths: PerRow = None, *, previous: ArrayLike | None = None) -> np.ndarray:
        """Each state's probability given the rows so far.

        Parameters
        ----------
        previous : array of shape (n_components,)
            For live data: the last row of the previous result, to go on from. With lags or changes, `X`
            begins with the earlier rows that they need.

        Returns
        -------
        ndarray of shape (n_rows, n_components)

        Examples
        --------
        >>> belief = model.filter([[0.0]])[-1]
        >>> model.filter([[np.nan]], previous=belief).round(2).tolist()
        [[0.95, 0.05]]
        """
        fitted, belief = self.model_, None
        if previous is not None:
            belief, size = as_numbers(previous, "previous"), fitted.n_components
            if belief.shape not in ((size,), (1, size)):
                raise InputError(f"previous must be one row of filter's result, with {size} probabilities")
            belief = probabilities((size,)).check(belief.ravel(), "previous")
        return fitted.filter(self.read(X, lengths), belief)

    def score_samples(self, X: Rows, lengths: PerRow = None) -> np.ndarray:
        """Each row's log density given the earlier rows. They add up to the log-likelihood.

        Returns
        -------
        ndarray of shape (n_rows,)

        Examples
        --------
        >>> model.score_samples([[0.0], [0.0], [6.0]]).round().tolist()
        [-1.0, -1.0, -4.0]
        """
        return self.model_.score_samples(self.read(X, lengths))

    def score_sequences(self, X: Rows, lengths: PerRow = None) -> np.ndarray:
        """Each sequence's log-likelihood. To classify sequences, compare those of one model for each class.

        Returns
        -------
        ndarray of shape (n_sequences,)

        Examples
        --------
        >>> model.score_sequences([[0.0, 0.5, 6.0], [3.0, 3.0]]).round().tolist()
        [-6.0, -11.0]
        """
        return self.model_.score_sequences(self.read(X, lengths))

    def expected(self, X: Rows, lengths: PerRow = None) -> OwnRows:
        """Each modelled column's mean, given the row's predictors and its other cells, and the earlier rows.

        A column's own cell plays no part, and a frame may lack the column.

        Returns
        -------
        array or frame of shape (n_rows, n_modelled)
            A frame for a frame in memory. Unordered words get a probability for each level, and a yes/no
            column that of yes. A row with a blank predictor gets NaN.

        Examples
        --------
        >>> model.expected([[0.0], [6.0], [np.nan]]).round()[2].tolist()
        [6.0]
        """
        return self._expected(self.read(X, lengths))

    def forecast(
        self,
        X: Rows,
        n_steps: int = 1,
        lengths: PerRow = None,
        *,
        future: Rows | None = None,
        level: float = 0.95,
    ) -> Forecast:
        """The states' probabilities, and the columns' means and intervals, after each sequence's end.

        Intervals come from simulated paths, and so do the means under predictors, lags or changes.

        Parameters
        ----------
        n_steps : int
            How far to look ahead.
        future : array or frame of shape (n_steps, n_columns) or (n_sequences * n_steps, n_columns)
            The predictors and covariates of the steps to come, for all sequences or for each in turn.

        Returns
        -------
        Forecast
            `states` of shape (n_sequences, n_steps, n_components), and `means` and `intervals` by column.

        Examples
        --------
        >>> model.forecast(X, 2).states.round(2).tolist()
        [[[0.03, 0.97], [0.06, 0.94]]]
        """
        fitted, count = self.model_, settings.whole_number("n_steps", n_steps, 1)
        cells = None if future is None else future_cells(fitted.schema, future)
        return forecast(fitted, self.read(X, lengths), count, cells, tails(level))

    def bootstrap(
        self,
        X: Rows,
        n_replicates: int = 200,
        *,
        lengths: PerRow = None,
        sample_weight: PerRow = None,
        labels: PerRow = None,
        level: float = 0.95,
        random_state: Seed = None,
    ) -> Bootstrap:
        """Standard errors and intervals for the parameters.

        They come from refits to the reweighted sequences or, with fewer than 20, to simulated ones.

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
        >>> model.bootstrap(X, 20, random_state=0).standard_errors["transmat"].shape
        (2, 2)
        """
        return self._bootstrap(
            self.read(X, lengths, sample_weight, labels), n_replicates, level, random_state
        )

    def log_likelihood(self, X: Rows, lengths: PerRow = None, sample_weight: PerRow = None) -> float:
        """The total over the sequences, which is hmmlearn's `score`.

        Returns
        -------
        float

        Examples
        --------
        >>> round(model.log_likelihood(X), 6) == round(model.log_likelihood_, 6)
        True
        """
        return self.model_.log_likelihood(self.read(X, lengths, sample_weight))[0]

    def score(self, X: Rows, y: PerRow = None, lengths: PerRow = None, sample_weight: PerRow = None) -> float:
        """The mean log-likelihood per row.

        Returns
        -------
        float

        Examples
        --------
        >>> round(model.score(X), 1)
        -1.5
        """
        total, weight = self.model_.log_likelihood(self.read(X, _lengths(X, y, lengths), sample_weight))
        return total / weight

    def aic(self, X: Rows, lengths: PerRow = None) -> float:
        """Akaike's information criterion: -2 log-likelihood + 2 parameters. Lower is better.

        Returns
        -------
        float

        Examples
        --------
        >>> round(model.aic(X) + 2 * model.log_likelihood(X))
        14
        """
        return self.model_.information("aic", self.read(X, lengths))

    def bic(self, X: Rows, lengths: PerRow = None) -> float:
        """The Bayesian information criterion: -2 log-likelihood + parameters x log rows. Lower is better.

        Returns
        -------
        float

        Examples
        --------
        >>> model.bic(X) < latentia.HMM(1, "gaussian").fit(X).bic(X)
        True
        """
        return self.model_.information("bic", self.read(X, lengths))

    def icl(self, X: Rows, lengths: PerRow = None) -> float:
        """BIC, with the most probable path's probability for the likelihood. Lower is better.

        Returns
        -------
        float

        Examples
        --------
        >>> model.icl(X) > model.bic(X)
        True
        """
        return self.model_.information("icl", self.read(X, lengths))

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> tuple[OwnRows, np.ndarray]:
        """Draw one sequence. Without `random_state`, each call gives a new one.

        Returns
        -------
        rows : array or frame of shape (n_samples, n_columns)
            Of the kind that was fitted.
        states : ndarray of shape (n_samples,)

        Examples
        --------
        >>> rows, states = model.sample(200, random_state=0)
        >>> rows.shape, states.shape
        ((200, 1), (200,))
        """
        fitted, rng = self.model_, self._generator(random_state)
        values, states = fitted.sample(settings.whole_number("n_samples", n_samples, 1), rng)
        return fitted.schema.decode(values), states

    def read(
        self, X: Rows, lengths: PerRow = None, sample_weight: PerRow = None, labels: PerRow = None
    ) -> Input:
        """Open rows as sequences, for the methods of `model_`.

        Returns
        -------
        Input

        Examples
        --------
        >>> model.read(X, lengths=[40, 80]).n_rows
        120
        """
        fitted = self._fitted.schema if self.__sklearn_is_fitted__() else None
        return self._open(X, lengths, sample_weight, labels, fitted)

    @property
    def arguments_(self) -> dict[str, object]:
        """The arguments that fit the same model again, with nothing left to choose."""
        schema = self.model_.schema
        own = {"lags": schema.lags, "changes": dict(schema.changes), "transitions": self.transitions}
        return super().arguments_ | {name: value for name, value in own.items() if value and value != "full"}

    @property
    def stationary_distribution_(self) -> np.ndarray:
        """The long-run share of time in each state, for a chain that begins as `startprob_` says."""
        return stationary_distribution(self.model_.parameters)

    @property
    def dwell_times_(self) -> np.ndarray:
        """The expected number of steps in a stay in each state. An absorbing state's is infinite."""
        return self.model_.dwell_times

    def _specification(self) -> MarkovSpecification:
        return MarkovSpecification(
            counts=settings.component_counts(self.n_components),
            covariance_type=self.covariance_type,
            n_factors=self.n_factors,
            ridge=self._ridge,
            family=self.family,
            given=Given(self.predictors, self.covariates, is_sequence=True),
            lags=self.lags,
            changes=self.changes,
            transitions=self.transitions,
            criterion=self.criterion,
            prior=self.prior,
            init=self.init,
            fixed=self.fixed,
            last=self._last,
            n_mix=settings.whole_number("n_mix", self.n_mix, 1),
        )

    def _device(self, source: Input) -> str:
        if str(self.device or "cpu") != "cpu":
            raise InputError(f"{type(self).__name__} runs on the CPU only, not on {self.device!r}")
        return "cpu"

    def _restored_model(self, saved: Section) -> FittedChain:
        return FittedChain.restored(saved)

    def _structure_tables(self, fitted: FittedChain) -> list[TextTable]:
        return [transition_table(fitted)]

    def _open(
        self, X: Rows, lengths: PerRow, weights: PerRow, labels: PerRow, fitted: Schema | None
    ) -> Input:
        rows, own_lengths = stacked(X, fitted, lengths is not None)
        if own_lengths is not None and lengths is not None:
            raise InputError("The sequences come one by one, so they need no lengths")
        if own_lengths is not None and isinstance(labels, list | tuple) and np.ndim(labels[0]):
            labels = np.concatenate(labels)
        lengths = lengths if own_lengths is None else own_lengths
        return open_sequences(rows, lengths, self.id, self.time, weights, labels, self.n_jobs)

    def _to_fit(self, X: Rows, y: PerRow, lengths: PerRow, weights: PerRow, labels: PerRow) -> Input:
        """An earlier fit has no say in how the rows are read."""
        return self._open(X, _lengths(X, y, lengths), weights, labels, None)


def _lengths(X: Rows, second: PerRow, lengths: PerRow) -> PerRow:
    """The second argument is `y` to scikit-learn and `lengths` to hmmlearn. Its size tells which."""
    if lengths is not None or second is None:
        return lengths
    second = np.asarray(second)
    if isinstance(X, str) or (not hasattr(X, "shape") and input_files(X)):
        return second
    shape = X.shape if hasattr(X, "shape") else (len(X),) if isinstance(X, Sized) else np.asarray(X).shape
    are_single_steps = second.dtype.kind in "iu" and (second == 1).all()
    return None if second.shape[:1] == shape[:1] and not are_single_steps else second
