"""A table model's best run as a fitted model: its components in their natural order, and notes on flaws."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from latentia.core.errors import plural
from latentia.core.statistics import merge
from latentia.core.trees import take
from latentia.families.regression.base import Regression
from latentia.fitting.automatic.lines import notes_on_bends
from latentia.fitting.fit import Trial
from latentia.fitting.screening.preparation import Prepared
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.profiles import profiles_of
from latentia.models.fitted.table import FittedTableModel
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.mixture import MixtureModel
from latentia.models.latents.partitioned import TableModel

_SORTING_MARGINALS = 50
_TIE = 1 / 20  # In standard deviations. Closer means leave the order to the next column, not to noise.

FittedTable = TypeVar("FittedTable", bound=FittedTableModel[Any, Any])


def finished(
    kind: type[FittedTable],
    prepared: Prepared,
    trial: Trial[TableModel],
    diagnostics: Diagnostics,
    may_sort: bool,
    has_profiles: bool,
) -> FittedTable:
    model, run, survey = trial.model, trial.run, prepared.survey
    parameters, statistics = run.parameters, run.statistics
    if may_sort and model.is_exchangeable:
        order = _natural_order(model, parameters)
        parameters, statistics = model.parameters_of(parameters, order), model.reordered(statistics, order)
    notes = [*trial.notes, *prepared.notes, *diagnostics.notes]
    notes += model.remarks(parameters, statistics, survey.n_distinct, is_labelled=survey.largest_label >= 0)
    if prepared.schema.predictors and model.n_components > 1 and survey.pool.bounds is None:
        notes += notes_on_bends(prepared.schema, model, parameters, survey.pool)
    if run.collapsed and not model.flaws(parameters, statistics.counts, statistics.squares).collapsed.any():
        notes.append(
            f"A {model.noun} has collapsed: the likelihood rests on rounding error. "
            f"Ask for fewer {model.noun}s, or give the family a floor under its spread."
        )
    if survey.n_blank and isinstance(model, MixtureModel) and not prepared.schema.is_grouped:
        notes.append(
            f"Every cell is blank in {plural(survey.n_blank, 'row')}. `predict` gives -1 for such a row."
        )
    log_likelihood = trial.log_likelihood
    if len(prepared.outliers):  # It is that of all the rows.
        log_likelihood = prepared.all_rows.blocks.fold(partial(model.log_likelihood, parameters), merge)
    return kind(
        model=model,
        parameters=parameters,
        diagnostics=replace(diagnostics, notes=tuple(notes), log_likelihood=log_likelihood),
        total_weight=survey.data.total_weight,
        schema=prepared.schema,
        covariance_type=str(trial.scores["covariance_type"]),
        dependences=prepared.dependences,
        outliers=prepared.outliers,
        lower_bounds=run.trace[:-1] / survey.data.total_weight,
        profiles=profiles_of(
            prepared.schema,
            model.emissions,
            survey.data,
            survey.pool,
            partial(model.responsibilities, parameters),
        )
        if has_profiles
        else (),
    ).with_statistics(statistics)


def _natural_order(model: TableModel, parameters: LatentParameters) -> np.ndarray:
    """By the columns' means, first to last."""
    keys = []
    for marginal in model.marginals(parameters)[:_SORTING_MARGINALS]:
        tie = _TIE * np.hypot(marginal.deviations.mean(), marginal.means.std()) + 1e-300
        keys.append(np.rint((marginal.means - marginal.means.min()) / tie))
    # For lines that cross.
    for family, own in model.emissions.paired(Regression, take(parameters, 0).emissions):
        keys += [
            slopes
            for line in family.equations(own, defaultdict(str))[:1]
            for slopes in line.coefficients.T[1:]
        ]
    return np.lexsort([key.reshape(model.n_components, -1)[:, 0] for key in keys[::-1]])
