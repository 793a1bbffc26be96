"""The one EM loop."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latentia.core.protocols import Data, Model
from latentia.core.storage import stored
from latentia.core.trees import take
from latentia.engine.progress import Progress
from latentia.engine.state import Run, State, Stop
from latentia.engine.steps import Secants, plain_step
from latentia.engine.stopping import Race, Stopping


@stored
@dataclass
class Climb:
    """A batch of runs on its way up: all that a checkpoint needs in order to go on."""

    state: State
    secants: Secants | None = None
    finished: list[Run] = field(default_factory=list)
    n_active: int = 0


@dataclass(frozen=True)
class Engine:
    stopping: Stopping = field(default_factory=Stopping)
    accelerate: bool = True
    progress: Progress = field(default_factory=Progress)
    checkpoint: Any = None

    def within(self, gap: float) -> "Engine":
        """The same engine, content to come within `gap` of each optimum."""
        return replace(self, stopping=replace(self.stopping, gap=gap))

    def climb(self, model: Model, data: Data, starts: Any, race: Race | None = None) -> list[Run]:
        """Run EM from a batch of starting parameters, or on from a `State`. The best run comes first."""
        with np.errstate(all="ignore"):  # A leap may land on nonsense, which the objective then rejects.
            climb = self.checkpoint.resume(self.progress) if self.checkpoint else None
            climb = climb or self._begin(model, data, starts)
            while climb.n_active:
                previous = climb.state
                self._step(model, data, climb)
                self.progress.record(climb.n_active * data.n_rows, climb.state.objective)
                stops = self.stopping.verdicts(model, data, previous, climb.state)
                if climb.secants and self.stopping.tol is None and race is None:
                    # A leap leaves small errors in the fast directions, which one last plain step removes.
                    hasty = (
                        (stops == Stop.TOL)
                        & ~climb.state.plain
                        & (climb.state.n_steps < self.stopping.max_iter)
                    )
                    stops[hasty], climb.secants.resting[hasty] = Stop.NOT_YET, True
                self._retire(model, climb, previous, stops, race)
                if self.checkpoint:
                    self.checkpoint.update(climb, self.progress)
        return sorted(climb.finished, key=lambda run: run.rank, reverse=True)

    def _begin(self, model: Model, data: Data, starts: Any) -> Climb:
        if not isinstance(starts, State):
            starts = State.begin(starts, *model.expect(starts, data))
            self.progress.record(len(starts.objective) * data.n_rows, starts.objective)
        climb = Climb(starts, n_active=len(starts.objective))
        stops = np.where(starts.n_steps >= self.stopping.max_iter, Stop.MAX_ITER.value, 0)
        stops[~np.isfinite(starts.objective)] = Stop.NOT_FINITE
        self._retire(model, climb, starts, stops, None)
        if self.checkpoint:
            self.checkpoint.update(climb, self.progress)
        return climb

    def _step(self, model: Model, data: Data, climb: Climb) -> None:
        before = climb.state
        if climb.secants:
            climb.state = climb.secants.step(model, data, before)
        else:
            climb.state = plain_step(model, data, before)
            if self.accelerate:
                climb.secants = Secants.begin(before, climb.state)

    def _retire(
        self, model: Model, climb: Climb, previous: State, stops: np.ndarray, race: Race | None
    ) -> None:
        state = climb.state
        culling = race is not None and race.is_cull(state.trace.shape[1] - 1)
        if not culling and not stops.any():
            return
        penalty = model.penalty(state.parameters, state.statistics) + np.zeros(len(stops))
        if race and culling:
            finished = max(
                (run.objective - run.penalty for run in climb.finished if run.converged), default=-np.inf
            )
            stops[(stops == 0) & race.outrun(state, penalty, finished)] = Stop.OUTRUN
        for run in np.flatnonzero(stops).tolist():
            end = previous if self.stopping.steps_back(stops[run], state, run) else state
            climb.finished.append(Run(end, run, int(stops[run]), float(penalty[run])))
        climb.n_active = int((stops == 0).sum())
        if 0 < climb.n_active < len(stops):
            climb.state, climb.secants = take((state, climb.secants), np.flatnonzero(stops == 0))
