"""The imputer's fit: link the columns, find exact relations, choose a model on a sample, and fit it."""

from dataclasses import dataclass, replace

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.families import FamilyChoice
from latentia.fitting.imputation.candidates import Fitter
from latentia.fitting.imputation.columns import Bounds, linked, training_points
from latentia.fitting.imputation.relations import find_relations
from latentia.fitting.imputation.selection import FEWEST_ROWS, HELD_OUT, Selection
from latentia.fitting.options import Options
from latentia.inputs.opening import Input
from latentia.models.dependence import MAX_CORRELATED_COLUMNS
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.imputation import FittedImputation, Score, solved
from latentia.models.imputation.completion import N_COPIES
from latentia.models.imputation.coordinates import Coordinates

_SELECTION_ROWS, _ROWS_FOR_EACH = 5000, 200  # At least; and for each component that the user asks for.
_MOST_COPIED_CELLS = 2**23


@dataclass(frozen=True, kw_only=True)
class ImputationSpecification:
    counts: list[int] | None
    family: FamilyChoice
    bounds: Bounds
    criterion: str | None


def fit_imputation(
    specification: ImputationSpecification, source: Input, options: Options
) -> FittedImputation:
    rng = settings.generator_from(options.random_state)
    with options.engine() as engine:
        schema, links, training, notes = linked(source, specification.family, specification.bounds)
        coordinates, weights = Coordinates(links), _frequencies(training)
        _refuse_if_too_large(coordinates, specification.counts, training)
        relations = find_relations(training.values, links, [not own.levels for own in schema.fields])
        points = training_points(coordinates, solved(relations, training.values))

        whole = Fitter(coordinates, points, engine, options.n_jobs)
        size = max(_SELECTION_ROWS, _ROWS_FOR_EACH * max(specification.counts or [1]))
        rows = np.sort(rng.permutation(len(weights))[:size])
        sample = whole if len(rows) == len(weights) else replace(whole, points=points[:, rows])
        n_starts = options.n_init if isinstance(options.n_init, int) else 1
        criterion = specification.criterion or (HELD_OUT if len(rows) >= FEWEST_ROWS else "bic")
        trials = Selection(sample, whole, weights[rows], rng, n_starts, criterion).trials(
            specification.counts
        )

        model, start = trials[0].candidates[0].model, trials[0].candidates[0].run.parameters
        kept = affordable_rows(model.coordinates, points)
        whole = whole if kept.step == 1 else replace(whole, points=points[:, kept])
        model, run = final = whole.climbed(model, start, weights[kept], rng=rng)
        log_likelihood = run.objective - model.log_prior(final.completion(None).densities)
        diagnostics = Diagnostics.of(run, log_likelihood, engine.progress.n_passes(len(weights)), ())
    return FittedImputation(
        schema=schema,
        model=model,
        parameters=run.parameters,
        relations=relations,
        evidence=np.maximum(~np.isnan(whole.points[coordinates.bounds[:-1]]) @ weights[kept], 1),
        digest=training.digest().hex() if training.weights is None else None,
        criterion=criterion,
        scores=tuple(
            Score(
                own.n_components,
                len(own.terms),
                float(np.exp(own.loss / 2)) if criterion == HELD_OUT else own.loss,
            )
            for own in trials
        ),
        diagnostics=replace(diagnostics, notes=(*schema.notes(), *notes)),
        n_jobs=options.n_jobs,
    )


def affordable_rows(coordinates: Coordinates, points: np.ndarray) -> slice:
    """All, unless the copies of those that lack a parent would take too much memory."""
    n_copied = np.isnan(points[coordinates.bounds[:-1][coordinates.is_parent]]).any(axis=0).sum()
    return slice(None, None, int(n_copied * N_COPIES * coordinates.size // _MOST_COPIED_CELLS + 1))


def _frequencies(training: Block) -> np.ndarray:
    """Only whole weights count rows. Others are relative."""
    weights = training.row_weights
    return weights if (weights == np.rint(weights)).all() else weights / weights.mean()


def _refuse_if_too_large(coordinates: Coordinates, counts: list[int] | None, training: Block) -> None:
    if coordinates.size > MAX_CORRELATED_COLUMNS:
        raise InputError(
            f"The columns and their levels come to {coordinates.size:,} coordinates, and the imputer relates "
            f"at most {MAX_CORRELATED_COLUMNS:,}. Leave some out with family={{column: None}}"
        )
    if counts and counts[-1] > training.n_rows:
        raise InputError(
            f"{counts[-1]} components are more than the {training.n_rows} rows. Ask for fewer components"
        )
