"""What a fitted mixture and a fitted hidden Markov model share."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.archive import Document
from latentia.core.block import SMALLEST_BLOCK, Block
from latentia.core.errors import FitWarning, InputError
from latentia.core.section import Section
from latentia.core.sources import MemorySource, Source, StreamSource
from latentia.core.statistics import WeightedRows, merge
from latentia.core.threads import serial_blas
from latentia.core.trees import ArrayTree, take
from latentia.core.types import MAX_COMPONENTS
from latentia.families.base import AnyFamily, Marginal
from latentia.families.columns import Role
from latentia.families.registry import REGISTRY, named_family
from latentia.families.regression.base import Equation, Regression, unregressed
from latentia.families.wrappers.recoded import OneFamily, Recoding, as_written
from latentia.inputs.chunk import Chunk
from latentia.inputs.fields import RETURNS
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.dependence import Dependence, solved
from latentia.models.emissions import ByFamily, Emissions
from latentia.models.fitted import expectation
from latentia.models.fitted.base import FittedModel
from latentia.models.fitted.profiles import Profile, as_observed
from latentia.models.latents.base import LP, LS, structure_arrays
from latentia.models.latents.partitioned import Common, PartitionModel, information

_NONE_USABLE = "No row has all its predictors, covariates and lags"


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedTableModel(FittedModel[LP, LS, Dataset]):
    """Results for rows are in the input's order, and stay lazy for a Dask input."""

    model: PartitionModel[LP, LS]
    schema: Schema
    covariance_type: str  # That of the families which take the estimator's.
    dependences: tuple[Dependence, ...] = ()
    outliers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # The rows set aside.
    lower_bounds: np.ndarray | None = None  # As in scikit-learn: the objective per row before each step.
    profiles: tuple[Profile, ...] = ()  # Until the parameters change.
    name: str = "the model"  # For messages.

    # The model file

    @abstractmethod
    def _saved_structure(self) -> Document: ...

    @classmethod
    @abstractmethod
    def _restored_structure(
        cls, saved: Section, common: Common, emissions: ByFamily, schema: Schema
    ) -> tuple[PartitionModel[LP, LS], LP]: ...

    def saved(self) -> Document:
        model = self.model
        return {
            "columns": self.schema.saved(),
            "dependences": [dependence.saved() for dependence in self.dependences],
            "structure": {
                "n_components": model.n_components,
                "fixed": sorted(model.fixed),
                "row_weight": model.row_weight,
                "parameters": {name: own[0] for name, own in structure_arrays(self.parameters).items()},
                **self._saved_structure(),
            },
            "families": model.emissions.saved(self.parameters.emissions),
            "covariance_type": self.covariance_type,
            "outliers": self.outliers.tolist(),
            "lower_bounds": self.lower_bounds,
            "profiles": [profile.saved() for profile in self.profiles],
            **super().saved(),
        }

    @classmethod
    def restored(cls, saved: Section) -> Self:
        schema, structure = Schema.restored(saved.section("columns")), saved.section("structure")
        emissions, by_family = Emissions.restored(saved.sections("families"), schema)
        fixed = frozenset(structure.texts("fixed"))
        common = Common(
            emissions=emissions.holding(fixed),
            n_components=structure.whole("n_components", 1, below=MAX_COMPONENTS + 1),
            fixed=fixed,
            row_weight=structure.number("row_weight", 1e-300),
        )
        model, parameters = cls._restored_structure(structure, common, by_family, schema)
        model.check(parameters, "the parameter {}".format)
        return cls(
            model=model,
            parameters=parameters,
            schema=schema,
            covariance_type=saved.get("covariance_type", str),
            dependences=tuple(
                Dependence.restored(own, len(schema.fields)) for own in saved.sections("dependences")
            ),
            outliers=saved.indices("outliers"),
            lower_bounds=saved.vector("lower_bounds") if saved.has("lower_bounds") else None,
            profiles=tuple(Profile.restored(own, model.n_components) for own in saved.sections("profiles")),
        ).with_history(saved)

    def with_statistics(self, statistics: LS) -> Self:
        are_rows = any(isinstance(own, WeightedRows) for own in statistics.emissions)
        return self if are_rows else super().with_statistics(statistics)

    def with_parameters(self, model: PartitionModel[LP, LS], parameters: LP) -> Self:
        """After an edit. If that changed the number of components, the training rows no longer apply."""
        statistics = self.statistics if model is self.model else None
        return replace(self, model=model, parameters=parameters, statistics=statistics, profiles=())

    def updated(self, parameters: LP, statistics: LS, batch: Dataset) -> Self:
        return replace(super().updated(parameters, statistics, batch), profiles=())

    # Describing itself

    @property
    def n_components(self) -> int:
        return self.model.n_components

    @cached_property
    def n_parameters(self) -> int:
        return self.model.n_parameters(self.parameters)

    @property
    def noun(self) -> str:
        """What a component is called."""
        return self.model.noun

    @property
    def families(self) -> tuple[AnyFamily, ...]:
        return self.model.emissions.families

    @cached_property
    def recodings(self) -> dict[str, Recoding]:
        """How each modelled column is, by name, without what the fit has added to its family."""
        fields, found = self.schema.fields, {}
        points: dict[str, tuple[float, ...]] = {}
        for own in fields:
            if own.point is not None:
                points[own.name] = (*points.get(own.name, ()), own.point)
        by_slot: dict[int, AnyFamily] = {}
        for family in self.families:
            by_slot |= dict.fromkeys(
                family.columns.index.tolist(), named_family(as_written(unregressed(family)))
            )
        for slot, own in enumerate(fields):
            if own.family:  # A dependent column is in no family, but was given one.
                name = own.family.rpartition(" ")[2]
                family = by_slot.get(slot) or named_family(name if name in REGISTRY else "gaussian")
                found[own.name] = Recoding(family, points.get(own.name, ()), own.scale)
        return found

    def family_argument(self) -> dict[Hashable, OneFamily | None]:
        """The `family` that names every column's. Those of an array go by their numbers."""
        schema, found = self.schema, dict[Hashable, OneFamily | None]()
        by_place = {own.place: own for own in schema.fields if own.family}
        for place, name in enumerate(schema.names):
            key = name if schema.library else place
            if place in by_place:
                found[key] = self.recodings[name].as_argument(by_place[place].levels)
            elif name in schema.left_out:
                found[key] = None
            elif any(own.place == place and own.levels for own in schema.fields):
                found[key] = "categorical"  # A predictor's numbers may be levels.
        return found

    @property
    @abstractmethod
    def shares(self) -> np.ndarray:
        """Each component's share of the rows, (K,)."""

    @cached_property
    def marginals(self) -> list[Marginal]:
        """Each column's or level's mean and spread in every component."""
        marginals = as_observed(self.model.marginals(self.parameters), self.profiles)
        changed = {own.name: own for own in self.schema.fields if own.change and own.family}
        return [
            own._replace(column=changed[own.column].label) if own.column in changed else own
            for own in marginals
        ]

    @cached_property
    def equations(self) -> list[Equation]:
        """The regressions, if there are predictors or lags."""
        pairs = self.model.emissions.paired(Regression, take(self.parameters, 0).emissions)
        labels = {own.name: own.label for own in self.schema.fields[::-1]}  # The modelled field comes first.
        return [own for family, parameters in pairs for own in family.equations(parameters, labels)]

    @property
    def predictive(self) -> Self:
        """The model that gives a new row's density. Only a variational fit has another than itself."""
        return self

    # Reading rows

    def blocks(self, source: Input, solving: bool = True) -> Source[Block]:
        """For one pass. `solving` fills the blank cells that a dependent column determines."""
        return source.chunks.transient(self._cutter(source, solving))

    def dataset(self, source: Input) -> Dataset:
        blocks = source.chunks.transform(self._usable(source))
        totals = blocks.collect(
            lambda block: (block.n_rows, block.row_weights.sum(), block.missing_columns())
        )
        if not totals:
            raise InputError(_NONE_USABLE)
        counts, weights, missing = zip(*totals, strict=True)
        return Dataset(blocks, sum(counts), float(sum(weights)), np.any(missing, axis=0))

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
            blocks = source.chunks.transient(self._usable(source))
            found = blocks.fold(lambda block: (function(block), float(block.row_weights.sum())), merge)
        if found is None:
            raise InputError(_NONE_USABLE)
        return found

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

    def expected(self, source: Input) -> tuple[list[str], np.ndarray]:
        """The names of the modelled columns' conditional means, and those (rows, names)."""
        fitted = self.predictive
        emissions, parameters = fitted.model.emissions, fitted.parameters
        names = [name for own in expectation.outputs(self.schema, emissions).values() for name in own]

        def means(block: Block) -> np.ndarray:
            log_priors = fitted.model.log_priors(parameters, self.as_modelled(block))
            return expectation.expected(self.schema, emissions, parameters.emissions, block, log_priors)

        return names, self.per_row(source, means, (len(names),), float)

    def component_means(self, block: Block, slot: int) -> np.ndarray:
        """One column's mean (n_emitting, rows) in each component. Of levels, that of their codes."""
        emissions, own = self.model.emissions, self.parameters.emissions
        alone = np.where(np.eye(self.model.n_emitting), 0, -np.inf)[..., None]
        means = np.array(
            [expectation.column_mean(self.schema, emissions, own, block, k, slot) for k in alone]
        )
        means = np.log(means) if self.schema.fields[slot].change == RETURNS else means
        return means[:, 0] if means.shape[1] == 1 else np.arange(means.shape[1]) @ means

    @abstractmethod
    def chances(self, block: Block) -> np.ndarray:
        """(K, rows) that the covariates alone give: each component's share, or each state's of staying."""

    def as_modelled(self, block: Block) -> Block:
        """The block as the latent structure is to see it."""
        return block

    def log_likelihood(self, source: Input) -> tuple[float, float]:
        """The total, and the rows' weight."""
        return self.total(source, partial(self.model.log_likelihood, self.parameters))

    def log_likelihood_of(self, parameters: LP, data: Dataset) -> float:
        return data.blocks.fold(partial(self.model.log_likelihood, parameters), merge)

    def best_joint(self, source: Input) -> tuple[float, float]:
        """As `log_likelihood`, of the rows together with their most probable components."""
        return self.total(source, partial(self.model.best_joint, self.parameters))

    def information(self, criterion: str, source: Input) -> float:
        total, weight = self.best_joint(source) if criterion == "icl" else self.log_likelihood(source)
        return information(criterion, total, self.n_parameters, weight)

    def log_densities(self, block: Block) -> np.ndarray:
        """Of each row under each component, (K, rows), without the components' shares."""
        return self.model.log_densities(self.parameters, block) + self.model.emissions.log_base(block)

    def assignments(self, source: Input) -> Iterator[dict[str, np.ndarray]]:
        """For each chunk in order: its rows' components, their probabilities, and the log densities."""
        if not isinstance(source.chunks, MemorySource | StreamSource):
            raise InputError("For a Dask input, write out the lazy result of predict")
        for chunk in source.chunks:
            found = self.per_row(Input.of(chunk, source.chunks.n_jobs), self._assignment, (3,), float)
            label = "cluster" if self.noun == "component" else self.noun
            yield {
                label: found[:, 0].astype(np.int64),
                "probability": found[:, 1],
                "log_density": found[:, 2],
            }

    @abstractmethod
    def _assignment(self, block: Block) -> np.ndarray:
        """(rows, 3)."""

    def typical_rows(self, n_rows: int) -> np.ndarray:
        """Decoded values (columns, rows), in which what is not modelled is as in an average training row."""
        row = np.full(len(self.schema.fields), np.nan)
        for design in self.schema.designs.values():
            for slot, cell in design.typical_cells().items():
                row[slot] = cell
        for family in self.families:
            for column in family.columns.inputs:
                row[column.slot] = column.typical
        for slot in self.schema.slots(Role.LEVEL):
            row[slot] = self.schema.changes[self.schema.fields[slot].name] == RETURNS
        return np.repeat(self.schema.decoded(row[:, None]), n_rows, axis=1)

    def drawn(self, values: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Decoded values (columns, rows), with draws from the families' given components in the blanks."""
        block = Block(self.schema.encoded(np.array(values, order="C")))
        return self.predictive.filled_by(block, lambda family, own: family.draw(own, block, components, rng))

    def filled_by(self, block: Block, values_of: Callable[[AnyFamily, ArrayTree], np.ndarray]) -> np.ndarray:
        """The block's decoded values (columns, rows), with each family's `values_of` in the missing cells."""
        values = self.model.emissions.fill(take(self.parameters, 0).emissions, block, values_of)
        for dependence in self.dependences:
            values = dependence.restore(values)
        return self.schema.decoded(values)

    def _cutter(self, source: Input, solving: bool = True) -> Callable[[Chunk], list[Callable[[], Block]]]:
        self.schema.places_in(source.head, self.name)
        groups = [(family, family.columns) for family in self.families]
        cut = partial(self.schema.cut, groups=groups, n_components=self.n_components)
        if not (self.dependences and solving):
            return cut
        return lambda chunk: [partial(self._solved, make) for make in cut(chunk)]

    def _usable(self, source: Input) -> Callable[[Chunk], list[Callable[[], Block | None]]]:
        """As `_cutter`, without the rows that take no part."""
        cut, schema = self._cutter(source), self.schema
        return lambda chunk: [partial(lambda make: schema.usable(make()), make) for make in cut(chunk)]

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


#: A fitted mixture or hidden Markov model.
AnyFittedTable: TypeAlias = FittedTableModel[Any, Any]
