"""The Potts structure on the one loop."""

import numpy as np
from scipy import special, stats

from latentia.core.block import Block
from latentia.families.gaussian.elliptical import MeansAndCovariances
from latentia.models.latents.potts import PottsParameters
from latentia.vision.grid import PixelGrid, settle

IS_RIGHT = np.tile(np.arange(40) >= 25, (30, 1))
NOISE = np.random.default_rng(0).normal(size=IS_RIGHT.shape)


def problem(image, smoothness, means, labels=None, extra=()):
    """`means` are (regions, components in each)."""
    means = np.array(means, float)
    grid = PixelGrid(~np.isnan(image), smoothness, image[..., None])
    block = Block(np.append(grid.colours, extra)[None], labels=labels)
    own = MeansAndCovariances(means.reshape(1, -1, 1), np.ones((1, means.size, 1, 1)))
    start = PottsParameters(np.full((1, *means.shape), 1 / means.shape[1]), (own,))
    return *grid.problem(len(means), block, n_mix=means.shape[1]), start


def test_without_neighbours_it_is_a_mixture_with_equal_weights():
    image = np.where(NOISE > 1.5, np.nan, NOISE / 2 + IS_RIGHT)
    model, data, start = problem(image, 0, [[0, 0.5], [1, 1.5]])
    statistics = model.expect(start, data)[1]
    shares = special.softmax(stats.norm.logpdf(data.block.values, [[0], [0.5], [1], [1.5]]), axis=0)
    np.testing.assert_allclose(statistics.beliefs[0], shares.reshape(2, 2, -1).sum(axis=1), atol=1e-5)
    means = model.maximize(statistics, start).emissions[0].means
    np.testing.assert_allclose(
        means[0], shares @ data.block.values.T / shares.sum(axis=1)[:, None], atol=1e-5
    )


def test_neighbours_part_regions_whose_colours_overlap():
    run = settle(*problem(NOISE + 1.5 * IS_RIGHT, 1, [[0.3], [1]]), max_steps=50)
    assert run.stop_reason == "param_tol"
    assert np.mean(run.statistics.beliefs[0].argmax(axis=0) == IS_RIGHT.ravel()) > 0.98
    np.testing.assert_allclose(run.parameters.emissions[0].means.ravel(), [0, 1.5], atol=0.12)


def test_labelled_pixels_keep_their_region_on_and_off_the_lattice():
    labels = np.r_[1, np.full(NOISE.size - 1, -1), 0, 0]
    model, data, start = problem(NOISE + 9 * IS_RIGHT, 1, [[0], [9]], labels, extra=[9, 9])
    statistics = model.expect(start, data)[1]
    np.testing.assert_allclose(statistics.beliefs[0, 1, [0, 1, -2, -1]], [1, 0, 0, 0], atol=1e-3)
    np.testing.assert_allclose(statistics.counts[0], [25 * 30 + 1, 15 * 30 + 1], atol=0.1)
