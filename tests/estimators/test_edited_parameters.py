"""Edited attributes, starting values and edited files either take effect or get an error that names them."""

import copy
import inspect

import numpy as np
import pytest
from released_models import FOLDER
from released_options import CASES, COUNTS, REALS, WORDS
from scipy import special, stats
from sklearn import mixture
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support import blobs

import latentia
from latentia import HMM, LDA, BayesianGaussianMixture, GaussianMixture, InputError, Mixture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = blobs()[0]
OPTIONS = FOLDER / "v1" / "options"
STRUCTURES = ["full", "tied", "diag", "spherical"]
FORMS = ["covariances_", "precisions_", "precisions_cholesky_"]
GAUSSIAN = ["weights_", "means_", *FORMS]
EDITABLE = {
    **{f"gaussian-{name}": GAUSSIAN for name in (*STRUCTURES, "VEI", "EVV")},
    "variational-diag": [*GAUSSIAN, "weight_concentration_", "mean_precision_", "degrees_of_freedom_"],
    "mixture-pandas": ["weights_", "means_", "covariances_", "rates_", "bernoulli_probabilities_"],
    "mixture-student": ["means_", "covariances_", "degrees_of_freedom_"],
    "mixture-lognormal": ["means_", "covariances_"],
    "mixture-gamma": ["shapes_", "rates_"],
    "mixture-exponential": ["rates_"],
    "mixture-negative_binomial": ["rates_", "sizes_"],
    "mixture-categorical": ["probabilities_"],
    "mixture-multinomial": ["probabilities_"],
    "mixture-binomial": ["probabilities_"],
    "mixture-numerical": ["scales_"],
    "hmm-mixtures": ["startprob_", "transmat_", "mixing_", "means_", "covariances_"],
    "plsa-counts": ["components_"],
    "lda-sparse": ["components_", "doc_topic_prior_"],
}


def with_first(value):
    def edit(values):
        values = np.array(values)
        values.flat[0] = value
        return values

    return edit


FAULTS = {
    "a row short": lambda values: values[:1],
    "a row more": lambda values: np.concatenate([values, values[:1]]),
    "a column short": lambda values: values[..., :-1],
    "an axis more": lambda values: values[..., None, None],
    "NaN": with_first(np.nan),
    "negative": with_first(-1),
    "words": lambda values: ["high", "low"],
}


def opened(name):
    return latentia.load(OPTIONS / f"{name}.latentia"), CASES[name][1]


def with_scikit_learns(structure):
    """Two models with the same parameters."""
    ours = GaussianMixture(3, covariance_type=structure, n_init=1, random_state=0).fit(X)
    theirs = mixture.GaussianMixture(3, covariance_type=structure, random_state=0).fit(X)
    for name in GAUSSIAN:
        setattr(theirs, name, getattr(ours, name).copy())
    return ours, theirs


def assert_same_answers(ours, theirs):
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(("name", "attribute"), [(name, own) for name in EDITABLE for own in EDITABLE[name]])
def test_a_wrong_attribute_is_named_and_can_be_put_right(name, attribute, tmp_path):
    model, rows = opened(name)
    expected, right = model.score(rows), getattr(model, attribute)
    for fault, edit in FAULTS.items():
        if (fault, attribute) in (("negative", "means_"), ("a row short", "components_")) or (
            name,
            fault,
        ) == (
            "mixture-numerical",
            "an axis more",
        ):
            continue
        setattr(model, attribute, edit(np.asarray(right)))
        with pytest.raises(InputError, match=attribute):
            model.score(rows)
        if name != "mixture-numerical":  # Only its density knows a user's family's shapes.
            with pytest.raises(InputError, match=attribute):
                model.save(tmp_path / "model")
    setattr(model, attribute, right)
    assert model.score(rows) == expected


@pytest.mark.parametrize("kind", [Mixture, HMM])
def test_every_method_refuses_a_wrong_attribute_and_an_unfitted_model(kind):
    edited = kind(3, n_init=1, random_state=0).fit(X)
    edited.predict(X)
    edited.means_ = edited.means_[:2]
    for model, error, message in ((edited, InputError, "means_"), (kind(3), NotFittedError, "not fitted")):
        for name, member in inspect.getmembers(kind):
            if isinstance(member, property) and name.endswith("_") and not name.startswith("_"):
                with pytest.raises(error, match=message):
                    getattr(model, name)
            elif inspect.isfunction(member) and not name.startswith("_") and "fit" not in name:
                arguments = inspect.signature(member).parameters
                if name in ("sample", "summary") or ("X" in arguments and name not in ("stepper", "read")):
                    given = {"X": X, "path": "unused.csv"}
                    with pytest.raises(error, match=message):
                        member(model, **{key: given[key] for key in given if key in arguments})


@pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture, LDA])
@pytest.mark.parametrize("method", ["score", "score_samples", "log_likelihood", "predict"])
def test_scoring_before_fitting(kind, method):
    with pytest.raises(NotFittedError):
        getattr(kind(2), method)(WORDS)


def test_weights_and_transitions_that_are_no_probabilities():
    model, rows = opened("mixture-poisson")
    model.weights_ *= 2
    with pytest.raises(InputError, match=r"weights_ .* sum to 1"):
        model.score(rows)
    model, rows = opened("hmm-poisson")
    model.transmat_[0] /= 2
    with pytest.raises(InputError, match=r"transmat_ .* sum to 1 in each row"):
        model.predict(rows)


@pytest.mark.parametrize("matrix", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]]])
def test_a_matrix_that_is_no_covariance(matrix):
    model, rows = opened("gaussian-full")
    model.covariances_[1] = matrix
    with pytest.raises(InputError, match="covariances_ must be symmetric and positive definite"):
        model.predict(rows)


def test_the_other_ways_into_a_kernel():
    imputer, rows = opened("imputer-polars")
    imputer.mixture_.means_ = imputer.mixture_.means_[:1]
    with pytest.raises(InputError, match="means_"):
        imputer.transform(rows)
    topics, texts = opened("lda-texts")
    topics.vocabulary_ = [*topics.vocabulary_, "more"]
    with pytest.raises(InputError, match="vocabulary_"):
        topics.transform(texts)
    walk = Mixture(2, "poisson").stepper(COUNTS)
    walk.responsibilities = np.ones((1, 3))
    with pytest.raises(InputError, match="responsibilities"):
        walk.m_step()


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("edited", [*([form] for form in FORMS), FORMS[::2], FORMS[1:], FORMS])
def test_editing_any_form_of_the_covariances_changes_the_model_and_the_others(structure, in_place, edited):
    ours, theirs = with_scikit_learns(structure)
    for _ in range(2):
        for form, factor in zip(FORMS, [4, 1 / 4, 1 / 2], strict=True):
            getattr(theirs, form).__imul__(factor)
            if form in edited and in_place:
                getattr(ours, form).__imul__(factor)
            elif form in edited:
                setattr(ours, form, getattr(ours, form) * factor)
        assert_same_answers(ours, theirs)
        for form in FORMS:
            np.testing.assert_allclose(getattr(ours, form), getattr(theirs, form), rtol=1e-9)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("kept", [[0, 2], [1], [2, 0, 1]])
@pytest.mark.parametrize("sliced", [GAUSSIAN, ["weights_", "means_", "precisions_cholesky_"]])
def test_pruning_and_reordering_are_scikit_learns(structure, kept, sliced, tmp_path):
    ours, theirs = with_scikit_learns(structure)
    for model in (ours, theirs):
        for name in sliced[:2] if structure == "tied" else sliced:
            setattr(model, name, getattr(model, name)[kept])
    theirs.n_components = len(kept)
    assert_same_answers(ours, theirs)
    assert ours.bic(X) == pytest.approx(theirs.bic(X))
    assert set(ours.sample(200)[1]) == set(range(len(kept))) == set(range(ours.n_components_))
    ours.save(tmp_path / "model")
    assert_same_answers(latentia.load(tmp_path / "model"), theirs)


def test_pruning_other_families_and_states():
    model = Mixture(3, "poisson", prior="auto", random_state=0).fit(COUNTS)
    model.weights_, model.rates_ = np.array([0.4, 0.6]), model.rates_[::2]
    joint = np.log(model.weights_) + stats.poisson.logpmf(COUNTS[:, None], model.rates_).sum(axis=2)
    np.testing.assert_allclose(model.score_samples(COUNTS), special.logsumexp(joint, axis=1))
    assert model.bootstrap(COUNTS, 3).standard_errors["rates"].shape == (2, 2)

    chain = HMM(3, "poisson", n_init=1, random_state=0).fit(COUNTS)
    chain.startprob_, chain.transmat_ = [0.4, 0.6], [[0.4, 0.6]] * 2
    chain.rates_, chain.mixing_ = model.rates_, chain.mixing_[:2]
    assert chain.score(COUNTS) == pytest.approx(model.score(COUNTS))
    assert "2 states" in chain.summary()


def test_pruning_a_variational_mixture():
    model = BayesianGaussianMixture(
        5, weight_concentration_prior_type="dirichlet_distribution", random_state=0
    )
    expected, kept = model.fit(X).predict_proba(X), model.weights_ > 0.01
    for name in EDITABLE["variational-diag"]:
        setattr(model, name, getattr(model, name)[kept])
    np.testing.assert_allclose(model.predict_proba(X), expected[:, kept], atol=1e-3)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ["score", "score_samples", "bic", "predict_proba"])
def test_any_method_may_be_the_first_on_a_model_built_by_hand(structure, form, method):
    theirs, ours = with_scikit_learns(structure)[1], GaussianMixture(3, covariance_type=structure)
    for name in ("weights_", "means_", form):
        setattr(ours, name, getattr(theirs, name).copy())
    assert (make_pipeline(copy.deepcopy(ours)).predict(X) == theirs.predict(X)).all()
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("attribute", GAUSSIAN[:3])
@pytest.mark.parametrize("fault", ["a row short", "NaN", "words"])
def test_a_wrong_model_built_by_hand(attribute, fault):
    model = GaussianMixture(2, covariance_type="diag")
    model.weights_, model.means_, model.covariances_ = np.array([0.5, 0.5]), np.eye(2), np.ones((2, 2))
    setattr(model, attribute, FAULTS[fault](getattr(model, attribute)))
    with pytest.raises(InputError, match=attribute):
        model.score(X)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (GaussianMixture(2, means_init=[[0, 0], [1, np.nan]]), "means_init"),
        (GaussianMixture(2, means_init=[[0, 0], [1]]), "means_init"),
        (GaussianMixture(2, weights_init=[1]), "weights_init"),
        (GaussianMixture(2, precisions_init=np.ones((2, 2, 2))), "precisions_init"),
        (BayesianGaussianMixture(2, mean_prior=[0, np.nan]), "mean_prior"),
        (BayesianGaussianMixture(2, covariance_prior=-np.eye(2)), "covariance_prior"),
        (Mixture(2, "gaussian", init={"means": np.ones((3, 2))}), "means"),
        (Mixture(2, "gaussian", "diag", init={"covariances": [[1, 1], [1, 0]]}), "covariances"),
        (Mixture(2, "gaussian", init={"weights": [0.2, 0.2]}), "weights"),
        (Mixture(2, "student", init={"degrees_of_freedom": [3, 0]}), "degrees_of_freedom"),
        (Mixture(2, "gamma", init={"rates": [[1, 1], [1, 0]]}), "rates"),
        (Mixture(2, "gaussian", init=[1, 2]), "init"),
        (HMM(2, "gaussian", n_mix=2, init={"mixing": np.full((2, 3), 1 / 3)}), "mixing"),
        (HMM(2, "gaussian", init={"startprob": [np.nan, 1]}), "startprob"),
        (LDA(2, init=np.ones((2, 3))), "init"),
    ],
)
def test_a_wrong_start_is_named(model, name):
    with pytest.raises(InputError, match=name):
        model.fit(np.exp(REALS / 3))
