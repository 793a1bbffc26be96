"""`GaussianMixture` against scikit-learn, mclust's stored answers and worked numbers."""

import pickle
import warnings

import numpy as np
import pytest
from scipy import stats
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import TEXTBOOK, agreement, blobs, clusters, needs_shared, never_falls, reference, table

from latentia import BayesianGaussianMixture, GaussianMixture, Imputer, Mixture
from latentia.families import Dirichlet, NormalInverseWishart
from latentia.families.gaussian.structures import CODES

TYPES = ["full", "tied", "diag", "spherical"]
FAITHFUL, IRIS = table("faithful.csv"), table("iris.csv").iloc[:, :4]


def start(X, n_components, covariance_type):
    identity = np.eye(X.shape[1])
    precisions = {
        "full": [identity] * n_components,
        "tied": identity,
        "diag": np.ones((n_components, len(identity))),
        "spherical": np.ones(n_components),
    }
    return {
        "n_components": n_components,
        "covariance_type": covariance_type,
        "weights_init": np.full(n_components, 1 / n_components),
        "means_init": X[:: len(X) // n_components][:n_components],
        "precisions_init": np.array(precisions[covariance_type]),
    }


@parametrize_with_checks(
    [
        GaussianMixture(),
        GaussianMixture(2, n_init=2),
        BayesianGaussianMixture(2, n_init=1),
        Mixture(),
        Mixture(2, "gaussian", n_init=1),
        Imputer(1, "gaussian", n_replicates=0),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("covariance_type", TYPES)
@pytest.mark.parametrize(
    ("size", "ridge", "apart"), [(1, 0, 2), (3, 1e-6, 2), (3, 0.1, 2), (60, 1e-6, 0.3), (4, 0, 300)]
)
def test_iterates_equal_scikit_learns(covariance_type, size, ridge, apart):
    X, _ = clusters(np.random.default_rng(1).normal(size=(3, size)) * apart, 400)
    options = start(X, 3, covariance_type) | {"reg_covar": ridge, "max_iter": 7, "tol": 0}
    with pytest.warns(ConvergenceWarning):
        ours, theirs = (
            GaussianMixture(**options, accelerate=False).fit(X),
            mixture.GaussianMixture(**options).fit(X),
        )
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "lower_bound_",
        "lower_bounds_",
        "n_iter_",
    ):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-8, err_msg=name
        )
    for name in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        np.testing.assert_allclose(
            getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-8, atol=1e-8, err_msg=name
        )
    assert (ours.converged_, ours.stop_reason_) == (False, "max_iter")


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-6])
def test_a_numeric_tol_stops_where_scikit_learn_does(tol):
    X, _ = clusters([(0, 0), (2, 1)], 500)
    options = start(X, 2, "full") | {"reg_covar": 1e-6, "tol": tol, "max_iter": 1000}
    assert (
        GaussianMixture(**options, accelerate=False).fit(X).n_iter_
        == mixture.GaussianMixture(**options).fit(X).n_iter_
    )


def test_param_tol_stops_and_says_so():
    model = GaussianMixture(3, tol=0, param_tol=1e-3, n_init=1, random_state=0).fit(IRIS)
    assert (model.converged_, model.stop_reason_) == (True, "param_tol")


def test_the_cap_is_never_convergence():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = GaussianMixture(3, max_iter=3, random_state=0).fit(FAITHFUL)
    assert (model.converged_, model.stop_reason_, model.n_iter_) == (False, "max_iter", 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_start_goes_on():
    X, _ = blobs()
    options = start(X, 3, "full") | TEXTBOOK
    twice = GaussianMixture(**options, max_iter=2, warm_start=True).fit(X).fit(X)
    np.testing.assert_allclose(twice.means_, GaussianMixture(**options, max_iter=4).fit(X).means_, atol=1e-12)


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
def test_scikit_learns_kinds_of_start(init_params):
    model = GaussianMixture(2, init_params=init_params, n_init=4, random_state=0).fit(FAITHFUL)
    assert model.log_likelihood_ == pytest.approx(-1130.264, abs=1e-3)


@pytest.mark.parametrize(
    ("weights", "means", "variances", "x", "expected"),
    [([0.4, 0.6], [85, 60], [25, 36], 70, 0.0344145666), ([0.3, 0.7], [0, 5], [1, 2], 2, 0.4376452396)],
)
def test_worked_responsibilities(weights, means, variances, x, expected):
    model = GaussianMixture.from_parameters(weights, means, variances)
    np.testing.assert_allclose(model.predict_proba([[x]]), [[expected, 1 - expected]], atol=1e-10)
    assert model.score([[x]]) == pytest.approx(
        np.log(np.dot(weights, stats.norm.pdf(x, means, np.sqrt(variances))))
    )
    assert model.sample(50_000, 0)[0].mean() == pytest.approx(np.dot(weights, means), abs=0.2)


def test_weighted_moments():
    model = GaussianMixture().fit([[0], [10]], sample_weight=[3, 1])
    assert (model.means_.item(), model.covariances_.item()) == pytest.approx((2.5, 18.75))


def test_weights_of_any_size_give_one_answer():
    weights = np.random.default_rng(0).uniform(0.5, 2, len(IRIS))
    fits = [
        GaussianMixture(3, random_state=0).fit(IRIS, sample_weight=weights * factor)
        for factor in (1, 1e-4, 1e4)
    ]
    for model in fits[1:]:
        np.testing.assert_allclose(model.means_, fits[0].means_, atol=2e-3)


@pytest.mark.parametrize(
    ("X", "n_components", "best"),
    [
        (FAITHFUL, 2, -1130.26396),
        (FAITHFUL, 3, -1114.43987),
        (FAITHFUL, 4, -1106.03023),
        (IRIS, 2, -214.35470),
        (IRIS, 3, -180.18548),
        (table("galaxies.csv"), 3, -769.61516),
        (table("galaxies.csv"), 4, -763.88970),
        (table("penguins.csv").iloc[:, 2:6].dropna(), 3, -5150.68808),
    ],
)
def test_default_fits_reach_the_best_known_optimum(X, n_components, best):
    fits = [GaussianMixture(n_components, random_state=seed).fit(X) for seed in range(10)]
    assert sum(model.log_likelihood_ > best - 0.01 for model in fits) >= 9
    inverse_total = np.linalg.inv(np.atleast_2d(np.cov(X.T)))
    for model in fits:
        assert model.converged_
        assert never_falls(model.history_)
        assert model.weights_.min() * len(X) > (2 * (X.shape[1] + 1) if X.shape[1] > 1 else 2.95)
        assert np.linalg.eigvals(inverse_total @ model.covariances_).real.min() > 1e-4


@needs_shared
@pytest.mark.parametrize("name", ["faithful", "iris"])
@pytest.mark.parametrize("code", CODES)
def test_each_structure_reaches_mclust(name, code):
    X = FAITHFUL if name == "faithful" else IRIS
    for known in reference(f"{name}_14_covariance_models")["fits"]:
        if known["model"] == code:
            model = GaussianMixture(known["K"], covariance_type=code, random_state=0).fit(X)
            assert model.n_parameters_ == known["df"]
            assert model.log_likelihood_ > known["loglik_best_known"] - 0.01


@pytest.mark.parametrize("code", CODES)
def test_each_structure_keeps_its_constraints(code):
    model = GaussianMixture(3, covariance_type=code, random_state=0).fit(IRIS)
    covariances = model.covariances_
    volumes = np.linalg.det(covariances) ** (1 / 4)
    normalized = covariances / volumes[:, None, None]
    shapes = np.linalg.eigvalsh(normalized)
    assert np.allclose(volumes, volumes[0]) == (code[0] == "E")
    assert np.allclose(shapes, shapes[0]) == (code[1] != "V")
    assert np.allclose(shapes, 1) == (code[1] == "I")
    assert np.allclose(normalized[0] @ normalized, normalized @ normalized[0]) == (code[2] != "V")
    assert np.allclose(covariances, covariances * np.eye(4)) == (code[2] == "I")
    assert never_falls(model.history_)
    densities = [
        stats.multivariate_normal.pdf(IRIS, *pair) for pair in zip(model.means_, covariances, strict=True)
    ]
    assert model.log_likelihood_ == pytest.approx(np.log(model.weights_ @ densities).sum())


@pytest.mark.parametrize(("X", "mclust_bic"), [(FAITHFUL, 2314.3163), (IRIS, 561.7285)])
def test_selection_is_at_least_as_good_as_mclusts(X, mclust_bic):
    model = GaussianMixture(range(1, 10), covariance_type="auto", random_state=0).fit(X)
    assert len(model.selection_) == 9 * 14
    assert model.bic(X) < mclust_bic
    for row in model.selection_[::11]:
        assert row["model"].bic(X) == pytest.approx(row["bic"])


@pytest.mark.parametrize("criterion", ["bic", "icl", "aic"])
def test_the_criterion_chooses(criterion):
    X, _ = blobs()
    model = GaussianMixture(range(1, 4), criterion=criterion, random_state=0).fit(X)
    assert model.n_components_ == 3
    assert [getattr(row["model"], criterion)(X) for row in model.selection_] == pytest.approx(
        [row[criterion] for row in model.selection_]
    )
    assert model.icl(X) - model.bic(X) == pytest.approx(-2 * np.log(model.predict_proba(X).max(axis=1)).sum())


def test_auto_goes_on_past_nine():
    X, _ = clusters([(10 * i, 10 * j) for i in range(4) for j in range(4)], 60)
    assert GaussianMixture("auto", random_state=0).fit(X).n_components_ == 16


def test_map_with_one_component_is_the_posterior_mode():
    X, scale, mean = FAITHFUL.to_numpy()[:10], np.array([[2.0, 1], [1, 30]]), np.array([3, 70])
    model = GaussianMixture(prior=NormalInverseWishart(mean, 2.0, scale, 5)).fit(X)
    offset = X.mean(axis=0) - mean
    np.testing.assert_allclose(model.means_[0], (X.sum(axis=0) + 2 * mean) / 12)
    np.testing.assert_allclose(
        model.covariances_[0],
        (scale + 9 * np.cov(X.T) + 20 / 12 * np.outer(offset, offset)) / (5 + 10 + 2 + 2),
    )
    assert model.log_likelihood_ == pytest.approx(model.log_likelihood(X))


def test_a_shared_prior_counts_once():
    X, labels = clusters([(0, 0), (50, 0)], 10)
    model = GaussianMixture(
        2,
        covariance_type="tied",
        prior=[NormalInverseWishart(None, 0, 3.0, 4), Dirichlet([1, 21])],
        random_state=0,
    ).fit(X)
    scatter = sum(9 * np.cov(X[labels == k].T) for k in range(2))
    np.testing.assert_allclose(model.covariances_, (scatter + 3 * np.eye(2)) / (20 + (4 + 2 + 1) + 2))
    np.testing.assert_allclose(model.weights_, [0.25, 0.75])


def test_fixed_means_widen_the_covariance_and_do_not_count():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = GaussianMixture(means_init=[[1, 2]], fixed="means").fit(X)
    np.testing.assert_allclose(model.covariances_[0], (X - [1, 2]).T @ (X - [1, 2]) / 50)
    assert (model.means_.tolist(), model.n_parameters_) == ([[1, 2]], 3)


def test_given_means_keep_their_order():
    X, labels = blobs()
    model = GaussianMixture(3, means_init=[(5, 1), (1, 5), (1, 1)]).fit(X)
    assert (model.predict(X) == np.array([2, 0, 1])[labels]).mean() > 0.99


def test_bootstrap_errors_match_theory():
    X, _ = clusters([[0], [20]], [300, 100])
    found = GaussianMixture(2, random_state=0).fit(X).bootstrap(X, 300, random_state=0)
    np.testing.assert_allclose(found.standard_errors["means"].ravel(), [300**-0.5, 100**-0.5], rtol=0.2)
    np.testing.assert_allclose(found.standard_errors["weights"], np.sqrt(0.75 * 0.25 / 400), rtol=0.15)
    low, high = found.intervals["means"]
    assert ((low < found.estimates["means"]) & (found.estimates["means"] < high)).all()


def test_edited_attributes_take_effect():
    X, _ = blobs()
    model = GaussianMixture(3, random_state=0).fit(X)
    before = model.predict_proba(X)
    model.weights_, model.means_, model.covariances_ = (
        model.weights_[::-1],
        model.means_[::-1],
        model.covariances_[::-1],
    )
    np.testing.assert_allclose(model.predict_proba(X), before[:, ::-1], atol=1e-12)


def test_in_a_pipeline_a_search_and_a_pickle():
    X, labels = blobs()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GaussianMixture(n_init=2, random_state=0)),
        {"gaussianmixture__n_components": [1, 3]},
    )
    shuffled = np.random.default_rng(0).permutation(X)
    assert agreement(pickle.loads(pickle.dumps(search.fit(shuffled))).predict(X), labels) > 0.99


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2], [np.inf, 3], [2, 2]], {}, "Column 'x0', row 1: inf is infinite"),
        (np.empty((0, 2)), {}, "empty"),
        ([[1], [2]], {"n_components": 3}, "3 components are more than the 2 rows"),
        (table("iris.csv"), {}, "Column 'Species', row 0: 'setosa' is not a number"),
        (IRIS, {"covariance_type": "round"}, "covariance_type 'round'"),
        (IRIS, {"n_components": 10**9}, "from 1 to 5,000"),
        (IRIS, {"n_components": 2, "weights_init": [0.5, 0.6]}, "sum to 1"),
        (IRIS, {"precisions_init": [-np.eye(4)]}, "positive definite"),
        (IRIS, {"fixed": "means"}, "no starting value"),
        (IRIS, {"tol": -1}, "tol must be"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(X)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = GaussianMixture(2, random_state=0).fit(FAITHFUL)
    with pytest.raises(ValueError, match="infinite"):
        model.fit([[np.inf]] * 5)
    assert model.log_likelihood(FAITHFUL) == pytest.approx(-1130.264, abs=1e-3)


@pytest.mark.parametrize("kind", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("covariance_type", TYPES)
def test_variational_fits_empty_the_spare_components(covariance_type, kind):
    X, labels = blobs()
    model = BayesianGaussianMixture(
        6, covariance_type=covariance_type, weight_concentration_prior_type=kind, random_state=0
    ).fit(X)
    assert (model.weights_ > 0.02).sum() == 3
    assert agreement(model.predict(X), labels) > 0.99
    assert never_falls(model.history_)
    with warnings.catch_warnings(action="ignore"):
        theirs = mixture.BayesianGaussianMixture(
            n_components=6, covariance_type=covariance_type, weight_concentration_prior_type=kind, max_iter=2
        ).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_") and not name.startswith("lower_bound")):
        assert np.shape(getattr(model, name)) == np.shape(getattr(theirs, name)), name


def test_the_variational_optimum_is_scikit_learns():
    X, _ = clusters([(0, 0), (3, 1)], [300, 200])
    options = {
        "n_components": 2,
        "reg_covar": 0,
        "tol": 1e-13,
        "max_iter": 5000,
        "random_state": 0,
        "weight_concentration_prior_type": "dirichlet_distribution",
    }
    ours, theirs = (
        BayesianGaussianMixture(**options).fit(X),
        mixture.BayesianGaussianMixture(**options).fit(X),
    )
    for name in ("weights_", "means_", "covariances_", "mean_precision_", "degrees_of_freedom_"):
        np.testing.assert_allclose(
            getattr(ours, name)[ours.weights_.argsort()],
            getattr(theirs, name)[theirs.weights_.argsort()],
            rtol=1e-3,
            atol=1e-4,
        )


@pytest.mark.parametrize("covariance_type", TYPES)
def test_with_one_component_the_bound_is_the_evidence(covariance_type):
    """The evidence is the product of each row's predictive density given the rows before it."""
    X = np.random.default_rng(0).normal(size=(8, 2))
    scale = {"diag": [1.0, 2], "spherical": 1.5}.get(covariance_type, [[1.0, 0.3], [0.3, 2]])
    options = {
        "covariance_type": covariance_type,
        "mean_prior": [0, 1],
        "covariance_prior": scale,
        "degrees_of_freedom_prior": 3,
        "reg_covar": 0,
    }
    before, after = (
        BayesianGaussianMixture(**options, weight_concentration_prior_type="dirichlet_distribution").fit(rows)
        for rows in (X[:-1], X)
    )
    assert after.history_[-1] - before.history_[-1] == pytest.approx(before.score(X[-1:]))


def test_a_model_can_be_built_by_assigning_attributes():
    model = GaussianMixture(2, covariance_type="spherical")
    model.weights_, model.means_, model.covariances_ = (
        np.array([0.4, 0.6]),
        np.array([[85], [60]]),
        np.array([25, 36]),
    )
    assert model.predict_proba([[70]])[0, 0] == pytest.approx(0.0344145666)
