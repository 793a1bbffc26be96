"""A candidate's best run as a result: its components in their natural order, with notes on its flaws."""

import copy
from dataclasses import dataclass

import numpy as np

from latentia.fitting import selection
from latentia.fitting.fitter import Fitter
from latentia.fitting.preparation import Prepared
from latentia.fitting.selection import Candidate
from latentia.models.latent import LatentModel, LatentParameters, LatentStatistics

_SORTING_TRAITS = 50
_TIE = 1 / 20  # In standard deviations. Closer means leave the order to the next column, not to noise.


@dataclass(frozen=True)
class Result:
    candidate: Candidate
    prepared: Prepared
    parameters: LatentParameters
    statistics: LatentStatistics
    log_likelihood: float  # Of all the rows, even those that were set aside.
    notes: list[str]
    n_passes: int
    rng: np.random.Generator


def result_of(candidate: Candidate, prepared: Prepared, fitter: Fitter, may_sort: bool) -> Result:
    model, run, survey = candidate.fit.model, candidate.fit.run, prepared.survey
    parameters, statistics = run.parameters, run.statistics
    if may_sort and model.normalizes and not model.given:
        order = _natural_order(model, parameters)
        parameters, statistics = model.reordered(parameters, order), model.reordered(statistics, order)
    notes = [*prepared.notes, *candidate.fit.notes]
    notes += model.remarks(parameters, statistics, survey.n_distinct, is_labelled=survey.largest_label >= 0)
    if run.collapsed and not np.any(model.flaws(parameters, statistics)[:2]):
        notes.append(
            f"A {model.noun} has collapsed: the likelihood rests on rounding error. "
            f"Ask for fewer {model.noun}s, or give the family a floor under its spread."
        )
    log_likelihood = candidate.log_likelihood
    if len(prepared.outliers):
        log_likelihood = selection.total(model.log_likelihood, candidate.fit, prepared.all_rows)
    n_passes = fitter.engine.progress.n_passes(fitter.data.n_rows)
    return Result(
        candidate,
        prepared,
        parameters,
        statistics,
        log_likelihood,
        notes,
        n_passes,
        copy.deepcopy(fitter.rng),
    )


def _natural_order(model: LatentModel, parameters: LatentParameters) -> np.ndarray:
    """By the columns' means, first to last."""
    keys = [
        np.rint((t.means - t.means.min()) / (_TIE * np.hypot(t.deviations.mean(), t.means.std()) + 1e-300))
        for t in model.traits(parameters)[:_SORTING_TRAITS]
    ]
    return np.lexsort(keys[::-1])
