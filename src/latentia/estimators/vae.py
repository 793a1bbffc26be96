"""The variational autoencoder, as a scikit-learn estimator."""

from __future__ import annotations  # help() then shows the types' short names.

import warnings
from collections.abc import Callable
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array, check_is_fitted, check_scalar, validate_data
from tqdm.auto import tqdm

from latentia.core.devices import resolve_device
from latentia.core.documentation import documented
from latentia.core.domains import Domain, above, check_all
from latentia.core.errors import FitWarning, InputError
from latentia.core.storage import Saveable, stored
from latentia.inputs.cells import Series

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

if TYPE_CHECKING:  # These import torch, which waits until `resolve_device` has said how to install it.
    from torch import Tensor

    from latentia.models.vae import Autoencoder
    from latentia.models.vae_training import Training

_AUTO_COMPONENTS = 10
_MIN_HELD_OUT = 5  # Fewer rows say nothing about when to stop.
_MIN_NOISE = 1e-3  # As a share of a column's standard deviation.
_ACTIVE_VARIANCE = 0.01  # A latent dimension is in use if its posterior mean varies more than this.


@stored
@documented(_ARGUMENTS, setup=_SETUP)
class VAE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Saveable, BaseEstimator):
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

    _parameter_constraints: ClassVar[dict[str, list[object]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "likelihood": [StrOptions({"auto", "bernoulli", "gaussian"})],
        "hidden_layer_sizes": [tuple, list],
        "covariance_type": [StrOptions({"diag", "spherical"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="both")],
        "n_draws": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }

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
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.likelihood = likelihood
        self.hidden_layer_sizes = hidden_layer_sizes
        self.covariance_type = covariance_type
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.n_draws = n_draws
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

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
        self._validate_params()
        for width in self.hidden_layer_sizes:
            check_scalar(width, "Each of hidden_layer_sizes", Integral, min_val=1)
        resolve_device(self.device)
        self.__dict__.pop("weights_", None)  # A failed fit must not pair old weights with new columns.
        data = self._numbers(X, reset=True)
        self.likelihood_ = self.likelihood
        if self.likelihood == "auto":
            self.likelihood_ = "bernoulli" if _is_binary(data).all() else "gaussian"
        self._centre, self._scale, noise_floor = _units(data, self.likelihood_, self.covariance_type)
        rows = self._standardised(data)

        n_latent = min(data.shape[1], _AUTO_COMPONENTS) if self.n_components == "auto" else self.n_components
        self.n_components_ = self._n_features_out = n_latent
        random = np.random.default_rng(self.random_state)
        self._seed = int(random.integers(2**31))
        self._train(self._training(rows, noise_floor, random))
        self.n_parameters_ = sum(array.size for array in self.weights_.values())
        noise = self.weights_.get("noise_variance")
        self.noise_variance_ = None if noise is None else noise * self._scale**2
        self.active_components_ = self._encode(rows).var(axis=0) > _ACTIVE_VARIANCE
        self.log_likelihood_ = float(self._score(rows).sum())
        if not self.converged_ and self.tol > 0:
            message = f"The VAE had not converged after max_iter={self.max_iter} epochs: raise max_iter"
            warnings.warn(message, FitWarning, stacklevel=2)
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
        return self._encode(self._rows(X))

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
        network, codes = self._network(), check_array(X)
        if codes.shape[1] != self.n_components_:
            raise InputError(f"Codes need {self.n_components_} columns, but these have {codes.shape[1]}")
        return _by_blocks(network, network.decode, codes) * self._scale + self._centre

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
        return self._score(self._rows(X))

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

    def sample(self, n_samples: int = 1, random_state: int | np.random.Generator | None = None) -> np.ndarray:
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
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        random = np.random.default_rng(self.random_state if random_state is None else random_state)
        means = self.inverse_transform(random.standard_normal((n_samples, self.n_components_)))
        if self.noise_variance_ is None:
            return (random.random(means.shape) < means).astype(np.float64)
        return random.normal(means, np.sqrt(self.noise_variance_))

    def summary(self) -> str:
        """The model and its fit, in a few lines.

        Returns
        -------
        str

        Examples
        --------
        >>> print(model.summary().split(",")[0])
        Variational autoencoder: 3 Gaussian columns
        """
        check_is_fitted(self)
        kept = self.best_iter_ - 1
        lines = [
            f"Variational autoencoder: {self.n_features_in_} {self.likelihood_.capitalize()} columns, "
            f"{self.n_components_} latent dimensions ({self.active_components_.sum()} in use), "
            f"{self.n_parameters_:,} weights",
            f"{'Converged' if self.converged_ else 'Not converged'} after {self.n_iter_} epochs "
            f"({self.stop_reason_}); kept epoch {self.best_iter_}",
            f"ELBO per row {self.history_[kept]:.3f} = "
            f"reconstruction {self.reconstruction_history_[kept]:.3f} - KL {self.kl_history_[kept]:.3f}",
        ]
        if self.validation_history_ is not None:
            lines.append(f"ELBO per held-out row {self.validation_history_[kept]:.3f}")
        lines.append(f"Log-likelihood {self.log_likelihood_:,.1f} (importance-weighted bound)")
        if self.noise_variance_ is not None:
            noise = [f"{self._column(c)} {sd:.3g}" for c, sd in enumerate(np.sqrt(self.noise_variance_[:10]))]
            lines.append(f"Noise sd: {', '.join(noise)}{', ...' if self.n_features_in_ > len(noise) else ''}")
        return "\n".join(lines)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _training(self, rows: np.ndarray, noise_floor: np.ndarray, random: np.random.Generator) -> Training:
        import torch

        from latentia.models.vae import Autoencoder, initial_weights
        from latentia.models.vae_training import Training

        n_held_out = int(self.validation_fraction * len(rows))
        trained = monitored = rows
        if n_held_out >= _MIN_HELD_OUT:
            monitored, trained = np.split(random.permutation(rows), [n_held_out])
        bernoulli = self.likelihood_ == "bernoulli"
        weights = initial_weights(
            trained, tuple(self.hidden_layer_sizes), self.n_components_, bernoulli, random
        )
        return Training(
            Autoencoder.on(resolve_device(self.device), weights, torch.float32),
            trained,
            monitored,
            noise_floor,
            shared_noise=self.covariance_type == "spherical",
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            tol=self.tol,
            random=random,
        )

    def _train(self, training: Training) -> None:
        epochs = []
        with tqdm(islice(training.epochs(), self.max_iter), unit=" epochs", disable=not self.verbose) as bar:
            for epoch in bar:
                epochs.append(epoch)
                bar.set_postfix(bound=epoch.monitored + self._log_jacobian, refresh=False)
        reconstruction, self.kl_history_, monitored = np.array(epochs).T
        self.reconstruction_history_ = reconstruction + self._log_jacobian
        self.history_ = self.reconstruction_history_ - self.kl_history_
        held_out = training.monitored_rows is not training.rows
        self.validation_history_ = monitored + self._log_jacobian if held_out else None
        self.weights_, self.best_iter_, self.n_iter_ = training.best_weights, training.best_epoch, len(epochs)
        self.converged_ = training.converged
        plateau = f"the {'held-out' if held_out else 'training'} bound stopped rising"
        self.stop_reason_ = plateau if self.converged_ else "max_iter"

    @property
    def _log_jacobian(self) -> float:
        """What takes a log density from standard units to the data's."""
        return -float(np.log(self._scale).sum())

    def _network(self) -> Autoencoder:
        check_is_fitted(self)
        device = resolve_device(self.device)
        from latentia.models.vae import Autoencoder

        self._check_state()
        return Autoencoder.on(device, self.weights_)

    def _check_state(self) -> None:
        """Each layer must take what the one before it gives. The hidden layers may have any width."""
        if not self.__sklearn_is_fitted__():
            return
        n_columns, n_latent = self.n_features_in_, self.n_components_
        domains = {"noise_variance": above(0, (n_columns,))}
        for network, width, last in (("encoder", n_columns, 2 * n_latent), ("decoder", n_latent, n_columns)):
            layers = [name.removesuffix(".bias") for name in self.weights_ if name.endswith(".bias")]
            layers = [layer for layer in layers if layer.startswith(network)]
            for layer in layers:
                height = last if layer == layers[-1] else np.size(self.weights_[f"{layer}.bias"])
                domains |= {f"{layer}.weight": Domain((height, width)), f"{layer}.bias": Domain((height,))}
                width = height
        check_all(domains, self.weights_, "weights_[{!r}]".format)

    def _encode(self, rows: np.ndarray) -> np.ndarray:
        network = self._network()
        return _by_blocks(network, lambda block: network.encode(block)[0], rows)

    def _score(self, rows: np.ndarray) -> np.ndarray:
        check_scalar(self.n_draws, "n_draws", Integral, min_val=1)
        network = self._network()
        draws = network.even_draws(self.n_draws, self._seed)
        bounds = _by_blocks(network, lambda block: network.importance_bound(block, draws), rows, self.n_draws)
        return bounds + self._log_jacobian

    def _rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_") and nw.dependencies.is_into_dataframe(X):
            frame, names = nw.from_native(X, eager_only=True), list(self.feature_names_in_)
            if missing := [name for name in names if name not in frame.columns]:
                raise InputError(f"The table lacks columns that the model was fitted on: {missing}")
            X = frame[names].to_native()
        return self._standardised(self._numbers(X, reset=False))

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
        self._require(np.isfinite(data), data, "a VAE takes no NaN or inf; latentia.Imputer fills in gaps")
        return data

    def _standardised(self, data: np.ndarray) -> np.ndarray:
        if self.likelihood_ == "bernoulli":
            advice = "the Bernoulli likelihood needs 0 or 1; binarise it, or fit with likelihood='gaussian'"
            self._require(_is_binary(data), data, advice)
            return data
        return (data - self._centre) / self._scale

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


def _units(
    data: np.ndarray, likelihood: str, covariance_type: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre and scale, and the floor on its noise variance in those units."""
    zeros, ones = np.zeros(data.shape[1]), np.ones(data.shape[1])
    if likelihood == "bernoulli":
        return zeros, ones, zeros
    # On rounded data, noise under half a step would buy unbounded density with spikes on the grid.
    gaps = (np.diff(np.unique(column)) for column in data.T)
    half_step = np.array([gap.min() / 2 if gap.size else 0.0 for gap in gaps])
    varies, spread = half_step > 0, data.std(axis=0)
    if not varies.any():
        raise InputError("Every column is constant, so there is nothing to learn")
    if covariance_type == "spherical":  # Scaling the columns separately would change this model.
        scale, floor = np.sqrt(np.mean(spread**2)) * ones, half_step[varies].min()
    else:  # A constant column has no units of its own, and borrows typical ones.
        scale = np.where(varies, np.maximum(spread, half_step), np.median(spread[varies]))
        floor = np.where(varies, half_step, scale / 10)
    return data.mean(axis=0), scale, np.maximum(floor / scale, _MIN_NOISE) ** 2


def _by_blocks(
    network: Autoencoder, function: Callable[[Tensor], Tensor], rows: np.ndarray, n_draws: int = 1
) -> np.ndarray:
    blocks = network.blocks(rows, n_draws)
    return np.concatenate([function(network.tensor(block)).cpu().numpy() for block in blocks])
