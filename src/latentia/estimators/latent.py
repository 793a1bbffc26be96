"""The base of the mixture and HMM estimators: from arguments to a fit, and from a fit to attributes."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from latentia.core.block import SMALLEST_BLOCK, Block
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.statistics import WeightedRows, merge, scale
from latentia.core.threads import serial_blas
from latentia.core.trees import map_leaves, take
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.estimators.base import Estimator
from latentia.estimators.priors import Priors
from latentia.estimators.summary import Findings, Grid, describe_components, plural
from latentia.families import Family, Gaussian
from latentia.families.base import Trait
from latentia.families.gaussian.structures import CODES, Structure
from latentia.fitting import selection
from latentia.fitting.fitter import Fitter
from latentia.fitting.outliers import stray_rows
from latentia.fitting.preparation import Prepared, prepare
from latentia.fitting.selection import Candidate, Selector
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import Input
from latentia.models.emissions import Emissions
from latentia.models.latent import LatentModel
from latentia.models.partitions import NAMED_KINDS
from latentia.sources.base import Dataset, Source


@dataclass(frozen=True)
class Reading:
    snapshot: list[Any]
    parameters: Any
    derived: dict[Any, Any] = field(default_factory=dict)


# Kept outside the estimators, so that predicting changes nothing in them.
_READINGS: WeakKeyDictionary[LatentModel, Reading] = WeakKeyDictionary()


class LatentEstimator(Estimator):
    """The public attributes are the parameters: every method reads them afresh, so they may be edited."""

    _title: ClassVar[str]
    _noun: ClassVar[str] = "component"
    _dirichlet_parts: ClassVar[tuple[str, ...]]

    # Arguments that not every subclass takes.
    family: Any = "gaussian"
    init: Mapping[str, Any] | None = None
    init_params: str = "auto"
    prior: Any = None
    fixed: Iterable[str] | str = ()
    criterion: str = "bic"

    n_components: Any
    covariance_type: str
    reg_covar: float | None
    n_init: int | str
    random_state: Any
    warm_start: bool
    n_jobs: int | None
    device: Any
    checkpoint: Any

    @abstractmethod
    def _new_model(
        self, emissions: Emissions, n_components: int, priors: Priors, **shared: Any
    ) -> LatentModel: ...

    # Fitting

    def _fit(self, source: Input) -> Self:
        with self._engine() as engine:
            prepared, fitter, candidates = self._candidates(source, engine, None)
            model, run = candidates[0].fit.model, candidates[0].fit.run
            if fitter.protect and (
                strays := stray_rows(model, run.parameters, run.statistics.counts[0], fitter.sample(model))
            ):
                prepared, fitter, candidates = self._candidates(source, engine, strays)
            rows = [self._selection_row(prepared, candidate, fitter) for candidate in candidates]
            self.__dict__ = vars(self._adopted(prepared, candidates[0], fitter))
            self.selection_ = sorted(rows, key=lambda row: row["n_components"])
        self._warn()
        return self

    def _candidates(
        self, source: Input, engine: Engine, strays: Any
    ) -> tuple[Prepared, Fitter, list[Candidate]]:
        counts = selection.component_counts(self.n_components)
        criterion = settings.one_of("criterion", self.criterion, selection.CRITERIA)
        prepared = self._prepare(source, max(counts or [10]), strays)
        fitter = self._fitter(prepared, engine)
        self._place(fitter, source, prepared)
        selector = Selector(
            fitter, partial(self._build, prepared), criterion, self._objective_is_likelihood(prepared)
        )
        if self.warm_start and self.__sklearn_is_fitted__():
            candidates = [selector.judged(self._warm_fit(prepared, fitter), self.covariance_type_)]
        else:
            candidates = selector.choose(self._feasible(counts, prepared), self._structures(prepared))
        if fitter.engine.checkpoint:
            fitter.engine.checkpoint.finish()
        return prepared, fitter, candidates

    def _prepare(self, source: Input, n_components: int, strays: Any = None) -> Prepared:
        ridge = None if self.reg_covar is None else settings.number("reg_covar", self.reg_covar)
        # With a choice of structures, rows and columns are screened as for the most general.
        structure = "full" if self.covariance_type == "auto" else self.covariance_type
        Structure.named(structure)
        layout = lay_out(source, self.family)
        groups = [(self._configured(family, structure, ridge), columns) for family, columns in layout.groups]
        return prepare(source, replace(layout, groups=groups), n_components, ridge is None, strays)

    def _configured(self, family: Family, structure: str, ridge: float | None) -> Family:
        if not isinstance(family, Gaussian):
            return family
        return replace(
            family,
            covariance_type=family.covariance_type or structure,
            ridge=ridge,
            follows=family.covariance_type is None,
        )

    def _fitter(self, prepared: Prepared, engine: Engine) -> Fitter:
        rng = settings.generator_from(self.random_state)
        if self.checkpoint is not None:
            from latentia.fitting.checkpoint import Checkpoint

            checkpoint = Checkpoint.open(self.checkpoint, prepared, self.get_params(), rng)
            engine, rng = replace(engine, checkpoint=checkpoint), checkpoint.generator(rng)
        fitter = Fitter(
            prepared.survey,
            engine,
            rng,
            settings.starts_from(self.n_init),
            self.reg_covar is None,
            self.n_jobs,
        )
        return fitter

    def _place(self, fitter: Fitter, source: Input, prepared: Prepared) -> None:
        if str(self.device or "cpu") != "cpu":
            raise InputError(f"{type(self).__name__} runs on the CPU only, not on {self.device!r}")

    def _build(self, prepared: Prepared, n_components: int, structure: str) -> LatentModel:
        families = [
            replace(f, covariance_type=structure) if isinstance(f, Gaussian) and f.follows else f
            for f in prepared.families
        ]
        fixed = frozenset(
            name.rstrip("_") for name in ([self.fixed] if isinstance(self.fixed, str) else self.fixed or ())
        )
        emissions = Emissions(tuple(families)).holding(fixed)
        given = self._given(prepared, emissions, n_components)
        if "weights" in fixed:
            given.setdefault("weights", np.full(n_components, 1 / n_components))
        if lacking := sorted(fixed - set(given)):
            raise InputError(f"{lacking[0]!r} is fixed, but has no starting value to be held at")
        priors = Priors.of(self.prior, emissions, self._dirichlet_parts)
        kind = settings.one_of("init_params", self.init_params, ("auto", *NAMED_KINDS))
        emissions = priors.applied_to(emissions, n_components)
        return self._new_model(emissions, n_components, priors, fixed=fixed, given=given, start_kind=kind)

    def _given(self, prepared: Prepared, emissions: Emissions, n_components: int) -> dict[str, np.ndarray]:
        return {name.rstrip("_"): np.array(values, dtype=float) for name, values in (self.init or {}).items()}

    def _warm_fit(self, prepared: Prepared, fitter: Fitter) -> Any:
        model = self._build(prepared, self.n_components_, self.covariance_type_)
        names = [[family.columns.names for family in own.emissions.families] for own in (model, self._model)]
        counts = selection.component_counts(self.n_components)
        if (
            names[0] != names[1]
            or self.covariance_type not in ("auto", self.covariance_type_)
            or (counts and self.n_components_ not in counts)
        ):
            raise InputError(
                "warm_start needs the same columns, n_components and covariance_type as the last fit"
            )
        return fitter.resume(model, self._parameters())

    def _feasible(self, counts: list[int] | None, prepared: Prepared) -> list[int] | None:
        label = prepared.survey.largest_label
        if counts and label >= counts[-1]:
            raise InputError(
                f"There is a label {label}, but the components are numbered from 0 to {counts[-1] - 1}"
            )
        return counts and [count for count in counts if count > label]

    def _structures(self, prepared: Prepared) -> list[str]:
        sizes = [len(f.centre) for f in prepared.families if isinstance(f, Gaussian) and f.follows]
        if self.covariance_type != "auto" or not sizes:
            return [self.covariance_type]
        return list(CODES[::-1]) if max(sizes) > 1 else ["VII", "EII"]

    def _objective_is_likelihood(self, prepared: Prepared) -> bool:
        return not self.prior and prepared.survey.largest_label < 0

    # From a fit to attributes

    def _adopted(self, prepared: Prepared, candidate: Candidate, fitter: Fitter) -> Self:
        """A copy of this estimator that holds one candidate's fit."""
        fitted = copy.copy(self)
        for name in [name for name in vars(fitted) if name.endswith("_")]:
            delattr(fitted, name)
        model, run = candidate.fit.model, candidate.fit.run
        parameters, statistics = run.parameters, run.statistics
        if (order := self._natural_order(model, parameters, prepared)) is not None:
            parameters, statistics = model.reordered(parameters, order), model.reordered(statistics, order)
        fitted._schema, fitted._dependences, fitted._model = prepared.schema, prepared.dependences, model
        fitted._statistics = (
            None if any(isinstance(own, WeightedRows) for own in statistics.emissions) else statistics
        )
        fitted._counts, fitted._total_weight = statistics.counts[0], prepared.survey.data.total_weight
        fitted._rng = np.random.default_rng(fitter.rng.bit_generator.seed_seq)
        fitted.covariance_type_ = candidate.covariance_type
        fitted.n_parameters_ = candidate.n_parameters
        fitted.outliers_ = prepared.outliers
        fitted._describe_columns()
        fitted._publish(parameters)
        fitted._record(
            run,
            [*prepared.notes, *candidate.fit.notes, *self._remarks(model, parameters, statistics, prepared)],
        )
        fitted.lower_bounds_ = (run.trace[:-1] / prepared.survey.data.total_weight).tolist()
        fitted.lower_bound_ = fitted.lower_bounds_[-1] if run.n_steps else -np.inf
        fitted.log_likelihood_ = candidate.log_likelihood
        if len(prepared.outliers):
            fitted.log_likelihood_ = selection.total(model.log_likelihood, candidate.fit, prepared.all_rows)
        fitted.n_passes_ = fitter.engine.progress.n_passes(fitter.data.n_rows)
        return fitted

    def _selection_row(self, prepared: Prepared, candidate: Candidate, fitter: Fitter) -> dict[str, Any]:
        return {
            "n_components": candidate.fit.model.n_components,
            "covariance_type": candidate.covariance_type,
            self.criterion: candidate.value,
            "log_likelihood": candidate.log_likelihood,
            "n_parameters": candidate.n_parameters,
            "converged": candidate.fit.run.converged,
            "degenerate": candidate.fit.run.penalty > 0,
            "model": self._adopted(prepared, candidate, fitter),
        }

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

    def _natural_order(self, model: LatentModel, parameters: Any, prepared: Prepared) -> np.ndarray | None:
        """By the columns' means, first to last, unless the user has said which component is which."""
        if (
            model.given
            or self.prior
            or self.warm_start
            or prepared.survey.largest_label >= 0
            or not model.normalizes
        ):
            return None
        # Rounding leaves near ties to the next column, so that the numbering does not hang on noise.
        keys = [
            np.rint((t.means - t.means.min()) / (np.hypot(t.deviations.mean(), t.means.std()) / 20 + 1e-300))
            for t in self._traits(model, parameters)[:50]
        ]
        return np.lexsort(keys[::-1])

    def _remarks(self, model: LatentModel, parameters: Any, statistics: Any, prepared: Prepared) -> list[str]:
        starved, narrowed, thin = (
            flags[0].reshape(model.n_components, -1).any(axis=1)
            for flags in model.flaws(parameters, statistics)
        )
        rows = statistics.counts[0].reshape(model.n_components, -1).sum(axis=1) / model.row_weight
        remarks = []
        for k in np.flatnonzero(starved | narrowed | (thin & (rows < model.comfortable_rows)))[:5]:
            if narrowed[k] and not starved[k]:
                remarks.append(
                    f"{self._noun.title()} {k} has collapsed onto tied values, and its spread is held at a floor."
                )
            else:
                remarks.append(
                    f"{self._noun.title()} {k} rests on only {rows[k]:.1f} rows, too few to trust."
                )
        return remarks

    def _publish(self, parameters: Any) -> None:
        self._template = map_leaves(lambda leaf: np.empty(0), parameters)
        self.n_components_ = self._model.n_components
        self._parameter_names = list(named := self._model.named(parameters))
        for name, values in named.items():
            setattr(self, attribute_name(name), np.array(values[0]))

    def _parameters(self) -> Any:
        return self._reading().parameters

    def _reading(self) -> Reading:
        """The parameters as the attributes now have them. What was derived from them is kept until they change."""
        self._require_fit()
        named = self._named()
        snapshot = [(values.shape, values.tobytes()) for values in named.values()]
        reading = _READINGS.get(self._model)
        if reading is None or reading.snapshot != snapshot:
            parameters = self._model.renamed(
                self._template, {name: np.array(values[None]) for name, values in named.items()}
            )
            reading = _READINGS[self._model] = Reading(snapshot, parameters)
        return reading

    def _named(self) -> dict[str, np.ndarray]:
        return {
            name: np.asarray(getattr(self, attribute_name(name)), float) for name in self._parameter_names
        }

    @property
    def parameters_(self) -> dict[str, np.ndarray]:
        """Every parameter by the name that `init` and `fixed` use."""
        self._require_fit()
        return self._named()

    # Online EM

    def _partial_fit(self, source: Input) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(source)
        if self._statistics is None:
            raise InputError("partial_fit needs statistics that are sums, from an earlier fit")
        with serial_blas(), np.errstate(all="ignore"):
            batch, model, parameters = self._dataset(source), self._model, self._parameters()
            if not batch.total_weight:
                return self
            weight = self._total_weight + batch.total_weight
            step = self._online_step(batch.total_weight, weight)
            statistics = merge(
                scale(self._statistics, (1 - step) * weight / self._total_weight),
                scale(model.expect(parameters, batch)[1], step * weight / batch.total_weight),
            )
            parameters = model.maximize(statistics, parameters)
            log_likelihood = batch.blocks.fold(partial(model.log_likelihood, parameters), merge)
        if not np.isfinite(log_likelihood):
            raise InputError("This batch has no finite likelihood under the model, which is left as it was")
        self._statistics, self._counts, self._total_weight = statistics, statistics.counts[0], weight
        self._publish(parameters)
        self._record_online_step(log_likelihood)
        return self

    def _dataset(self, source: Input) -> Dataset:
        blocks = source.chunks.transform(self._cutter(source))
        totals = blocks.collect(lambda block: (block.row_weights.sum(), block.missing_columns()))
        return Dataset(
            blocks,
            source.n_rows,
            float(sum(weight for weight, _ in totals)),
            np.any([gaps for _, gaps in totals], axis=0),
        )

    # Applying the model

    def predict_to_file(self, X: Any, path: FilePath) -> None:
        """Write each row's component, its probability and the row's log density, in bounded memory."""
        from latentia.estimators.streaming import write_predictions

        write_predictions(self, X, path)

    def _cutter(self, source: Input) -> Callable[[Any], Any]:
        self._require_fit()
        self._schema.places_in(source.head, type(self).__name__)
        groups = [(family, family.columns) for family in self._model.emissions.families]
        return partial(self._schema.cut, groups=groups, n_components=self._model.n_components)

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
        out = np.empty((source.n_rows, *shape), dtype)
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

    # Describing

    def _traits(self, model: LatentModel, parameters: Any) -> list[Trait]:
        return model.emissions.traits(take(parameters, 0).emissions, model.n_components)

    def _shares(self) -> np.ndarray:
        counts = self._counts.reshape(self.n_components_, -1).sum(axis=1)
        return counts / counts.sum()

    def _findings(self) -> Findings:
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
                f"{plural(self._total_weight + len(self.outliers_), 'row')}, log-likelihood {self.log_likelihood_:.3f}, {plural(self.n_parameters_, 'parameter')}.",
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags


def attribute_name(name: str) -> str:
    return name.replace(".", "_") + "_"
