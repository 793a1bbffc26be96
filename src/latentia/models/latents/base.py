"""A model is a latent structure times emissions. All that concerns the emissions is here, once."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from latentia.backends.base import Backend, Densities, Totals
from latentia.backends.dataset import Dataset
from latentia.core.domains import Domain, check_all
from latentia.core.protocols import Model
from latentia.core.statistics import all_non_negative, merge
from latentia.core.trees import ArrayTree, Record, take
from latentia.families.capabilities import Newtonian
from latentia.models.emissions import ByFamily, Emissions


class LatentParameters(Record, Protocol):
    """A dataclass of the structure's own arrays, and then the families' parameters."""

    @property
    def emissions(self) -> ByFamily: ...


class LatentStatistics(Record, Protocol):
    """A dataclass of the structure's own sums, and then these."""

    @property
    def counts(self) -> np.ndarray:
        """The weight of each component's rows, (R, K)."""

    @property
    def squares(self) -> np.ndarray:
        """The same, with each row's own weight squared."""

    @property
    def emissions(self) -> ByFamily: ...


LP = TypeVar("LP", bound=LatentParameters)
LS = TypeVar("LS", bound=LatentStatistics)


@dataclass(frozen=True, eq=False)
class LatentModel(Model[LP, LS, Dataset]):
    """A subclass is a structure. It turns log densities into weights, and updates its own arrays."""

    noun: ClassVar[str] = "component"
    statistics_type: ClassVar[type]

    emissions: Emissions
    n_components: int
    fixed: frozenset[str] = frozenset()

    @abstractmethod
    def log_weights(self, parameters: LP) -> np.ndarray:
        """What to add to the log density of each of the emissions' components, (R, n_emitting)."""

    @abstractmethod
    def expect_block(
        self, parameters: LP, densities: Densities, backend: Backend[Any], block: Any
    ) -> tuple[Totals, tuple[ArrayTree, ...]]:
        """A block's totals, and the structure's own sums."""

    @abstractmethod
    def maximize_structure(self, statistics: LS, previous: LP) -> dict[str, np.ndarray]:
        """The structure's own arrays, by name."""

    def structure_log_prior(self, parameters: LP) -> np.ndarray | float:
        return 0.0

    @property
    def structure_domains(self) -> dict[str, Domain]:
        return {}

    @property
    def n_emitting(self) -> int:
        """The emissions' components, of which a latent value may own several."""
        return self.n_components

    def densities(self, parameters: LP, missing: np.ndarray) -> Densities:
        return self.emissions.densities(parameters.emissions, missing, self.log_weights(parameters))

    def expect(self, parameters: LP, data: Dataset) -> tuple[np.ndarray, LS]:
        densities = self.densities(parameters, data.missing)
        totals, own = data.blocks.fold(partial(self.expect_block, parameters, densities, data.backend), merge)
        log_prior = self.structure_log_prior(parameters) + self.emissions.log_prior(parameters.emissions)
        objective = totals.log_likelihood + (self.emissions.total_log_base(data) + log_prior)
        return objective, self.statistics_of(densities, totals, *own)

    def statistics_of(self, densities: Densities, totals: Totals, *own: ArrayTree) -> LS:
        return self.statistics_type(*own, totals.sums[..., 0], totals.squares, densities.statistics(totals))

    def maximize(self, statistics: LS, previous: LP) -> LP:
        own = self.maximize_structure(statistics, previous)
        own |= {name: getattr(previous, name) for name in self.fixed if name in own}
        emissions = self.emissions.maximize(statistics.emissions, previous.emissions)
        return replace(previous, **own, emissions=emissions)

    def shortened(self, previous: LP, parameters: LP) -> LP | None:
        own = {
            name: (getattr(previous, name) + values) / 2
            for name, values in structure_arrays(parameters).items()
            if name.endswith("coefficients")
        }
        if not (own or self.emissions.having(Newtonian)):
            return None
        return replace(
            parameters, **own, emissions=self.emissions.halfway(previous.emissions, parameters.emissions)
        )

    def non_negative(self, statistics: LS) -> ArrayTree:
        own = all_non_negative(replace(statistics, emissions=()))
        return replace(own, emissions=self.emissions.non_negative(statistics.emissions))

    def standardize(self, parameters: LP) -> LP:
        return replace(parameters, emissions=self.emissions.standardize(parameters.emissions))

    @property
    def ascends(self) -> bool:
        return self.emissions.ascends

    @property
    def has_user_code(self) -> bool:
        return self.emissions.has_user_code

    # Parameters by name

    def named(self, parameters: LP) -> dict[str, np.ndarray]:
        return structure_arrays(parameters) | self.emissions.named(parameters.emissions)

    def renamed(self, parameters: LP, new: Mapping[str, np.ndarray]) -> LP:
        """The parameters, with those that `new` has by their names in `named` replaced."""
        own = {name: new[name] for name in structure_arrays(parameters) if name in new}
        others = {name: values for name, values in new.items() if name not in own}
        return replace(parameters, **own, emissions=self.emissions.renamed(parameters.emissions, others))

    def domains(self, parameters: LP) -> dict[str, Domain]:
        """What one run's arrays may hold, by their names in `named`."""
        return self.structure_domains | self.emissions.domains(parameters.emissions, self.n_emitting)

    def check(self, parameters: LP, title: Callable[[str], str]) -> None:
        """Refuse the first run's parameters if they are not valid. `title` names one for the message."""
        check_all(self.domains(parameters), self.named(take(parameters, 0)), title)


def structure_arrays(parameters: LatentParameters) -> dict[str, np.ndarray]:
    return {name: own for name, own in vars(parameters).items() if name != "emissions" and own is not None}


def log_mixing(mixing: np.ndarray) -> np.ndarray:
    """`log_weights`, for the weights (R, K, M) of each latent value's own components."""
    return np.log(np.maximum(mixing, 1e-300)).reshape(len(mixing), -1)


def mixed_within(log_densities: np.ndarray, n_values: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each latent value owns M components: its log density (R, K, rows), and their shares in it."""
    by_value = log_densities.reshape(len(log_densities), n_values, -1, log_densities.shape[-1])
    peaks = by_value.max(axis=2, keepdims=True)
    shares = np.exp(by_value - peaks)
    totals = shares.sum(axis=2, keepdims=True)
    return (peaks + np.log(totals))[:, :, 0], np.divide(shares, totals, out=shares)


def shared_out(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The latent values' weights (R, K, rows), as those of their components (R, K * M, rows)."""
    return (shares * weights[:, :, None]).reshape(len(weights), -1, weights.shape[-1])
