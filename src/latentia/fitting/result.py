"""A table model's best run as a fitted model: its components in their natural order, and notes on flaws."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from latentia.core.errors import plural
from latentia.core.statistics import merge
from latentia.core.trees import take
from latentia.families.base import mean_and_deviation
from latentia.families.regression.base import Regression
from latentia.fitting.fit import Trial
from latentia.fitting.screening.preparation import Prepared
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.profiles import profiles_of
from latentia.models.fitted.table import FittedTableModel
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.mixture import MixtureModel
from latentia.models.latents.partitioned import TableModel

_SORTING_MARGINALS = 50
_TILED = 0.25  # Of a predictor's variance, that lies between the components.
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
        notes += _notes_on_bends(prepared, model, parameters)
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


def _notes_on_bends(prepared: Prepared, model: TableModel, parameters: LatentParameters) -> list[str]:
    """Lines that each hold their own stretch of a predictor may be pieces of one curve."""
    schema, pool = prepared.schema, prepared.survey.pool
    assert schema.predictors
    weights, terms = (
        model.responsibilities(parameters, pool) * pool.row_weights,
        schema.predictors.matrix(pool)[1:],
    )
    means, deviations = mean_and_deviation(terms, pool.row_weights)
    by_component = (terms - means[:, None]) @ weights.T
    between = (
        (by_component**2 / (weights.sum(axis=1) + 1e-300)).sum(axis=1)
        / weights.sum()
        / (deviations**2 + 1e-300)
    )
    allowed = schema.covariates.names if schema.covariates else ()
    return [
        f"The components hold different ranges of {term.name!r}, so they may be pieces of one curve. "
        "Try its square or its log as a predictor, or it as a covariate too."
        for term, share in zip(
            compress(schema.predictors.terms, schema.predictors.kept), between, strict=True
        )
        if share > _TILED and term.level is None and term.name not in allowed
    ][:1]


def _natural_order(model: TableModel, parameters: LatentParameters) -> np.ndarray:
    """By the columns' means, first to last."""
    keys = []
    for marginal in model.marginals(parameters)[:_SORTING_MARGINALS]:
        tie = _TIE * np.hypot(marginal.deviations.mean(), marginal.means.std()) + 1e-300
        keys.append(np.rint((marginal.means - marginal.means.min()) / tie))
    for family, own in model.emissions.paired(
        Regression, take(parameters, 0).emissions
    ):  # For lines that cross.
        keys += [
            slopes
            for line in family.equations(own, defaultdict(str))[:1]
            for slopes in line.coefficients.T[1:]
        ]
    return np.lexsort([key.reshape(model.n_components, -1)[:, 0] for key in keys[::-1]])
