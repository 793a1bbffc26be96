"""Latent models that the search can work on: runs start from partitions of the rows, and can degenerate."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Required, Self, TypeAlias, TypedDict

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.block import Block
from latentia.core.errors import InputError, listing
from latentia.core.protocols import Penalty, Searchable
from latentia.core.trees import concatenate, leaves, take
from latentia.families.base import Marginal
from latentia.families.priors import fitted_to
from latentia.families.regression.base import Regression
from latentia.families.regression.design import Design
from latentia.models.degeneracy import Degeneracy, Flaws
from latentia.models.emissions import Emissions
from latentia.models.latents.base import LP, LS, LatentModel
from latentia.models.starts import moves, partitions
from latentia.models.starts.lines import LineOptimum

_START_CELLS = 2**19  # Partitions are turned into parameters this many weights at a time.
# A climbing run holds about 25 times its parameters. Larger heats drop weak runs sooner, for more memory.
_RACE_NUMBERS = 2**19
_MOST_REMARKS = 5


class Common(TypedDict, total=False):
    """The arguments that every structure takes."""

    emissions: Required[Emissions]
    n_components: Required[int]
    fixed: frozenset[str]
    given: Mapping[str, np.ndarray]
    start_kind: str
    row_weight: float


@dataclass(frozen=True, eq=False)
class PartitionModel(LatentModel[LP, LS], Searchable[LP, LS, Dataset]):
    given: Mapping[str, np.ndarray] = field(default_factory=dict)  # Starting values, by name.
    start_kind: str = "auto"
    row_weight: float = 1.0  # How much weight counts as one row.
    on_sample: bool = False  # Whether each row stands for many.

    # One run's answers

    @abstractmethod
    def responsibilities(self, parameters: LP, block: Block) -> np.ndarray:
        """The posterior probabilities (K, rows)."""

    @abstractmethod
    def log_densities(self, parameters: LP, block: Block) -> np.ndarray:
        """Of each row under each component (K, rows), without the weights."""

    @abstractmethod
    def log_priors(self, parameters: LP, block: Block) -> np.ndarray:
        """Of the emissions' components (n_emitting, rows or 1) before a row is seen, up to a constant."""

    @abstractmethod
    def log_likelihood(self, parameters: LP, block: Block) -> float: ...

    @abstractmethod
    def best_joint(self, parameters: LP, block: Block) -> float:
        """The log-likelihood of the rows together with their most probable components, for ICL."""

    @abstractmethod
    def n_parameters(self, parameters: LP) -> int: ...

    def marginals(self, parameters: LP) -> list[Marginal]:
        return self.emissions.marginals(take(parameters, 0).emissions, self.n_emitting)

    # Components

    @abstractmethod
    def parameters_of(self, parameters: LP, components: np.ndarray) -> LP:
        """Those of these components, in this order."""

    @abstractmethod
    def reordered(self, statistics: LS, order: np.ndarray) -> LS: ...

    @abstractmethod
    def pruned(self, parameters: LP, components: np.ndarray) -> tuple[Self, LP]:
        """The model and parameters with only these components."""

    @abstractmethod
    def resized(self, n_components: int) -> Self:
        """The model for another number of components, where it is not known which of them are left."""

    def unconstrained(self, emissions: Emissions) -> Self:
        """The same structure over other emissions, with nothing given or fixed."""
        return replace(self, emissions=emissions, given={}, fixed=frozenset())

    @property
    def is_exchangeable(self) -> bool:
        """Whether renumbering the components changes nothing that the user gave."""
        return not (self.given or self.has_user_code)

    # Starts

    @abstractmethod
    def from_partition(self, block: Block, weights: np.ndarray, rng: np.random.Generator) -> LP:
        """Parameters for weights (R, K, rows)."""

    def initialize(self, data: Dataset, rng: np.random.Generator, n_runs: int) -> LP:
        parts = partitions.varied(self.geometry(data.block), self.n_components, n_runs, rng, self.start_kind)
        return self.start(data, parts, rng)

    def rearrange(self, parameters: LP, data: Dataset, rng: np.random.Generator, n_runs: int) -> LP | None:
        if self.n_components == 1:
            return None
        return self.start(data, self.optimum(parameters, data.block).rearrangements(n_runs, rng), rng)

    def runs_at_once(self, starts: LP) -> int:
        return max(_RACE_NUMBERS // sum(leaf[0].size for leaf in leaves(starts)), 1)

    def start(self, data: Dataset, parts: Iterable[np.ndarray], rng: np.random.Generator) -> LP:
        """Starting parameters for partitions (K, rows) of the rows."""
        block, parts, batches = data.block, iter(parts), []
        while group := list(islice(parts, max(_START_CELLS // (self.n_components * block.n_rows), 1))):
            weights = np.array([partitions.agree_with_labels(part, block) for part in group])
            with np.errstate(all="ignore"):
                batches.append(self.from_partition(block, weights * block.row_weights, rng))
        starts = concatenate(batches) if len(batches) > 1 else batches[0]
        return self.impose(starts, self.fixed & set(self.given))

    def impose(self, parameters: LP, names: Iterable[str]) -> LP:
        """The parameters with the given values of `names` in every run."""
        if not names:
            return parameters
        current, new = self.named(parameters), {}
        for name in names:
            if name not in current:
                raise InputError(f"There is no parameter {name!r}. This model has {', '.join(current)}")
            values, (n_runs, *shape) = np.asarray(self.given[name]), current[name].shape
            if values.ndim == 1 < len(shape) and values.size == shape[0] == np.prod(shape):
                values = values.reshape(shape)  # One column's parameters, as a plain list.
            new[name] = np.repeat(fitted_to(values, tuple(shape), starting_title(name))[None], n_runs, axis=0)
        return self.renamed(parameters, new)

    def geometry(self, block: Block) -> partitions.Geometry:
        return block.remember("geometry", lambda: partitions.Geometry.of(self.emissions, block))

    def optimum(self, parameters: LP, block: Block) -> moves.Optimum:
        with np.errstate(all="ignore"):
            shares = self.responsibilities(parameters, block)
            weighted = shares * block.row_weights
            flaws = self.flaws(parameters, weighted.sum(axis=1)[None], (weighted @ block.row_weights)[None])
            log_densities, flawed = self.log_densities(parameters, block), flaws.collapsed | flaws.thin
        return self._optimum_type(
            self.emissions, block, self.geometry(block), shares, log_densities, flawed[0]
        )

    @property
    def is_plain_mixture(self) -> bool:
        """Whether its rows are independent, and conditional on nothing."""
        return False

    @property
    def _optimum_type(self) -> type[moves.Optimum]:
        return LineOptimum if self.emissions.line_size else moves.Optimum

    # Degeneracy

    def flaws(self, parameters: LP, counts: np.ndarray, squares: np.ndarray) -> Flaws:
        with np.errstate(all="ignore"):
            return self._degeneracy.flaws(parameters.emissions, counts, squares)

    def penalty(self, parameters: LP, statistics: LS) -> Penalty:
        counts, squares = statistics.counts, statistics.squares
        # Its rows are heavy.
        n_flattering = self.n_parameters(take(parameters, [0])) if self.on_sample else 0
        return self._degeneracy.penalty(
            self.flaws(parameters, counts, squares), counts, squares, n_flattering
        )

    def lifted(self, previous: LP, parameters: LP, statistics: LS) -> LP:
        rows = statistics.counts / self.row_weight
        return replace(
            parameters, emissions=self.emissions.lifted(previous.emissions, parameters.emissions, rows)
        )

    def remarks(self, parameters: LP, statistics: LS, n_distinct: float, is_labelled: bool) -> list[str]:
        """What a user should know of the first run, fitted to so many distinct rows."""
        flaws = self.flaws(parameters, statistics.counts, statistics.squares)
        too_few, at_floor, thin = (flags[0].reshape(self.n_components, -1).any(axis=1) for flags in flaws)
        rows = statistics.counts[0].reshape(self.n_components, -1).sum(axis=1) / self.row_weight
        flawed = too_few | at_floor | (thin & (rows < self.emissions.rows_needed.reliable))
        remarks = [
            f"{self.noun.title()} {k} has collapsed onto tied values, and its spread is held at a floor."
            if at_floor[k] and not too_few[k]
            else f"{self.noun.title()} {k} rests on only {rows[k]:.1f} rows, too few to trust."
            for k in np.flatnonzero(flawed)[:_MOST_REMARKS]
        ]
        for family, own in self.emissions.paired(Regression, statistics.emissions):
            if not any(name.endswith("coefficients") for name in family.fixed):
                flags = family.undetermined(own, self.row_weight)[0].reshape(
                    self.n_components, -1, family.design.size
                )
                for k in np.flatnonzero(flags.any(axis=(1, 2)) & ~flawed)[:_MOST_REMARKS]:
                    subject = f"{self.noun} {k}'s {family.title} regression"
                    remarks += undetermined_note(subject, family.design, flags[k].any(axis=0))
        return remarks

    @cached_property
    def _degeneracy(self) -> Degeneracy:
        return Degeneracy(self.emissions, self.row_weight, self.on_sample)


#: A mixture or a hidden Markov model.
TableModel: TypeAlias = PartitionModel[Any, Any]


def undetermined_note(subject: str, design: Design, flags: np.ndarray) -> list[str]:
    """`flags` are for the standardised coefficients."""
    if not flags.any():
        return []
    if not (slopes := [design.names[place] for place in design.used[flags] if place]):
        return [f"In {subject}, an outcome next to never occurs, so the size of its intercept means little."]
    return [
        f"In {subject}, the rows do not determine the coefficient of {listing(slopes, 5)}: the outcomes are "
        'separated, or it hardly varies there. Its size means little, and prior="auto" holds it in.'
    ]


def starting_title(name: str) -> str:
    return f"The starting {name}"


def information(criterion: str, log_likelihood: float, n_parameters: int, total_weight: float) -> float:
    """For ICL, `log_likelihood` is that of the rows with their most probable components."""
    return float(-2 * log_likelihood + n_parameters * (2 if criterion == "aic" else np.log(total_weight)))
