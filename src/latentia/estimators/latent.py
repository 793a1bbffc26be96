"""How mixtures and HMMs are fitted: from arguments to a fit, and from the fit to attributes."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from latentia.core.domains import as_numbers
from latentia.core.errors import InputError
from latentia.core.statistics import WeightedRows, check_mergeable, merge, scale
from latentia.core.threads import serial_blas
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.estimators.fitted import FittedEstimator
from latentia.estimators.priors import Priors
from latentia.families import Family, Gaussian
from latentia.families.gaussian.structures import CODES, Structure
from latentia.fitting import selection
from latentia.fitting.fitter import SHRINKING, Fit, Fitter, dropping
from latentia.fitting.given import starting_title
from latentia.fitting.outliers import stray_rows
from latentia.fitting.preparation import Prepared, prepare
from latentia.fitting.selection import Candidate, Selector
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import Input
from latentia.models.emissions import Emissions
from latentia.models.latent import LatentModel
from latentia.models.partitions import NAMED_KINDS


class LatentEstimator(FittedEstimator):
    _dirichlet_parts: ClassVar[tuple[str, ...]]

    # Arguments that not every subclass takes.
    init: Mapping[str, Any] | None = None
    init_params: str = "auto"
    fixed: Iterable[str] | str = ()
    criterion: str = "bic"

    n_components: Any
    covariance_type: str
    reg_covar: float | None
    n_init: int | str
    random_state: Any
    warm_start: bool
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
            engine = replace(engine, checkpoint=fitter.engine.checkpoint)  # One journal covers both fits.
            if fitter.protect and (
                strays := stray_rows(model, run.parameters, run.statistics.counts[0], fitter.sample(model))
            ):
                prepared, fitter, candidates = self._candidates(source, engine, strays)
            if engine.checkpoint:
                engine.checkpoint.finish()
            rows = [self._selection_row(prepared, candidate, fitter) for candidate in candidates]
            self.__dict__ = self._adopted(prepared, candidates[0], fitter).__dict__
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
        if self._is_warm:
            candidates = [selector.judged(self._warm_fit(prepared, fitter), self.covariance_type_)]
        else:
            candidates = selector.choose(self._feasible(counts, prepared), self._structures(prepared))
        return prepared, fitter, candidates

    @property
    def _is_warm(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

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
        if self.checkpoint is not None and not engine.checkpoint:
            from latentia.fitting.checkpoint import Checkpoint

            arguments = self.get_params() | {"start": self.parameters_ if self._is_warm else None}
            engine = replace(engine, checkpoint=Checkpoint.open(self.checkpoint, prepared, arguments, rng))
        if engine.checkpoint:
            rng = engine.checkpoint.generator(rng)
        n_init = settings.starts_from(self.n_init)
        return Fitter(prepared.survey, engine, rng, n_init, self.n_jobs, protect=self.reg_covar is None)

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
        if self.init is not None and not isinstance(self.init, Mapping):
            raise InputError(
                f"init must be a dict of starting values by name, not {type(self.init).__name__}"
            )
        given = {str(name).rstrip("_"): values for name, values in (self.init or {}).items()}
        return {name: as_numbers(values, starting_title(name)).copy() for name, values in given.items()}

    def _warm_fit(self, prepared: Prepared, fitter: Fitter) -> Fit:
        parameters, last = self._parameters(), self._model
        model = self._build(prepared, last.n_components, self.covariance_type_)
        counts = selection.component_counts(self.n_components)
        dropped = [note for note in self.notes_ if counts and note.startswith(dropping(counts[-1]))]
        if (
            _layout_of(model) != _layout_of(last)
            or self.covariance_type not in ("auto", self.covariance_type_)
            or (counts and last.n_components not in counts and not dropped)
        ):
            raise InputError(
                "warm_start needs the same columns, levels, families, n_components and covariance_type "
                "as the last fit"
            )
        model.check(parameters, "For warm_start, the last fit's {}".format)
        was_shrunk = any(note.startswith(SHRINKING) for note in self.notes_)
        fit = fitter.warm(model, parameters, last if was_shrunk else None)
        return replace(fit, notes=(*dropped, *fit.notes))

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
        fitted._rng = copy.deepcopy(fitter.rng)
        fitted.covariance_type_ = candidate.covariance_type
        fitted.n_parameters_ = candidate.n_parameters
        fitted.outliers_ = prepared.outliers
        fitted._describe_columns()
        fitted._publish(parameters)
        remarks = self._remarks(model, parameters, statistics, prepared)
        if run.collapsed and not np.any(model.flaws(parameters, statistics)[:2]):
            remarks.append(
                f"A {self._noun} has collapsed: the likelihood rests on rounding error. "
                f"Ask for fewer {self._noun}s, or give the family a floor under its spread."
            )
        fitted._record(run, [*prepared.notes, *candidate.fit.notes, *remarks])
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

    def _natural_order(self, model: LatentModel, parameters: Any, prepared: Prepared) -> np.ndarray | None:
        """By the columns' means, first to last, unless the user has said which component is which."""
        if (
            model.given
            or self.prior
            or self._is_warm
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
                    f"{self._noun.title()} {k} has collapsed onto tied values, "
                    "and its spread is held at a floor."
                )
            else:
                remarks.append(
                    f"{self._noun.title()} {k} rests on only {rows[k]:.1f} rows, too few to trust."
                )
        return remarks

    # Online EM

    def _partial_fit(self, source: Input) -> Self:
        if not self._has_model:
            return self._fit(source)
        self._require_fit()
        if self._statistics is None:
            raise InputError("partial_fit needs statistics that are sums, from an earlier fit")
        with serial_blas(), np.errstate(all="ignore"):
            batch, model, parameters = self._dataset(source), self._model, self._parameters()
            if not batch.total_weight:
                return self
            weight = self._total_weight + batch.total_weight
            step = self._online_step(batch.total_weight, weight)
            found = model.expect(parameters, batch)[1]
            check_mergeable(self._statistics, found)
            statistics = merge(
                scale(self._statistics, (1 - step) * weight / self._total_weight),
                scale(found, step * weight / batch.total_weight),
            )
            parameters = model.maximize(statistics, parameters)
            log_likelihood = batch.blocks.fold(partial(model.log_likelihood, parameters), merge)
        if not np.isfinite(log_likelihood):
            raise InputError("This batch has no finite likelihood under the model, which is left as it was")
        self._statistics, self._counts, self._total_weight = statistics, statistics.counts[0], weight
        self._publish(parameters)
        self._record_online_step(log_likelihood)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.allow_nan = True
        return tags


def _layout_of(model: LatentModel) -> list[tuple[object, ...]]:
    """What gives each of the parameters' columns its meaning."""
    return [(family.name, family.columns.names, family.columns.levels) for family in model.emissions.families]
