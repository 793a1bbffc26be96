"""The one EM loop."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from latentia.core.protocols import COLLAPSE_PENALTY, Data, Model
from latentia.core.storage import stored
from latentia.core.trees import ArrayTree, choose, flatten, take
from latentia.engine import collapse
from latentia.engine.progress import Progress
from latentia.engine.state import Run, State, Stop
from latentia.engine.steps import Secants, leap_from, plain_step
from latentia.engine.stopping import DEFAULT_GAP, Race, Stopping

_LEAST_LIFT = 10  # In EM steps. A shorter lift is not worth the secants that it costs.


@stored
@dataclass
class Climb:
    """A batch of runs on its way up: all that a checkpoint needs in order to go on."""

    state: State
    secants: Secants | None = None
    finished: list[Run] = field(default_factory=list)
    n_active: int = 0


class Keeper(Protocol):
    """What a fit asks of a checkpoint."""

    def generator(self, seeded: np.random.Generator) -> np.random.Generator: ...

    def resume(self, progress: Progress) -> Climb | None: ...

    def update(self, climb: Climb, progress: Progress) -> None: ...

    def finish(self) -> None: ...


@dataclass(frozen=True)
class Engine:
    stopping: Stopping = field(default_factory=Stopping)
    accelerate: bool = True
    progress: Progress = field(default_factory=Progress)
    checkpoint: Keeper | None = None

    def within(self, gap: float) -> "Engine":
        """The same engine, content to come within `gap` of each optimum."""
        return replace(self, stopping=replace(self.stopping, gap=gap))

    def climb(self, model: Model, data: Data, starts: object, race: Race | None = None) -> list[Run]:
        """Run EM from a batch of starting parameters, or on from a `State`. The best run comes first."""
        with np.errstate(all="ignore"):  # A leap may land on nonsense, which the objective then rejects.
            climb = self.checkpoint.resume(self.progress) if self.checkpoint else None
            climb = climb or self._begin(model, data, starts)
            while climb.n_active:
                previous = climb.state
                self._step(model, data, climb)
                self.progress.record(climb.n_active * data.n_rows, climb.state.objective)
                stops = self.stopping.verdicts(model, data, previous, climb.state)
                lifted = self._second_thoughts(model, climb, previous, stops, race)
                self._retire(model, data, climb, previous, stops, race)
                if lifted is not None and climb.n_active:
                    self._leave_plateau(model, data, climb, take(lifted, np.flatnonzero(stops == 0)))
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
        self._retire(model, data, climb, starts, stops, None)
        if self.checkpoint:
            self.checkpoint.update(climb, self.progress)
        return climb

    def _step(self, model: Model, data: Data, climb: Climb) -> None:
        before = climb.state
        try:
            climb.state = (
                climb.secants.step(model, data, before) if climb.secants else plain_step(model, data, before)
            )
        except (ValueError, ArithmeticError):
            # Code that has taken a step refuses these numbers, as it would a collapsed component's.
            if not (model.is_opaque and before.n_steps.all()):
                raise
            climb.state = replace(before, objective=before.objective * np.nan)
            return
        if self.accelerate and not climb.secants:
            climb.secants = Secants.begin(before, climb.state)

    def _second_thoughts(
        self, model: Model, climb: Climb, previous: State, stops: np.ndarray, race: Race | None
    ) -> ArrayTree:
        """Take back the `stops` that come too soon. Return lifted parameters if they lead off a plateau."""
        state, is_exact = climb.state, self.stopping.gap <= DEFAULT_GAP
        if self.stopping.tol is not None or not (race is None or is_exact) or not (stops == Stop.TOL).any():
            return None
        has_steps_left = state.n_steps < self.stopping.max_iter
        if climb.secants:
            # A leap leaves small errors in the fast directions, which one last plain step removes.
            hasty = (stops == Stop.TOL) & ~state.plain & has_steps_left
            stops[hasty], climb.secants.resting[hasty] = Stop.NOT_YET, True
        if not is_exact or not (settled := (stops == Stop.TOL) & state.plain).any():
            return None
        lifted = model.lifted(previous.parameters, state.parameters, state.statistics)
        before, now, ahead = map(flatten, (previous.parameters, state.parameters, lifted))
        on_plateau = settled & (ahead != now).any(axis=1)
        is_far = (np.abs(ahead - now) > _LEAST_LIFT * np.abs(now - before)).any(axis=1)
        stops[on_plateau] = np.where(has_steps_left, Stop.NOT_YET, Stop.MAX_ITER)[on_plateau]
        return choose(on_plateau, lifted, state.parameters) if (on_plateau & is_far).any() else None

    def _leave_plateau(self, model: Model, data: Data, climb: Climb, lifted: ArrayTree) -> None:
        """Textbook EM has to walk off it."""
        if self.accelerate and climb.state.n_steps.max() + 1 < self.stopping.max_iter:
            climb.state, climb.secants = leap_from(model, data, climb.state, lifted), None
            self.progress.record(2 * climb.n_active * data.n_rows)

    def _retire(
        self, model: Model, data: Data, climb: Climb, previous: State, stops: np.ndarray, race: Race | None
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
            if model.is_opaque and stops[run] in (Stop.TOL, Stop.PARAM_TOL, Stop.OBJECTIVE_FELL):
                fall = -state.gains[run, 0] if stops[run] == Stop.OBJECTIVE_FELL else 0.0
                penalty[run] += COLLAPSE_PENALTY * collapse.rests_on_rounding(model, data, end, run, fall)
                self.progress.record(collapse.N_PROBES * data.n_rows)
            climb.finished.append(Run(end, run, int(stops[run]), float(penalty[run])))
        climb.n_active = int((stops == 0).sum())
        if 0 < climb.n_active < len(stops):
            climb.state, climb.secants = take((state, climb.secants), np.flatnonzero(stops == 0))
