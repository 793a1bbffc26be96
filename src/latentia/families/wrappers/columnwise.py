"""The base of families that wrap another, with something of their own hidden in each cell."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from latentia.backends.base import Collector, Densities, Linear
from latentia.backends.features import CONSTANT, Program
from latentia.backends.numba.backend import evaluate
from latentia.backends.numba.linear import dense
from latentia.core.archive import Document
from latentia.core.arguments import learnt
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.section import Section
from latentia.core.trees import ArrayTree
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Bounded, Structured, TakesPrior, unsuited
from latentia.families.columns import Columns, Role
from latentia.families.registry import FamilyOrName, named_family

#: By name, each (R, K, columns).
Arrays: TypeAlias = dict[str, np.ndarray]
#: Statistics, an entry for each column.
ByColumn: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Columnwise(TakesPrior[Arrays, ByColumn], Bounded[Arrays, ByColumn]):
    """Each column has its own copy of the inner family, so the columns are independent."""

    parameter_type = dict

    family: FamilyOrName
    _: KW_ONLY
    copies: tuple[AnyFamily, ...] = learnt(())

    @cached_property
    def inner(self) -> AnyFamily:
        family = named_family(self.family)
        return family.configured("diag", None) if isinstance(family, Structured) else family

    @property
    def title(self) -> str:
        return f"{self.name} {self.inner.name}"

    @property
    def support(self) -> str:  # type: ignore[override]
        return self.inner.support if isinstance(self.inner, Bounded) else "numbers"

    @property
    def inputs(self) -> Mapping[Role, Sequence[Hashable]]:
        return self.inner.inputs

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        return self.inner.outside_support(values, inputs) if isinstance(self.inner, Bounded) else None

    def bind(self, columns: Columns, pool: Block) -> Self:
        bound = super().bind(columns, pool)
        return replace(bound, copies=tuple(self.inner.bind(own, pool) for own in bound._single_columns()))

    def calibration(self) -> Document:
        return {"by_column": [copy.calibration() for copy in self.copies]}

    def calibrated(self, calibration: Section) -> Self:
        pairs = zip(self._single_columns(), calibration.sections("by_column"), strict=True)
        return replace(
            self, copies=tuple(replace(self.inner, columns=own).calibrated(saved) for own, saved in pairs)
        )

    def with_prior(self, prior: object, n_components: int) -> Self:
        copies = [
            copy.with_prior(prior, n_components) for copy in self.copies if isinstance(copy, TakesPrior)
        ]
        if not copies and prior is not True:
            raise unsuited(self.inner, prior)
        return replace(self, copies=tuple(copies) or self.copies)

    def log_prior(self, parameters: Arrays) -> np.ndarray | float:
        terms = [copy.log_prior(own) for copy, own in self._each(parameters) if isinstance(copy, TakesPrior)]
        return sum(terms, 0.0)

    def start(self, block: Block, weights: np.ndarray) -> Arrays:
        return joined([copy.start(block, weights) for copy in self.copies])

    def domains(self, parameters: Arrays, n_components: int) -> dict[str, Domain]:
        like = self.inner.parameter_type(**{name: parameters[name] for name in self._inner_names})
        domains = self.copies[0].domains(like, n_components)
        return {name: own._replace(shape=(n_components, len(self.columns))) for name, own in domains.items()}

    def embed(self, block: Block) -> np.ndarray:
        return np.vstack([dense(copy.embed(block)) for copy in self.copies])

    def _each(self, parameters: Arrays) -> list[tuple[AnyFamily, Any]]:
        """Each column's family, with its parameters."""
        kind, names = self.inner.parameter_type, self._inner_names
        return [
            (copy, kind(**{name: parameters[name].take([column], axis=-1) for name in names}))
            for column, copy in enumerate(self._holding)
        ]

    def _single_columns(self) -> list[Columns]:
        inputs = tuple(column for column in self.columns.inputs if column.role in self.inner.inputs)
        return [replace(self.columns.only(np.array([c])), inputs=inputs) for c in range(len(self.columns))]

    @cached_property
    def _holding(self) -> list[AnyFamily]:
        return [replace(copy, fixed=self.fixed) for copy in self.copies]

    @cached_property
    def _inner_names(self) -> list[str]:
        return [field.name for field in fields(self.inner.parameter_type)]


def joined(by_column: Sequence[object]) -> Arrays:
    return {
        name: np.concatenate([getattr(own, name) for own in by_column], axis=-1)
        for name in vars(by_column[0])
    }


def unwrapped(family: AnyFamily) -> AnyFamily:
    return family.inner if isinstance(family, Columnwise) else family


def evaluated(family: AnyFamily, parameters: ArrayTree, block: Block) -> tuple[np.ndarray, Collector]:
    """Any family's density, by the general route."""
    missing = block.missing_columns()
    density = family.density(parameters, bool(missing[family.blank_slots].any()))
    if not isinstance(density, Linear):
        return density(block)
    program = block.remember(
        (family.columns, Linear), lambda: Program.compile([CONSTANT, *density.features], missing)
    )
    coefficients = np.concatenate(
        [np.zeros_like(density.coefficients[..., :1]), density.coefficients], axis=-1
    )
    densities = Densities(program, program.pack(coefficients), [density])
    log_densities, totals = evaluate(block, densities)
    return log_densities, lambda weights: densities.statistics(totals(np.ascontiguousarray(weights)))[0]
