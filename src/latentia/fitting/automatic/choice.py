"""Choosing the groups on a sample, with a fixed seed, so that neither more rows nor a seed change them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.engine.state import Stop
from latentia.engine.stopping import DEFAULT_GAP
from latentia.fitting.automatic.groups import GroupSelection
from latentia.fitting.fit import Trial
from latentia.fitting.repair import Fit, Fitter
from latentia.fitting.screening.survey import ROWS_FOR_LEVEL, Survey
from latentia.fitting.search.sample import Sampler, drawn
from latentia.fitting.selection import Selection
from latentia.inputs.conditioning import Conditions
from latentia.models.latents.partitioned import TableModel

_SAMPLE, _SEQUENCE_SAMPLE = 2000, 6000  # Rows.
_PILOT_COUNT = 6  # Components of the fit that finds the rare rows for the sample.


def choose_groups(
    fitter: Fitter,
    build: Callable[[int, str], TableModel],
    counts: Sequence[int] | None,
    structures: Sequence[str],
    is_likelihood: bool,
    conditions: Conditions,
    will_be_redone: Callable[[Fit], bool],
) -> list[Trial[TableModel]]:
    """The best candidate of each size, the chosen one first. Only that one is fitted to all the rows.

    A fit that calls for other families, and so `will_be_redone`, is returned as it stands.
    """
    whole = Selection(fitter, build, "bic", is_likelihood)
    whole.refuse_if_too_large(counts, structures[0])
    pilot, row_weight = _on_a_sample(fitter, lambda count: build(count, structures[-1]))
    selection = GroupSelection(
        pilot,
        lambda *size: replace(build(*size), row_weight=row_weight),
        "bic",
        is_likelihood,
        conditions=conditions,
    )
    if counts is not None and len(counts) == 1:
        chosen = selection.best_of_size(counts[0], structures)
    else:
        selection.screen(counts, structures)
        chosen = selection.ranked()[0]
    if will_be_redone(sketch := selection.contenders[chosen].fit):
        return whole.only(_on_all_rows(fitter, sketch, is_chosen=False), chosen.structure)
    if counts is not None and len(counts) == 1:
        return whole.only(fitter.fit(build(*chosen)), chosen.structure)
    while True:
        chosen, *others = selection.ranked()
        final = _on_all_rows(fitter, selection.contenders[chosen].fit, is_chosen=True)
        if final.run.rank.soundness >= 0 or not others:
            break
        selection.refuse(chosen, final)
    fits = {chosen: final} | {
        size: _on_all_rows(fitter, selection.contenders[size].fit, is_chosen=False) for size in others
    }
    trials = []
    for size, fit in fits.items():
        (trial,) = whole.only(fit, size.structure)
        trials.append(replace(trial, scores=trial.scores | {"distinct": selection.is_distinct(size)}))
    return [replace(trials[0], notes=selection.notes(chosen)), *trials[1:]]


def _on_a_sample(fitter: Fitter, build: Callable[[int], TableModel]) -> tuple[Fitter, float]:
    """A fitter of rows whose usual weight is 1, and the weight of the lightest."""
    searcher, survey, rng = fitter.searcher, fitter.survey, np.random.default_rng(0)
    smallest = build(max(survey.largest_label + 1, 1))
    block = survey.distinct_rows
    size = max(
        _SAMPLE if block.bounds is None else _SEQUENCE_SAMPLE, ROWS_FOR_LEVEL * smallest.emissions.most_levels
    )
    is_whole = survey.is_complete and block.n_rows <= 1.5 * size
    engine, n_jobs = replace(searcher.engine, checkpoint=None), searcher.sampler.n_jobs
    if is_whole and survey.row_weight == 1 and searcher.placed is searcher.data:
        return replace(
            fitter, searcher=replace(searcher, sampler=Sampler(survey, rng, n_jobs), engine=engine)
        ), 1.0
    usual = survey.row_weight
    if not is_whole:
        pilot = build(max(_PILOT_COUNT, smallest.n_components))
        block = drawn(survey, pilot, size, engine, rng, seek_small=True)
        usual = survey.data.total_weight / min(size, survey.data.n_rows)
    block = replace(block, weights=block.row_weights / usual)
    data = Dataset.of(block, n_jobs=n_jobs)
    sampler = Sampler(
        Survey(data, block, True, survey.largest_label, True, window=survey.window), rng, n_jobs
    )
    sampled = replace(searcher, sampler=sampler, engine=engine, data=data, placed=data)
    return replace(fitter, searcher=sampled), survey.row_weight / usual


def _on_all_rows(fitter: Fitter, fit: Fit, is_chosen: bool) -> Fit:
    """The others only get their likelihood, for one pass."""
    model = replace(fit.model, row_weight=fitter.survey.row_weight)
    if is_chosen:
        return Fit(model, fitter.searcher.climb(model, fit.run.parameters), fit.repairs)
    run = fitter.within(DEFAULT_GAP, 0).searcher.climb(model, fit.run.parameters)
    return Fit(model, replace(run, stop=int(Stop.OUTRUN)), fit.repairs)
