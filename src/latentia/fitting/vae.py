"""Fitting an autoencoder. It has no statistics that merge, so it trains in a loop of its own."""

from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from latentia.backends.torch.devices import resolve_device
from latentia.core.archive import Document
from latentia.core.domains import Domain
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.engine.progress import showing_progress
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.vae.fitted import FittedAutoencoder, log_jacobian

_MIN_HELD_OUT = 5  # Fewer rows say nothing about when to stop.
_MIN_NOISE = 1e-3  # As a share of a column's standard deviation.
_ACTIVE_VARIANCE = 0.01  # A latent dimension is in use if its posterior mean varies more than this.


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A VAE's arguments, checked."""

    n_latent: int
    is_bernoulli: bool
    hidden: tuple[int, ...]
    shared_noise: bool
    max_iter: int
    tol: float
    batch_size: int
    learning_rate: float
    validation_fraction: float
    n_draws: int
    device: str
    verbose: bool


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """Each history is per row, for each epoch, in the data's units."""

    diagnostics: Diagnostics
    reconstruction: np.ndarray
    divergence: np.ndarray
    validation: np.ndarray | None
    best_iter: int
    active: np.ndarray  # Whether each latent dimension carries information.

    def saved(self) -> Document:
        return {
            "diagnostics": self.diagnostics.saved(),
            "reconstruction_history": self.reconstruction,
            "kl_history": self.divergence,
            "validation_history": self.validation,
            "best_iter": self.best_iter,
            "active_components": self.active,
        }

    @classmethod
    def restored(cls, saved: Section, n_latent: int) -> Self:
        diagnostics = Diagnostics.restored(saved.section("diagnostics"))
        by_epoch = Domain((diagnostics.n_iter,))
        return cls(
            diagnostics,
            saved.array("reconstruction_history", by_epoch),
            saved.array("kl_history", by_epoch),
            saved.array("validation_history", by_epoch) if saved.has("validation_history") else None,
            saved.whole("best_iter", 1, below=diagnostics.n_iter + 1),
            saved.flags("active_components", (n_latent,)),
        )


def fit_autoencoder(
    data: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> tuple[FittedAutoencoder, TrainingRecord]:
    device = resolve_device(recipe.device)  # It says how to install torch, which the imports below need.
    import torch

    from latentia.models.vae.networks import Autoencoder, initial_weights
    from latentia.models.vae.training import Training

    centre, scale, noise_floor = _units(data, recipe)
    rows, seed = data if recipe.is_bernoulli else (data - centre) / scale, int(rng.integers(2**31))
    trained = monitored = rows
    if (n_held_out := int(recipe.validation_fraction * len(rows))) >= _MIN_HELD_OUT:
        monitored, trained = np.split(rng.permutation(rows), [n_held_out])
    weights = initial_weights(trained, recipe.hidden, recipe.n_latent, recipe.is_bernoulli, rng)
    training = Training(
        Autoencoder.on(device, weights, torch.float32),
        trained,
        monitored,
        noise_floor,
        shared_noise=recipe.shared_noise,
        batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate,
        tol=recipe.tol,
        random=rng,
    )
    epochs, jacobian = [], log_jacobian(scale)
    with showing_progress(int(recipe.verbose)) as progress:
        for epoch in islice(training.epochs(), recipe.max_iter):
            epochs.append(epoch)
            progress.record(len(rows), np.array([epoch.monitored + jacobian]))

    fitted = FittedAutoencoder(
        weights=training.best_weights, n_latent=recipe.n_latent, centre=centre, scale=scale, seed=seed
    )
    reconstruction, divergence, bounds = np.array(epochs).T + np.array([[jacobian], [0], [jacobian]])
    is_held_out = monitored is not trained
    plateau = f"the {'held-out' if is_held_out else 'training'} bound stopped rising"
    unconverged = f"The VAE had not converged after max_iter={recipe.max_iter} epochs: raise max_iter"
    diagnostics = Diagnostics(
        converged=training.converged,
        stop_reason=plateau if training.converged else "max_iter",
        n_iter=len(epochs),
        log_likelihood=float(fitted.score_samples(rows, recipe.n_draws, recipe.device).sum()),
        history=reconstruction - divergence,
        notes=() if training.converged or not recipe.tol else (unconverged,),
    )
    active = fitted.encode(rows, recipe.device).var(axis=0) > _ACTIVE_VARIANCE
    validation = bounds if is_held_out else None
    return fitted, TrainingRecord(
        diagnostics, reconstruction, divergence, validation, training.best_epoch, active
    )


def _units(data: np.ndarray, recipe: Recipe) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre and scale, and the floor on its noise variance in those units."""
    zeros, ones = np.zeros(data.shape[1]), np.ones(data.shape[1])
    if recipe.is_bernoulli:
        return zeros, ones, zeros
    # On rounded data, noise under half a step would buy unbounded density with spikes on the grid.
    steps = (np.diff(np.unique(column)) for column in data.T)
    half_step = np.array([own.min() / 2 if own.size else 0.0 for own in steps])
    varies, spread = half_step > 0, data.std(axis=0)
    if not varies.any():
        raise InputError("Every column is constant, so there is nothing to learn")
    if recipe.shared_noise:  # Scaling the columns separately would change this model.
        scale, floor = np.sqrt(np.mean(spread**2)) * ones, half_step[varies].min()
    else:  # A constant column has no units of its own, and borrows typical ones.
        scale = np.where(varies, np.maximum(spread, half_step), np.median(spread[varies]))
        floor = np.where(varies, half_step, scale / 10)
    return data.mean(axis=0), scale, np.maximum(floor / scale, _MIN_NOISE) ** 2
