"""The search for the best optimum: race varied starts, then large moves from the leader."""

from dataclasses import dataclass, field, replace

import numpy as np

from latentia.core.protocols import Data, Model
from latentia.core.trees import ArrayTree, concatenate, leaves, take
from latentia.engine.loop import Engine
from latentia.engine.state import Run, Stop
from latentia.engine.stopping import Race, row_unit

RACE_GAP = 0.3  # Racers stop early. The winner is polished afterwards.
_SAME_OPTIMUM = 0.03
_SAMPLE_SLACK = 4  # A sample's own noise is larger than either.
_CONSENSUS = 0.5


@dataclass(frozen=True)
class Effort:
    width: int  # Runs in one race.
    patience: int  # Races in a row that may find nothing better.
    max_races: int = 40
    race: Race = field(default_factory=Race)


#: Runs on their way to collapse lead any race, so here nobody is dropped before that has shown.
PATIENT = Effort(width=16, patience=1, race=Race(first_cull=60))


def search(
    engine: Engine,
    model: Model,
    data: Data,
    rng: np.random.Generator,
    effort: Effort,
    leads: ArrayTree = None,
) -> list[Run]:
    """Distinct optima, the best first. `leads` are starts that the caller has reason to try."""
    slack = _SAMPLE_SLACK if data.is_sample else 1
    engine = replace(engine, checkpoint=None).within(max(RACE_GAP * slack, engine.stopping.gap))
    same = _SAME_OPTIMUM * slack * row_unit(data)
    runs = _race(
        engine,
        model,
        data,
        [leads, model.initialize(data, rng, effort.width) if effort.width else None],
        effort.race,
    )
    agreement = np.mean([run.score > runs[0].score - 10 * same for run in runs])
    patience = (
        min(effort.patience, 1) if agreement >= _CONSENSUS and not runs[0].collapsed else effort.patience
    )
    runs = _distinct(runs, same)
    idle = 0
    for _ in range(effort.max_races):
        if idle >= patience or runs[0].stop == Stop.NOT_FINITE:
            break
        leader = runs[0]
        moves = model.rearrange(runs[idle % len(runs)].parameters, data, rng, effort.width)
        n_fresh = effort.width if moves is None else effort.width // 2 * (idle > 0)
        fresh = model.initialize(data, rng, n_fresh) if n_fresh else None
        found = _race(
            engine, model, data, [moves, fresh], replace(effort.race, bar=leader.objective - leader.penalty)
        )
        runs = _distinct(sorted(runs + found, key=lambda run: run.rank, reverse=True), same)
        if runs[0].rank > (leader.rank[0], leader.score + same):
            idle, patience = 0, effort.patience
        else:
            idle += 1
    return runs


def polish(engine: Engine, model: Model, data: Data, run: Run) -> Run:
    """Carry one run on to the engine's own tolerance, on the same data, keeping its history."""
    if run.stop not in (Stop.TOL, Stop.OUTRUN) or (engine.stopping.tol is not None and run.converged):
        return run
    # In a race the arithmetic may have been less exact, so the last point is judged again.
    with np.errstate(all="ignore"):
        objective, statistics = model.expect(run.parameters, data)
    engine.progress.record(data.n_rows)
    trace = np.r_[run.trace[:-1], objective][None]
    state = replace(take(run.batch, [run.index]), objective=objective, statistics=statistics, trace=trace)
    return engine.climb(model, data, state)[0]


def polish_best(engine: Engine, model: Model, data: Data, runs: list[Run]) -> Run:
    """`polish` the leader of a search and, if it degenerates on its way up, those behind it."""
    best = polish(engine, model, data, runs[0])
    for run in runs[1:]:
        if run.rank > best.rank:
            best = max(best, polish(engine, model, data, run), key=lambda run: run.rank)
    return best


def _race(engine: Engine, model: Model, data: Data, batches: list[ArrayTree], race: Race) -> list[Run]:
    starts = concatenate([batch for batch in batches if batch is not None])
    n_runs, heat = len(leaves(starts)[0]), model.runs_at_once(starts, data)
    engine.progress.record(n_runs * data.n_rows)  # Making a start reads the rows too.
    if n_runs <= heat:
        return engine.climb(model, data, starts, race)
    runs: list[Run] = []
    for first in range(0, n_runs, heat):
        found = engine.climb(model, data, take(starts, slice(first, first + heat)), race)
        runs = sorted(runs + [run.alone() for run in found], key=lambda run: run.rank, reverse=True)
        race = replace(race, bar=max(race.bar, runs[0].objective - runs[0].penalty))
    return runs


def _distinct(runs: list[Run], same: float, most: int = 6) -> list[Run]:
    kept = runs[:1]
    for run in runs:
        if len(kept) < most and run.rank[0] == runs[0].rank[0] and run.score < kept[-1].score - 10 * same:
            kept.append(run)
    return kept
