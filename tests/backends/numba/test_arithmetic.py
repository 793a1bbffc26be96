"""Each kernel against its naive oracle."""

import numba
import numpy as np
import oracle
import pytest
import torch
from scipy import special, stats
from support import with_gaps

from latentia.backends.numba import elementary, linear
from latentia.backends.numba.chains import smooth
from latentia.backends.numba.log_chains import filter_in_logs, viterbi
from latentia.backends.numba.softmax import softmax_pass
from latentia.backends.torch.torch_pass import torch_pass
from latentia.core.statistics import Moments, merge
from latentia.families.gamma import solve_shape
from latentia.families.gaussian.algebra import Precision, raise_to
from latentia.families.gaussian.centred import Arranged, Ellipses


def test_exp_and_log_are_as_exact_as_they_claim():
    exp, log = numba.vectorize(lambda x: elementary.exp(x)), numba.vectorize(lambda x: elementary.log(x))
    x = np.r_[np.linspace(-299, 700, 100_001), np.linspace(-2, 2, 100_001)]
    assert (np.abs(exp(x) / np.exp(x) - 1) < 6e-16 * (1 + np.abs(x))).all()
    np.testing.assert_allclose(log(np.exp(x)), np.log(np.exp(x)), rtol=7e-16, atol=0)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(exp(np.array([-301, -np.inf, np.nan])), [0, 0, np.nan])


@pytest.mark.parametrize(("n_rows", "n_columns", "n_components"), [(1, 1, 1), (281, 2, 3), (1000, 30, 70)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fused_pass(n_rows, n_columns, n_components, weighted):
    values, program, features, coefficients, weights = oracle.problem(n_rows, n_columns, n_components)
    weights = weights if weighted else None
    on_torch = torch_pass(
        torch.tensor(values),
        program,
        coefficients,
        weights if weights is None else torch.tensor(weights),
        None,
        [],
    )
    for found in (softmax_pass(values, program, coefficients, weights, summing=True), on_torch):
        for ours, naive in zip(found[:3], oracle.softmax_pass(features, coefficients, weights), strict=True):
            np.testing.assert_allclose(ours, naive, rtol=1e-10, atol=1e-11)
    np.testing.assert_allclose(
        linear.log_densities(values, program, coefficients[0]), coefficients[0] @ features, atol=1e-11
    )


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.1, 0.6])
def test_distances_and_scatter_with_missing_cells(diagonal, gaps):
    rng = np.random.default_rng(0)
    X, means, roots = (
        with_gaps(rng.normal(size=(700, 5)), gaps),
        rng.normal(size=(2, 5)),
        rng.normal(size=(2, 5, 9)),
    )
    covariances = roots @ roots.swapaxes(1, 2) * (np.eye(5) if diagonal else 1)
    # The second skips most rows.
    weights = rng.random((2, 700)) * np.array([[1], [0]]) + (np.arange(700) % 9 == 0)
    ellipses = Ellipses(
        means[None], Precision.of((covariances.diagonal(axis1=1, axis2=2) if diagonal else covariances)[None])
    )
    rows = Arranged.of(X.T.copy())
    filled = ellipses.condition(rows)
    squared, log_determinants = ellipses.distances(rows, filled)
    log_densities = rows.patterns.restore(
        -(squared + rows.by_row(log_determinants + rows.n_observed * np.log(2 * np.pi))) / 2
    )
    arranged = rows.patterns.arrange(weights)
    first, second = ellipses.scatter(rows, filled, arranged, rows.patterns.totals(arranged))
    for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        sums, products = np.zeros(5), np.zeros((5, 5))
        for x, weight, found in zip(X, weights[k], log_densities[k], strict=True):
            seen = ~np.isnan(x)
            own = covariance[np.ix_(seen, seen)]
            assert found == pytest.approx(
                stats.multivariate_normal.logpdf(x[seen], mean[seen], own) if seen.any() else 0, abs=1e-10
            )
            slopes = covariance[:, seen] @ np.linalg.inv(own)
            deviation = slopes @ (x - mean)[seen]
            sums += weight * deviation
            products += weight * (np.outer(deviation, deviation) + covariance - slopes @ covariance[seen])
        np.testing.assert_allclose(first[k], sums, atol=1e-9)
        np.testing.assert_allclose(second[k], np.diag(products) if diagonal else products, atol=1e-9)


@pytest.mark.parametrize(("n_states", "n_steps"), [(1, 4), (2, 9), (3, 7), (5, 5), (17, 3), (53, 2), (96, 2)])
@pytest.mark.parametrize(("contrast", "forbidding"), [(1, False), (1, True), (400, False), (400, True)])
def test_chains_equal_enumerating_all_paths(n_states, n_steps, contrast, forbidding):
    rng = np.random.default_rng(0)
    initial, transitions = rng.dirichlet(np.ones(n_states)), rng.random((n_states, n_states))
    if forbidding:
        initial, transitions = np.eye(n_states)[0], np.triu(np.tril(transitions, 1))
    transitions /= transitions.sum(axis=1, keepdims=True)
    bounds, weights = np.array([0, n_steps, n_steps + 1, 2 * n_steps + 1]), [1, 2, 0.5]
    log_densities = rng.normal(size=(n_states, bounds[-1])) * contrast
    found = smooth(
        log_densities[None], initial[None], transitions[None], bounds, np.repeat(weights, np.diff(bounds))
    )
    totals, posteriors, pairs, paths = zip(
        *(
            oracle.enumerate_paths(part, initial, transitions)
            for part in np.split(log_densities, bounds[1:-1], axis=1)
        ),
        strict=True,
    )
    assert found.log_likelihood[0] == pytest.approx(np.dot(weights, totals), rel=1e-12)
    np.testing.assert_allclose(
        found.posteriors[0], np.hstack([w * p for w, p in zip(weights, posteriors, strict=True)]), atol=1e-10
    )
    np.testing.assert_allclose(found.transitions[0], np.tensordot(weights, pairs, 1), atol=1e-10)
    assert (viterbi(log_densities, initial, transitions, bounds)[0] == np.concatenate(paths)).all()
    filtered, scores = filter_in_logs(log_densities, initial, transitions, bounds)
    np.testing.assert_allclose(np.add.reduceat(scores, bounds[:-1]), totals, rtol=1e-11)
    np.testing.assert_allclose(
        np.exp(filtered[1]),
        oracle.enumerate_paths(log_densities[:, :2], initial, transitions)[1][:, 1],
        atol=1e-10,
    )


def test_a_path_that_fades_slowly_and_then_wins_is_not_lost():
    log_densities = np.zeros((2, 900))
    log_densities[0, :300], log_densities[1, 300:] = -5, -5
    found = smooth(
        log_densities[None], np.full((1, 2), 0.5), np.eye(2)[None], np.array([0, 900]), np.ones(900)
    )
    assert found.log_likelihood[0] == pytest.approx(np.log(0.5) - 1500)
    np.testing.assert_allclose(found.posteriors[0, 0], 1)


def test_the_gamma_shape_solves_its_equation():
    shapes = np.geomspace(1e-3, 1e5, 50)
    np.testing.assert_allclose(
        solve_shape(np.log(shapes) - special.digamma(shapes), np.inf), shapes, rtol=1e-7
    )


def test_a_floor_is_a_constrained_maximum():
    floor, sample = np.array([4.0, 1e-18]), np.array([[[[1.0, 2], [2, 9]]]])
    raised = raise_to(sample, floor, np.ones((1, 1), bool))[0, 0]

    def misfit(covariance):
        return np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, sample[0, 0]))

    assert np.linalg.eigvalsh(raised - np.diag(floor)).min() > -1e-12
    roots = np.linalg.cholesky(raised - np.diag(floor) + 1e-9 * np.eye(2)) + 0.05 * np.random.default_rng(
        0
    ).normal(size=(300, 2, 2))
    assert all(misfit(np.diag(floor) + root @ root.T) > misfit(raised) for root in roots)


def test_zero_weight_is_an_exact_identity():
    rng = np.random.default_rng(0)
    some, none = (
        Moments(np.full(2, weight), rng.normal(size=(2, 3)) * 1e8, rng.random((2, 3, 3)))
        for weight in (0.3, 0)
    )
    for merged in (merge(some, none), merge(none, some)):
        assert all((a == b).all() for a, b in zip(vars(merged).values(), vars(some).values(), strict=True))
