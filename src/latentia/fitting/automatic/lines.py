"""Whether regression lines stand apart. Those that cross share many rows there, and are two all the same."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from latentia.core.block import Block
from latentia.core.trees import take
from latentia.families.regression.base import Regression
from latentia.fitting.automatic.separation import Separation
from latentia.models.latents.base import LatentParameters
from latentia.models.latents.partitioned import TableModel

# Root mean squared distances, in residual standard deviations. Nearer parallel lines need a valley between.
_CROSSING, _PARALLEL = 2.2, 3.6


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


def _lines(model: TableModel, parameters: LatentParameters) -> tuple[np.ndarray, np.ndarray]:
    """For each component: its lines' heights at the average predictors, and their standardised slopes."""
    heights, slopes = [], []
    for family, own in model.emissions.paired(Regression, take(parameters, 0).emissions):
        for line in family.equations(own, defaultdict(str)):
            standardized = family.design.standardized(line.coefficients) / line.unit
            heights.append(standardized @ family.design.average_row)
            slopes.append(standardized[:, 1:])
    return np.transpose(heights), np.hstack(slopes)
