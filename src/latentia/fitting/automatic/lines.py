"""Whether regression lines stand apart. Those that cross share many rows there, and are two all the same."""

from collections import defaultdict
from itertools import combinations, compress

import numpy as np

from latentia.core.block import Block
from latentia.core.trees import take
from latentia.families.base import mean_and_deviation
from latentia.families.regression.base import Regression
from latentia.fitting.automatic.separation import Separation
from latentia.inputs.schema import Schema
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel

# Root mean squared distances, in residual standard deviations. Nearer parallel lines need a valley between.
_CROSSING, _PARALLEL = 2.2, 3.6
_TILED = 0.25  # Of a predictor's variance, that lies between the components.


def are_distinct_lines(
    model: TableModel, parameters: LatentParameters, block: Block, separation: Separation
) -> bool:
    weights, log_densities = separation.shares * separation.weights, model.log_densities(parameters, block)
    means = weights @ log_densities.clip(-1e100).T / separation.sizes[:, None]
    # Between normal lines of one spread, the Kullback-Leibler divergence is half the squared distance.
    divergences = means.diagonal()[:, None] - means
    distances = np.sqrt(2 * np.minimum(divergences, divergences.T).clip(0))
    heights, slopes = _lines(model, parameters)

    def are_apart(k: int, other: int) -> bool:
        is_unconfused = separation.confusion[k, other] <= 1
        if np.linalg.norm(slopes[k] - slopes[other]) > np.linalg.norm(heights[k] - heights[other]):
            return bool(is_unconfused or distances[k, other] >= _CROSSING)
        return bool(is_unconfused and (distances[k, other] >= _PARALLEL or separation.are_apart(k, other)))

    return all(are_apart(*pair) for pair in combinations(range(len(means)), 2))


def notes_on_bends(
    schema: Schema, model: TableModel, parameters: LatentParameters, block: Block
) -> list[str]:
    """Lines that each hold their own stretch of a predictor may be pieces of one curve."""
    design, covariates = schema.predictors, schema.covariates.names if schema.covariates else ()
    assert design
    weights = model.responsibilities(parameters, block) * block.row_weights
    values, sizes = design.matrix(block)[1:], weights.sum(axis=1) + 1e-300
    means, deviations = mean_and_deviation(values, block.row_weights)
    offsets = (values - means[:, None]) @ weights.T / sizes
    between = offsets**2 @ sizes / sizes.sum()
    for term, is_tiled in zip(
        compress(design.terms, design.kept), between > _TILED * deviations**2, strict=True
    ):
        if is_tiled and term.level is None and term.name not in covariates:
            return [
                f"The components hold different ranges of {term.name!r}, so they may be pieces of one curve. "
                "Try its square or its log as a predictor, or it as a covariate too."
            ]
    return []


def _lines(model: TableModel, parameters: LatentParameters) -> tuple[np.ndarray, np.ndarray]:
    """For each component: its lines' heights at the average predictors, and their standardised slopes."""
    heights, slopes = [], []
    for family, own in model.emissions.paired(Regression, take(parameters, 0).emissions):
        for line in family.equations(own, defaultdict(str)):
            standardized = family.design.standardized(line.coefficients) / line.unit
            heights.append(standardized @ family.design.average_row)
            slopes.append(standardized[:, 1:])
    return np.transpose(heights), np.hstack(slopes)
