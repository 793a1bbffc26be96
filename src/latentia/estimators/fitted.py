"""What a fitted mixture or HMM does: hold its parameters, apply them to rows, and describe itself."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from latentia.core.block import SMALLEST_BLOCK, Block
from latentia.core.domains import as_numbers
from latentia.core.errors import FitWarning, InputError
from latentia.core.files import FilePath
from latentia.core.statistics import merge
from latentia.core.threads import serial_blas
from latentia.core.trees import map_leaves, take
from latentia.engine import settings
from latentia.estimators.base import Estimator
from latentia.estimators.summary import Findings, Grid, describe_components, plural
from latentia.families import Gaussian
from latentia.families.base import Trait
from latentia.fitting import selection
from latentia.fitting.dependence import Dependence
from latentia.fitting.preparation import solved
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.latent import LatentModel
from latentia.sources.base import Dataset, Source


@dataclass(frozen=True)
class Reading:
    snapshot: list[tuple[tuple[int, ...], bytes]]
    parameters: Any
    derived: dict[Any, Any] = field(default_factory=dict)


# Kept outside the estimators, so that predicting changes nothing in them.
_READINGS: WeakKeyDictionary[LatentModel, Reading] = WeakKeyDictionary()


class FittedEstimator(Estimator):
    """The public attributes are the parameters: every method reads them afresh, so they may be edited."""

    _title: ClassVar[str]
    _noun: ClassVar[str] = "component"

    family: Any = "gaussian"
    prior: Any = None
    n_jobs: int | None

    _model: LatentModel
    _schema: Schema
    _dependences: tuple[Dependence, ...]
    _statistics: Any  # For online EM to go on from, or None.
    _counts: np.ndarray
    _total_weight: float
    _rng: np.random.Generator

    covariance_type_: str
    n_parameters_: int
    outliers_: np.ndarray

    # Attributes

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

    def _publish(self, parameters: Any) -> None:
        self._template = map_leaves(lambda leaf: np.empty(0), parameters)
        self.n_components_ = self._model.n_components
        self._parameter_names = list(named := self._model.named(parameters))
        for name, values in named.items():
            setattr(self, attribute_name(name), np.array(values[0]))

    def _parameters(self) -> Any:
        return self._reading().parameters

    def _reading(self) -> Reading:
        """The parameters as the attributes now have them, and what has been derived from those values."""
        self._require_model()
        reading = _READINGS.get(self._model)
        if reading is None or reading.snapshot != self._snapshot():
            parameters = self._take_edits()
            reading = _READINGS[self._model] = Reading(self._snapshot(), parameters)
        return reading

    def _snapshot(self) -> list[tuple[tuple[int, ...], bytes]]:
        arrays = [self._array(name) for name in self._editable()]
        return [(values.shape, values.tobytes()) for values in arrays]

    def _take_edits(self) -> Any:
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
            raise InputError(f"{leading} now has {plural(count, self._noun)}, so {error}") from None
        if model is not self._model:
            self._resize(model, parameters)
        self.n_components_ = model.n_components
        return parameters

    def _resize(self, model: LatentModel, parameters: Any) -> None:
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
    def parameters_(self) -> dict[str, np.ndarray]:
        """Every parameter by the name that `init` and `fixed` use."""
        self._require_fit()
        return self._named(self.n_components_)

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_model

    @property
    def _has_model(self) -> bool:
        return "_model" in vars(self)

    def _require_model(self) -> None:
        super()._require_fit()

    def _require_fit(self) -> None:
        """Also takes in any edits, after which `_model` agrees with the attributes."""
        self._reading()

    def _check_state(self) -> None:
        self._require_model()
        for family in self._model.emissions.families:
            family.check_state(len(self._schema.fields))
        self._take_edits()

    # Applying the model

    def predict_to_file(self, X: Any, path: FilePath) -> None:
        """Write each row's component, its probability and the row's log density, in bounded memory."""
        from latentia.estimators.streaming import write_predictions

        write_predictions(self, X, path)

    def _cutter(self, source: Input, solving: bool = True) -> Callable[[Any], Any]:
        self._require_model()
        self._schema.places_in(source.head, type(self).__name__)
        groups = [(family, family.columns) for family in self._model.emissions.families]
        cut = partial(self._schema.cut, groups=groups, n_components=self._model.n_components)
        if not (self._dependences and solving):
            return cut
        return lambda chunk: [partial(self._with_dependences, make) for make in cut(chunk)]

    def _with_dependences(self, make: Callable[[], Block]) -> Block:
        block = make()
        for column in np.concatenate([dependence.broken(block) for dependence in self._dependences])[:3]:
            name = self._schema.fields[column].name
            reason = self.left_out_[name].replace("it is", "it was")
            warnings.warn(
                f"The model ignores column {name!r}, as {reason} in training. Here it is not.",
                FitWarning,
                stacklevel=2,
            )
        return solved(self._dependences, block)

    def _blocks(self, source: Input) -> Source:
        return source.chunks.transient(self._cutter(source))

    def _per_row(
        self, source: Input, function: Callable[[Block], np.ndarray], shape: tuple[int, ...], dtype: type
    ) -> Any:
        """`function`'s results (rows, *shape) in input order. They stay lazy for a Dask input."""
        if source.deliver is not None:
            return source.deliver(
                source, partial(self._per_row, function=function, shape=shape, dtype=dtype), shape, dtype
            )
        out: np.ndarray = np.empty((source.n_rows, *shape), dtype)
        first = source.head.first_row if source.in_memory else 0

        def store(block: Block) -> None:
            rows = block.positions
            out[slice(rows.start - first, rows.stop - first) if isinstance(rows, range) else rows - first] = (
                function(block)
            )

        if source.in_memory and source.n_rows <= SMALLEST_BLOCK:
            for make in self._cutter(source)(source.head):
                store(make())  # A few rows should not wait for threads to be arranged.
        else:
            with serial_blas():
                self._blocks(source).collect(store)
        return out

    def _total(self, source: Input, function: Callable[[Block], float]) -> tuple[float, float]:
        """The sum of `function` over the blocks, and their weight."""
        with serial_blas():
            return self._blocks(source).fold(
                lambda block: (function(block), float(block.row_weights.sum())), merge
            )

    def _log_likelihood(self, source: Input) -> tuple[float, float]:
        parameters = self._parameters()
        return self._total(source, partial(self._model.log_likelihood, parameters))

    def _information(self, criterion: str, source: Input) -> float:
        parameters = self._parameters()
        total, weight = (
            self._total(source, partial(self._model.best_joint, parameters))
            if criterion == "icl"
            else self._log_likelihood(source)
        )
        return selection.information(criterion, total, self.n_parameters_, weight)

    def _drawn_rows(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values (columns, rows) from the families' given components."""
        model, parameters = self._density()
        values = np.full((len(self._schema.fields), len(components)), np.nan)
        for family in self._model.emissions.families:
            if family.columns.companion is not None:
                values[family.columns.companion] = family.typical_companion
        block, emissions = Block(values), take(parameters, 0).emissions
        values = model.emissions.fill(
            emissions, block, lambda family, own: family.draw(own, block, components, rng)
        )
        for dependence in self._dependences:
            values = dependence.restore(values)
        return values

    def _density(self) -> tuple[Any, Any]:
        """The model and parameters that give a new row's density."""
        parameters = self._parameters()
        return self._model, parameters

    def _generator(self, random_state: Any, n_samples: int) -> np.random.Generator:
        self._require_fit()
        settings.whole_number("n_samples", n_samples, 1)
        return self._rng if random_state is None else settings.generator_from(random_state)

    def _dataset(self, source: Input) -> Dataset:
        blocks = source.chunks.transform(self._cutter(source))
        totals = blocks.collect(lambda block: (block.row_weights.sum(), block.missing_columns()))
        return Dataset(
            blocks,
            source.n_rows,
            float(sum(weight for weight, _ in totals)),
            np.any([gaps for _, gaps in totals], axis=0),
        )

    # Describing

    def _traits(self, model: LatentModel, parameters: Any) -> list[Trait]:
        return model.emissions.traits(take(parameters, 0).emissions, model.n_components)

    def _shares(self) -> np.ndarray:
        counts = self._counts.reshape(self.n_components_, -1).sum(axis=1)
        return counts / counts.sum()

    def _findings(self) -> Findings:
        self._require_fit()
        follows = any(
            isinstance(f, Gaussian) and f.follows and len(f.centre) > 1
            for f in self._model.emissions.families
        )
        headline = (
            f"{self._title}: {plural(self.n_components_, self._noun)}"
            + f", {self.covariance_type_} covariance" * follows
        )
        facts = []
        if hasattr(self, "log_likelihood_"):
            facts = [
                f"{plural(self._total_weight + len(self.outliers_), 'row')}, "
                f"log-likelihood {self.log_likelihood_:.3f}, {plural(self.n_parameters_, 'parameter')}.",
                self._ending(),
            ]
            if len(self.outliers_) and not self.prior and self.n_iter_:
                facts.insert(1, f"Without the rows set aside, the log-likelihood is {self.history_[-1]:.3f}.")
        grids = describe_components(self._noun, self._shares(), self._traits(self._model, self._parameters()))
        return Findings(headline, facts, [*grids, *self._column_grid(), *self._selection_grid()], self.notes_)

    def _column_grid(self) -> list[Grid]:
        groups: dict[tuple[str, str], list[str]] = {}
        for column in self._schema.fields:
            if column.name in self.families_:
                groups.setdefault((str(column.family), column.reason), []).append(column.name)
        rows = [
            [*key, ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)]
            for key, names in groups.items()
        ]
        return [Grid("Columns", ["family", "why", "columns"], rows[:20])] if self.family != "gaussian" else []

    def _selection_grid(self) -> list[Grid]:
        rows = getattr(self, "selection_", [])
        if len(rows) < 2:
            return []
        name = next(criterion for criterion in selection.CRITERIA if criterion in rows[0])
        several = len({row["covariance_type"] for row in rows}) > 1
        lines = [
            [
                str(row["n_components"]),
                *[row["covariance_type"]] * several,
                f"{row[name]:.1f}" + " (degenerate)" * row["degenerate"],
            ]
            for row in sorted(rows, key=lambda row: (row["degenerate"], row[name]))[:4]
        ]
        return [
            Grid(
                f"The best of {len(rows)} candidates (lower is better)",
                [f"{self._noun}s", *["covariance"] * several, name.upper()],
                lines,
            )
        ]


def attribute_name(name: str) -> str:
    return name.replace(".", "_") + "_"
