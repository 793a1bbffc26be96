"""The search for the best optimum: race varied starts, then large moves from the leader."""

from dataclasses import replace

import numpy as np

from latentia.core.protocols import D, Model, P, S, Searchable
from latentia.core.trees import concatenate, leaves, take
from latentia.engine.effort import Effort
from latentia.engine.loop import Engine
from latentia.engine.race import Race
from latentia.engine.state import Rank, Run, Stop, best_of, ranked
from latentia.engine.stopping import row_unit

RACE_GAP = 0.3  # Racers stop early. The winner is polished afterwards.
_SAME_OPTIMUM = 0.03
_SAMPLE_SLACK = 4  # A sample's own noise is larger than either.
_CONSENSUS = 0.5


def search(
    engine: Engine,
    model: Searchable[P, S, D],
    data: D,
    rng: np.random.Generator,
    effort: Effort,
    suggested: P | None = None,
) -> list[Run[P, S]]:
    """Distinct optima, the best first. The `suggested` starts join the first race."""
    slack = _SAMPLE_SLACK if data.is_sample else 1
    engine = replace(engine, checkpoint=None).within(max(RACE_GAP * slack, engine.stopping.gap))
    same = _SAME_OPTIMUM * slack * row_unit(data)
    fresh = model.initialize(data, rng, effort.width) if effort.width else None
    runs = _race(engine, model, data, [suggested, fresh], effort.race)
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
        n_fresh = effort.width
        if moves is not None:
            n_fresh = effort.width // 2 if idle else 0
        fresh = model.initialize(data, rng, n_fresh) if n_fresh else None
        found = _race(engine, model, data, [moves, fresh], replace(effort.race, to_beat=leader.rank))
        runs = _distinct(ranked(runs + found), same)
        if runs[0].rank > Rank(leader.rank.soundness, leader.score + same):
            idle, patience = 0, effort.patience
        else:
            idle += 1
    return runs


def polish(engine: Engine, model: Model[P, S, D], data: D, run: Run[P, S]) -> Run[P, S]:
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


def polish_best(engine: Engine, model: Model[P, S, D], data: D, runs: list[Run[P, S]]) -> Run[P, S]:
    """`polish` the leader of a search and, if it degenerates on its way up, those behind it."""
    best = polish(engine, model, data, runs[0])
    for run in runs[1:]:
        if run.rank > best.rank:
            best = best_of([best, polish(engine, model, data, run)])
    return best


def _race(
    engine: Engine, model: Searchable[P, S, D], data: D, batches: list[P | None], race: Race
) -> list[Run[P, S]]:
    starts = concatenate([batch for batch in batches if batch is not None])
    n_runs, heat = len(leaves(starts)[0]), model.runs_at_once(starts)
    engine.progress.record(n_runs * data.n_rows)  # Making a start reads the rows too.
    if n_runs <= heat:
        return engine.climb(model, data, starts, race)
    runs: list[Run[P, S]] = []
    for first in range(0, n_runs, heat):
        found = engine.climb(model, data, take(starts, slice(first, first + heat)), race)
        runs = ranked(runs + [run.alone() for run in found])
        race = replace(race, to_beat=max(race.to_beat, runs[0].rank))
    return runs


def _distinct(runs: list[Run[P, S]], same: float, most: int = 6) -> list[Run[P, S]]:
    kept = runs[:1]
    for run in runs:
        is_as_sound = run.rank.soundness == runs[0].rank.soundness
        if len(kept) < most and is_as_sound and run.score < kept[-1].score - 10 * same:
            kept.append(run)
    return kept
