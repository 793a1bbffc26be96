"""`latentia.em`: the engine, on a model that the user wrote."""

from __future__ import annotations  # help() then shows the types' short names.

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from latentia.core.documentation import documented
from latentia.core.errors import FitWarning, InputError
from latentia.core.protocols import Searchable
from latentia.core.statistics import merge, non_negative_so_far
from latentia.core.threads import fold_threads, serial_blas
from latentia.core.trees import ArrayTree, run_by_run, stack, take
from latentia.core.types import Seed, Starts
from latentia.engine import effort, settings
from latentia.engine.loop import Engine
from latentia.engine.progress import showing_progress
from latentia.engine.search import polish_best, search
from latentia.engine.state import Stop, best_of

Parameters = TypeVar("Parameters")
Statistics = TypeVar("Statistics")


class UserModel(Protocol[Parameters, Statistics]):
    """What `em` asks of a model.

    Parameters and statistics are arrays and numbers, in dicts, tuples or dataclasses.
    """

    def initialize(self, data: Any, rng: np.random.Generator, /) -> Parameters:
        """Random starting parameters."""

    def expect(self, parameters: Parameters, data: Any, /) -> tuple[float, Statistics]:
        """The total log-likelihood at `parameters`, and the expected statistics."""

    def maximize(self, statistics: Statistics, previous: Parameters, /) -> Parameters:
        """Parameters that raise Q."""


@dataclass(frozen=True)
class Result(Generic[Parameters]):
    """What `em` found.

    Attributes
    ----------
    parameters_ : dict, tuple or dataclass
        The best run's, in the form that the model's `maximize` returns.
    log_likelihood_ : float
        The total at those parameters.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood after each step of that run.
    converged_, stop_reason_, n_iter_ : bool, str, int
        How that run ended.
    n_passes_ : int
        All passes over the data, with other starts and rejected steps.

    Examples
    --------
    >>> import latentia
    >>> class Mean:
    ...     def initialize(self, numbers, rng):
    ...         return rng.normal()
    ...     def expect(self, mean, numbers):
    ...         return -sum((x - mean) ** 2 for x in numbers) / 2, (sum(numbers), len(numbers))
    ...     def maximize(self, statistics, previous):
    ...         return statistics[0] / statistics[1]
    >>> result = latentia.em(Mean(), [1.0, 2.0, 6.0])
    >>> float(result.parameters_), result.log_likelihood_, result.stop_reason_
    (3.0, -7.0, 'tol')
    """

    parameters_: Parameters
    log_likelihood_: float
    history_: np.ndarray
    converged_: bool
    stop_reason_: str
    n_iter_: int
    n_passes_: int


@documented()
def em(
    model: UserModel[Parameters, Statistics],
    data: Any,
    *,
    init: Parameters | None = None,
    n_init: Starts = "auto",
    tol: float | None = None,
    param_tol: float | None = None,
    max_iter: int = 10_000,
    accelerate: bool = True,
    block_rows: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int | None = None,
) -> Result[Parameters]:
    """Fit a model of your own, with restarts, acceleration and the default stopping rule.

    Parameters
    ----------
    model : object
        It has three methods. `initialize(data, rng)` gives random parameters. `expect(parameters, data)`
        gives the total log-likelihood and the expected statistics. `maximize(statistics, previous)` gives
        parameters that raise Q. Parameters and statistics are arrays and numbers, in dicts, tuples or
        dataclasses.
    data : object
        Handed to the model as it is. Its length, if it has one, counts as the number of rows.
    init : parameters
        One start of your own, in place of the search.
    block_rows : int
        Call `expect` on slices of this many rows, in threads, and add up the results. The statistics must
        then be sums.

    Returns
    -------
    Result
        `parameters_`, `log_likelihood_`, `history_`, `converged_`, `stop_reason_`, `n_iter_` and
        `n_passes_`.

    Raises
    ------
    InputError
        No run has a finite log-likelihood.

    Examples
    --------
    The mean of exponential lifetimes, of which those past 2 were cut off there:

    >>> import numpy as np
    >>> import latentia
    >>> class Censored:
    ...     def initialize(self, times, rng):
    ...         return {"mean": rng.uniform(1, 5)}
    ...     def expect(self, parameters, times):
    ...         mean, ended = parameters["mean"], times < 2
    ...         log_likelihood = -ended.sum() * np.log(mean) - times.sum() / mean
    ...         return log_likelihood, (times.sum() + mean * (~ended).sum(), len(times))
    ...     def maximize(self, statistics, previous):
    ...         total, count = statistics
    ...         return {"mean": total / count}
    >>> result = latentia.em(Censored(), np.array([0.5, 1.5, 2.0, 2.0]), random_state=0)
    >>> round(float(result.parameters_["mean"]), 1), result.converged_
    (3.0, True)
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
            run = polish_best(engine, batched, rows, search(engine, batched, rows, rng, effort.MODERATE))
            if run.collapsed or run.stop == Stop.NOT_FINITE:
                again = polish_best(engine, batched, rows, search(engine, batched, rows, rng, effort.PATIENT))
                run = best_of([run, again])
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
    whole: object
    pieces: list[object]
    n_rows: int
    total_weight: float
    is_sample: bool = False


@dataclass(frozen=True)
class _RunByRun(Searchable[Any, ArrayTree, _Rows]):
    """Gives a plain model the engine's axis of runs."""

    model: UserModel[Any, Any]
    n_jobs: int | None

    def initialize(self, data: _Rows, rng: np.random.Generator, n_runs: int) -> ArrayTree:
        return stack([self.model.initialize(data.whole, rng) for _ in range(n_runs)])

    def expect(self, parameters: ArrayTree, data: _Rows) -> tuple[np.ndarray, ArrayTree]:
        def one(own: ArrayTree) -> tuple[float, ArrayTree]:
            return fold_threads(lambda piece: self.model.expect(own, piece), merge, data.pieces, self.n_jobs)

        return run_by_run(one, parameters)

    def maximize(self, statistics: ArrayTree, previous: ArrayTree) -> ArrayTree:
        return run_by_run(self.model.maximize, statistics, previous)

    def non_negative(self, statistics: ArrayTree) -> ArrayTree:
        return non_negative_so_far(statistics)

    @property
    def has_user_code(self) -> bool:
        return True
