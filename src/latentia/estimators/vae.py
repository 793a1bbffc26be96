"""The variational autoencoder, as a scikit-learn estimator."""

from __future__ import annotations  # help() then shows the types' short names.

import copy
import warnings
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, validate_data

from latentia.core.archive import Document
from latentia.core.arguments import stored
from latentia.core.documentation import documented
from latentia.core.errors import FitWarning, InputError, listing
from latentia.core.section import Section
from latentia.core.types import Seed
from latentia.engine import settings
from latentia.estimators.base import Estimator
from latentia.estimators.summary import Findings
from latentia.fitting.vae import Recipe, TrainingRecord, fit_autoencoder
from latentia.inputs.cells import Series
from latentia.models.vae.fitted import LIKELIHOODS, FittedAutoencoder

_ARGUMENTS = """
X : array or frame of shape (n_rows, n_columns)
    Numbers, without blanks. A fitted model matches a frame's columns by name.
"""

_SETUP = """
>>> import numpy as np
>>> import latentia
>>> X = np.random.default_rng(0).normal(np.linspace(0, 9, 100)[:, None] * [1, 2, 3])
>>> model = latentia.VAE(1, hidden_layer_sizes=(), max_iter=20, tol=0, random_state=0).fit(X)
"""

_AUTO_COMPONENTS = 10
_MOST_NOISES = 10  # Columns in the summary.


@stored
@documented(_ARGUMENTS, setup=_SETUP)
class VAE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A variational autoencoder: variational EM in which one network does every row's E-step.

    It needs the `torch` extra. Gaussian columns are standardised inside, and results are in the data's
    units.

    Parameters
    ----------
    n_components : int or "auto"
        The number of latent dimensions. "auto" is one per column, up to 10.
    likelihood : {"auto", "bernoulli", "gaussian"}
        "auto" is Bernoulli if every value is 0 or 1.
    hidden_layer_sizes : tuple of int
        The encoder's layers, which the decoder mirrors. () makes both linear.
    covariance_type : {"diag", "spherical"}
        The Gaussian noise: a variance for each column, or one for all.
    max_iter : int
        The most epochs.
    tol : float
        The gain in the bound per row that counts as progress. 0 runs all of `max_iter`.
    batch_size : int
        The rows in one step of Adam.
    learning_rate : float
        Adam's at the start. It falls at each plateau.
    validation_fraction : float
        The share of rows held out to decide when to stop, up to 0.5. With 0 the training rows decide.
    n_draws : int
        The importance samples behind `score_samples`.
    device : str
        "cpu" or "cuda".
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    history_, reconstruction_history_, kl_history_ : ndarrays of shape (n_iter_,)
        The ELBO per training row in each epoch, and its two terms.
    validation_history_ : ndarray of shape (n_iter_,) or None
        The ELBO per held-out row after each epoch.
    best_iter_ : int
        The epoch whose weights were kept, counted from 1.
    converged_, stop_reason_, n_iter_ : bool, str, int
        How training ended.
    log_likelihood_ : float
        The importance-weighted total over all the rows given to `fit`.
    n_components_, likelihood_ : int, str
        What was chosen.
    noise_variance_ : ndarray of shape (n_columns,) or None
        In the data's units. None for the Bernoulli likelihood.
    active_components_ : ndarray of bool, of shape (n_components,)
        Whether each latent dimension carries information.
    weights_ : dict of ndarrays
        The networks' arrays, by name.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> pixels = np.random.default_rng(0).random((200, 16)) < 0.3
    >>> model = latentia.VAE(2, max_iter=5, tol=0, random_state=0).fit(pixels)
    >>> model.likelihood_, model.transform(pixels).shape
    ('bernoulli', (200, 2))
    """

    n_components: int | Literal["auto"]
    likelihood: str
    hidden_layer_sizes: tuple[int, ...]
    covariance_type: str
    max_iter: int
    tol: float
    batch_size: int
    learning_rate: float
    validation_fraction: float
    n_draws: int
    device: str
    verbose: bool

    n_components_: int
    weights_: dict[str, np.ndarray]
    noise_variance_: np.ndarray | None

    _fitted: FittedAutoencoder
    _record: TrainingRecord

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        likelihood: str = "auto",
        hidden_layer_sizes: tuple[int, ...] = (256, 128),
        covariance_type: str = "diag",
        max_iter: int = 10_000,
        tol: float = 1e-2,
        batch_size: int = 128,
        learning_rate: float = 3e-3,
        validation_fraction: float = 0.1,
        n_draws: int = 128,
        random_state: Seed = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Train both networks on the rows of `X`.

        Returns
        -------
        self

        Examples
        --------
        >>> model.fit(X).history_.shape
        (20,)
        """
        columns = copy.copy(self)  # scikit-learn notes the names on it, and a fit that fails changes nothing.
        data = columns._numbers(X, reset=True)
        recipe = self._recipe(data)
        if recipe.is_bernoulli:
            columns._require_binary(data)
        fitted, record = fit_autoencoder(data, recipe, np.random.default_rng(self.random_state))
        self._begin_with(fitted, record, getattr(columns, "feature_names_in_", None))
        for note in self.notes_:
            warnings.warn(note, FitWarning, stacklevel=2)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Each row's code: its posterior mean in the latent space.

        Returns
        -------
        ndarray of shape (n_rows, n_components)

        Examples
        --------
        >>> model.transform(X).shape
        (100, 1)
        """
        return self._model().encode(self._rows(X), self.device)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The expected row for each latent code: probabilities, or means in the data's units.

        Parameters
        ----------
        X : array of shape (n_rows, n_components)
            The codes.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)

        Examples
        --------
        >>> model.inverse_transform([[-1.0], [1.0]]).shape
        (2, 3)
        """
        fitted, codes = self._model(), check_array(X)
        if codes.shape[1] != self.n_components_:
            raise InputError(f"Codes need {self.n_components_} columns, but these have {codes.shape[1]}")
        return fitted.decode(codes, self.device)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each row's log-likelihood by importance sampling: a lower bound that tightens with `n_draws`.

        Returns
        -------
        ndarray of shape (n_rows,)

        Examples
        --------
        >>> usual, strange = model.score_samples([[4, 8, 12], [40, 0, -40]])
        >>> bool(usual > strange)
        True
        """
        fitted, n_draws = self._model(), settings.whole_number("n_draws", self.n_draws, 1)
        return fitted.score_samples(self._rows(X), n_draws, self.device)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean of `score_samples`.

        Returns
        -------
        float

        Examples
        --------
        >>> model.score(X) > model.score(X + 50)
        True
        """
        return float(self.score_samples(X).mean())

    def log_likelihood(self, X: ArrayLike) -> float:
        """The sum of `score_samples`.

        Returns
        -------
        float

        Examples
        --------
        >>> bool(np.isclose(model.log_likelihood(X), model.log_likelihood_))
        True
        """
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """New rows from the model, noise included. The seed defaults to the model's `random_state`.

        Parameters
        ----------
        n_samples : int
            How many rows to draw.

        Returns
        -------
        ndarray of shape (n_samples, n_columns)

        Examples
        --------
        >>> model.sample(5).shape
        (5, 3)
        """
        self._require_fit()
        settings.whole_number("n_samples", n_samples, 1)
        random = np.random.default_rng(self.random_state if random_state is None else random_state)
        means = self.inverse_transform(random.standard_normal((n_samples, self.n_components_)))
        if (noise := self._model().noise_variance) is None:
            return (random.random(means.shape) < means).astype(np.float64)
        return random.normal(means, np.sqrt(noise))

    def _recipe(self, data: np.ndarray) -> Recipe:
        likelihood = settings.one_of("likelihood", self.likelihood, ("auto", *LIKELIHOODS))
        if not isinstance(self.hidden_layer_sizes, tuple | list):
            raise InputError(
                f"hidden_layer_sizes must be a tuple of whole numbers, not {self.hidden_layer_sizes!r}"
            )
        if (held_out := settings.number("validation_fraction", self.validation_fraction)) > 0.5:
            raise InputError(f"validation_fraction must be at most 0.5, not {held_out}")
        n_latent = min(data.shape[1], _AUTO_COMPONENTS) if self.n_components == "auto" else self.n_components
        return Recipe(
            n_latent=settings.whole_number('n_components, unless "auto",', n_latent, 1),
            is_bernoulli=bool(_is_binary(data).all()) if likelihood == "auto" else likelihood == "bernoulli",
            hidden=tuple(
                settings.whole_number("Each of hidden_layer_sizes", own, 1) for own in self.hidden_layer_sizes
            ),
            shared_noise=settings.one_of("covariance_type", self.covariance_type, ("diag", "spherical"))
            == "spherical",
            max_iter=settings.whole_number("max_iter", self.max_iter, 1),
            tol=settings.number("tol", self.tol),
            batch_size=settings.whole_number("batch_size", self.batch_size, 1),
            learning_rate=settings.number("learning_rate", self.learning_rate, above_zero=True),
            validation_fraction=held_out,
            n_draws=settings.whole_number("n_draws", self.n_draws, 1),
            device=self.device,
            verbose=self.verbose,
        )

    def _begin_with(self, fitted: FittedAutoencoder, record: TrainingRecord, names: ArrayLike | None) -> None:
        self._forget_fit()
        self._publish(
            {
                "_fitted": fitted,
                "_record": record,
                "_n_features_out": fitted.n_latent,
                "n_features_in_": len(fitted.centre),
                "n_components_": fitted.n_latent,
                "n_parameters_": sum(array.size for array in fitted.weights.values()),
                "likelihood_": fitted.likelihood,
                "weights_": fitted.weights,
                "noise_variance_": fitted.noise_variance,
                "active_components_": record.active,
                "reconstruction_history_": record.reconstruction,
                "kl_history_": record.divergence,
                "validation_history_": record.validation,
                "best_iter_": record.best_iter,
            }
        )
        if names is not None:
            self._publish({"feature_names_in_": np.array(names, dtype=object)})
        self._publish_diagnostics(record.diagnostics)

    def _model(self) -> FittedAutoencoder:
        """With any edits to `weights_`, checked."""
        self._require_fit()
        return replace(self._fitted, weights=self.weights_)

    def _saved_fit(self) -> Document | None:
        if not self.__sklearn_is_fitted__():
            return None
        names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        return {"names": names} | self._model().saved() | self._record.saved()

    def _restore_fit(self, fit: Section) -> None:
        fitted, names = FittedAutoencoder.restored(fit), fit.texts("names") if fit.has("names") else None
        self._begin_with(fitted, TrainingRecord.restored(fit, fitted.n_latent), names)

    def _findings(self) -> Findings:
        fitted, record = self._model(), self._record
        kept = record.best_iter - 1
        headline = (
            f"Variational autoencoder: {len(fitted.centre)} {fitted.likelihood.capitalize()} columns, "
            f"{fitted.n_latent} latent dimensions ({record.active.sum()} in use), "
            f"{self.n_parameters_:,} weights"
        )
        facts = [
            f"{'Converged' if self.converged_ else 'Not converged'} after {self.n_iter_} epochs "
            f"({self.stop_reason_}); kept epoch {record.best_iter}",
            f"ELBO per row {self.history_[kept]:.3f} = "
            f"reconstruction {record.reconstruction[kept]:.3f} - KL {record.divergence[kept]:.3f}",
        ]
        if record.validation is not None:
            facts.append(f"ELBO per held-out row {record.validation[kept]:.3f}")
        facts.append(f"Log-likelihood {self.log_likelihood_:,.1f} (importance-weighted bound)")
        if (variances := fitted.noise_variance) is not None:
            noises = listing(
                range(len(variances)), _MOST_NOISES, lambda c: f"{self._column(c)} {variances[c] ** 0.5:.3g}"
            )
            facts.append(f"Noise sd: {noises}")
        return Findings(headline, facts)

    def _rows(self, X: ArrayLike) -> np.ndarray:
        if hasattr(self, "feature_names_in_") and nw.dependencies.is_into_dataframe(X):
            frame, names = nw.from_native(X, eager_only=True), list(self.feature_names_in_)
            if missing := [name for name in names if name not in frame.columns]:
                raise InputError(f"The table lacks columns that the model was fitted on: {missing}")
            X = frame[names].to_native()
        data, fitted = self._numbers(X, reset=False), self._fitted
        if fitted.likelihood == "gaussian":
            return (data - fitted.centre) / fitted.scale
        self._require_binary(data)
        return data

    def _numbers(self, X: ArrayLike, reset: bool) -> np.ndarray:
        if nw.dependencies.is_into_dataframe(X):
            for column in nw.from_native(X, eager_only=True).iter_columns():
                if not _holds_numbers(column):
                    raise InputError(
                        f"Column {column.name!r} holds {column.dtype}, not numbers: encode it or leave it out"
                    )
        data = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            ensure_all_finite=False,
            ensure_min_samples=2 if reset else 1,
        )
        self._require(np.isfinite(data), data, "a VAE takes no NaN or inf; latentia.Imputer fills in blanks")
        return data

    def _require_binary(self, data: np.ndarray) -> None:
        advice = "the Bernoulli likelihood needs 0 or 1; binarise it, or fit with likelihood='gaussian'"
        self._require(_is_binary(data), data, advice)

    def _require(self, valid: np.ndarray, data: np.ndarray, advice: str) -> None:
        if not valid.all():
            row, column = np.unravel_index(valid.argmin(), valid.shape)
            raise InputError(
                f"Column {self._column(int(column))} has {data[row, column]} in row {row}: {advice}"
            )

    def _column(self, index: int) -> str:
        return repr(self.feature_names_in_[index]) if hasattr(self, "feature_names_in_") else f"x{index}"


def _holds_numbers(column: Series) -> bool:
    if column.dtype == nw.Object:
        return all(cell is None or isinstance(cell, Real | Decimal | np.bool_) for cell in column.to_list())
    return column.dtype.is_numeric() or column.dtype == nw.Boolean


def _is_binary(data: np.ndarray) -> np.ndarray:
    return (data == 0) | (data == 1)
