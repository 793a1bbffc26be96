"""Filling in blanks from a mixture of the table's columns."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from latentia.core.block import Block, join
from latentia.core.errors import FitWarning, InputError
from latentia.core.storage import stored
from latentia.core.threads import serial_blas
from latentia.core.trees import concatenate, take
from latentia.engine import settings
from latentia.estimators.base import Estimator
from latentia.estimators.mixture import Mixture
from latentia.estimators.pooling import tails
from latentia.estimators.summary import Findings, plural
from latentia.estimators.uncertainty import refits
from latentia.fitting.preparation import solved
from latentia.inputs.chunk import Chunk
from latentia.inputs.completion import completed, constant_fills, is_blank
from latentia.inputs.opening import Input
from latentia.inputs.schema import decoded

_FEWEST_SIGNS = 20
_INTERVAL_DRAWS = 1000
_INTERVAL_CELLS = 2**22
_SHARED = (
    "log_likelihood_",
    "history_",
    "converged_",
    "stop_reason_",
    "n_iter_",
    "n_passes_",
    "n_components_",
    "n_parameters_",
    "n_features_in_",
    "feature_names_in_",
    "families_",
    "left_out_",
    "notes_",
)


@stored
class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills each blank from its row's other cells. The fitted `Mixture` is `mixture_`.

    `n_replicates` refits to reweighted rows give `draw` and `intervals` the parameters' own uncertainty.
    With 0 the fit is quicker, and only `transform` works. The other arguments are `Mixture`'s.
    """

    n_replicates: int
    random_state: Any

    _replicates: Any  # The mixture's parameters with a run for each refit, or None.

    def __init__(
        self,
        n_components: Any = "auto",
        family: Any = "auto",
        covariance_type: str = "full",
        *,
        n_replicates: int = 30,
        n_init: int | str = "auto",
        tol: float | None = None,
        max_iter: int = 10_000,
        criterion: str = "bic",
        prior: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = self.get_params(deep=False)
        n_replicates = settings.whole_number("n_replicates", options.pop("n_replicates"), 0)
        mixture = Mixture(**options)
        mixture._fit(source := mixture._open(X, sample_weight))
        found = refits(mixture, source, n_replicates, mixture._rng)
        self.mixture_, self._replicates = (
            mixture,
            concatenate(found) if len(found) == n_replicates > 0 else None,
        )
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: getattr(mixture, name) for name in _SHARED if hasattr(mixture, name)})
        return self

    def transform(self, X: Any) -> Any:
        """The table with each blank's conditional mean, or most probable level, filled in."""
        source, block = self._incomplete_rows(X)
        return self._table(source, block, self._filled(self.mixture_._parameters(), block, None))

    def draw(self, X: Any, n: int = 5, random_state: Any = None) -> list[Any]:
        """`n` completed tables for multiple imputation, each with its own draw of parameters and cells."""
        source, block = self._incomplete_rows(X)
        rng = self.mixture_._generator(random_state, n)
        return [
            self._table(source, block, self._filled(own, block, rng)) for own in self._parameter_draws(n, rng)
        ]

    def intervals(self, X: Any, level: float = 0.95, random_state: Any = 0) -> tuple[Any, Any]:
        """Two tables, with the two ends of each blank number's interval. Blank levels stay blank."""
        source, block = self._incomplete_rows(X)
        quantiles, rng = tails(level), self.mixture_._generator(random_state, 1)
        draws = self._parameter_draws(self.n_replicates, rng)
        copies, (n_columns, n_rows) = -(-_INTERVAL_DRAWS // len(draws)), block.values.shape
        ends, size = np.empty((2, n_columns, n_rows)), max(_INTERVAL_CELLS // _INTERVAL_DRAWS // n_columns, 1)
        for start in range(0, n_rows, size):
            repeated = block.take(np.repeat(np.arange(start, min(start + size, n_rows)), copies))
            values = np.concatenate(
                [self._filled(own, repeated, rng).reshape(n_columns, -1, copies) for own in draws], axis=2
            )
            ends[..., start : start + size] = np.quantile(values, quantiles, axis=2, method="nearest")
        return self._table(source, block, ends[0], False), self._table(source, block, ends[1], False)

    def _incomplete_rows(self, X: Any) -> tuple[Input, Block]:
        self._require_fit()
        self.mixture_._require_fit()
        source = self.mixture_._open(X)
        if not source.in_memory:
            raise InputError("Imputer fills tables in memory. Give it a file's rows batch by batch")
        schema, head = self.mixture_._schema, source.head
        schema.places_in(head, type(self).__name__)
        if head.is_frame and sorted(map(str, head.names)) == sorted(schema.names):
            # The fitted order, which is the one that later steps of a pipeline go by.
            source = self.mixture_._open(head.data[:, [head.place(name, "") for name in schema.names]])

        def incomplete(block: Block) -> Block:
            values = block.all_columns()
            return replace(block, values=values).take(np.isnan(values).any(axis=0))

        return source, join(
            source.chunks.transient(self.mixture_._cutter(source, solving=False)).collect(incomplete)
        )

    def _filled(self, parameters: Any, block: Block, rng: np.random.Generator | None) -> np.ndarray:
        """The block's values with best guesses, or with `rng`, random draws."""
        if not block.n_rows:
            return block.values
        model, block = self.mixture_._model, solved(self.mixture_._dependences, block)
        with serial_blas():
            shares = model.responsibilities(parameters, block)
            values_of: Callable[..., np.ndarray] = partial(_guess, block, shares)
            if rng is not None:
                components = (rng.random(block.n_rows) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
                values_of = partial(_draw, block, components, rng)
            values = model.emissions.fill(take(parameters, 0).emissions, block, values_of)
        for dependence in self.mixture_._dependences:
            values = dependence.restore(values)
        return values

    def _table(self, source: Input, block: Block, values: np.ndarray, with_levels: bool = True) -> Any:
        schema, chunk, fills = self.mixture_._schema, source.head, {}
        for slot, (field, place) in enumerate(zip(schema.fields, schema.places_in(chunk), strict=True)):
            missing = np.isnan(block.values[slot]) & ~np.isnan(values[slot])
            if field.levels is not None:
                missing &= with_levels & is_blank(chunk, place)[block.row_numbers]
            fills[place] = block.row_numbers[missing], decoded(field, values[slot, missing])
        if negative := [
            chunk.title(place) for place, (_, new) in fills.items() if _turns_negative(chunk, place, new)
        ]:
            warnings.warn(
                f"Some values for {negative[0]!r} are negative, though none of its own is. "
                "The lognormal family would keep them positive.",
                FitWarning,
                stacklevel=3,
            )
        return completed(chunk, fills | constant_fills(chunk, schema.constants))

    def _parameter_draws(self, n: int, rng: np.random.Generator) -> list[Any]:
        if self._replicates is None:
            raise InputError(
                "Draws and intervals need the parameters' uncertainty: fit with n_replicates above 0, "
                "and few enough components that refits do not collapse"
            )
        self._check_replicates()
        return [
            take(self._replicates, [run])
            for run in np.resize(rng.permutation(len(self._replicates.weights)), n)
        ]

    def _check_replicates(self) -> None:
        for run in range(len(self._replicates.weights)):
            self.mixture_._model.check(take(self._replicates, [run]), "The replicates' {}".format)

    def _findings(self) -> Findings:
        findings = self.mixture_._findings()
        return replace(
            findings, headline=f"Imputer, from a mixture of {plural(self.n_components_, 'component')}"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _turns_negative(chunk: Chunk, place: int, fills: np.ndarray) -> bool:
    if fills.dtype == object or not (fills < 0).any():
        return False
    seen = chunk.numbers(place)
    return bool((seen > 0).sum() >= _FEWEST_SIGNS and not (seen < 0).any())


def _guess(block: Block, shares: np.ndarray, family: Any, parameters: Any) -> np.ndarray:
    return family.guess(parameters, block, shares)


def _draw(
    block: Block, components: np.ndarray, rng: np.random.Generator, family: Any, parameters: Any
) -> np.ndarray:
    return family.draw(parameters, block, components, rng)
