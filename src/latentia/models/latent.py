"""What mixtures and hidden Markov models share: each row comes from one of K hidden components."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from latentia.core.block import Block
from latentia.core.domains import Domain, check_all
from latentia.core.errors import InputError
from latentia.core.protocols import COLLAPSE_PENALTY, Data, Model
from latentia.core.trees import Record, Tree, concatenate, leaves, take
from latentia.families.base import Trait
from latentia.families.priors import fitted_to
from latentia.models import moves, partitions
from latentia.models.emissions import Emissions, Parameters
from latentia.sources.base import Dataset

_START_CELLS = 2**19  # Partitions are turned into parameters this many weights at a time.
# A climbing run holds about 25 times its parameters. Larger heats drop weak runs sooner, for more memory.
_RACE_NUMBERS = 2**19
_SMALL = 4
_VANISHED = 1e-2  # Of one row's weight.


class LatentParameters(Record, Protocol):
    """A dataclass of the latent structure's own arrays, and the families' parameters."""

    @property
    def emissions(self) -> Parameters: ...


class LatentStatistics(Protocol):
    @property
    def counts(self) -> np.ndarray:
        """The weight of each component's rows, (R, K)."""

    @property
    def squares(self) -> np.ndarray:
        """The same, with each row's own weight squared."""

    @property
    def emissions(self) -> tuple[object, ...]: ...


P = TypeVar("P", bound=LatentParameters)
S = TypeVar("S", bound=LatentStatistics)


@dataclass(frozen=True, eq=False)
class LatentModel(Model, Generic[P, S]):
    noun: ClassVar[str] = "component"

    emissions: Emissions
    n_components: int
    fixed: frozenset[str] = frozenset()
    given: dict[str, np.ndarray] = field(default_factory=dict)  # Starting values, by name.
    start_kind: str = "auto"
    row_weight: float = 1.0  # How much weight counts as one row.
    on_sample: bool = False  # Whether each row stands for many.

    @abstractmethod
    def from_partition(self, block: Block, weights: np.ndarray, rng: np.random.Generator) -> P:
        """Parameters for weights (R, K, rows)."""

    @abstractmethod
    def responsibilities(self, parameters: P, block: Block) -> np.ndarray:
        """One run's posterior probabilities (K, rows)."""

    @abstractmethod
    def log_densities(self, parameters: P, block: Block) -> np.ndarray:
        """One run's log density of each row under each component (K, rows), without the weights."""

    @abstractmethod
    def log_likelihood(self, parameters: P, block: Block) -> float: ...

    @abstractmethod
    def best_joint(self, parameters: P, block: Block) -> float:
        """The log-likelihood of the rows together with their most probable components, for ICL."""

    @abstractmethod
    def n_parameters(self, parameters: P) -> int: ...

    @abstractmethod
    def select(self, parameters: P, components: np.ndarray) -> tuple[Self, P]:
        """The model and parameters with only these components."""

    @abstractmethod
    def reordered(self, tree: Tree, components: np.ndarray) -> Tree:
        """Parameters or statistics with their components in this order."""

    @abstractmethod
    def domains(self, parameters: P) -> dict[str, Domain]:
        """What one run's arrays may hold, by their names in `named`."""

    @abstractmethod
    def resized(self, n_components: int) -> Self:
        """The model for another number of components, where it is not known which of them are left."""

    def check(self, parameters: P, title: Callable[[str], str]) -> None:
        """Refuse the first run's parameters if they are not valid. `title` names one for the message."""
        check_all(self.domains(parameters), self.named(take(parameters, 0)), title)

    def initialize(self, data: Dataset, rng: np.random.Generator, n_runs: int) -> P:
        block = data.block
        return self.start(
            data,
            partitions.varied(self.geometry(block), self.n_components, n_runs, rng, self.start_kind),
            rng,
        )

    def rearrange(self, parameters: P, data: Dataset, rng: np.random.Generator, n_runs: int) -> P | None:
        if self.n_components == 1:
            return None
        return self.start(data, self.optimum(parameters, data.block).rearrangements(n_runs, rng), rng)

    def start(self, data: Dataset, parts: Iterable[np.ndarray], rng: np.random.Generator) -> P:
        """Starting parameters for partitions (K, rows) of the rows."""
        block, parts = data.block, iter(parts)
        batches = []
        while group := list(islice(parts, max(_START_CELLS // (self.n_components * block.n_rows), 1))):
            weights = np.array([partitions.agree_with_labels(part, block) for part in group])
            with np.errstate(all="ignore"):
                batches.append(self.from_partition(block, weights * block.row_weights, rng))
        return self.impose(
            concatenate(batches) if len(batches) > 1 else batches[0], self.fixed & set(self.given)
        )

    def impose(self, parameters: P, names: Iterable[str]) -> P:
        """The parameters with the given values of `names` in every run."""
        if not names:
            return parameters
        current = self.named(parameters)
        new = {}
        for name in names:
            if name not in current:
                raise InputError(f"There is no parameter {name!r}. This model has {', '.join(current)}")
            values, shape = np.asarray(self.given[name]), current[name].shape
            if values.ndim == 1 < len(shape) - 1 and values.size == shape[1] == np.prod(shape[1:]):
                values = values.reshape(shape[1:])  # One column's parameters, as a plain list.
            new[name] = np.repeat(
                fitted_to(values, shape[1:], f"The starting {name}")[None], shape[0], axis=0
            )
        return self.renamed(parameters, new)

    def renamed(self, parameters: P, new: dict[str, np.ndarray]) -> P:
        """The parameters, with those that `new` has by their names in `named` replaced."""
        own = {name: new[name] for name in self._own_names(parameters) if name in new}
        others = {name: values for name, values in new.items() if name not in own}
        return replace(parameters, **own, emissions=self.emissions.renamed(parameters.emissions, others))

    def named(self, parameters: P) -> dict[str, np.ndarray]:
        own = {name: getattr(parameters, name) for name in self._own_names(parameters)}
        return own | self.emissions.named(parameters.emissions)

    def traits(self, parameters: P) -> list[Trait]:
        """The first run's components, by column or level."""
        return self.emissions.traits(take(parameters, 0).emissions, self.n_components)

    def remarks(self, parameters: P, statistics: S, n_distinct: float, is_labelled: bool) -> list[str]:
        """What a user should know of the first run, fitted to so many distinct rows."""
        starved, narrowed, thin = (
            flags[0].reshape(self.n_components, -1).any(axis=1)
            for flags in self.flaws(parameters, statistics)
        )
        rows = statistics.counts[0].reshape(self.n_components, -1).sum(axis=1) / self.row_weight
        return [
            f"{self.noun.title()} {k} has collapsed onto tied values, and its spread is held at a floor."
            if narrowed[k] and not starved[k]
            else f"{self.noun.title()} {k} rests on only {rows[k]:.1f} rows, too few to trust."
            for k in np.flatnonzero(starved | narrowed | (thin & (rows < self.comfortable_rows)))[:5]
        ]

    def geometry(self, block: Block) -> partitions.Geometry:
        return block.remember("geometry", lambda: partitions.Geometry.of(self.emissions, block))

    def optimum(self, parameters: P, block: Block) -> moves.Optimum:
        with np.errstate(all="ignore"):
            shares = self.responsibilities(parameters, block)
            weighted = shares * block.row_weights
            flawed = np.any(
                self._flaws(parameters, weighted.sum(axis=1)[None], (weighted @ block.row_weights)[None]),
                axis=0,
            )
            return moves.Optimum(
                self.emissions,
                block,
                self.geometry(block),
                shares,
                self.log_densities(parameters, block),
                flawed[0],
            )

    def flaws(self, parameters: P, statistics: S) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which components (R, K) are starved of rows, are narrowed to a floor, and are thin."""
        with np.errstate(all="ignore"):
            return self._flaws(parameters, statistics.counts, statistics.squares)

    def runs_at_once(self, starts: P, data: Data) -> int:
        n_numbers = sum(leaf[0].size for leaf in leaves(starts))
        return max(_RACE_NUMBERS // n_numbers, 1)

    def penalty(self, parameters: P, statistics: S) -> np.ndarray:
        counts = statistics.counts
        starved, narrowed, thin = self.flaws(parameters, statistics)
        per_row = np.fmax(statistics.squares / np.maximum(counts, 1e-300), self.row_weight)
        # A few rows that happen to lie near a plane gain about this much. A real cluster gains more.
        luck = thin * self.comfortable_rows * np.log(np.e + counts.sum(axis=1, keepdims=True) / per_row)
        if self.on_sample:  # As in AIC, each parameter flatters the fit by one row, and these rows are heavy.
            luck += self.n_parameters(take(parameters, [0])) / counts.shape[1]
        return COLLAPSE_PENALTY * (starved | narrowed).sum(axis=1) + np.fmax(np.vecdot(luck, per_row), 0)

    def standardize(self, parameters: P) -> P:
        return replace(parameters, emissions=self.emissions.standardize(parameters.emissions))

    def lifted(self, previous: P, parameters: P, statistics: S) -> P:
        rows = statistics.counts / self.row_weight
        return replace(
            parameters, emissions=self.emissions.lifted(previous.emissions, parameters.emissions, rows)
        )

    @cached_property
    def ascends(self) -> bool:
        return all(family.ascends for family in self.emissions.families)

    @cached_property
    def normalizes(self) -> bool:  # type: ignore[override]
        return all(family.is_builtin for family in self.emissions.families)

    @property
    def is_opaque(self) -> bool:  # type: ignore[override]
        return not self.normalizes

    def _flaws(
        self, parameters: P, counts: np.ndarray, squares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        narrowed, is_alone = np.zeros(counts.shape, bool), counts.shape[1] == 1
        for family, own in zip(self.emissions.families, parameters.emissions, strict=True):
            if family.collapses_alone or not is_alone:
                narrowed |= _per_component(family.collapsed(own), counts)
        if is_alone:
            return np.zeros_like(narrowed), narrowed, np.zeros_like(narrowed)
        needed, comfortable = self._rows_needed
        rows = counts / self.row_weight
        thin = rows < comfortable
        if not self._ties_are_rounding:
            # Tied rows are merged and weighted, so the weights' sizes tell how many distinct rows there are.
            thin |= counts**2 < (needed + 0.5 if self.on_sample else comfortable) * squares
        if (small := rows < _SMALL * comfortable).any():  # A few rows more may still line up by luck.
            for family, own in zip(self.emissions.families, parameters.emissions, strict=True):
                thin |= small & family.needles(own, counts)
        return rows < max(needed, _VANISHED), narrowed, thin

    @property
    def comfortable_rows(self) -> float:
        return self._rows_needed[1]

    @cached_property
    def _ties_are_rounding(self) -> bool:
        return all(family.is_coarse for family in self.emissions.families)

    @cached_property
    def _rows_needed(self) -> tuple[float, float]:
        needed, comfortable = zip(*(family.rows_needed() for family in self.emissions.families), strict=True)
        return max(needed), max(comfortable)

    @staticmethod
    def _own_names(parameters: P) -> list[str]:
        return [field.name for field in fields(parameters) if field.name != "emissions"]


def _per_component(flags: Any, like: np.ndarray) -> Any:
    """With mixtures as emissions, a state has several components of a family."""
    return flags.reshape(*like.shape, -1).any(axis=-1) if np.ndim(flags) else flags


def information(criterion: str, log_likelihood: float, n_parameters: int, total_weight: float) -> float:
    """For ICL, `log_likelihood` is that of the rows with their most probable components."""
    return float(-2 * log_likelihood + n_parameters * (2 if criterion == "aic" else np.log(total_weight)))


def label_mask(block: Block, n_components: int) -> np.ndarray:
    """Log densities (K, rows) that rule out every component but a row's known one."""
    assert block.labels is not None
    return np.where((block.labels < 0) | (block.labels == np.arange(n_components)[:, None]), 0.0, -np.inf)
