"""The variational autoencoder's two networks and its bounds on the log-likelihood.

The prior on a row's latent code z is N(0, I). The encoder gives a diagonal Gaussian q(z | x), and the
decoder gives the logits or the means of p(x | z). Rows are in standard units throughout.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LOG_SD_RANGE = (-12.0, 3.0)  # Keeps a row far from the training data from overflowing.
_CELLS_AT_ONCE = 2**20

Weights = dict[str, np.ndarray]


def initial_weights(
    data: np.ndarray, hidden: tuple[int, ...], n_latent: int, bernoulli: bool, random: np.random.Generator
) -> Weights:
    """Random layers whose outputs start near the prior and near independent columns."""
    n_rows, n_columns = data.shape
    weights = {}
    for network, widths in {
        "encoder": (n_columns, *hidden, 2 * n_latent),
        "decoder": (n_latent, *hidden[::-1], n_columns),
    }.items():
        for layer, (n_in, n_out) in enumerate(pairwise(widths)):
            size = 0.1 if layer == len(hidden) else 1.0
            weights[f"{network}.{layer}.weight"] = random.normal(0, size / math.sqrt(n_in), (n_out, n_in))
            weights[f"{network}.{layer}.bias"] = np.zeros(n_out)
    if bernoulli:
        ones = data.sum(axis=0, dtype=np.float64)
        weights[f"decoder.{len(hidden)}.bias"] = np.log((ones + 0.5) / (n_rows - ones + 0.5))
    else:
        weights["noise_variance"] = np.ones(n_columns)
    return weights


@dataclass
class Autoencoder:
    """The weights on a device. It is Gaussian if they include `noise_variance`, and otherwise Bernoulli."""

    tensors: dict[str, Tensor]

    @classmethod
    def on(cls, device: torch.device, weights: Weights, dtype: torch.dtype = torch.float64) -> "Autoencoder":
        return cls({name: torch.tensor(array, dtype=dtype, device=device) for name, array in weights.items()})

    @property
    def noise_variance(self) -> Tensor | None:
        return self.tensors.get("noise_variance")

    @property
    def n_latent(self) -> int:
        return self.tensors["decoder.0.weight"].shape[1]

    def weights(self) -> Weights:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.tensors.items()}

    def layers(self, network: str | tuple[str, ...]) -> list[Tensor]:
        return [tensor for name, tensor in self.tensors.items() if name.startswith(network)]

    def tensor(self, array: np.ndarray) -> Tensor:
        like = self.tensors["decoder.0.weight"]
        return torch.tensor(np.ascontiguousarray(array), dtype=like.dtype, device=like.device)

    def blocks(self, data: np.ndarray, n_draws: int = 1) -> list[np.ndarray]:
        """Runs of rows that are few enough for every layer's output to stay small."""
        widest = max(max(tensor.shape) for tensor in self.tensors.values())
        n_rows = max(1, _CELLS_AT_ONCE // (widest * n_draws))
        return [data[start : start + n_rows] for start in range(0, len(data), n_rows)]

    def encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The amortised E-step: the mean and the log standard deviation of q(z | x)."""
        mean, log_sd = self._run("encoder", rows).chunk(2, dim=-1)
        return mean, log_sd.clamp(*_LOG_SD_RANGE)

    def decode(self, codes: Tensor) -> Tensor:
        """The mean of p(x | z)."""
        output = self._run("decoder", codes)
        return output.sigmoid() if self.noise_variance is None else output

    def bound_terms(self, rows: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's reconstruction and KL terms, whose difference is the ELBO, and the decoder's output.

        `draws` are standard normal: (n_draws, n_rows or 1, n_latent).
        """
        mean, log_sd = self.encode(rows)
        output = self._run("decoder", mean + log_sd.exp() * draws)
        divergence = 0.5 * (mean.square() + (2 * log_sd).expm1() - 2 * log_sd).sum(-1)
        return self._log_density(rows, output).mean(0), divergence, output

    def importance_bound(self, rows: Tensor, draws: Tensor) -> Tensor:
        """Each row's log of the mean of p(x, z) / q(z | x), which tends to log p(x) with more draws."""
        mean, log_sd = self.encode(rows)
        codes = mean + log_sd.exp() * draws
        prior_over_posterior = (log_sd + 0.5 * (draws.square() - codes.square())).sum(-1)
        log_weights = self._log_density(rows, self._run("decoder", codes)) + prior_over_posterior
        return log_weights.logsumexp(0) - math.log(len(draws))

    def even_draws(self, n_draws: int, seed: int) -> Tensor:
        """Scrambled Sobol normals that all rows share, so that a row's score depends on that row alone."""
        sobol = torch.quasirandom.SobolEngine(self.n_latent, scramble=True, seed=seed)
        uniform = sobol.draw(n_draws, dtype=torch.float64).clamp(1e-9, 1 - 1e-9)
        return self.tensor(torch.special.ndtri(uniform)[:, None].numpy())

    def _log_density(self, rows: Tensor, output: Tensor) -> Tensor:
        if (variance := self.noise_variance) is None:
            return (rows * output - functional.softplus(output)).sum(-1)
        return -0.5 * ((rows - output).square() / variance + (2 * math.pi * variance).log()).sum(-1)

    def _run(self, network: str, values: Tensor) -> Tensor:
        layers = self.layers(network)
        for index in range(0, len(layers), 2):
            values = functional.linear(
                functional.relu(values) if index else values, *layers[index : index + 2]
            )
        return values
