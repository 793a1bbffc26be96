"""Moves from an optimum that has one component too many in one place and too few in another."""

import numpy as np
import pytest
from support import agreement, clusters

from latentia import GaussianMixture
from latentia.core.block import Block

X, TRUTH = clusters([(0, 0), (10, 0), (0, 30)], 150)


def optimum(means):
    size = len(means)
    start = GaussianMixture(size, means_init=means, precisions_init=[np.eye(2)] * size, max_iter=3, tol=0)
    with pytest.warns(UserWarning, match="Did not converge"):
        fitted = start.fit(X).model_
    return fitted.model.optimum(fitted.parameters, Block(np.ascontiguousarray(X.T)))


def test_the_first_move_merges_the_pair_and_splits_the_component_over_two_clusters():
    stuck = optimum([(5, 0), (-1, 30), (1, 30)])
    moves = list(stuck.rearrangements(8, np.random.default_rng(0)))
    assert agreement(stuck.shares.argmax(axis=0), TRUTH) < 0.6
    assert agreement(moves[0].argmax(axis=0), TRUTH) == 1
    np.testing.assert_allclose(np.sum(moves, axis=1), np.ones((8, len(X))))


def test_growing_splits_the_wide_component_and_reducing_merges_the_pair():
    grown = next(optimum([(5, 0), (0, 30)]).growths(2, np.random.default_rng(0)))
    reduced = next(optimum([(0, 0), (10, 0), (-1, 30), (1, 30)]).reductions(1))
    assert agreement(grown.argmax(axis=0), TRUTH) == agreement(reduced.argmax(axis=0), TRUTH) == 1
