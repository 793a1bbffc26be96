"""A base for users' own families, written for one model at a time in plain NumPy."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentia.core.ascent import ascend
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.errors import InputError
from latentia.core.statistics import WeightedRows
from latentia.core.trees import run_by_run, take
from latentia.families.base import Family, General, Trait

Parameters = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class CustomFamily(Family):
    """Define `log_density`, `statistics` and `estimate`.

    `x` is (rows, columns) and has no missing cells: a row with one is left out of this family's terms.
    Parameters are a dict of arrays.
    """

    name = "custom"

    @abstractmethod
    def log_density(self, parameters: Parameters, x: np.ndarray) -> np.ndarray:
        """(rows, K), with all constants."""

    @abstractmethod
    def statistics(self, x: np.ndarray, weights: np.ndarray, parameters: Parameters | None) -> Any:
        """Sums over the rows, with `weights` (rows, K): an array, or a tuple or dict of arrays.

        `parameters` are the current ones, for a family with hidden variables of its own, and None at a start.
        """

    @abstractmethod
    def estimate(self, statistics: Any, previous: Parameters | None) -> Parameters:
        """The M-step. `previous` is None at a start. Leave alone the parameters named in `self.fixed`."""

    def sample(self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One row (rows, columns) from each of `components`. Needed for sampling, summaries and imputing."""
        raise InputError(f"{type(self).__name__} needs a sample method for this")

    def n_parameters(self, parameters: Parameters) -> dict[str, int]:
        """Override this if not every number is free."""
        return {name: np.size(values) for name, values in parameters.items()}

    def density(self, parameters: Parameters, missing: bool) -> General:
        def evaluate(block: Block) -> tuple[np.ndarray, Any]:
            x, complete = self._complete_rows(block)
            known = run_by_run(lambda own: self.log_density(own, x).T, parameters)
            log_density = np.zeros((*known.shape[:2], block.n_rows))
            log_density[..., complete] = known

            def statistics(weights: np.ndarray) -> Any:
                return run_by_run(lambda own, w: self.statistics(x, w.T[complete], own), parameters, weights)

            return log_density, statistics

        return evaluate

    def maximize(self, statistics: Any, previous: Parameters) -> Parameters:
        estimates = run_by_run(self.estimate, statistics, previous)
        return {name: previous[name] if name in self.fixed else values for name, values in estimates.items()}

    def start(self, block: Block, weights: np.ndarray) -> Parameters:
        x, complete = self._complete_rows(block)
        softened = weights + block.row_weights / block.n_rows
        return run_by_run(lambda w: self.estimate(self.statistics(x, w.T[complete], None), None), softened)

    def count_parameters(self, parameters: Parameters, n_components: int) -> dict[str, int]:
        return self.n_parameters(take(parameters, 0))

    def domains(self, parameters: Parameters, n_components: int) -> dict[str, Domain]:
        """Only the density knows the shapes, so it is its result that is checked. A log of 0 may be valid."""
        return {
            name: Domain(values.shape[1:])
            for name, values in parameters.items()
            if not np.isinf(values).any()
        }

    def traits(self, parameters: Parameters, n_components: int) -> list[Trait]:
        if not self.can_draw:
            return []
        rng = np.random.default_rng(0)
        draws = np.array([self.sample(parameters, np.full(4000, k), rng) for k in range(n_components)])
        return [
            Trait(*line)
            for line in zip(self.columns.names, draws.mean(axis=1).T, draws.std(axis=1).T, strict=True)
        ]

    def draw(
        self, parameters: Parameters, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.sample(parameters, components, rng).T

    @property
    def can_draw(self) -> bool:
        return type(self).sample is not CustomFamily.sample

    @property
    def is_builtin(self) -> bool:
        return False

    def _complete_rows(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        x = block.columns(self.columns.index).T
        complete = ~np.isnan(x).any(axis=1)
        return x[complete], complete


@dataclass(frozen=True, eq=False)
class NumericalFamily(CustomFamily):
    """A family with no closed-form M-step: define `log_density` and `initial`.

    Each M-step climbs Q numerically and never returns a worse point, which is generalized EM. It keeps
    the rows and their weights in memory.
    """

    positive: ClassVar[tuple[str, ...]] = ()  # Parameters that must stay above zero.

    @abstractmethod
    def initial(self, x: np.ndarray, weights: np.ndarray) -> Parameters:
        """A rough guess from rows with `weights` (rows, K)."""

    def domains(self, parameters: Parameters, n_components: int) -> dict[str, Domain]:
        return {
            name: above(0, domain.shape) if name in self.positive else domain
            for name, domain in super().domains(parameters, n_components).items()
        }

    def statistics(self, x: np.ndarray, weights: np.ndarray, parameters: Parameters | None) -> WeightedRows:
        return WeightedRows(x, weights)

    def estimate(self, statistics: WeightedRows, previous: Parameters | None) -> Parameters:
        x, weights = statistics.x, statistics.weights
        if previous is None:
            return self.initial(x, weights)
        held = {name: values for name, values in previous.items() if name in self.fixed}
        free = {name: values for name, values in previous.items() if name not in held}
        found = ascend(
            lambda trial: float(np.sum(weights * self.log_density(held | trial, x))),
            free,
            positive=self.positive,
        )
        return previous | found
