"""A trained autoencoder. Torch is imported only when it is applied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from latentia.backends.torch.devices import resolve_device
from latentia.core.archive import Document
from latentia.core.domains import Domain, above, check_all
from latentia.core.section import Section

if TYPE_CHECKING:
    from torch import Tensor

    from latentia.models.vae.networks import Autoencoder

LIKELIHOODS = ("bernoulli", "gaussian")


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedAutoencoder:
    """Its rows are in standard units: less `centre`, over `scale`."""

    weights: dict[str, np.ndarray]  # In the order of the layers.
    n_latent: int
    centre: np.ndarray
    scale: np.ndarray
    seed: int  # Of the importance samples.

    def __post_init__(self) -> None:
        """Each layer must take what the one before it gives. The hidden layers may have any width."""
        n_columns, n_latent = len(self.centre), self.n_latent
        domains = {"noise_variance": above(0, (n_columns,))}
        for network, width, last in (("encoder", n_columns, 2 * n_latent), ("decoder", n_latent, n_columns)):
            layers = [name.removesuffix(".bias") for name in self.weights if name.endswith(".bias")]
            layers = [layer for layer in layers if layer.startswith(network)]
            for layer in layers:
                height = last if layer == layers[-1] else np.size(self.weights[f"{layer}.bias"])
                domains |= {f"{layer}.weight": Domain((height, width)), f"{layer}.bias": Domain((height,))}
                width = height
        check_all(domains, self.weights, "weights_[{!r}]".format)

    @property
    def noise_variance(self) -> np.ndarray | None:
        """In the data's units. None for the Bernoulli likelihood."""
        return self.weights["noise_variance"] * self.scale**2 if "noise_variance" in self.weights else None

    @property
    def likelihood(self) -> str:
        return "gaussian" if "noise_variance" in self.weights else "bernoulli"

    def encode(self, rows: np.ndarray, device: str) -> np.ndarray:
        network = self._network(device)
        return _by_blocks(network, lambda block: network.encode(block)[0], rows)

    def decode(self, codes: np.ndarray, device: str) -> np.ndarray:
        """In the data's units."""
        network = self._network(device)
        return _by_blocks(network, network.decode, codes) * self.scale + self.centre

    def score_samples(self, rows: np.ndarray, n_draws: int, device: str) -> np.ndarray:
        """In the data's units."""
        network = self._network(device)
        draws = network.even_draws(n_draws, self.seed)
        bounds = _by_blocks(network, lambda block: network.importance_bound(block, draws), rows, n_draws)
        return bounds + log_jacobian(self.scale)

    def saved(self) -> Document:
        return {
            "n_components": self.n_latent,
            "parameters": self.weights,
            "centre": self.centre,
            "scale": self.scale,
            "seed": self.seed,
        }

    @classmethod
    def restored(cls, saved: Section) -> Self:
        centre, weights = (
            saved.array("centre", Domain(saved.vector("centre").shape)),
            saved.section("parameters"),
        )
        return cls(
            weights={name: weights.get(name, np.ndarray) for name in weights.entries},
            n_latent=saved.whole("n_components", 1),
            centre=centre,
            scale=saved.array("scale", above(0, centre.shape)),
            seed=saved.whole("seed"),
        )

    def _network(self, device: str) -> Autoencoder:
        found = resolve_device(device)
        from latentia.models.vae.networks import Autoencoder

        return Autoencoder.on(found, self.weights)


def log_jacobian(scale: np.ndarray) -> float:
    """What takes a log density from standard units to the data's."""
    return -float(np.log(scale).sum())


def _by_blocks(
    network: Autoencoder, function: Callable[[Tensor], Tensor], rows: np.ndarray, n_draws: int = 1
) -> np.ndarray:
    blocks = network.blocks(rows, n_draws)
    return np.concatenate([function(network.tensor(block)).cpu().numpy() for block in blocks])
