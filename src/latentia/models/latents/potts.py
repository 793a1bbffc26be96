"""A hidden Markov random field: mean-field inference turns an image's log densities into weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.backends.base import Backend, Densities, Totals
from latentia.backends.numba.backend import evaluate
from latentia.backends.numba.potts import bound_evidence, mean_field
from latentia.core.block import Block
from latentia.families.base import EMPTY
from latentia.models.emissions import ByFamily
from latentia.models.latents.base import LatentModel, log_mixing, mixed_within, shared_out
from latentia.models.starts.partitions import one_hot

LEVELS = 3  # Halvings of the lattice. More let a label spread further, and lose smaller regions.
_LIMIT = 7  # In neighbours' votes. All eight overrule a stray pixel, but a thin line keeps its ends.
_CERTAIN = 1e4  # A log density that no neighbours outvote.


@dataclass(frozen=True, eq=False)
class Lattice:
    present: np.ndarray  # (height, width)
    smoothness: float  # What each of eight neighbours adds to the log odds of its own label.

    @cached_property
    def n_sites(self) -> int:
        return int(np.count_nonzero(self.present))

    def evidence(self, log_densities: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Log densities (K, n), bounded, in float32."""
        bounded = np.empty(log_densities.shape, np.float32)
        bound_evidence(log_densities, present, _LIMIT * max(self.smoothness, 1.0), bounded)
        return bounded

    def beliefs(self, evidence: np.ndarray) -> np.ndarray:
        """Both are (K, height, width)."""
        return mean_field(evidence, self.smoothness, LEVELS)

    def spread_out(self, by_site: np.ndarray) -> np.ndarray:
        """From (K, sites) to (K, height, width), with 0 where a pixel is absent."""
        if self.n_sites == self.present.size:
            return by_site.reshape(-1, *self.present.shape)
        planes = np.zeros((len(by_site), *self.present.shape), by_site.dtype)
        planes[:, self.present] = by_site
        return planes


def pinned(evidence: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """In place: certainty where a label is known."""
    for label, plane in enumerate(evidence):
        plane[labels == label] = _CERTAIN
    return evidence


@dataclass(frozen=True)
class PottsParameters:
    mixing: np.ndarray  # (R, K, M): each region emits a mixture of M components
    emissions: ByFamily


@dataclass(frozen=True)
class PottsStatistics:
    beliefs: np.ndarray  # (R, K, rows)
    counts: np.ndarray  # (R, K * M)
    squares: np.ndarray
    emissions: ByFamily


@dataclass(frozen=True, eq=False, kw_only=True)
class PottsModel(LatentModel[PottsParameters, PottsStatistics]):
    """Its data is one block: the lattice's present pixels, then any labelled ones from elsewhere.

    The neighbours take the place of mixing weights between regions, which would wear small ones away.
    The objective is Q, which a mean-field step may lower.
    """

    noun = "region"
    statistics_type = PottsStatistics

    lattice: Lattice
    n_mix: int = 1

    @property
    def n_emitting(self) -> int:
        return self.n_components * self.n_mix

    @property
    def ascends(self) -> bool:
        return False

    def log_weights(self, parameters: PottsParameters) -> np.ndarray:
        return log_mixing(parameters.mixing)

    def expect_block(
        self, parameters: PottsParameters, densities: Densities, backend: Backend[Block], block: Block
    ) -> tuple[Totals, tuple[np.ndarray]]:
        log_densities, totals = evaluate(block, densities)
        shares = None
        if self.n_mix > 1:
            log_densities, shares = mixed_within(log_densities, self.n_components)
        beliefs = np.array([self._beliefs(own, block.labels) for own in log_densities], float)
        summed = totals(beliefs if shares is None else shared_out(beliefs, shares))
        return summed._replace(log_likelihood=np.vecdot(beliefs, log_densities).sum(axis=1)), (beliefs,)

    def maximize_structure(
        self, statistics: PottsStatistics, previous: PottsParameters
    ) -> dict[str, np.ndarray]:
        counts = statistics.counts.reshape(previous.mixing.shape) + EMPTY
        return {"mixing": counts / counts.sum(axis=-1, keepdims=True)}

    def movement(
        self, before: tuple[PottsParameters, PottsStatistics], after: tuple[PottsParameters, PottsStatistics]
    ) -> np.ndarray:
        """The share of the pixels that have changed regions."""
        return np.abs(after[1].beliefs - before[1].beliefs).sum(axis=(1, 2)) / (2 * self.lattice.n_sites)

    def _beliefs(self, log_densities: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        lattice, n_sites = self.lattice, self.lattice.n_sites
        evidence = lattice.evidence(np.ascontiguousarray(log_densities[:, :n_sites]), np.ones(n_sites, bool))
        if labels is not None:
            pinned(evidence, labels[:n_sites])
        found = lattice.beliefs(lattice.spread_out(evidence))
        found = found.reshape(len(found), -1).compress(lattice.present.ravel(), axis=1)
        return found if labels is None else np.hstack([found, one_hot(labels[n_sites:], len(found))])
