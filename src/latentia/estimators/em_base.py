"""The base of the estimators that run on the EM loop: arguments in, and the fitted model out."""

import copy
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Generic, Self

from latentia.core.archive import Document
from latentia.core.arguments import decoded, encoded
from latentia.core.errors import InputError
from latentia.core.section import Section
from latentia.core.types import Counts, SelectionRow, Starts
from latentia.engine import settings
from latentia.estimators.base import Estimator, warn_of
from latentia.fitting import online
from latentia.fitting.fit import Specification, fit
from latentia.fitting.options import Options
from latentia.inputs.opening import Input
from latentia.models.fitted.base import Fitted


class EMEstimator(Estimator, Generic[Fitted]):
    n_components: Counts
    n_init: Starts
    tol: float | None
    param_tol: float | None
    max_iter: int
    accelerate: bool
    forgetting: float
    n_jobs: int | None
    verbose: int | None

    n_components_: int
    n_features_in_: int
    selection_: list[SelectionRow]

    _fitted: Fitted  # As last published. `model_` follows the user's edits.

    @property
    @abstractmethod
    def model_(self) -> Fitted:
        """The immutable fitted model that the attributes now give."""

    @abstractmethod
    def _description(self, fitted: Fitted) -> dict[str, object]:
        """The attributes that only `fit` changes."""

    @abstractmethod
    def _parameter_attributes(self, fitted: Fitted) -> dict[str, object]:
        """Those that `partial_fit` changes too. Arrays are copies, which the user may edit."""

    @abstractmethod
    def _restored_model(self, saved: Section) -> Fitted: ...

    # Fitting

    def _options(self) -> Options:
        return Options(
            stopping=settings.stopping_from(self.tol, self.param_tol, self.max_iter),
            accelerate=bool(self.accelerate),
            n_init=settings.starts_from(self.n_init),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _fit(
        self, source: Input, specification: Specification[Any, Any, Any, Fitted], options: Options
    ) -> Self:
        candidates = fit(specification, source, options)
        rows = [own.scores | {"model": copy.copy(self)._begin_with(own.fitted)} for own in candidates]
        self._begin_with(candidates[0].fitted)
        self._publish({"selection_": sorted(rows, key=lambda row: row["n_components"])})
        warn_of(self._fitted.diagnostics, self.max_iter)
        return self

    def _update(self, source: Input) -> Self:
        if (forgetting := settings.number("forgetting", self.forgetting)) >= 1:
            raise InputError(f"forgetting must be below 1, not {forgetting}")
        fitted = self.model_
        edited = replace(fitted, diagnostics=self._edited_diagnostics(fitted.diagnostics))
        self._adopt(online.update(edited, source, forgetting))
        return self

    def _begin_with(self, fitted: Fitted) -> Self:
        self._forget_fit()
        self._publish(self._description(fitted))
        self._adopt(fitted)
        return self

    def _adopt(self, fitted: Fitted) -> None:
        self._publish(
            {"_fitted": fitted, "n_components_": fitted.n_components} | self._parameter_attributes(fitted)
        )
        self._publish_diagnostics(fitted.diagnostics)

    # The model file

    def _saved_fit(self) -> Document:
        fitted, candidates = self.model_, None
        if "selection_" in vars(self):
            candidates = [
                {name: encoded(score) for name, score in row.items() if name != "model"}
                | {"model": self._saved_candidate(row["model"])}
                for row in self.selection_
            ]
        edited = replace(fitted, diagnostics=self._edited_diagnostics(fitted.diagnostics))
        return edited.saved() | {"candidates": candidates}

    def _saved_candidate(self, candidate: Estimator | None) -> Document | None:
        return None if candidate is None else candidate._document()

    def _restore_fit(self, fit: Section) -> None:
        self._begin_with(self._restored_model(fit))
        if fit.has("candidates"):
            rows = [
                {name: decoded(score) for name, score in row.entries.items() if name != "model"}
                | {"model": Estimator._restored(row.section("model")) if row.has("model") else None}
                for row in fit.sections("candidates")
            ]
            self._publish({"selection_": rows})
