"""Fits from given values, and from an earlier fit."""

import numpy as np
import pandas as pd
import pytest
from support import TEXTBOOK, blobs, clusters

from latentia import HMM, FitWarning, GaussianMixture, InputError, Mixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CENTRES = [[0] * 8, [4] * 8]
WIDE = clusters([[0] * 30, [2] * 30], 10)[0]


@pytest.mark.filterwarnings("error::latentia.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_rows_as_starting_means_starve_no_component_in_many_dimensions(seed):
    rng = np.random.default_rng(seed)
    X = rng.permutation(clusters(rng.normal(0, 1, (20, 24)), 500, seed)[0])
    model = GaussianMixture(20, means_init=X[:20], accelerate=False, max_iter=3, random_state=0).fit(X)
    assert model.weights_.min() * len(X) > 2 * 24


def test_a_component_that_rounding_leaves_indefinite_is_reseeded(monkeypatch):
    # Sums over many rows do this to a component on one row now and then. Here they always do.
    monkeypatch.setattr("latentia.families.gaussian.expanded._CANCELLED", -1e-9)
    X = clusters([[0] * 32, [1] * 32], 3000)[0].astype(np.float32)
    start = {
        "weights_init": [0.5, 0.5 - 1e-6, 1e-6],
        "means_init": [[0] * 32, [1] * 32, X[0]],
        "precisions_init": np.eye(32) * np.array([1, 1, 3])[:, None, None],
    }
    with pytest.warns(FitWarning, match="reseeded"):
        model = GaussianMixture(3, **start, accelerate=False, max_iter=2, random_state=0).fit(X)
    assert model.weights_.min() * len(X) > 32
    assert model.log_likelihood_ == pytest.approx(model.log_likelihood(X))


@pytest.mark.parametrize(
    ("model", "X"),
    [
        *((kind(2, covariance_type="full"), WIDE) for kind in (GaussianMixture, Mixture, HMM)),
        (GaussianMixture(2, means_init=CENTRES, fixed="means"), clusters(CENTRES, [24, 5])[0]),
    ],
)
def test_a_warm_start_stays_at_a_shrunk_fit(model, X):
    model.set_params(warm_start=True, random_state=0)
    with pytest.warns(FitWarning, match="shrunk"):
        first, total = model.fit(X).parameters_, model.log_likelihood_
    for _ in range(2):
        with pytest.warns(FitWarning, match="shrunk"):
            model.fit(X)
    assert model.log_likelihood_ == pytest.approx(total, abs=0.01)
    np.testing.assert_allclose(model.covariances_, first["covariances"], atol=1e-3)


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_a_warm_start_shrinks_when_its_own_rows_need_it():
    plenty = clusters([[0] * 30, [2] * 30], 400)[0]
    model = GaussianMixture(2, warm_start=True, random_state=0).fit(WIDE).fit(plenty)
    assert model.log_likelihood_ == pytest.approx(
        GaussianMixture(2, n_init=1).fit(plenty).log_likelihood_, abs=0.01
    )
    assert not model.notes_
    assert model.fit(WIDE).score(plenty) > -60


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_a_warm_start_stays_after_a_component_was_dropped():
    X = np.repeat([[0], [1.3], [2.9], [1.9]], [20, 20, 20, 1], axis=0)
    model = GaussianMixture(4, warm_start=True, random_state=0)
    means = model.fit(X).means_
    assert len(means) == 3
    np.testing.assert_allclose(model.fit(X).fit(X).means_, means, atol=1e-3)


@pytest.mark.parametrize("kind", [GaussianMixture, Mixture, HMM])
@pytest.mark.parametrize("seed", range(3))
def test_a_first_warm_fit_is_an_ordinary_one(kind, seed):
    warm, cold = (
        kind(3, n_init=1, warm_start=own, random_state=seed).fit(blobs()[0]) for own in (True, False)
    )
    assert (warm.means_ == cold.means_).all()


def test_a_warm_start_refuses_parameters_that_mean_something_else():
    answers = pd.DataFrame({"first": list("abc") * 20, "second": list("xxyyz") * 12})
    model = Mixture(2, warm_start=True, max_iter=2, n_init=1, random_state=0, **TEXTBOOK).fit(answers)
    with pytest.raises(InputError, match="levels"):
        model.fit(answers.replace({"a": "d"}))
    chain = HMM(2, warm_start=True, n_init=1, random_state=0).fit(blobs()[0])
    with pytest.raises(InputError, match="mixing"):
        chain.set_params(n_mix=2).fit(blobs()[0])
