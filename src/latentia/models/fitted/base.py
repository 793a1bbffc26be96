"""What a fitted mixture and a fitted hidden Markov model share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from latentia.core.block import SMALLEST_BLOCK, Block
from latentia.core.errors import FitWarning, InputError
from latentia.core.statistics import merge
from latentia.core.threads import serial_blas
from latentia.core.trees import take
from latentia.families.base import Family, Trait
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.dependence import Dependence, solved
from latentia.models.latent import LatentModel, LatentParameters, information
from latentia.sources.base import Dataset, MemorySource, Source, StreamSource


@dataclass(frozen=True, eq=False)
class FittedModel(ABC):
    """Immutable. Results for rows are in the input's order, and stay lazy for a Dask input."""

    schema: Schema
    model: LatentModel
    parameters: LatentParameters  # Of one run.
    dependences: tuple[Dependence, ...] = ()
    name: str = "the model"  # For messages.

    # Describing itself

    @property
    def n_components(self) -> int:
        return self.model.n_components

    @property
    def noun(self) -> str:
        """What a component is called."""
        return self.model.noun

    @property
    def families(self) -> tuple[Family, ...]:
        return self.model.emissions.families

    @property
    @abstractmethod
    def shares(self) -> np.ndarray:
        """Each component's share of the rows, (K,)."""

    @cached_property
    def traits(self) -> list[Trait]:
        """Each column's or level's mean and spread in every component."""
        return self.model.traits(self.parameters)

    @property
    def predictive(self) -> "FittedModel":
        """The model that gives a new row's density. Only a variational fit has another than itself."""
        return self

    # Reading rows

    def blocks(self, source: Input, solving: bool = True) -> Source[Block]:
        """For one pass. `solving` fills the blank cells that a dependent column determines."""
        return source.chunks.transient(self._cutter(source, solving))

    def dataset(self, source: Input) -> Dataset:
        """For many passes."""
        blocks = source.chunks.transform(self._cutter(source))
        totals = blocks.collect(lambda block: (block.row_weights.sum(), block.missing_columns()))
        weights, missing = zip(*totals, strict=True)
        return Dataset(blocks, source.n_rows, float(sum(weights)), np.any(missing, axis=0))

    def per_row(
        self, source: Input, function: Callable[[Block], np.ndarray], shape: tuple[int, ...], dtype: type
    ) -> np.ndarray:
        """`function`'s results, (rows, *shape)."""
        if source.deliver is not None:
            compute = partial(self.per_row, function=function, shape=shape, dtype=dtype)
            return source.deliver(source, compute, shape, dtype)
        results: np.ndarray = np.empty((source.n_rows, *shape), dtype)
        first = source.head.first_row if source.in_memory else 0

        def store(block: Block) -> None:
            rows = block.positions
            places = slice(rows.start - first, rows.stop - first) if isinstance(rows, range) else rows - first
            results[places] = function(block)

        if source.in_memory and source.n_rows <= SMALLEST_BLOCK:
            for make in self._cutter(source)(source.head):
                store(make())  # A few rows should not wait for threads to be arranged.
        else:
            with serial_blas():
                self.blocks(source).collect(store)
        return results

    def total(self, source: Input, function: Callable[[Block], float]) -> tuple[float, float]:
        """The sum of `function` over the blocks, and their weight."""
        with serial_blas():
            return self.blocks(source).fold(
                lambda block: (function(block), float(block.row_weights.sum())), merge
            )

    # Answers

    @abstractmethod
    def predict(self, source: Input) -> np.ndarray:
        """Each row's component, (rows,)."""

    @abstractmethod
    def predict_proba(self, source: Input) -> np.ndarray:
        """The responsibilities, (rows, K)."""

    @abstractmethod
    def score_samples(self, source: Input) -> np.ndarray:
        """Each row's log density, (rows,)."""

    @abstractmethod
    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Values (columns, rows), which the schema decodes, and each row's component."""

    def log_likelihood(self, source: Input) -> tuple[float, float]:
        """The total, and the rows' weight."""
        return self.total(source, partial(self.model.log_likelihood, self.parameters))

    def best_joint(self, source: Input) -> tuple[float, float]:
        """As `log_likelihood`, of the rows together with their most probable components."""
        return self.total(source, partial(self.model.best_joint, self.parameters))

    def information(self, criterion: str, source: Input, n_parameters: int) -> float:
        total, weight = self.best_joint(source) if criterion == "icl" else self.log_likelihood(source)
        return information(criterion, total, n_parameters, weight)

    def log_densities(self, block: Block) -> np.ndarray:
        """Of each row under each component, (K, rows), without the components' shares."""
        return self.model.log_densities(self.parameters, block) + self.model.emissions.log_base(block)

    def verdicts(self, source: Input) -> Iterator[dict[str, np.ndarray]]:
        """For each chunk in order: its rows' components, their probabilities, and the log densities."""
        if not isinstance(source.chunks, MemorySource | StreamSource):
            raise InputError("For a Dask input, write out the lazy result of predict")
        for chunk in source.chunks:
            found = self.per_row(Input.of(chunk, source.chunks.n_jobs), self._verdict, (3,), float)
            label = "cluster" if self.noun == "component" else self.noun
            yield {
                label: found[:, 0].astype(np.int64),
                "probability": found[:, 1],
                "log_density": found[:, 2],
            }

    @abstractmethod
    def _verdict(self, block: Block) -> np.ndarray:
        """(rows, 3)."""

    def _drawn_rows(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values (columns, rows) from the families' given components."""
        values = np.full((len(self.schema.fields), len(components)), np.nan)
        for family in self.families:
            if family.columns.companion is not None:
                values[family.columns.companion] = family.typical_companion
        block = Block(values)
        return self.predictive.filled_by(block, lambda family, own: family.draw(own, block, components, rng))

    def filled_by(self, block: Block, values_of: Callable[[Family, object], np.ndarray]) -> np.ndarray:
        """The block's values (columns, rows), with each family's `values_of` in the missing cells."""
        values = self.model.emissions.fill(take(self.parameters, 0).emissions, block, values_of)
        for dependence in self.dependences:
            values = dependence.restore(values)
        return values

    def _cutter(self, source: Input, solving: bool = True) -> Callable[[Chunk], list[Callable[[], Block]]]:
        self.schema.places_in(source.head, self.name)
        groups = [(family, family.columns) for family in self.families]
        cut = partial(self.schema.cut, groups=groups, n_components=self.n_components)
        if not (self.dependences and solving):
            return cut
        return lambda chunk: [partial(self._solved, make) for make in cut(chunk)]

    def _solved(self, make: Callable[[], Block]) -> Block:
        block = make()
        for column in np.concatenate([dependence.broken(block) for dependence in self.dependences])[:3]:
            name = self.schema.fields[column].name
            reason = self.schema.left_out[name].replace("it is", "it was")
            warnings.warn(
                f"The model ignores column {name!r}, as {reason} in training. Here it is not.",
                FitWarning,
                stacklevel=2,
            )
        return solved(self.dependences, block)
