"""The one fit: screen the rows, search for each candidate's optimum and repair it, and choose."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from latentia.core.protocols import Data, Model
from latentia.engine import settings
from latentia.engine.loop import Engine
from latentia.engine.state import Run
from latentia.fitting.checkpoint import Checkpoint
from latentia.fitting.options import Options
from latentia.inputs.opening import Input
from latentia.models.fitted.base import Fitted
from latentia.models.fitted.diagnostics import Diagnostics, Repair


class Screened(Protocol):
    """Rows that are fit to be modelled."""

    def digest(self) -> bytes:
        """Of every cell."""


class Search(Protocol):
    """Finds a model's best run."""

    @property
    def data(self) -> Data:
        """What one full pass reads."""


ScreenedRows = TypeVar("ScreenedRows", bound=Screened)
Searcher = TypeVar("Searcher", bound=Search)
M = TypeVar("M", bound=Model[Any, Any, Any])


@dataclass(frozen=True)
class Trial(Generic[M]):
    """A model's best run, and how it scores."""

    model: M
    run: Run[Any, Any]
    log_likelihood: float
    scores: dict[str, float | str | bool]  # Its row of `selection_`.
    repairs: tuple[Repair, ...] = ()
    notes: tuple[str, ...] = ()  # On how it was chosen.


class Candidate(NamedTuple, Generic[Fitted]):
    fitted: Fitted
    scores: dict[str, float | str | bool]


class Specification(ABC, Generic[ScreenedRows, Searcher, M, Fitted]):
    """What is to be fitted. A kind of model brings its own screen, starts and criterion."""

    @abstractmethod
    def screen(self, source: Input) -> ScreenedRows: ...

    @abstractmethod
    def searcher(
        self, rows: ScreenedRows, engine: Engine, rng: np.random.Generator, options: Options
    ) -> Searcher: ...

    @abstractmethod
    def choose(self, rows: ScreenedRows, searcher: Searcher) -> list[Trial[M]]:
        """Every candidate, repaired if it was degenerate, the best first."""

    def screen_again(
        self, source: Input, rows: ScreenedRows, searcher: Searcher, best: Trial[M]
    ) -> ScreenedRows | None:
        """The rows again, if the fit shows outliers or calls for other families."""
        return None

    @abstractmethod
    def fitted(self, rows: ScreenedRows, trial: Trial[M], diagnostics: Diagnostics) -> Fitted: ...


def fit(
    specification: Specification[ScreenedRows, Searcher, M, Fitted], source: Input, options: Options
) -> list[Candidate[Fitted]]:
    """The best first."""
    with options.engine() as engine:
        rows = specification.screen(source)
        checkpoint = None if options.checkpoint is None else Checkpoint.open(options, rows.digest())
        engine = replace(engine, checkpoint=checkpoint)

        def searched(rows: ScreenedRows) -> tuple[Searcher, list[Trial[M]]]:
            rng = settings.generator_from(checkpoint.seed if checkpoint else options.random_state)
            searcher = specification.searcher(rows, engine, rng, options)
            return searcher, specification.choose(rows, searcher)

        searcher, trials = searched(rows)
        if cleaner := specification.screen_again(source, rows, searcher, trials[0]):
            rows = cleaner
            searcher, trials = searched(rows)
        if checkpoint:
            checkpoint.finish()

        n_passes, candidates = engine.progress.n_passes(searcher.data.n_rows), []
        for trial in trials:
            diagnostics = Diagnostics.of(trial.run, trial.log_likelihood, n_passes, trial.repairs)
            candidates.append(Candidate(specification.fitted(rows, trial, diagnostics), trial.scores))
        return candidates
