"""Memory and work for wide tables and for many components."""

import tracemalloc

import numpy as np
import pytest
from support import agreement, clusters

import latentia
from latentia import HMM, BayesianGaussianMixture, GaussianMixture, InputError, Mixture
from latentia.fitting.search import many_components

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def wide(n_columns, n_rows=20):
    return clusters([[0] * n_columns, [1] * n_columns], n_rows // 2)[0]


def grid(n_components, size):
    return clusters(20 * np.c_[np.divmod(np.arange(n_components), 40)], size)


@pytest.mark.parametrize(
    "model",
    [GaussianMixture(2), GaussianMixture(2, prior="auto"), BayesianGaussianMixture(2)],
    ids=["plain", "prior", "variational"],
)
def test_a_diagonal_fit_makes_no_square_matrix(model, tmp_path):
    model.set_params(covariance_type="diag", n_init=1, random_state=0, n_jobs=1).fit(wide(60)).score(wide(60))
    X = np.c_[wide(4000), np.full(20, 7)]
    assert peak_megabytes(lambda: model.fit(X).save(tmp_path / "model")) < 64  # Half of one such matrix.
    loaded = latentia.load(tmp_path / "model")
    assert (loaded.means_[:, -1] == 7).all()
    assert (loaded.sample(3)[0][:, -1] == 7).all()
    assert agreement(loaded.predict(X), np.arange(20) // 10) == 1


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (Mixture("auto", "gaussian"), wide(1999, 100), 'too few for 9 covariances.*"diag"'),
        (GaussianMixture(3), wide(1999, 100), 'too few for 3 covariances.*"diag"'),
        (Mixture(5000), grid(5000, 10)[0], "cannot support 5,000 covariances"),
        (HMM(1001), grid(1001, 20)[0], "at most 1,000"),
    ],
    ids=["auto", "wide", "many", "states"],
)
def test_what_would_take_gigabytes_is_refused_first(model, X, message):
    def refused():
        with pytest.raises(InputError, match=message):
            model.fit(X)

    GaussianMixture().fit(wide(3))  # Compiles the kernels.
    assert peak_megabytes(refused) < 100


def test_over_a_thousand_components_need_no_array_of_components_by_rows():
    X, truth = grid(1200, 20)
    model = GaussianMixture(1200, covariance_type="spherical", max_iter=2, random_state=0, n_jobs=1)
    GaussianMixture(2, covariance_type="spherical").fit(X[:99])
    assert peak_megabytes(lambda: model.fit(X)) < 100  # One such array is 230.
    assert agreement(model.predict(X), truth) > 0.97


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(4, n_init=2),
        GaussianMixture(4, covariance_type="tied", means_init=20 * np.c_[np.zeros(4), np.arange(4)]),
        GaussianMixture(range(3, 6)),
        BayesianGaussianMixture(4, covariance_prior=np.eye(2), mean_precision_prior=1e-3),
        Mixture(4, "student"),
    ],
)
def test_a_fit_without_the_search_reaches_the_same_optimum(model, monkeypatch):
    X = grid(4, 50)[0]
    expected = model.set_params(random_state=0).fit(X).score(X)
    monkeypatch.setattr(many_components, "MOST_SEARCHED", 2)
    assert model.fit(X).score(X) == pytest.approx(expected, abs=0.02)


def classes(n_columns, n_informative):
    rng = np.random.default_rng(0)
    truth, chances = rng.integers(3, size=5000), np.full((3, n_columns, 3), 1 / 3)
    chances[:, :n_informative] = rng.dirichlet(np.ones(3), (3, n_informative))
    return (rng.random((len(truth), n_columns, 1)) > chances.cumsum(axis=2)[truth]).sum(axis=2), truth


def test_more_columns_take_no_more_passes():
    fits = []
    for X, truth in (classes(60, 60), classes(600, 600)):
        fits.append(Mixture(3, "categorical", random_state=0).fit(X))
        assert agreement(fits[-1].predict(X), truth) > 0.99
    assert fits[1].n_passes_ <= fits[0].n_passes_


def test_faint_classes_among_many_columns_are_still_found():
    X, truth = classes(300, 10)
    model, informed = (Mixture(3, "categorical", random_state=0).fit(own) for own in (X, X[:, :10]))
    assert agreement(model.predict(X), truth) > agreement(informed.predict(X[:, :10]), truth) - 0.03
