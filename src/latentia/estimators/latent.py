"""The base of mixtures and HMMs: arguments in, and a fitted model out as attributes that may be edited."""

from __future__ import annotations  # help() then shows the types' short names.

import copy
import os
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from latentia.core.documentation import documented
from latentia.core.domains import as_numbers
from latentia.core.errors import InputError
from latentia.core.files import FilePath, check_outputs
from latentia.core.statistics import WeightedRows
from latentia.core.trees import map_leaves
from latentia.core.types import Counts, PerRow, Rows, Seed, SelectionRow, Starts
from latentia.engine import settings
from latentia.estimators import findings, glossary
from latentia.estimators.base import Estimator
from latentia.estimators.summary import Findings, describe_components, plural
from latentia.families import FamilyChoice, PriorChoice
from latentia.fitting import online
from latentia.fitting.fit import Options, WarmStart, fit
from latentia.fitting.result import Result
from latentia.fitting.specification import Specification
from latentia.inputs.opening import Input, input_files
from latentia.inputs.schema import Schema
from latentia.models.dependence import Dependence
from latentia.models.fitted import FittedModel
from latentia.models.latent import LatentModel, LatentParameters, LatentStatistics

Snapshot = list[tuple[tuple[int, ...], bytes]]


@dataclass
class _Held:
    """The fitted model that the attributes last gave. It changes, and the estimator's own state does not."""

    entry: tuple[Snapshot, FittedModel] | None = None


@documented(glossary.ARGUMENTS, setup=glossary.MIXTURE_SETUP)
class LatentEstimator(Estimator):
    _title: ClassVar[str]

    n_components: Counts
    family: FamilyChoice = "gaussian"
    covariance_type: str
    n_init: Starts
    criterion: str = "bic"
    reg_covar: float | None
    prior: PriorChoice = None
    warm_start: bool
    checkpoint: FilePath | None
    random_state: Seed
    n_jobs: int | None
    device: str | None

    n_components_: int
    covariance_type_: str
    n_parameters_: int
    outliers_: np.ndarray
    selection_: list[SelectionRow]

    # These are in the model file.
    _model: LatentModel
    _schema: Schema
    _dependences: tuple[Dependence, ...]
    _statistics: LatentStatistics | None  # For online EM to go on from.
    _counts: np.ndarray
    _total_weight: float
    _rng: np.random.Generator

    @abstractmethod
    def read(self, X: Rows, *, sample_weight: PerRow = None) -> Input:
        """Open rows for the methods of `model_`."""

    @abstractmethod
    def _specification(self) -> Specification: ...

    @abstractmethod
    def _fitted_model(self, parameters: LatentParameters) -> FittedModel: ...

    @property
    def model_(self) -> FittedModel:
        """The immutable fitted model that the attributes now give, which plots and the command work from."""
        self._require_model()
        held = self.__dict__.get("_held") or self.__dict__.setdefault("_held", _Held())
        entry = held.entry
        if entry is None or entry[0] != self._snapshot():
            fitted = self._fitted_model(self._take_edits())
            entry = held.entry = self._snapshot(), fitted
        return entry[1]

    @property
    def parameters_(self) -> dict[str, np.ndarray]:
        """Every parameter by the name that `init` and `fixed` use."""
        return self._named(self.model_.n_components)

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
            for found in fitted.verdicts(self.read(X))
        )
        write_table(parts, os.fspath(path))

    # From arguments to attributes

    def _fit(self, source: Input) -> Self:
        specification, options = self._specification(), self._options(source)
        with self._engine() as engine:
            results = fit(specification, source, engine, options)
            rows = [self._selection_row(result) for result in results]
            self.__dict__ = self._holding(results[0]).__dict__
        self.selection_ = sorted(rows, key=lambda row: row["n_components"])
        self._warn()
        return self

    def _options(self, source: Input) -> Options:
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        arguments = {} if self.checkpoint is None else self.get_params()
        return Options(
            n_init=settings.starts_from(self.n_init),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            device=self._device(source),
            checkpoint=self.checkpoint,
            warm_start=WarmStart(self.model_, self.covariance_type_, self.notes_) if is_warm else None,
            arguments=arguments | {"start": self.parameters_ if is_warm else None},
        )

    def _device(self, source: Input) -> str:
        return str(self.device or source.device or "cpu")

    @property
    def _ridge(self) -> float | None:
        return None if self.reg_covar is None else settings.number("reg_covar", self.reg_covar)

    def _holding(self, result: Result) -> Self:
        """A copy of this estimator with one candidate's fit."""
        twin = copy.copy(self)
        for name in [name for name in vars(twin) if name.endswith("_")]:
            delattr(twin, name)
        prepared, candidate, statistics = result.prepared, result.candidate, result.statistics
        run, total_weight = candidate.fit.run, prepared.survey.data.total_weight
        twin._schema, twin._dependences, twin._model = (
            prepared.schema,
            prepared.dependences,
            candidate.fit.model,
        )
        twin._statistics = (
            None if any(isinstance(own, WeightedRows) for own in statistics.emissions) else statistics
        )
        twin._counts, twin._total_weight, twin._rng = (
            statistics.counts[0],
            total_weight,
            copy.deepcopy(result.rng),
        )
        twin.covariance_type_, twin.n_parameters_ = candidate.covariance_type, candidate.n_parameters
        twin.outliers_, twin.log_likelihood_, twin.n_passes_ = (
            prepared.outliers,
            result.log_likelihood,
            result.n_passes,
        )
        twin.lower_bounds_ = (run.trace[:-1] / total_weight).tolist()
        twin.lower_bound_ = twin.lower_bounds_[-1] if run.n_steps else -np.inf
        twin._describe_columns()
        twin._publish(result.parameters)
        twin._record(run, result.notes)
        return twin

    def _selection_row(self, result: Result) -> SelectionRow:
        candidate = result.candidate
        return {
            "n_components": candidate.fit.model.n_components,
            "covariance_type": candidate.covariance_type,
            self.criterion: candidate.value,
            "log_likelihood": candidate.log_likelihood,
            "n_parameters": candidate.n_parameters,
            "converged": candidate.fit.run.converged,
            "degenerate": candidate.fit.run.penalty > 0,
            "model": self._holding(result),
        }

    def _partial_fit(self, source: Input) -> Self:
        if not self._has_model:
            return self._fit(source)
        fitted = self.model_
        if self._statistics is None:
            raise InputError("partial_fit needs statistics that are sums, from an earlier fit")
        if found := online.update(fitted, self._statistics, self._total_weight, source, self._forgetting):
            self._statistics, self._total_weight = found.statistics, found.total_weight
            self._counts = found.statistics.counts[0]
            self._publish(found.parameters)
            self._record_online_step(found.log_likelihood)
        return self

    def _describe_columns(self) -> None:
        schema = self._schema
        self.n_features_in_ = len(schema.names)
        if schema.backend:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        self.families_ = {
            f.name: f.family for f in schema.fields if f.family and f.name not in schema.left_out
        }
        self.levels_ = {f.name: list(f.levels) for f in schema.fields if f.levels}
        self.left_out_ = dict(schema.left_out)

    def _publish(self, parameters: LatentParameters) -> None:
        self._held, self._template = _Held(), map_leaves(lambda leaf: np.empty(0), parameters)
        self.n_components_ = self._model.n_components
        self._parameter_names = list(named := self._model.named(parameters))
        for name, values in named.items():
            setattr(self, attribute_name(name), np.array(values[0]))

    # From attributes to a fitted model

    def _snapshot(self) -> Snapshot:
        arrays = [self._array(name) for name in self._editable()]
        return [(values.shape, values.tobytes()) for values in arrays]

    def _take_edits(self) -> LatentParameters:
        """The attributes as checked parameters. Whatever follows from them is brought up to date."""
        model, leading = self._model, self._editable()[0]
        if self._array(leading).ndim == 1 and 0 < (count := len(self._array(leading))) != model.n_components:
            model = model.resized(count)
        try:
            named = self._named(model.n_components)
            batch = {name: np.array(values[None], order="C") for name, values in named.items()}
            parameters = model.renamed(self._template, batch)
            model.check(parameters, self._attribute_of)
        except InputError as error:
            if model is self._model:
                raise
            raise InputError(f"{leading} now has {plural(count, model.noun)}, so {error}") from None
        if model is not self._model:
            self._resize(model, parameters)
        self.n_components_ = model.n_components
        return parameters

    def _resize(self, model: LatentModel, parameters: LatentParameters) -> None:
        """Take on a model from which components were removed, or to which some were added."""
        self._model, self._statistics, self.n_parameters_ = model, None, model.n_parameters(parameters)

    def _editable(self) -> list[str]:
        """The attributes that define the model. The first has one number for each component."""
        return [attribute_name(name) for name in self._parameter_names]

    def _attribute_of(self, parameter: str) -> str:
        return attribute_name(parameter)

    def _array(self, attribute: str) -> np.ndarray:
        return as_numbers(getattr(self, attribute), attribute)

    def _named(self, n_components: int) -> dict[str, np.ndarray]:
        """One run's parameters, from the attributes."""
        return {name: self._array(attribute_name(name)) for name in self._parameter_names}

    @property
    def _has_model(self) -> bool:
        return "_model" in vars(self)

    def _require_model(self) -> None:
        super()._require_fit()

    def _require_fit(self) -> None:
        """Also takes in any edits."""
        _ = self.model_

    def _check_state(self) -> None:
        self._require_model()
        for family in self._model.emissions.families:
            family.check_state(len(self._schema.fields))
        self._require_fit()

    def _generator(self, random_state: Seed, n_samples: int) -> np.random.Generator:
        self._require_fit()
        settings.whole_number("n_samples", n_samples, 1)
        return self._rng if random_state is None else settings.generator_from(random_state)

    def _findings(self) -> Findings:
        fitted, facts = self.model_, []
        if hasattr(self, "log_likelihood_"):
            facts.append(
                f"{plural(self._total_weight + len(self.outliers_), 'row')}, "
                f"log-likelihood {self.log_likelihood_:.3f}, {plural(self.n_parameters_, 'parameter')}."
            )
            if len(self.outliers_) and not self.prior and self.n_iter_:
                facts.append(f"Without the rows set aside, the log-likelihood is {self.history_[-1]:.3f}.")
            facts.append(self._ending())
        grids = describe_components(fitted.noun, fitted.shares, fitted.traits)
        if self.family != "gaussian":
            grids.append(findings.column_grid(fitted))
        if len(getattr(self, "selection_", [])) > 1:
            grids.append(findings.selection_grid(fitted.noun, self.selection_))
        return Findings(
            findings.headline(self._title, fitted, self.covariance_type_), facts, grids, self.notes_
        )

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_model

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_held"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags


def attribute_name(name: str) -> str:
    return name.replace(".", "_") + "_"
