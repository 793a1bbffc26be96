"""`latentia.em`: the engine, on a model that the user wrote."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from latentia.core.errors import FitWarning, InputError
from latentia.core.protocols import Model
from latentia.core.statistics import merge
from latentia.core.threads import fold_threads, serial_blas
from latentia.core.trees import run_by_run, stack, take
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.engine.progress import showing_progress
from latentia.engine.search import PATIENT, Effort, polish_best, search
from latentia.engine.state import Stop

_EFFORT = Effort(width=10, patience=2)


class UserModel(Protocol):
    """Parameters and statistics are arrays and numbers, in dicts, tuples or dataclasses."""

    def initialize(self, data: Any, rng: np.random.Generator) -> Any:
        """Random starting parameters."""

    def expect(self, parameters: Any, data: Any) -> tuple[float, Any]:
        """The total log-likelihood at `parameters`, and the expected statistics."""

    def maximize(self, statistics: Any, previous: Any) -> Any:
        """Parameters that raise Q."""


@dataclass(frozen=True)
class Result:
    parameters_: Any
    log_likelihood_: float
    history_: np.ndarray
    converged_: bool
    stop_reason_: str
    n_iter_: int
    n_passes_: int


def em(
    model: UserModel,
    data: Any,
    *,
    init: Any = None,
    n_init: int | str = "auto",
    tol: float | None = None,
    param_tol: float | None = None,
    max_iter: int = 10_000,
    accelerate: bool = True,
    block_rows: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int | None = None,
) -> Result:
    """Fit `model` with restarts, acceleration and the default stopping rule.

    `init` is one start of your own. With `block_rows`, `expect` is called on slices of the data, in
    threads, and its results are added up: the statistics must then be sums.
    """
    n_rows = len(data) if hasattr(data, "__len__") else 1
    pieces = [data]
    if block_rows is not None:
        cuts = [*range(0, n_rows, settings.whole_number("block_rows", block_rows, 1)), n_rows]
        pieces = [data[start:stop] for start, stop in pairwise(cuts)]
    rows, batched = _Rows(data, pieces, max(n_rows, 1), max(n_rows, 1)), _RunByRun(model, n_jobs)
    rng, n_starts = settings.generator_from(random_state), settings.starts_from(n_init)
    with serial_blas(), showing_progress(verbose) as progress:
        engine = Engine(settings.stopping_from(tol, param_tol, max_iter), accelerate, progress)
        if init is not None:
            run = engine.climb(batched, rows, stack([init]))[0]
        elif isinstance(n_starts, int):
            run = engine.climb(batched, rows, batched.initialize(rows, rng, n_starts))[0]
        else:
            run = polish_best(engine, batched, rows, search(engine, batched, rows, rng, _EFFORT))
            if run.collapsed or run.stop == Stop.NOT_FINITE:
                again = polish_best(engine, batched, rows, search(engine, batched, rows, rng, PATIENT))
                run = max(run, again, key=lambda run: run.rank)
    if run.stop == Stop.NOT_FINITE:
        raise InputError(
            "The log-likelihood is not finite in any run. Check the model's expect and maximize, "
            "and that no component can collapse"
        )
    if run.collapsed:
        warnings.warn(
            "Every run collapsed: the log-likelihood rests on rounding error, as when a component shrinks "
            "onto a few rows. Try other starts, fewer components, or a floor under the variances",
            FitWarning,
            stacklevel=2,
        )
    elif run.stop == Stop.OBJECTIVE_FELL:
        warnings.warn(
            f"The objective fell after {run.n_steps} steps: expect or maximize is wrong",
            FitWarning,
            stacklevel=2,
        )
    elif not run.converged:
        warnings.warn(f"Did not converge within max_iter={max_iter}", FitWarning, stacklevel=2)
    return Result(
        take(run.parameters, 0),
        run.objective,
        run.trace[1:],
        run.converged,
        run.stop_reason,
        run.n_steps,
        progress.n_passes(rows.n_rows),
    )


@dataclass(frozen=True)
class _Rows:
    whole: Any
    pieces: list[Any]
    n_rows: int
    total_weight: float
    is_sample: bool = False


@dataclass(frozen=True)
class _RunByRun(Model):
    """Gives a plain model the engine's axis of runs."""

    model: UserModel
    n_jobs: int | None
    normalizes = False
    is_opaque = True

    def initialize(self, data: _Rows, rng: np.random.Generator, n_runs: int) -> Any:
        return stack([self.model.initialize(data.whole, rng) for _ in range(n_runs)])

    def expect(self, parameters: Any, data: _Rows) -> tuple[np.ndarray, Any]:
        def one(own: Any) -> tuple[float, Any]:
            return fold_threads(lambda piece: self.model.expect(own, piece), merge, data.pieces, self.n_jobs)

        return run_by_run(one, parameters)

    def maximize(self, statistics: Any, previous: Any) -> Any:
        return run_by_run(self.model.maximize, statistics, previous)
