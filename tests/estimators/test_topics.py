"""pLSA and LDA on counts, against their mathematics and scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numba import njit
from scipy import sparse, special, stats
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.utils.estimator_checks import check_estimator
from support import TEXTBOOK, needs_shared, never_falls, reference, table

import latentia
from latentia import LDA, PLSA, FitWarning, InputError
from latentia.backends.numba.topics import digamma, log_gamma
from latentia.core.block import Block
from latentia.models.topics.held_out import hold_out
from latentia.models.topics.lda import fit_dirichlet

both = pytest.mark.parametrize("kind", [PLSA, LDA])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def planted(n_documents=300, n_words=200, n_topics=4, length=60, prior=0.1, seed=0):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
    mixes = rng.dirichlet(np.full(n_topics, prior), n_documents)
    return rng.multinomial(length, mixes @ topics), topics, mixes


def matched(model, topics):
    """The model's topic for each planted one, and the worst total variation distance."""
    distances = np.abs(topics[:, None] - model.topic_word_).sum(axis=2) / 2
    rows, order = linear_sum_assignment(distances)
    return order, distances[rows, order].max()


X, TOPICS, MIXES = planted()
START = np.random.default_rng(1).gamma(100, 0.01, TOPICS.shape)


def test_gamma_functions():
    x = np.logspace(-12, 25, 500)
    compiled = njit(lambda value: (digamma(value), log_gamma(value)))
    expected = np.c_[special.digamma(x), special.gammaln(x)]
    np.testing.assert_allclose([compiled(value) for value in x], expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_plsa_takes_textbook_steps(smoothing):
    def step(mixes, topics):
        shares = mixes[:, :, None] * topics
        counts = X[:, None] * shares / shares.sum(axis=1, keepdims=True)
        words = counts.sum(axis=0) + smoothing
        return counts.sum(axis=2) / X.sum(axis=1)[:, None], words / words.sum(axis=1, keepdims=True)

    topics, mixes = START / START.sum(axis=1, keepdims=True), np.full(MIXES.shape, 0.25)
    for _ in range(6):  # A start's mixes are folded in briefly.
        mixes = step(mixes, topics)[0]
    for _ in range(5):
        mixes, topics = step(mixes, topics)
        topics = np.maximum(topics, 1e-10)
    model = PLSA(4, smoothing=smoothing, init=START, max_iter=5, mean_change_tol=0, **TEXTBOOK).fit(X)
    np.testing.assert_allclose(model.components_, topics, atol=1e-8)
    objective = (X * np.log(mixes @ topics)).sum() + smoothing * np.log(topics).sum()
    assert model.history_[-1] == pytest.approx(objective, rel=1e-7)
    assert model.log_likelihood_ == pytest.approx((X * np.log(model.transform(X) @ model.components_)).sum())


def test_lda_is_scikit_learns_model():
    exact = {"mean_change_tol": 1e-9, "max_doc_update_iter": 5000}
    options = {"doc_topic_prior": 1.0, "topic_word_prior": 0.2, "max_iter": 2, **exact}
    theirs = LatentDirichletAllocation(4, random_state=0, **options).fit(X)
    start = np.random.RandomState(0).gamma(100, 0.01, TOPICS.shape)
    ours = LDA(4, init=start, **options, **TEXTBOOK).fit(X)
    np.testing.assert_allclose(ours.components_, theirs.components_, rtol=1e-4)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    assert ours.log_likelihood_ == pytest.approx(theirs.score(X), rel=1e-7)
    assert ours.log_likelihood_ == ours.history_[-1] == pytest.approx(ours.log_likelihood(X), rel=1e-12)


def test_one_topic_has_a_closed_form():
    counts = X.sum(axis=0)
    assert PLSA(1).fit(X).log_likelihood_ == pytest.approx(special.xlogy(counts, counts / counts.sum()).sum())
    evidence = special.gammaln(counts + 0.3).sum() - special.gammaln((counts + 0.3).sum())
    evidence -= 200 * special.gammaln(0.3) - special.gammaln(60)
    assert LDA(1, "auto", 0.3).fit(X).log_likelihood_ == pytest.approx(evidence)


@both
@pytest.mark.parametrize(("n_topics", "seed"), [(3, 0), (12, 1), (20, 2)])
def test_planted_topics_are_recovered(kind, n_topics, seed):
    counts, topics, mixes = planted(70 * n_topics, 400, n_topics, 80, seed=seed)
    model = kind(n_topics, random_state=seed).fit(counts)
    order, distance = matched(model, topics)
    assert distance < 0.12
    assert np.abs(model.transform(counts)[:, order] - mixes).mean() < 0.02
    assert model.converged_
    assert never_falls(model.history_)


def test_the_document_prior_is_learnt():
    prior = np.array([0.1, 0.2, 0.4, 0.8])
    logs = special.digamma(prior) - special.digamma(prior.sum())
    np.testing.assert_allclose(fit_dirichlet(logs[None], np.full((1, 4), 5.0))[0], prior)
    counts, topics, _ = planted(1500, prior=prior, length=100)
    model = LDA(4, "auto", random_state=0).fit(counts)
    np.testing.assert_allclose(model.doc_topic_prior_[matched(model, topics)[0]], prior, rtol=0.25)
    assert model.log_likelihood_ > LDA(4, random_state=0).fit(counts).log_likelihood_


@both
@pytest.mark.parametrize("candidates", ["auto", range(2, 8)])
def test_the_number_of_topics_is_chosen(kind, candidates):
    model = kind(candidates, random_state=0).fit(X)
    assert model.n_components_ == 4
    for row in model.selection_:
        assert row["model"].log_likelihood(X) == pytest.approx(row["log_likelihood"])
        assert row["model"].n_components_ == row["n_components"]
    assert "(chosen)" in model.summary()


def test_noise_has_one_topic():
    assert LDA("auto", random_state=0).fit(planted(n_topics=1)[0]).n_components_ == 1


@both
def test_the_same_bits_for_any_threads_batch_and_format(kind):
    counts = planted(1500, length=100)[0]
    one, three = (kind(4, random_state=0, n_jobs=n_jobs).fit(counts) for n_jobs in (1, 3))
    assert np.array_equal(one.components_, three.components_)
    assert np.array_equal(one.history_, three.history_)
    for method in (one.transform, one.score_samples):
        together = method(counts)
        assert np.array_equal(together[[7, 1499]], [*method(counts[[7]]), *method(counts[[1499]])])
        for form in (sparse.csc_matrix, pl.DataFrame, np.float32):
            assert np.array_equal(method(form(counts)), together)


@both
def test_weights_are_repeats(kind):
    weights = np.arange(len(X)) % 3
    options = {"init": START, "max_iter": 5, **TEXTBOOK}
    weighted = kind(4, **options).fit(X, sample_weight=weights)
    repeated = kind(4, **options).fit(X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.components_, repeated.components_, rtol=1e-8)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


@both
def test_files_are_streamed(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("latentia.inputs.opening._CHUNK_CELLS", 20_000)
    np.save(tmp_path / "counts.npy", X)
    pd.DataFrame(X).add_prefix("w").to_parquet(tmp_path / "counts.parquet", row_group_size=70)
    held = kind(4, random_state=0).fit(X)
    for name in ("counts.npy", "counts.parquet"):
        streamed = kind(4, random_state=0).fit(tmp_path / name)
        assert streamed.log_likelihood_ == pytest.approx(held.log_likelihood_, rel=2e-4)
        assert np.array_equal(held.transform(tmp_path / name), held.transform(X))


@both
def test_a_large_corpus_is_searched_on_a_sample(kind, monkeypatch):
    counts = planted(1500, 2000, 8)[0]
    whole = kind(8, random_state=0).fit(counts)
    monkeypatch.setattr("latentia.fitting.topics.search._SAMPLE_CELLS", 1)
    sampled = kind(8, random_state=0).fit(counts)
    assert sampled.log_likelihood_ == pytest.approx(whole.log_likelihood_, rel=5e-4)
    assert sampled.n_passes_ < whole.n_passes_


@both
def test_online_updates_approach_the_truth(kind):
    counts, topics, _ = planted(3000)
    model = kind(4, random_state=0).partial_fit(counts[:60])
    first = matched(model, topics)[1]
    for batch in np.array_split(counts[60:], 30):
        model.partial_fit(batch)
    assert matched(model, topics)[1] < min(first / 2, 0.04)
    assert model.stop_reason_ == "online"


def test_hidden_words_are_a_fair_draw_from_the_document_alone():
    counts = sparse.csr_array(X.astype(float))
    seen, hidden = hold_out(Block(counts.T), 0.5)
    assert np.array_equal(seen.values.T.toarray() + hidden.toarray(), X)
    assert np.array_equal(hold_out(Block(counts[[9, 2]].T), 0.5)[1].toarray(), hidden.toarray()[[9, 2]])
    for count in (1, 2, 3):
        observed = np.bincount(hidden.toarray()[count == X].astype(int))
        assert (
            stats.chisquare(observed, observed.sum() * stats.binom.pmf(range(count + 1), count, 0.5))[1]
            > 1e-3
        )


@both
def test_perplexity_is_held_out_and_per_word(kind):
    counts, topics, mixes = planted(1000)
    model, test = kind(4, random_state=0).fit(counts[:700]), counts[700:]
    oracle = np.exp(-special.xlogy(test, mixes[700:] @ topics).sum() / test.sum())
    assert 0.97 * oracle < model.perplexity(test) < 1.25 * oracle
    assert model.perplexity(np.tile(test[::-1], (3, 1))) == pytest.approx(model.perplexity(test))
    model.components_ = np.full_like(model.components_, 1 / 200)
    assert model.perplexity(test) == pytest.approx(200)


def test_topics_are_described():
    counts = np.array([[5, 4, 0, 0], [50, 40, 0, 0], [0, 0, 3, 2], [0, 0, 30, 0], [1, 0, 0, 0]])
    model = PLSA(2, init=[[9, 9, 1, 1], [1, 1, 9, 9]], vocabulary=list("abcd")).fit(counts)
    assert model.top_words(1) == [[("a", pytest.approx(0.56))], [("c", pytest.approx(33 / 35))]]
    assert model.typical_documents(counts, 2) == [[1, 0], [3, 2]]
    assert model.predict(counts).tolist() == [0, 0, 1, 1, 0]
    np.testing.assert_allclose(model.weights_, [100 / 135, 35 / 135])
    npmi = [np.log(0.4 / (0.6 * 0.4)) / -np.log(0.4), np.log(0.2 / (0.4 * 0.2)) / -np.log(0.2)]
    np.testing.assert_allclose(model.coherence(counts, 2), npmi)


@both
def test_frames_are_matched_by_name_and_models_are_saved(kind, tmp_path):
    frame = pd.DataFrame(X).add_prefix("w")
    model = kind(range(3, 5), random_state=0).fit(frame)
    model.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    assert np.array_equal(loaded.transform(frame.iloc[:, ::-1]), model.transform(X))
    assert loaded.summary() == model.summary()
    assert np.array_equal(loaded.partial_fit(frame).components_, model.partial_fit(frame).components_)
    with pytest.raises(InputError, match="no column 'w3'"):
        model.transform(frame.drop(columns="w3"))


@both
def test_extreme_counts_stay_finite(kind):
    for counts in (X * 1e-6, X * 1e9, X[:2], X[:, X.sum(axis=0).argmax()][:, None] + 1):
        model = kind(5, random_state=0).fit(counts)
        assert np.isfinite(model.log_likelihood_)
        np.testing.assert_allclose(model.transform(counts).sum(axis=1), 1)


def test_tiny_priors_do_not_underflow():
    model = LDA(4, 1e-6, 1e-6, random_state=0).fit(np.c_[X, np.zeros(len(X))])
    assert np.isfinite(model.score(np.c_[X, np.ones(len(X))]))


def test_an_empty_document_gets_the_prior():
    counts = np.vstack([X[:5], np.zeros(200), X[5:]])
    with pytest.warns(FitWarning, match="1 document without a known word.*row 5"):
        mixes = LDA(4, [1, 2, 3, 4], random_state=0).fit_transform(counts)
    np.testing.assert_allclose(mixes[5], [0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("model", "counts", "message"),
    [
        (LDA(2), [[1, 2], [3, -1]], "Column 'x1', row 1: -1 is not a word count"),
        (PLSA(2), pd.DataFrame({"a": [1, np.nan], "b": 1}), "Column 'a', row 1: nan"),
        (LDA(2), np.zeros((3, 3)), "no words"),
        (LDA(2, 0), X, "doc_topic_prior"),
        (LDA(2, [1, 2, 3]), X, "3 numbers"),
        (PLSA(2, smoothing=-1), X, "smoothing"),
        (PLSA(0), X, "n_components"),
        (PLSA(2, init=START), X, "init"),
        (PLSA(2, vocabulary=["a"]), X, "1 word, but X has 200"),
    ],
)
def test_bad_input_is_named(model, counts, message):
    with pytest.raises(InputError, match=message):
        model.fit(counts)


@both
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_scikit_learns_checks(kind):
    reason = "The random start treats repeated documents separately. From one start the fits are equal"
    differs = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    check_estimator(kind(2, n_init=1, max_iter=10), expected_failed_checks=differs, on_skip=None)


@needs_shared
@pytest.mark.parametrize("seed", range(3))
def test_reuters_beats_the_stored_best(seed):
    cells = table("reuters_counts.csv.gz")
    counts = sparse.csr_array((cells["count"], (cells["doc"], cells["word"])))
    assert PLSA(10, random_state=seed).fit(counts).log_likelihood_ > reference("reuters_plsa_k10")["loglik"]
    assert (
        LDA(10, 0.1, 0.1, random_state=seed).fit(counts).log_likelihood_
        > reference("reuters_lda_k10")["elbo"]
    )
