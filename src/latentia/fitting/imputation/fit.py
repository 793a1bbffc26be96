"""The imputer's fit: link the columns, find exact relations, choose a model on a sample, and fit it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentia.core.block import Block
from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.families import FamilyChoice
from latentia.fitting.imputation.bounds import Bounds
from latentia.fitting.imputation.calibration import calibrated
from latentia.fitting.imputation.candidates import Fitter
from latentia.fitting.imputation.columns import linked
from latentia.fitting.imputation.ranges import with_open_ends
from latentia.fitting.imputation.relations import find_relations
from latentia.fitting.imputation.selection import FEWEST_ROWS, HELD_OUT, Selection, Trial
from latentia.fitting.imputation.training import digest_of, training_points
from latentia.fitting.options import Options
from latentia.inputs.opening import Input
from latentia.models.dependence import MAX_CORRELATED_COLUMNS
from latentia.models.fitted.diagnostics import Diagnostics
from latentia.models.fitted.imputation import FittedImputation, Score
from latentia.models.imputation.completion import N_COPIES
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.relations import Relations

_SELECTION_ROWS, _ROWS_FOR_EACH = 5000, 200  # At least; and for each component that the user asks for.
_MOST_COPIED_CELLS = 2**23
_MOST_PARAMETERS = 2**24  # Acceleration holds about thirty times as many numbers.


@dataclass(frozen=True, kw_only=True)
class ImputationSpecification:
    counts: list[int] | None
    family: FamilyChoice
    bounds: Bounds
    criterion: str | None


def fit_imputation(
    specification: ImputationSpecification, source: Input, options: Options
) -> FittedImputation:
    rng, counts = settings.generator_from(options.random_state), specification.counts
    with options.engine() as engine:
        schema, links, training, notes = linked(source, specification.family, specification.bounds)
        coordinates, weights = Coordinates(links), _frequencies(training)
        _refuse_if_too_large(coordinates, max(counts or [1]), training.n_rows)
        relations = find_relations(training.values, links, [not own.levels for own in schema.fields])
        points = training_points(links, relations, training.values)
        whole = Fitter(coordinates, points, engine, options.n_jobs)

        rows = _selection_rows(points, max(_SELECTION_ROWS, _ROWS_FOR_EACH * max(counts or [1])), rng)
        criterion = specification.criterion or (HELD_OUT if len(rows) >= FEWEST_ROWS else "bic")
        selection = Selection(
            fitter=whole if len(rows) == len(weights) else replace(whole, points=points[:, rows]),
            weights=weights[rows],
            whole=whole,
            is_measured=_measured(coordinates, relations),
            criterion=criterion,
            n_starts=options.n_init if isinstance(options.n_init, int) else 1,
            rng=rng,
        )
        trials = selection.trials(counts)

        model, first, _ = trials[0].candidates[0]
        single, sample = selection.single.candidates[0], selection.fitter
        opened = with_open_ends(
            model.coordinates, single.run.parameters, sample.filled(single), np.isnan(sample.points)
        )
        model = replace(model, coordinates=opened)
        kept = affordable_rows(model.coordinates, points)
        whole = whole if kept.step == 1 else replace(whole, points=points[:, kept])
        blocks = whole.blocks(model.coordinates, first.parameters, rng)
        final = whole.climbed(blocks, model, first.parameters, weights[kept])
        completion = final.completion(options.n_jobs)
        log_likelihood = float(completion.log_densities(blocks) @ weights[kept])
        calibration = calibrated(completion, blocks, whole.points, weights[kept], rng)
        diagnostics = Diagnostics.of(final.run, log_likelihood, engine.progress.n_passes(len(weights)), ())
    return FittedImputation(
        schema=schema,
        model=model,
        parameters=final.parameters,
        calibration=calibration,
        relations=relations,
        evidence=np.maximum(~np.isnan(whole.points[coordinates.bounds[:-1]]) @ weights[kept], 1),
        digest=digest_of(training),
        criterion=criterion,
        scores=tuple(_score(trial, criterion) for trial in trials if np.isfinite(trial.loss)),
        diagnostics=replace(diagnostics, notes=(*schema.notes(), *notes)),
        n_jobs=options.n_jobs,
    )


def affordable_rows(coordinates: Coordinates, points: np.ndarray) -> slice:
    """All, unless the copies of those that lack a parent would take too much memory."""
    n_copied = np.isnan(points[coordinates.parents]).any(axis=0).sum()
    return slice(None, None, int(n_copied * N_COPIES * coordinates.size // _MOST_COPIED_CELLS + 1))


def _selection_rows(points: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """A random sample, with a few cells even of the column that has the fewest."""
    rarest = np.flatnonzero(~np.isnan(points[np.isnan(points).sum(axis=1).argmax()]))
    return np.union1d(rng.permutation(points.shape[1])[:size], rng.permutation(rarest)[:FEWEST_ROWS])


def _measured(coordinates: Coordinates, relations: Sequence[Relations]) -> np.ndarray:
    """The columns that have a density, given the others."""
    is_measured = coordinates.supports.has_range.copy()
    for own in relations:
        is_measured[own.columns] = False
    return is_measured


def _score(trial: Trial, criterion: str) -> Score:
    return Score(
        trial.n_components,
        len(trial.terms),
        float(np.exp(trial.loss / 2) if criterion == HELD_OUT else trial.loss),
    )


def _frequencies(training: Block) -> np.ndarray:
    """Only whole weights count rows. Others are relative."""
    weights = training.row_weights
    return weights if (weights == np.rint(weights)).all() else weights / weights.mean()


def _refuse_if_too_large(coordinates: Coordinates, count: int, n_rows: int) -> None:
    if coordinates.size > MAX_CORRELATED_COLUMNS:
        raise InputError(
            f"The columns and their levels come to {coordinates.size:,} coordinates, and the imputer relates "
            f"at most {MAX_CORRELATED_COLUMNS:,}. Leave some columns out"
        )
    if count > n_rows:
        raise InputError(f"{count} components are more than the {n_rows} rows. Ask for fewer components")
    if count > (most := _MOST_PARAMETERS // coordinates.size**2):
        raise InputError(
            f"With {coordinates.size:,} coordinates, the imputer takes at most {most:,} components"
        )
