"""The imputation model against closed forms and numerical integrals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from support import never_falls, with_gaps

from latentia.engine.loop import Engine
from latentia.engine.stopping import Stopping
from latentia.models.imputation.completion import Completion
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.latent import Gaussians, LatentMixture, LatentRows
from latentia.models.imputation.links import Categories, Numbers

NONE = np.empty(0)
FREE = Numbers(None, NONE, np.zeros(1), np.ones(1), NONE, NONE, np.array([-30.0, 30, -30, 30]), 0.0)


def one(mean, covariance):
    return Gaussians(np.ones((1, 1)), np.array([[mean]], float), np.array([[covariance]], float))


def repeated(row, count):
    return np.tile(np.array(row, float)[:, None], count)


def test_unbounded_blanks_are_the_conditional_gaussian():
    covariance = np.array([[1, 0.6, 0.5], [0.6, 1, -0.2], [0.5, -0.2, 1]])
    completion = Completion(Coordinates((FREE,) * 3), one([0.1, 0.2, 0.3], covariance))
    mean = np.array([0.2, 0.3]) + covariance[0, 1:] * 1.4
    np.testing.assert_allclose(
        completion.best_guesses(repeated([1.5, np.nan, np.nan], 1))[1:, 0], mean, atol=1e-4
    )
    draws = completion.drawn(repeated([1.5, np.nan, np.nan], 100_000), np.random.default_rng(0))[1:]
    np.testing.assert_allclose(draws.mean(axis=1), mean, atol=0.01)
    np.testing.assert_allclose(
        np.cov(draws), covariance[1:, 1:] - np.outer(*[covariance[0, 1:]] * 2), atol=0.015
    )


def test_a_bounded_column_keeps_its_mean_and_variance():
    bounded = replace(FREE, limits=np.array([-1.0, 6, -1, 6]))
    draws = Completion(Coordinates((bounded,)), one([0], [[0.8]])).drawn(
        repeated([np.nan], 100_000), np.random.default_rng(0)
    )
    assert draws.min() >= -1
    assert (draws.mean(), draws.var()) == pytest.approx((0, 0.8), abs=0.02)


def test_a_level_has_its_chance_by_bayes_rule():
    # x is N(1.5 level, 1), and the second level has 20% of the rows.
    link = Categories(np.array([[0.0], [1.0]]), np.array([0.8, 0.2]))
    completion = Completion(Coordinates((link, FREE)), one([0.2, 0.3], [[0.16, 0.24], [0.24, 1.36]]))
    for x in (-0.5, 1.0, 2.5):
        chance = expit(np.log(0.25) + stats.norm.logpdf(x, 1.5) - stats.norm.logpdf(x))
        drawn = completion.drawn(repeated([np.nan, x], 50_000), np.random.default_rng(0))[0]
        assert drawn.mean() == pytest.approx(chance, abs=0.007)
        assert completion.best_guesses(repeated([np.nan, x], 1))[0, 0] == (chance > 0.5)


def test_a_blank_parent_has_its_posterior_under_a_square():
    # y = x + (x^2 - 1) / 2 + N(0, 1/2), and the third coordinate is the square.
    parameters = one([0, 0, 1], [[1, 1, 0], [1, 2, 1], [0, 1, 2]])
    completion = Completion(Coordinates((FREE, FREE), np.array([[1, 0, 0]])), parameters)
    grid = np.linspace(-4, 4, 2001)
    posterior = stats.norm.pdf(grid) * stats.norm.pdf(-1, grid + (grid**2 - 1) / 2, np.sqrt(0.5))
    mean = np.average(grid, weights=posterior)
    draws = completion.drawn(repeated([np.nan, -1], 20_000), np.random.default_rng(0))[0]
    assert draws.mean() == pytest.approx(mean, abs=0.03)
    # Without the square, the mean would be -1/2 and the variance 1/2.
    assert draws.var() == pytest.approx(np.average((grid - mean) ** 2, weights=posterior), abs=0.03)
    assert completion.best_guesses(repeated([np.nan, -1], 1))[0, 0] == pytest.approx(mean, abs=0.03)
    assert completion.best_guesses(repeated([2, np.nan], 1))[1, 0] == pytest.approx(3.5, abs=0.01)


def climbed(points, terms, start, max_iter):
    coordinates = Coordinates((FREE,) * len(points), np.array(terms))
    blocks = Completion(coordinates, start).blocks(coordinates.padded(points), np.random.default_rng(0))
    model = LatentMixture(coordinates, np.eye(coordinates.size), 1e-9 if start.n_components == 1 else 5)
    engine = Engine(Stopping(tol=0, max_iter=max_iter), accelerate=False)
    return engine.climb(model, LatentRows(blocks, np.ones(points.shape[1])), start)[0]


def curved_points():
    x, z, other, noise = np.random.default_rng(0).normal(size=(4, 300))
    return np.array([x, z, other + x**2, x * z + other + noise])


def test_on_complete_rows_an_outcome_is_its_least_squares_regression():
    points = curved_points()
    run = climbed(points, [[3, 0, 1]], one(np.zeros(5), np.eye(5)), 1)
    design = np.c_[points[:3].T, points[0] * points[1], np.ones(300)]
    slopes, squares = np.linalg.lstsq(design, points[3])[:2]
    precision = np.linalg.inv(run.parameters.covariances[0, 0])[3]
    np.testing.assert_allclose(-precision[[0, 1, 2, 4]] / precision[3], slopes[:4], atol=1e-8)
    others = stats.multivariate_normal(points[:3].mean(axis=1), np.cov(points[:3], ddof=0))
    assert run.objective == pytest.approx(
        others.logpdf(points[:3].T).sum() - 150 * np.log(2 * np.pi * np.e * squares[0] / 300)
    )


def test_the_objective_never_falls_with_terms_components_and_blanks():
    start = Gaussians(
        np.full((1, 2), 0.5), np.array([[[-0.3] * 6, [0.3] * 6]]), np.tile(2 * np.eye(6), (1, 2, 1, 1))
    )
    trace = climbed(with_gaps(curved_points(), 0.2), [[3, 0, 1], [2, 0, 0]], start, 25).trace
    assert never_falls(trace[1:])
    assert trace[-1] > trace[1] + 10


def test_the_density_with_many_blanks_is_the_observed_cells_marginal():
    rng = np.random.default_rng(0)
    covariance, points = np.cov(rng.normal(size=(40, 80))), with_gaps(rng.normal(size=(40, 9)), 0.5)
    completion = Completion(Coordinates((FREE,) * 40), one(np.zeros(40), covariance))
    blocks = completion.blocks(points, None)
    filled, log_densities = completion.expected(blocks)
    scatter = np.zeros((40, 40))
    for row, own, log_density in zip(points.T, filled.T, log_densities, strict=True):
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
        np.testing.assert_allclose(own, slopes @ row[seen], atol=1e-10)
        assert log_density == pytest.approx(
            stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(row[seen])
        )
        scatter += covariance - slopes @ covariance[seen]
    model = LatentMixture(completion.coordinates, np.eye(40), 1.0)
    moments = model.expect(completion.gaussians, LatentRows(blocks, np.ones(9)))[1]
    np.testing.assert_allclose(moments.covariance[0, 0], np.cov(filled, ddof=0) + scatter / 9, atol=1e-10)
