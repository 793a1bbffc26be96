"""`check_family` tells a density from one that is off by a constant factor."""

import numpy as np
import pytest
from regressions import TwoLines, two_lines
from scipy import special, stats

from latentia.families import CustomFamily
from latentia.testing import check_family

HIGH = np.repeat([[0], [1]], 200, axis=0)


class Means(CustomFamily):
    """A family whose estimate is the weighted mean."""

    def statistics(self, x, weights, parameters):
        return weights.sum(axis=0), weights.T @ x

    def estimate(self, statistics, previous):
        return {"means": statistics[1] / statistics[0][:, None]}


#: A cell's log density and a way to draw it, for given means.
KINDS = {
    "normal": (lambda x, m: stats.norm.logpdf(x, m), lambda r, m: r.normal(m)),
    "poisson": (stats.poisson.logpmf, lambda r, m: r.poisson(m)),
    "geometric": (lambda x, m: stats.geom.logpmf(x, 1 / m), lambda r, m: r.geometric(1 / m)),
    "exponential, unguarded below 0": (lambda x, m: -np.log(m) - x / m, lambda r, m: r.exponential(m)),
    "gamma with a pole": (
        lambda x, m: stats.gamma.logpdf(x, 0.5, scale=2 * m),
        lambda r, m: r.gamma(0.5, 2 * m),
    ),
}


def family_of(kind, log_factor, can_draw):
    log_density, draw = KINDS[kind]

    class Family(Means):
        def log_density(self, parameters, x):
            return log_density(x[:, None], parameters["means"]).sum(axis=2) + log_factor

    class Drawing(Family):
        def sample(self, parameters, components, rng):
            return draw(rng, parameters["means"][components])

    return Drawing() if can_draw else Family()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_columns", [1, 4])
@pytest.mark.parametrize("can_draw", [False, True])
def test_a_density_that_is_too_large_fails(kind, n_columns, can_draw):
    X = KINDS[kind][1](np.random.default_rng(0), np.repeat(2.0 + 28 * HIGH, n_columns, axis=1))
    check_family(family_of(kind, 0, can_draw), X)
    with pytest.raises(AssertionError, match="integrates or sums to 1"):
        check_family(family_of(kind, np.log(1.2), can_draw), X)


@pytest.mark.parametrize("kind", ["normal", "poisson"])
@pytest.mark.parametrize("can_draw", [False, True])
def test_a_density_that_is_too_small_fails(kind, can_draw):
    X = KINDS[kind][1](np.random.default_rng(0), 2.0 + 28 * HIGH)
    with pytest.raises(AssertionError, match="integrates or sums to 1"):
        check_family(family_of(kind, np.log(0.8), can_draw), X)


def test_a_regression_integrates_over_its_response():
    class TooLarge(TwoLines):
        def log_density(self, parameters, x):
            return super().log_density(parameters, x) + np.log(2)

    check_family(TwoLines(), two_lines(0, 300))
    with pytest.raises(AssertionError, match="integrates or sums to 1"):
        check_family(TooLarge(), two_lines(0, 300))


def test_counts_given_their_total_are_conditional():
    class Shares(Means):
        def log_density(self, parameters, x):
            ways = special.gammaln(x.sum(axis=1) + 1) - special.gammaln(x + 1).sum(axis=1)
            means = parameters["means"]
            return ways[:, None] + x @ np.log(means / means.sum(axis=1, keepdims=True)).T

    rng = np.random.default_rng(0)
    X = rng.multinomial(rng.integers(10, 30, len(HIGH)), np.where(HIGH, [0.6, 0.3, 0.1], [0.2, 0.3, 0.5]))
    check_family(Shares(), X, conditional=True)
    with pytest.raises(AssertionError, match="conditional=True"):
        check_family(Shares(), X)
