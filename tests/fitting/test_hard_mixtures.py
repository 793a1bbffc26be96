"""Inputs on which established tools go wrong by default."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from support import agreement, blobs, clusters, never_falls

from latentia import BayesianGaussianMixture, FitWarning, GaussianMixture, Mixture

pytestmark = pytest.mark.filterwarnings("error::latentia.FitWarning")
TYPES = ["full", "tied", "diag", "spherical"]


def fit(X, n_components=3, seed=0, **options):
    return GaussianMixture(n_components, random_state=seed, **options).fit(X)


@pytest.mark.parametrize("scales", [(1e-6, 1e-6), (1, 1e6), (1e100, 1e-100)])
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_units_change_nothing(scales, covariance_type):
    X, _ = blobs()
    plain, scaled = fit(X, covariance_type=covariance_type), fit(X * scales, covariance_type=covariance_type)
    assert (plain.predict(X) == scaled.predict(X * scales)).all()
    assert scaled.log_likelihood_ == pytest.approx(
        plain.log_likelihood_ - len(X) * np.log(scales).sum(), abs=1e-5
    )


@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize(("offset", "dtype"), [(1.7e9, np.float64), (1e4, np.float32)])
def test_offsets_only_shift_the_means(covariance_type, offset, dtype):
    X, _ = blobs()
    plain, shifted = (fit(data, covariance_type=covariance_type) for data in (X, (X + offset).astype(dtype)))
    np.testing.assert_allclose(shifted.means_ - offset, plain.means_, atol=1e-3)
    np.testing.assert_allclose(shifted.covariances_, plain.covariances_, atol=1e-3)


@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize(
    ("apart", "dtype", "size"), [(3e4, np.float32, 1), (1e8, np.float64, 1), (1e8, np.float64, 3)]
)
def test_tight_clusters_far_apart(covariance_type, apart, dtype, size):
    X, labels = clusters([[0] * size, [apart] * size], 200)
    X = X.astype(dtype)
    model = fit(X, 2, covariance_type=covariance_type)
    assert (model.predict(X) == labels).all()
    variances = np.array([X[labels == k].astype(float).var(axis=0) for k in range(2)])
    found = (
        model.covariances_.diagonal(axis1=-2, axis2=-1)
        if covariance_type in ("full", "tied")
        else model.covariances_
    )
    assert found.mean() == pytest.approx(variances.mean(), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.int64, np.int16, np.uint8, np.float32])
def test_every_dtype_gives_the_same_result(dtype):
    X = np.rint(blobs()[0] * 10 + 50)
    assert fit(X.astype(dtype)).score(X.astype(dtype)) == fit(X).score(X)


def test_a_narrow_column_decides_against_a_wide_one():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    X = np.c_[rng.normal(0, 50, 600), rng.normal(labels, 0.1)]
    model = fit(X, "auto")
    assert model.n_components_ == 2
    assert agreement(model.predict(X), labels) == 1


@pytest.mark.parametrize("seed", range(3))
def test_heavy_overlap_reaches_the_maximum(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=20_000) + 2 * (rng.random(20_000) < 0.8)

    def loss(p):
        return -np.log(
            p[0] * stats.norm.pdf(x, p[1], p[2]) + (1 - p[0]) * stats.norm.pdf(x, p[3], p[4])
        ).sum()

    bounds = [(0.01, 0.99), (-1, 1), (0.5, 2), (1, 3), (0.5, 2)]
    best = optimize.minimize(loss, [0.2, 0, 1, 2, 1], bounds=bounds, options={"ftol": 1e-15})
    model = fit(x[:, None], 2, seed)
    assert model.converged_
    assert never_falls(model.history_)
    assert model.log_likelihood_ > -best.fun - 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_of_uneven_clusters_is_found(seed):
    sizes = np.random.default_rng(seed).integers(20, 401, 30)
    X, labels = clusters([(8 * i, 8 * j) for i in range(6) for j in range(5)], sizes, seed)
    assert agreement(fit(X, 30, seed).predict(X), labels) > 0.998


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sizes", [(2500, 2500, 15), (150_000, 150_000, 60)])
def test_a_small_cluster_is_found(seed, sizes):
    X, _ = clusters([(0, 0), (8, 0), (4, 6 if sizes[2] == 15 else 8)], sizes, seed)
    model = fit(X, 3, seed)
    assert model.weights_.min() * len(X) == pytest.approx(sizes[2], rel=0.35)
    assert model.means_[model.weights_.argmin(), 1] > 5


@pytest.mark.parametrize(
    "far", [[(100, 100)], [(1e6, 1e6)], [(-9999, 3)] * 8, [(100, 100), (1e9, -50), (0, -300)]]
)
@pytest.mark.parametrize("n_components", [3, "auto"])
def test_gross_outliers_are_set_aside_and_named(far, n_components):
    X, _ = blobs()
    spoiled = np.vstack([X, far])
    with pytest.warns(FitWarning, match="600.* set aside"):
        model = fit(spoiled, n_components)
    assert model.outliers_.tolist() == list(range(600, len(spoiled)))
    assert model.score_samples(spoiled)[600:].max() < model.score_samples(X).min()
    np.testing.assert_allclose(model.means_, fit(X).means_, atol=1e-3)
    assert model.history_[-1] == pytest.approx(model.log_likelihood(X))
    assert model.log_likelihood_ == pytest.approx(model.log_likelihood(spoiled))


def test_an_outlier_between_far_clusters_is_set_aside():
    X, _ = clusters([(0, 0), (1e4, 0), (0, 1e4)], 200)
    with pytest.warns(FitWarning, match="Row 600 is set aside"):
        model = fit(np.vstack([X, [(4000, 3000)]]))
    np.testing.assert_allclose(model.covariances_, fit(X).covariances_, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_heavy_tails_set_nothing_aside(seed):
    rng = np.random.default_rng(seed)
    for X in (rng.standard_t(2, (1000, 2)), rng.standard_cauchy((500, 1)), rng.lognormal(0, 2, (800, 2))):
        assert not len(fit(X, 1).outliers_)


def test_a_small_far_cluster_is_a_cluster():
    X, labels = clusters([(0, 0), (6, 0), (100, 100)], [200, 200, 6])
    with pytest.warns(FitWarning, match="only 6.0 rows"):
        model = fit(X)
    assert agreement(model.predict(X), labels) > 0.99


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", [1, 0.37])
def test_rounding_makes_no_spikes(seed, unit):
    X = np.rint(np.random.default_rng(seed).normal(3, 1, (1000, 1))) * unit
    assert fit(X, "auto").n_components_ == 1


def test_tied_rows_take_no_component():
    X, labels = blobs()
    model = fit(np.vstack([X, [(0.5, 0.25)] * 30]))
    assert agreement(model.predict(X), labels) > 0.99


def test_exact_zeros_among_amounts_give_a_useful_fit():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    X = (labels * rng.normal(50, 5, 600)).round(2)[:, None]
    with pytest.warns(FitWarning, match="collapsed onto tied values"):
        model = fit(X, 2)
    assert (model.predict(X) == labels).all()


@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize("extra", [lambda X: 0 * X[:, 0] + 7, lambda X: X[:, 1], lambda X: X[:, 0] + X[:, 1]])
def test_a_dependent_column_is_named_and_changes_nothing(extra, covariance_type):
    X, _ = blobs()
    wider, plain = np.c_[X, extra(X)], fit(X, covariance_type=covariance_type)
    with pytest.warns(FitWarning, match="'x2' is left out"):
        model = fit(wider, covariance_type=covariance_type)
    assert (model.predict(wider) == plain.predict(X)).all()
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_)
    np.testing.assert_allclose(model.means_[:, 2], extra(model.means_))
    drawn = model.sample(20)[0]
    np.testing.assert_allclose(drawn[:, 2], extra(drawn), atol=1e-9)


def test_a_total_that_was_rounded_is_still_dependent():
    X, _ = blobs()
    with pytest.warns(FitWarning, match="'x2' is left out: it is a linear function of 'x0', 'x1'"):
        fit(np.c_[X, X.sum(axis=1)].round(4))


def test_more_components_than_distinct_rows_is_an_error():
    with pytest.raises(ValueError, match="5 components are more than the 3 distinct rows"):
        fit(np.repeat([(0, 1), (2, 2), (5, 0)], 50, axis=0), 5)


def test_more_columns_than_rows_is_shrunk():
    X, labels = clusters([[0] * 100, [1.5] * 100], 220)
    train = np.arange(440) % 11 == 0
    with pytest.warns(FitWarning, match="shrunk"):
        model = fit(X[train], 2)
    assert agreement(model.predict(X), labels) == 1
    assert model.score(X[~train]) > -165  # The true model has -142.6.


def test_every_attribute_belongs_to_the_winning_run():
    X, _ = blobs()
    model = fit(X, 4, n_init=8)
    assert model.history_[-1] == model.log_likelihood_ == pytest.approx(model.log_likelihood(X), abs=1e-9)
    assert model.n_iter_ == len(model.history_) < model.n_passes_ / 2


def test_samples_are_independent_and_leave_global_state_alone():
    model = GaussianMixture(3).fit(blobs()[0])
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    (first, components), (second, _) = model.sample(500), model.sample(500)
    assert (np.diff(components) != 0).mean() > 0.5
    assert not np.isin(first, second).any()
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])
def test_the_variational_density_integrates_to_one(kind):
    X = np.random.default_rng(0).normal(size=(12, 1))
    model = BayesianGaussianMixture(3, weight_concentration_prior_type=kind, random_state=0).fit(X)
    assert integrate.quad(lambda x: np.exp(model.score_samples([[x]])[0]), -np.inf, np.inf)[
        0
    ] == pytest.approx(1, abs=1e-6)


def test_groups_that_differ_only_in_minor_directions():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 4
    offsets = np.array([[1, 1, -1, 0, -1], [1, -1, 0, 1, -1], [-1, 1, 1, -1, 0], [-1, -1, 0, 0, 2]])
    X = (
        rng.normal(30, 7, (200, 1)) * [0.5, 0.4, 1, 1.1, 0.45]
        + 0.7 * offsets[labels]
        + rng.normal(0, 0.35, (200, 5))
    )
    truth = fit(
        X,
        4,
        means_init=[X[labels == k].mean(axis=0) for k in range(4)],
        precisions_init=[np.linalg.inv(np.cov(X[labels == k].T)) for k in range(4)],
    )
    assert all(fit(X, 4, seed).log_likelihood_ > truth.log_likelihood_ - 0.01 for seed in range(5))


def test_a_start_far_from_all_data_is_reseeded():
    X, labels = blobs()
    with pytest.warns(FitWarning, match="reseeded"):
        model = fit(
            X,
            means_init=[(0, 0), (6, 0), (1e4, 1e4)],
            precisions_init=[np.eye(2)] * 3,
            weights_init=[0.4, 0.3, 0.3],
        )
    assert agreement(model.predict(X), labels) > 0.99


@pytest.mark.parametrize("seed", range(6))
def test_acceleration_never_passes_under_the_floor(seed):
    X, labels = blobs()
    model = fit(np.c_[X, np.random.default_rng(seed).random(600) < 0.03], seed=seed)
    assert model.converged_
    assert model.covariances_[:, 2, 2].min() > 0.2499
    assert agreement(model.predict(np.c_[X, np.arange(600) == 5]), labels) > 0.99


@pytest.mark.parametrize("n_off_grid", [1, 20])
def test_a_few_values_off_the_grid_bring_no_spikes(n_off_grid):
    X = np.rint(np.random.default_rng(1).normal(3, 1, (1000, 1)))
    X[:n_off_grid] += 0.5
    assert fit(X, "auto").n_components_ == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_fit_beats_one_collapsed_on_zeros(seed):
    X, labels = blobs()
    wider = np.c_[X, np.maximum(0, np.random.default_rng(1).normal(size=600))]
    assert agreement(fit(wider, seed=seed).predict(wider), labels) > 0.99


@pytest.mark.parametrize("code", ["EEV", "VEV", "EVE", "VVE"])
def test_oriented_structures_bear_far_different_units(code):
    X, labels = blobs()
    wider = np.c_[X, np.random.default_rng(3).normal(size=(600, 3)) + 0.3 * X[:, :1]] * [
        1,
        10,
        1e-7,
        100,
        1e-7,
    ]
    model = fit(wider, covariance_type=code)
    assert model.converged_
    assert agreement(model.predict(wider), labels) > 0.99


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_scattered_outliers_take_no_component_in_any_family(family):
    labels = np.arange(600) % 2
    X = np.r_[np.random.default_rng(0).poisson(np.where(labels, 60, 20)), 1e7, 1e9, 1e11][:, None]
    with pytest.warns(FitWarning, match="Rows 600, 601, 602 are set aside"):
        model = Mixture(2, family, random_state=0).fit(X)
    assert (model.predict(X[:600]) == labels).mean() > 0.99


def test_a_dependent_column_still_informs_and_a_broken_relation_is_named():
    X, _ = blobs()
    with pytest.warns(FitWarning, match="left out"):
        model = fit(np.c_[X, X.sum(axis=1)])
    np.testing.assert_allclose(model.predict_proba([[np.nan, 0, 6]]), model.predict_proba([[6, 0, 6]]))
    with pytest.warns(FitWarning, match="ignores column 'x2'"):
        model.score_samples([[0, 0, 500]])


def test_a_variational_fit_of_far_clusters_converges():
    X, labels = clusters([(0, 0), (1e6, 1e6)], 200)
    model = BayesianGaussianMixture(2, random_state=0).fit(X)
    assert model.converged_
    assert agreement(model.predict(X), labels) == 1
