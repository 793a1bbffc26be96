"""Amortised variational EM by minibatches.

One gradient step on the ELBO improves the encoder (the E-step) and the decoder (the M-step) together.
The Gaussian noise has an exact M-step, so it follows a running mean of the squared residuals instead.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from latentia.core.errors import InputError
from latentia.models.vae.networks import Autoencoder, Weights

_STEP_SIZES = (1, 0.3, 0.1, 0.03)  # Times the learning rate. Each plateau moves on to the next.
_PATIENCE_STEPS = 200  # A plateau lasts this many steps, and at least...
_PATIENCE_EPOCHS = 5  # ...this many epochs.
_NOISE_RATE = 0.05
_FIRST_NOISE_CAP, _WARM_UP_STEPS = 0.1, 200
_MAX_GRADIENT_NORM = 100.0
_MONITOR_PAIRS, _MAX_PAIRS_PER_ROW = 2048, 8


class Epoch(NamedTuple):
    """Means per row, in standard units."""

    reconstruction: float
    divergence: float
    monitored: float


@dataclass
class Training:
    network: Autoencoder
    rows: np.ndarray
    monitored_rows: np.ndarray  # Held-out rows, or else the training rows.
    noise_floor: np.ndarray  # On each column's variance.
    shared_noise: bool
    batch_size: int
    learning_rate: float
    tol: float
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.best_weights: Weights = self.network.weights()
        self.best_epoch, self.best_bound = 0, -math.inf
        self.converged = False
        self._n_steps = 0
        self._layers = [layer.requires_grad_() for layer in self.network.layers(("encoder", "decoder"))]
        self._optimizer = torch.optim.Adam(self._layers, self.learning_rate, fused=True)
        self._floor = self.network.tensor(self.noise_floor)
        self._monitor_seed = int(self.random.integers(2**31))

    def epochs(self) -> Iterator[Epoch]:
        """Train until the monitored bound has stopped rising at the smallest step size."""
        n_batches = math.ceil(len(self.rows) / self.batch_size)
        patience = max(_PATIENCE_EPOCHS, math.ceil(_PATIENCE_STEPS / n_batches))
        n_epochs = 0
        for step_size in _STEP_SIZES:
            self._resume_from_best(step_size * self.learning_rate)
            to_beat, stalled = self.best_bound, 0
            while stalled < patience or self.tol == 0:
                epoch = Epoch(*self._train(n_batches), self._monitor())
                n_epochs += 1
                if not all(map(math.isfinite, epoch)):
                    raise InputError(f"Training diverged in epoch {n_epochs}: lower learning_rate")
                if epoch.monitored > self.best_bound:
                    self.best_weights = self.network.weights()
                    self.best_epoch, self.best_bound = n_epochs, epoch.monitored
                stalled += 1
                if epoch.monitored > to_beat + self.tol:
                    to_beat, stalled = epoch.monitored, 0
                self.converged = self.tol > 0 and stalled == patience and step_size == _STEP_SIZES[-1]
                yield epoch

    @torch.no_grad()
    def _resume_from_best(self, learning_rate: float) -> None:
        for name, tensor in self.network.tensors.items():
            tensor.copy_(self.network.tensor(self.best_weights[name]))
        self._optimizer.param_groups[0]["lr"] = learning_rate

    @torch.enable_grad()
    def _train(self, n_batches: int) -> tuple[float, float]:
        network = self.network
        totals = network.tensor(np.zeros(2))
        for batch in np.array_split(self.random.permutation(len(self.rows)), n_batches):
            rows = network.tensor(self.rows[batch])
            draws = network.tensor(self.random.standard_normal((1, len(batch), network.n_latent)))
            reconstruction, divergence, output = network.bound_terms(rows, draws)
            self._optimizer.zero_grad()
            (divergence - reconstruction).mean().backward()
            torch.nn.utils.clip_grad_norm_(self._layers, _MAX_GRADIENT_NORM, foreach=True)
            self._optimizer.step()
            self._n_steps += 1
            with torch.no_grad():
                self._update_noise(rows, output)
                totals += torch.stack([reconstruction.sum(), divergence.sum()])
        return totals[0].item() / len(self.rows), totals[1].item() / len(self.rows)

    def _update_noise(self, rows: torch.Tensor, means: torch.Tensor) -> None:
        if (variance := self.network.noise_variance) is not None:
            squares = (rows - means).square().mean((0, 1))
            variance.lerp_(squares.mean() if self.shared_noise else squares, _NOISE_RATE)
            # Free noise would explain everything before the decoder has learnt to bend, and keep it flat.
            if self._n_steps < _WARM_UP_STEPS:
                variance.clamp_(max=_FIRST_NOISE_CAP ** (1 - self._n_steps / _WARM_UP_STEPS))
            variance.clamp_(min=self._floor)

    @torch.no_grad()
    def _monitor(self) -> float:
        """The ELBO with the same draws each time, so that a change in it is a change in the model."""
        network, random, total = self.network, np.random.default_rng(self._monitor_seed), 0.0
        n_pairs = min(_MAX_PAIRS_PER_ROW, math.ceil(_MONITOR_PAIRS / len(self.monitored_rows)))
        for block in network.blocks(self.monitored_rows, 2 * n_pairs):
            draws = network.tensor(random.standard_normal((n_pairs, len(block), network.n_latent)))
            mirrored = torch.cat([draws, -draws])  # Opposite draws cancel most of each other's error.
            reconstruction, divergence, _ = network.bound_terms(network.tensor(block), mirrored)
            total += (reconstruction - divergence).sum().item()
        return total / len(self.monitored_rows)
