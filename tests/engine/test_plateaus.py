"""A run that says it has converged has nothing left to gain."""

import numpy as np
import pytest
from scipy import stats
from support import TEXTBOOK, never_falls, with_gaps

from latentia import HMM, FitWarning, Mixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def symbols(seed):
    rng = np.random.default_rng(seed)
    emissions, states = rng.dirichlet(np.ones(5), 3), np.cumsum(rng.random(100) < 0.4) % 3
    return np.array([[rng.choice(5, p=emissions[state])] for state in states])


@pytest.mark.parametrize("seed", range(12))
def test_textbook_em_gains_nothing_on_a_converged_chain(seed):
    model = HMM(3, "categorical", n_init=1, random_state=seed).fit(X := symbols(seed))
    onward = HMM(3, "categorical", init=model.parameters_, max_iter=500, **TEXTBOOK).fit(X)
    assert model.converged_
    assert never_falls(model.history_)
    assert onward.log_likelihood_ < model.log_likelihood_ + 1e-3


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize(
    ("family", "name", "stuck", "free"),
    [
        ("bernoulli", "probabilities", [[1e-10] * 3, [0.6] * 3], [[0.1] * 3, [0.6] * 3]),
        ("bernoulli", "probabilities", [[0.4] * 3, [1 - 1e-10] * 3], [[0.4] * 3, [0.9] * 3]),
        (
            "categorical",
            "probabilities",
            [[1 - 1e-10, 1e-10] * 3, [0.4, 0.6] * 3],
            [[0.9, 0.1] * 3, [0.4, 0.6] * 3],
        ),
        ("poisson", "rates", [[1e-10] * 3, [3] * 3], [[0.2] * 3, [3] * 3]),
    ],
)
def test_a_parameter_leaves_a_boundary_that_is_no_optimum(family, name, stuck, free, accelerate):
    rng, high = np.random.default_rng(0), np.repeat([[0] * 3, [1] * 3], 150, axis=0)
    X = rng.poisson(0.1 + 3 * high) if family == "poisson" else rng.binomial(1, 0.08 + 0.84 * high)
    on_boundary = Mixture(2, family, init={name: stuck, "weights": [0.5, 0.5]}, accelerate=accelerate).fit(X)
    inside = Mixture(2, family, init={name: free}).fit(X)
    assert on_boundary.log_likelihood_ == pytest.approx(inside.log_likelihood_, abs=2e-3)


@pytest.mark.parametrize("kind", [Mixture, HMM])
@pytest.mark.parametrize("structure", ["full", "diag"])
def test_one_student_component_on_repeated_rows_ends_at_its_floor(kind, structure):
    distinct = np.random.default_rng(0).standard_t(2, (60, 4))
    X = with_gaps(np.r_[distinct, np.repeat(distinct[:1], 30, axis=0)], 0.1)
    with pytest.warns(FitWarning, match="collapsed onto tied values"):
        model = kind(1, "student", structure).fit(X)
    assert model.converged_
    assert never_falls(model.history_)
    complete, scale = X[~np.isnan(X).any(axis=1)], model.covariances_[0]
    scale = np.diag(scale) if scale.ndim == 1 else scale
    expected = stats.multivariate_t.logpdf(complete, model.means_[0], scale, model.degrees_of_freedom_[0])
    np.testing.assert_allclose(model.score_samples(complete), expected, rtol=1e-6)
