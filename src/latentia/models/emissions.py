"""The families of a table's columns, taken together as independent given the component."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.errors import InputError
from latentia.core.statistics import merge
from latentia.core.storage import stored
from latentia.core.trees import ArrayTree, Tree
from latentia.families.base import Collector, Family, General, Linear, Trait
from latentia.kernels import linear
from latentia.kernels.features import CONSTANT, Program
from latentia.sources.base import Dataset

Parameters = tuple[Any, ...]  # One entry for each family.
Statistics = tuple[ArrayTree, ...]  # Likewise.


@dataclass(frozen=True)
class Plan:
    """One pass's log densities: all linear families as one program, and the others beside it."""

    program: Program
    coefficients: np.ndarray  # (R, K, F)
    densities: list[Linear | General]

    def general(self, block: Block) -> tuple[np.ndarray | None, Callable[[np.ndarray], Statistics]]:
        """The other families' log density (R, K, rows), and a function from weights to statistics."""
        results = [density(block) for density in self.densities if not isinstance(density, Linear)]
        total = None
        for log_density, _ in results:
            total = (
                np.ascontiguousarray(log_density) if total is None else np.add(total, log_density, out=total)
            )
        collectors = [collect for _, collect in results]
        return total, lambda weights: tuple(collect(weights) for collect in collectors)

    def log_densities(self, block: Block) -> tuple[np.ndarray, Callable[[np.ndarray], Statistics]]:
        """As `general`, with the linear families included."""
        shared, collect = self.general(block)
        flat = self.coefficients.reshape(-1, self.coefficients.shape[-1])
        total = linear.log_densities(block.values, self.program, flat).reshape(
            *self.coefficients.shape[:2], -1
        )
        return total if shared is None else np.add(total, shared, out=total), collect

    def statistics(self, sums: np.ndarray, general: Statistics) -> Statistics:
        """Each family's statistics, from the program's sums and the general families' own."""
        listed, others, end = sums.take(self.program.slots, axis=-1), iter(general), 1
        found = []
        for density in self.densities:
            if isinstance(density, Linear):
                start, end = end, end + len(density.features)
                found.append(density.statistics(listed[..., start:end]))
            else:
                found.append(next(others))
        return tuple(found)


@stored
@dataclass(frozen=True, eq=False)
class Emissions:
    families: tuple[Family, ...]

    def plan(self, parameters: Parameters, missing: np.ndarray, offsets: np.ndarray) -> Plan:
        """Prepare a pass. `offsets` (R, K) are added to the log densities."""
        any_missing = missing.any()
        densities = [
            family.density(own, bool(any_missing and missing[family.columns.index].any()))
            for family, own in self._with(parameters)
        ]
        densities = [
            density if family.is_builtin else _guarded(density, own, offsets.shape[1])
            for density, (family, own) in zip(densities, self._with(parameters), strict=True)
        ]
        linears = [density for density in densities if isinstance(density, Linear)]
        key = (missing.tobytes(), *(isinstance(density, Linear) for density in densities))
        if key not in self._programs:
            if len(self._programs) > 64:
                self._programs.clear()
            self._programs[key] = Program.compile(
                [CONSTANT, *(f for d in linears for f in d.features)], missing
            )
        program = self._programs[key]
        coefficients = np.concatenate(
            [offsets[..., None], *(density.coefficients for density in linears)], axis=-1
        )
        return Plan(program, program.pack(coefficients), densities)

    def maximize(self, statistics: Statistics, previous: Parameters) -> Parameters:
        return tuple(
            f.maximize(own, old) for (f, own), old in zip(self._with(statistics), previous, strict=True)
        )

    def start(self, block: Block, weights: np.ndarray) -> Parameters:
        return tuple(family.start(block, weights) for family in self.families)

    def domains(self, parameters: Parameters, n_components: int) -> dict[str, Domain]:
        """What one run's arrays may hold, by their names in `named`."""
        public = iter(self.named(parameters))
        found: dict[str, Domain] = {}
        for family, own in self._with(parameters):
            domains = family.domains(own, n_components)
            names = {name: next(public) for name in _fields(own)}
            found |= {names[name]: domain for name, domain in domains.items()}
        return found

    def log_prior(self, parameters: Parameters) -> np.ndarray | float:
        return sum(family.log_prior(own) for family, own in self._with(parameters))

    def log_base(self, block: Block) -> np.ndarray | float:
        return sum(family.log_base(block) for family in self.families)

    def total_log_base(self, data: Dataset) -> float:
        if "log_base" not in data.memory:
            constant = all(type(family).log_base is Family.log_base for family in self.families)
            total = (
                0.0
                if constant
                else data.blocks.fold(lambda b: np.sum(b.row_weights * self.log_base(b)), merge)
            )
            data.memory["log_base"] = float(total)
        return data.memory["log_base"]

    def standardize(self, parameters: Parameters) -> Parameters:
        return tuple(family.standardize(own) for family, own in self._with(parameters))

    def lifted(self, previous: Parameters, parameters: Parameters, rows: np.ndarray) -> Parameters:
        pairs = zip(self._with(previous), parameters, strict=True)
        return tuple(family.lifted(old, own, rows[..., None]) for (family, old), own in pairs)

    def traits(self, parameters: Parameters, n_components: int) -> list[Trait]:
        return [trait for family, own in self._with(parameters) for trait in family.traits(own, n_components)]

    def fill(
        self, parameters: Parameters, block: Block, values_of: Callable[[Family, Any], np.ndarray]
    ) -> np.ndarray:
        """The block's values (columns, rows), with each family's `values_of` in its missing cells."""
        filled = block.all_columns().copy()
        for family, own in self._with(parameters):
            cells = filled[family.columns.index]
            if np.isnan(cells).any():
                filled[family.columns.index] = np.where(np.isnan(cells), values_of(family, own), cells)
        return filled

    def count_parameters(self, parameters: Parameters, n_components: int) -> int:
        return sum(
            count
            for family, own in self._with(parameters)
            for name, count in family.count_parameters(own, n_components).items()
            if name not in family.fixed
        )

    def named(self, parameters: Parameters) -> dict[str, np.ndarray]:
        """Every array by name. A name that two families share has the family's label before it."""
        uses = Counter(name for own in parameters for name in _fields(own))
        return {
            name if uses[name] == 1 else f"{label}.{name}": values
            for label, own in zip(self.labels, parameters, strict=True)
            for name, values in _fields(own).items()
        }

    def renamed(self, parameters: Parameters, new: Mapping[str, np.ndarray]) -> Parameters:
        """The parameters, with those that `new` has by their names in `named` replaced."""
        values = iter({**self.named(parameters), **new}.values())
        rebuilt = [{name: next(values) for name in _fields(own)} for own in parameters]
        return tuple(type(own)(**fields) for own, fields in zip(parameters, rebuilt, strict=True))

    def holding(self, names: frozenset[str]) -> "Emissions":
        def own(label: str) -> frozenset[str]:
            return frozenset(name.removeprefix(f"{label}.") for name in names)

        return Emissions(
            tuple(replace(f, fixed=own(label)) for f, label in zip(self.families, self.labels, strict=True))
        )

    @cached_property
    def labels(self) -> list[str]:
        """Each family's name or, if it occurs twice, its first column's."""
        uses = Counter(family.name for family in self.families)
        return [
            family.name if uses[family.name] == 1 else family.columns.names[0] for family in self.families
        ]

    @cached_property
    def _programs(self) -> dict[Hashable, Program]:
        return {}

    def _with(self, each: tuple[Tree, ...]) -> Iterator[tuple[Family, Tree]]:
        return zip(self.families, each, strict=True)


def _guarded(density: Linear | General, parameters: ArrayTree, n_components: int) -> Linear | General:
    """A user's density, with a check that keeps a result of the wrong shape from the kernels."""
    if isinstance(density, Linear):
        return density

    def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
        log_density, collect = density(block)
        if log_density.shape[1:] != (n_components, block.n_rows):
            shapes = ", ".join(f"{name}_ {own.shape[1:]}" for name, own in _fields(parameters).items())
            raise InputError(
                f"log_density should give {n_components} components, not {log_density.shape[1]}. "
                f"Check it, and the parameters' shapes: {shapes}"
            )
        return log_density, collect

    return evaluate


def _fields(parameters: Any) -> dict[str, np.ndarray]:
    return vars(parameters) if is_dataclass(parameters) else parameters
