"""Starts for mixtures of so many components that no components x rows array may be held.

The search's starts and moves are such arrays. Here a partition is one label for each row, from k-means.
"""

import numpy as np

from latentia.backends.numba import kmeans
from latentia.core.block import Block
from latentia.core.trees import map_leaves
from latentia.models.latents.mixture import MixtureModel, MixtureParameters
from latentia.models.latents.partitioned import TableModel
from latentia.models.starts.partitions import one_hot

MOST_SEARCHED = 1000  # The search's memory grows with the square of this.
_LLOYD_STEPS = 10  # No moves follow, so this start gets more of them than the search's do.
_GROUP = 64  # Components whose parameters are estimated together.


def has_many_components(model: TableModel) -> bool:
    return model.n_components > MOST_SEARCHED


def k_means_start(model: TableModel, block: Block, rng: np.random.Generator) -> MixtureParameters:
    geometry, n_trials = model.geometry(block), 2 + int(np.log(model.n_components))
    uniforms = rng.random((1, model.n_components, n_trials))
    return start_from(
        model, block, kmeans.partition(geometry.points, geometry.weights, uniforms, _LLOYD_STEPS)[0]
    )


def neutral_start(model: TableModel, block: Block) -> MixtureParameters:
    """Every component is the whole table's."""
    assert isinstance(model, MixtureModel)
    whole = model.emissions.start(block, block.row_weights[None, None])
    weights = model.starting_weights(block, np.ones((1, model.n_components)))
    return MixtureParameters(
        weights, model.emissions.of_components(whole, np.zeros(model.n_components, int), 1)
    )


def start_from(model: TableModel, block: Block, labels: np.ndarray) -> MixtureParameters:
    """Parameters for a label on each row."""
    assert isinstance(model, MixtureModel)
    if block.labels is not None:
        labels = np.where(block.labels < 0, labels, block.labels)
    groups = []
    for first in range(0, model.n_components, _GROUP):
        size = min(_GROUP, model.n_components - first)
        rows = np.flatnonzero((labels >= first) & (labels < first + size))
        # A group with too few rows to show a spread borrows some, at a weight that matters only there.
        rows = np.union1d(rows, np.linspace(0, block.n_rows - 1, _GROUP).astype(int))
        weights = (one_hot(labels[rows] - first, size) + 1e-9) * block.row_weights[rows]
        with np.errstate(all="ignore"):
            groups.append(model.emissions.start(block.take(rows), weights[None]))
    counts = np.bincount(labels, block.row_weights, model.n_components)[None]
    return MixtureParameters(
        model.starting_weights(block, counts), map_leaves(lambda *same: np.concatenate(same, axis=1), *groups)
    )
