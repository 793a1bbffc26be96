"""The families of a table's columns, taken together as independent given the component."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from latentia.backends.base import Collector, Densities, General, Linear
from latentia.backends.dataset import Dataset
from latentia.backends.features import CONSTANT, Program
from latentia.core.archive import Document
from latentia.core.arguments import decoded, encoded
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.core.statistics import merge
from latentia.core.trees import ArrayTree, Tree, map_leaves, take
from latentia.families.base import AnyFamily, Family, Marginal
from latentia.families.capabilities import Continuous, Discrete, Newtonian, RowsNeeded, Structured, TakesPrior
from latentia.families.columns import InputColumn
from latentia.families.custom import CustomFamily
from latentia.families.regression.base import Regression, unregressed
from latentia.families.regression.registry import kind_for
from latentia.families.wrappers.recoded import PointMasses, with_points
from latentia.inputs.schema import Schema

#: An entry for each family, in a form that only it knows.
ByFamily: TypeAlias = tuple[Any, ...]
Capable = TypeVar("Capable", bound=AnyFamily)

_MOST_PROGRAMS = 64  # One for each pattern of columns with missing cells.


@dataclass(frozen=True, eq=False)
class Emissions:
    families: tuple[AnyFamily, ...]

    def having(self, capability: type[Capable]) -> list[Capable]:
        return [family for family in self.families if isinstance(family, capability)]

    def paired(self, capability: type[Capable], parameters: ByFamily) -> list[tuple[Capable, Any]]:
        """The families that have a capability, each with its own parameters."""
        return [(family, own) for family, own in self._with(parameters) if isinstance(family, capability)]

    # EM

    def densities(self, parameters: ByFamily, missing: np.ndarray, offsets: np.ndarray) -> Densities:
        """Prepare a pass. `offsets` (R, K) are added to the log densities."""
        any_missing, by_family = missing.any(), []
        for family, own in self._with(parameters):
            density = family.density(own, bool(any_missing and missing[family.blank_slots].any()))
            if self.has_user_code and not isinstance(density, Linear):
                density = _guarded(density, own, offsets.shape[1])
            by_family.append(density)
        linears = [density for density in by_family if isinstance(density, Linear)]
        key = (missing.tobytes(), *(isinstance(density, Linear) for density in by_family))
        if (program := self._programs.get(key)) is None:
            if len(self._programs) > _MOST_PROGRAMS:
                self._programs.clear()
            features = [CONSTANT, *(feature for density in linears for feature in density.features)]
            program = self._programs[key] = Program.compile(features, missing)
        coefficients = [offsets[..., None], *(density.coefficients for density in linears)]
        return Densities(program, program.pack(np.concatenate(coefficients, axis=-1)), by_family)

    def maximize(self, statistics: ByFamily, previous: ByFamily) -> ByFamily:
        pairs = zip(self._with(statistics), previous, strict=True)
        return tuple(family.maximize(own, old) for (family, own), old in pairs)

    def start(self, block: Block, weights: np.ndarray) -> ByFamily:
        return tuple(family.start(block, weights) for family in self.families)

    def non_negative(self, statistics: ByFamily) -> ByFamily:
        return tuple(family.non_negative(own) for family, own in self._with(statistics))

    def log_prior(self, parameters: ByFamily) -> np.ndarray | float:
        terms = [family.log_prior(own) for family, own in self.paired(TakesPrior, parameters)]
        return sum(terms, 0.0)

    def log_base(self, block: Block) -> np.ndarray | float:
        return sum(family.log_base(block) for family in self.families)

    def total_log_base(self, data: Dataset) -> float:
        """Remembered with the data, which must be on the host the first time."""
        if "log_base" not in data.memory:
            total = 0.0
            if any(family.has_log_base for family in self.families):
                total = data.blocks.fold(
                    lambda block: np.sum(block.row_weights * self.log_base(block)), merge
                )
            data.memory["log_base"] = float(total)
        return data.memory["log_base"]

    def standardize(self, parameters: ByFamily) -> ByFamily:
        return tuple(
            family.standardize(own) if isinstance(family, Continuous) else own
            for family, own in self._with(parameters)
        )

    def lifted(self, previous: ByFamily, parameters: ByFamily, rows: np.ndarray) -> ByFamily:
        return tuple(
            family.lifted(old, own, rows[..., None]) if isinstance(family, Discrete) else own
            for (family, own), old in zip(self._with(parameters), previous, strict=True)
        )

    def halfway(self, previous: ByFamily, parameters: ByFamily) -> ByFamily:
        """With each Newton step halved."""
        return tuple(
            family.halfway(old, own) if isinstance(family, Newtonian) else own
            for (family, own), old in zip(self._with(parameters), previous, strict=True)
        )

    def of_components(self, tree: ByFamily, components: np.ndarray, n_components: int) -> ByFamily:
        """Parameters or statistics of these components, out of `n_components`."""

        def taken(leaf: np.ndarray) -> np.ndarray:
            # Only a user's family can have an array that is not (R, K, ...).
            is_shared = self.has_user_code and leaf.shape[1:2] != (n_components,)
            return leaf if is_shared else leaf.take(components, axis=1)

        return map_leaves(taken, tree)

    # One run's answers

    def marginals(self, parameters: ByFamily, n_components: int) -> list[Marginal]:
        lines: list[Marginal] = []
        points: list[Marginal] = []
        for family, own in self._with(parameters):
            is_point = isinstance(unregressed(family), PointMasses)
            (points if is_point else lines).extend(family.marginals(own, n_components))
        return with_points(lines, points) if points else lines

    def fill(
        self, parameters: ByFamily, block: Block, values_of: Callable[[AnyFamily, ArrayTree], np.ndarray]
    ) -> np.ndarray:
        """The block's values (columns, rows), with each family's `values_of` in its missing cells."""
        filled = block.all_columns().copy()
        for family, own in self._with(parameters):
            cells = filled[family.columns.index]
            if np.isnan(cells).any():
                filled[family.columns.index] = np.where(np.isnan(cells), values_of(family, own), cells)
        return filled

    # Parameters by name

    def named(self, parameters: ByFamily) -> dict[str, np.ndarray]:
        """Every array. A name that two families share has the family's label before it."""
        uses = Counter(name for own in parameters for name in _arrays(own))
        return {
            name if uses[name] == 1 else f"{label}.{name}": values
            for label, own in zip(self.labels, parameters, strict=True)
            for name, values in _arrays(own).items()
        }

    def renamed(self, parameters: ByFamily, new: Mapping[str, np.ndarray]) -> ByFamily:
        """The parameters, with those that `new` has by their names in `named` replaced."""
        values = iter({**self.named(parameters), **new}.values())
        return tuple(
            family.parameter_type(**{name: next(values) for name in _arrays(own)})
            for family, own in self._with(parameters)
        )

    def domains(self, parameters: ByFamily, n_components: int) -> dict[str, Domain]:
        """What one run's arrays may hold, by their names in `named`."""
        public = iter(self.named(parameters))
        found: dict[str, Domain] = {}
        for family, own in self._with(parameters):
            names = {name: next(public) for name in _arrays(own)}
            found |= {names[name]: domain for name, domain in family.domains(own, n_components).items()}
        return found

    def count_parameters(self, parameters: ByFamily, n_components: int) -> int:
        return sum(
            count
            for family, own in self._with(parameters)
            for name, count in family.count_parameters(own, n_components).items()
            if name not in family.fixed
        )

    def holding(self, names: frozenset[str]) -> "Emissions":
        """With these parameters fixed."""
        if not names:
            return self
        own = (frozenset(name.removeprefix(f"{label}.") for name in names) for label in self.labels)
        return Emissions(tuple(replace(f, fixed=fixed) for f, fixed in zip(self.families, own, strict=True)))

    # The model file

    def saved(self, parameters: ByFamily) -> list[Document]:
        return [
            {
                "family": encoded(family),
                "columns": family.columns.index.tolist(),
                "inputs": [{"column": used.slot, "typical": used.typical} for used in family.columns.inputs],
                "calibration": family.calibration(),
                "parameters": dict(_arrays(take(own, 0))),
            }
            for family, own in self._with(parameters)
        ]

    @classmethod
    def restored(cls, saved: Sequence[Section], schema: Schema) -> tuple["Emissions", ByFamily]:
        """The parameters are yet to be checked."""
        families = [_restored_family(own, schema) for own in saved]
        modelled = [slot for family in families for slot in family.columns.index.tolist()]
        if not 0 < len(modelled) == len(set(modelled)):
            raise InputError("the families must model some columns, and none of them twice")
        parameters = [
            family.parameter_type(
                **{name: values[None] for name, values in own.named_arrays("parameters").items()}
            )
            for family, own in zip(families, saved, strict=True)
        ]
        return cls(tuple(families)), tuple(parameters)

    # What the families are

    @cached_property
    def labels(self) -> list[str]:
        """Each family's name or, if it occurs twice, its first column's."""
        uses = Counter(family.name for family in self.families)
        return [f.name if uses[f.name] == 1 else f.columns.names[0] for f in self.families]

    @cached_property
    def has_user_code(self) -> bool:
        return bool(self.having(CustomFamily))

    @cached_property
    def ascends(self) -> bool:
        return not any(family.ridge for family in self.having(Structured))

    @cached_property
    def rows_needed(self) -> RowsNeeded:
        needs = [RowsNeeded(), *(family.rows_needed() for family in self.having(Continuous))]
        return RowsNeeded(max(own.least for own in needs), max(own.reliable for own in needs))

    @cached_property
    def line_size(self) -> int:
        """The coefficients in each regression, or 0 if there is none."""
        return max((family.design.size for family in self.having(Regression)), default=0)

    @cached_property
    def most_levels(self) -> int:
        return max(len(own or ()) for family in self.families for own in family.columns.levels)

    @cached_property
    def n_features(self) -> float:
        return sum(family.n_features for family in self.families)

    @cached_property
    def _programs(self) -> dict[Hashable, Program]:
        return {}

    def _with(self, each: tuple[Tree, ...]) -> Iterator[tuple[AnyFamily, Tree]]:
        return zip(self.families, each, strict=True)


def _restored_family(saved: Section, schema: Schema) -> AnyFamily:
    family, n_slots = decoded(saved["family"]), len(schema.fields)
    if not isinstance(family, Family):
        raise saved.refusal("family", "be a family")
    plain = unregressed(family)
    if not isinstance(plain, Family) or type(family) is not (
        kind_for(plain) if schema.predictors else type(plain)
    ):
        raise saved.refusal("family", "be its regression if there are predictors, and else be plain")
    if isinstance(family, Regression) and schema.predictors:
        family = replace(family, design=schema.predictors)
    inputs = []
    for column in saved.sections("inputs"):
        slot = column.whole("column", below=n_slots)
        inputs.append(InputColumn(schema.fields[slot].role, slot, column.number("typical", 0)))
    if [column.role for column in inputs] != [role for role, names in family.inputs.items() for _ in names]:
        raise saved.refusal("inputs", "be the columns that the family names")
    columns = schema.columns(saved.indices("columns", n_slots), inputs)
    if not len(columns) or ((family.coded or isinstance(plain, PointMasses)) and None in columns.levels):
        raise saved.refusal("columns", "name columns that suit the family")
    return replace(family, columns=columns).calibrated(saved.section("calibration"))


def _guarded(density: General, parameters: ArrayTree, n_components: int) -> General:
    """A user's density, with a check that keeps a result of the wrong shape from the kernels."""

    def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
        log_density, collect = density(block)
        if log_density.shape[1:] != (n_components, block.n_rows):
            shapes = ", ".join(f"{name}_ {own.shape[1:]}" for name, own in _arrays(parameters).items())
            raise InputError(
                f"log_density should give {n_components} components, not {log_density.shape[1]}. "
                f"Check it, and the parameters' shapes: {shapes}"
            )
        return log_density, collect

    return evaluate


def _arrays(parameters: Any) -> dict[str, np.ndarray]:
    return vars(parameters) if is_dataclass(parameters) else parameters
