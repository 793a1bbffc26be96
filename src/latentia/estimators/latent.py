"""The base of mixtures and HMMs, whose parameters are attributes that may be edited."""

from __future__ import annotations  # help() then shows the types' short names.

import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.utils import Tags

from latentia.core.archive import Document
from latentia.core.arguments import decoded, encoded
from latentia.core.documentation import documented
from latentia.core.domains import as_numbers
from latentia.core.errors import InputError, plural
from latentia.core.files import FilePath, check_outputs
from latentia.core.levels import Level
from latentia.core.section import Section
from latentia.core.types import ColumnName, OwnRows, PerRow, Rows, Seed
from latentia.engine import settings
from latentia.estimators import findings, glossary, regressions
from latentia.estimators.em_base import EMEstimator
from latentia.estimators.summary import Findings, TextTable, describe_components
from latentia.estimators.uncertainty import Bootstrap, bootstrap
from latentia.families import FamilyChoice, PriorChoice
from latentia.families.gaussian.factor import FactorGaussian
from latentia.fitting.options import Options, backend_for
from latentia.fitting.replicates import replicates
from latentia.fitting.result import FittedTable
from latentia.fitting.tables import TableSpecification
from latentia.inputs.frames import as_frame_like, with_blank_columns
from latentia.inputs.layout import ASKED
from latentia.inputs.opening import Input, input_files
from latentia.models.latents.base import LatentParameters

Snapshot = tuple[tuple[int, ...], bytes]


@documented(glossary.ARGUMENTS, setup=glossary.MIXTURE_SETUP)
class LatentEstimator(EMEstimator[FittedTable]):
    _title: ClassVar[str]

    family: FamilyChoice = "gaussian"
    covariance_type: str | None
    n_factors: int | None = None
    predictors: Sequence[ColumnName] | ColumnName | None = None
    covariates: Sequence[ColumnName] | ColumnName | None = None
    criterion: str | None = "bic"
    reg_covar: float | None
    prior: PriorChoice = None
    warm_start: bool
    checkpoint: FilePath | None
    device: str | None

    covariance_type_: str
    n_parameters_: int
    outliers_: np.ndarray
    families_: dict[str, str]
    levels_: dict[str, list[Level]]
    left_out_: dict[str, str]
    coefficients_: np.ndarray
    predictor_names_: list[str]
    covariate_names_: list[str]

    #: Each attribute that defines the model, when it last agreed with `_fitted`. The first has one number
    #: for each component.
    _snapshots: dict[str, Snapshot]

    @abstractmethod
    def read(self, X: Rows, *, sample_weight: PerRow = None) -> Input:
        """Open rows for the methods of `model_`."""

    @abstractmethod
    def _specification(self) -> TableSpecification[FittedTable]: ...

    @property
    def model_(self) -> FittedTable:
        """The immutable fitted model that the attributes now give, which plots and the command work from."""
        self._require_fit()
        if self._edited():
            self._take_edits()
        return self._fitted

    @property
    def parameters_(self) -> dict[str, np.ndarray]:
        """Every parameter by the name that `init` and `fixed` use."""
        return self._named(self.model_.n_components)

    @property
    def arguments_(self) -> dict[str, object]:
        """The arguments that fit the same model again, with nothing left to choose."""
        fitted = self.model_
        arguments: dict[str, object] = {"n_components": fitted.n_components}
        arguments["covariance_type"], given = fitted.covariance_type, self.get_params(deep=False)
        if "family" in given:  # From its own parameters it ends at the same optimum, with the same numbering.
            arguments |= {"family": fitted.family_argument(), "init": self.parameters_}
        arguments |= {
            name: given[name]
            for name in ("id", "time", "group", "predictors", "covariates", "n_mix", "prior", "reg_covar")
            if given.get(name) is not None
        }
        for family in fitted.model.emissions.having(FactorGaussian):
            arguments["n_factors"] = family.n_factors
        return arguments

    def predict_to_file(self, X: Rows, path: FilePath) -> None:
        """Write each row's component, its probability and the row's log density, in bounded memory.

        Parameters
        ----------
        path : path
            A `.csv`, `.tsv`, `.csv.gz`, `.parquet` or `.xlsx` file. It appears whole or not at all.

        Examples
        --------
        >>> model.predict_to_file(X, "segments.csv")
        >>> latentia.tables.read_table("segments.csv").frame.column_names
        ['cluster', 'probability', 'log_density']
        """
        import pyarrow as pa

        from latentia.tables import write_table
        from latentia.tables.arrays import to_arrow

        fitted = self.model_
        check_outputs([path], input_files(X))
        parts = (
            pa.table({name: to_arrow(values) for name, values in found.items()})
            for found in fitted.assignments(self.read(X))
        )
        write_table(parts, os.fspath(path))

    # From arguments to a fit

    def _steps_for(self, source: Input) -> tuple[Input, TableSpecification[FittedTable], Options]:
        """The arguments of `_fit`."""
        specification = self._specification()
        options = replace(self._options(), backend=backend_for(self._device(source), source))
        if self.checkpoint is not None:
            start = self.parameters_ if specification.last else None
            options = replace(
                options, checkpoint=self.checkpoint, arguments=self.get_params() | {"start": start}
            )
        return source, specification, options

    def _partial_fit(self, source: Input) -> Self:
        return self._update(source) if self._published else self._fit(*self._steps_for(source))

    def _device(self, source: Input) -> str:
        return str(self.device or source.device or "cpu")

    @property
    def _ridge(self) -> float | None:
        return None if self.reg_covar is None else settings.number("reg_covar", self.reg_covar)

    @property
    def _last(self) -> FittedTable | None:
        return self.model_ if self.warm_start and self.__sklearn_is_fitted__() else None

    # From a fitted model to attributes

    def _begin_with(self, fitted: FittedTable) -> Self:
        return super()._begin_with(replace(fitted, name=type(self).__name__))

    def _description(self, fitted: FittedTable) -> dict[str, object]:
        schema = fitted.schema
        modelled = [field for field in schema.fields if field.family and field.name not in schema.left_out]
        attributes: dict[str, object] = {
            "covariance_type_": fitted.covariance_type,
            "n_parameters_": fitted.n_parameters,
            "outliers_": fitted.outliers.copy(),
            "n_features_in_": len(schema.names),
            "families_": {field.name: field.family for field in modelled},
            "levels_": {
                field.name: list(field.levels) for field in schema.fields if field.levels and not field.lag
            },
            "left_out_": dict(schema.left_out),
        }
        if schema.library:
            attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
        attributes |= {f"{role}_names_": design.names for role, design in schema.designs.items()}
        if fitted.lower_bounds is not None:
            bounds = fitted.lower_bounds.tolist()
            attributes |= {"lower_bounds_": bounds, "lower_bound_": bounds[-1] if bounds else -np.inf}
        return attributes

    def _parameter_attributes(self, fitted: FittedTable) -> dict[str, object]:
        named = fitted.model.named(fitted.parameters)
        attributes = {attribute_name(name): np.array(values[0]) for name, values in named.items()}
        if by_family := [values[0] for name, values in named.items() if name.endswith(".coefficients")]:
            attributes["coefficients_"] = np.concatenate(by_family, axis=1)
            attributes["coefficients_"].flags.writeable = False  # Edits go to each family's own.
        return dict(attributes)

    def _adopt(self, fitted: FittedTable) -> None:
        super()._adopt(fitted)
        self._take_snapshots(self._editable(fitted))

    def _editable(self, fitted: FittedTable) -> list[str]:
        """The attributes that define the model."""
        return [attribute_name(name) for name in fitted.model.named(fitted.parameters)]

    def _take_snapshots(self, names: Iterable[str]) -> None:
        self._publish({"_snapshots": {name: self._snapshot(name) for name in names}})

    # From edited attributes to a fitted model

    def _edited(self) -> list[str]:
        return [name for name, snapshot in self._snapshots.items() if self._snapshot(name) != snapshot]

    def _take_edits(self) -> None:
        fitted, leading = self._fitted, next(iter(self._snapshots))
        model, sizes = fitted.model, self._array(leading).shape
        if len(sizes) == 1 and 0 < sizes[0] != model.n_components:
            model = model.resized(sizes[0])
        try:
            named = {
                name: np.array(values[None], order="C")
                for name, values in self._named(model.n_components).items()
            }
            parameters = model.renamed(fitted.parameters, named)
            model.check(parameters, self._attribute_of)
        except InputError as error:
            if model is fitted.model:
                raise
            raise InputError(f"{leading} now has {plural(sizes[0], model.noun)}, so {error}") from None
        fitted = fitted.with_parameters(model, parameters)
        self._publish(
            {"_fitted": fitted, "n_components_": model.n_components, "n_parameters_": fitted.n_parameters}
        )
        self._settle_edits()

    def _settle_edits(self) -> None:
        """The arrays stay the user's own, which they may go on editing."""
        self._take_snapshots(self._snapshots)

    def _named(self, n_components: int) -> dict[str, np.ndarray]:
        """One run's parameters, from the attributes."""
        return {
            name: self._array(attribute_name(name))
            for name in self._fitted.model.named(self._fitted.parameters)
        }

    def _attribute_of(self, parameter: str) -> str:
        return attribute_name(parameter)

    def _array(self, attribute: str) -> np.ndarray:
        return as_numbers(getattr(self, attribute), attribute)

    def _snapshot(self, attribute: str) -> Snapshot:
        values = self._array(attribute)
        return values.shape, values.tobytes()

    # The rest

    def _expected(self, source: Input) -> OwnRows:
        fitted = self.model_
        source = with_blank_columns(source, [own.name for own in fitted.schema.fields if own.family])
        names, means = fitted.expected(source)
        return (
            as_frame_like(source, dict(zip(names, means.T, strict=True)))
            if source.in_memory and source.head.is_frame
            else means
        )

    def _bootstrap(self, source: Input, n_replicates: int, level: float, random_state: Seed) -> Bootstrap:
        fitted, count = self.model_, settings.whole_number("n_replicates", n_replicates, 2)
        refits = replicates(fitted, source, self._options(), count, self._generator(random_state))
        found = bootstrap(
            self._as_attributes(fitted.parameters), map(self._as_attributes, refits), count, level
        )
        predictors, covariates = fitted.schema.predictors, fitted.schema.covariates
        designs = {
            name: covariates if name in fitted.model.structure_domains else predictors
            for name in found.estimates
            if name.endswith("coefficients")
        }
        return replace(found, terms={name: design.names for name, design in designs.items() if design})

    def _as_attributes(self, parameters: LatentParameters) -> dict[str, np.ndarray]:
        """By the parameters' names, in the attributes' shapes."""
        attributes = self._parameter_attributes(replace(self._fitted, parameters=parameters))
        return {
            name: np.asarray(attributes[attribute_name(name)])
            for name in self._fitted.model.named(parameters)
        }

    def _generator(self, random_state: Seed) -> np.random.Generator:
        """Without a seed, draws go on from one call to the next."""
        self._require_fit()
        if random_state is not None:
            return settings.generator_from(random_state)
        if "_rng" not in vars(self):
            self._publish({"_rng": settings.generator_from(self.random_state)})
        return vars(self)["_rng"]

    def _saved_fit(self) -> Document:
        return super()._saved_fit() | {"generator": encoded(vars(self).get("_rng"))}

    def _restore_fit(self, fit: Section) -> None:
        super()._restore_fit(fit)
        if isinstance(rng := decoded(fit["generator"]), np.random.Generator):
            self._publish({"_rng": rng})

    def _findings(self) -> Findings:
        fitted = self.model_
        tables = describe_components(
            fitted.noun, fitted.shares, fitted.marginals, regressions.contrasts(fitted)
        )
        tables += [*regressions.coefficient_tables(fitted), *self._structure_tables(fitted)]
        if self.family != "gaussian":
            tables.append(findings.column_table(fitted.schema))
        if len(getattr(self, "selection_", [])) > 1:
            tables.append(findings.selection_table(fitted, self.selection_))
        if any(field.family and field.reason != ASKED for field in fitted.schema.fields):
            tables.append(findings.argument_table(self.arguments_))
        facts = findings.fit_facts(fitted, has_prior=bool(self.prior))
        return Findings(findings.headline(self._title, fitted), facts, tables, self.notes_)

    def _structure_tables(self, fitted: FittedTable) -> list[TextTable]:
        return []

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags


#: A mixture or a hidden Markov model.
TableEstimator: TypeAlias = LatentEstimator[Any]


def attribute_name(name: str) -> str:
    return name.replace(".", "_") + "_"
