"""pLSA and LDA: one iteration on equal work, and the time to a good answer."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, clock, over_seeds, peer_best, per_iteration
from scipy import sparse, special
from sklearn.decomposition import NMF, LatentDirichletAllocation

import latentia

TEXTBOOK = {"tol": 0, "accelerate": False}
PRIOR = 0.1
PRIORS = {"doc_topic_prior": PRIOR, "topic_word_prior": PRIOR}
REUTERS = Path(__file__).parent.parent.parent / "shared" / "data" / "reuters_counts.csv.gz"
EQUAL = 1.01  # Perplexities within this ratio count as equal.


def planted(n_documents=4000, n_words=5000, n_topics=50, length=150):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
    mixes = rng.dirichlet(np.full(n_topics, PRIOR), n_documents)
    return sparse.csr_array(rng.multinomial(length, mixes @ topics).astype(float))


def corpora():
    yield "4,000 x 150 words, 50 topics", planted(), 50
    if REUTERS.exists():
        documents, words, counts = np.loadtxt(REUTERS, np.int32, delimiter=",", skiprows=1).T
        yield "Reuters, 10 topics", sparse.csr_array((counts.astype(float), (documents, words))), 10


def plsa():
    X = planted()
    start = np.random.default_rng(0).dirichlet(np.ones(X.shape[1]), 50)

    def ours(n):
        # The closing fold-in is no part of an iteration, and its cost would vary with n.
        return latentia.PLSA(50, init=start, max_iter=n, max_doc_update_iter=1, **TEXTBOOK).fit(X)

    def theirs(n):
        model = NMF(50, init="custom", solver="mu", beta_loss="kullback-leibler", tol=0, max_iter=n)
        return model.fit_transform(X, W=np.full((X.shape[0], 50), 3.0), H=start.copy()) @ model.components_

    # NMF alternates two half steps, so the iterates differ. The answer is checked against the formula.
    model, rates = ours(60).set_params(max_doc_update_iter=1000), theirs(20)
    found = special.xlogy(X.toarray(), model.transform(X) @ model.components_).sum()
    reached = special.xlogy(X.toarray(), rates / rates.sum(axis=1, keepdims=True)).sum()
    yield Row(
        "pLSA, 4,000 x 150 words, 50 topics",
        per_iteration(ours, 1, 21),
        "scikit-learn KL-NMF",
        per_iteration(theirs, 1, 4, peer_best),
        8,
        np.isclose(found, model.log_likelihood(X)) and found > reached,
    )


def lda():
    X = planted()
    start = np.random.RandomState(0).gamma(100, 0.01, (50, X.shape[1]))  # scikit-learn's, for this seed.

    def ours(n):
        return latentia.LDA(50, **PRIORS, init=start, max_iter=n, **TEXTBOOK).fit(X)

    def theirs(n):
        return LatentDirichletAllocation(50, **PRIORS, max_iter=n, random_state=0).fit(X)

    model, peer = ours(3), theirs(3)
    # scikit-learn starts each document's mix at random, so its iterates are only near ours.
    near = np.isclose(model.log_likelihood_, peer.score(X), rtol=0.02)
    model.components_ = peer.components_
    yield Row(
        "LDA, 4,000 x 150 words, 50 topics",
        per_iteration(ours, 1, 3),
        "scikit-learn",
        per_iteration(theirs, 1, 3, clock),
        8,
        near and np.isclose(model.log_likelihood(X), peer.score(X), rtol=1e-5),
    )


def default_fits(X, n_topics, judge):
    """The median time of a default fit, and the median of `judge` over the fitted models."""
    models = []
    seconds, _ = over_seeds(
        lambda seed: models.append(latentia.LDA(n_topics, **PRIORS, random_state=seed).fit(X)) or 0, 3
    )
    return seconds, np.median([judge(model) for model in models[1:]])


def lda_bound():
    for work, X, n_topics in corpora():
        seconds, bound = default_fits(X, n_topics, lambda model: model.log_likelihood_)
        for max_iter in (10, 100) if n_topics == 10 else (10,):  # 10 is scikit-learn's default.
            peer = LatentDirichletAllocation(n_topics, **PRIORS, max_iter=max_iter, random_state=0)
            theirs, reached = clock(partial(peer.fit, X)), peer.score(X)
            name = f"scikit-learn, {max_iter} passes ({reached:,.0f})"
            yield Row(f"LDA, {work}: the bound ({bound:,.0f})", seconds, name, theirs, 10, bound >= reached)


def perplexity(topics, test):
    """Of a random half of each document's words, given the other half. One rule for all."""
    topics, counts = topics / topics.sum(axis=1, keepdims=True), test.toarray().astype(int)
    hidden = np.random.default_rng(0).binomial(counts, 0.5)
    seen, mixes = counts - hidden, np.ones((len(counts), len(topics)))
    for _ in range(50):
        mixes = PRIOR + mixes * ((seen / (mixes @ topics)) @ topics.T)
    chances = mixes / mixes.sum(axis=1, keepdims=True) @ topics
    return np.exp(-special.xlogy(hidden, chances).sum() / hidden.sum())


# Each peer yields its training time and topics, after more and more training.


def scikit_learn_stages(X, n_topics):
    for max_iter in (5, 20):
        model = LatentDirichletAllocation(n_topics, **PRIORS, max_iter=max_iter, random_state=0, n_jobs=-1)
        yield clock(partial(model.fit, X)), model.components_


def gensim_stages(X, n_topics):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    documents, words = list(Sparse2Corpus(X.T)), {word: str(word) for word in range(X.shape[1])}
    for passes in (5, 20):
        options = {"alpha": PRIOR, "eta": PRIOR, "passes": passes, "eval_every": None, "random_state": 0}
        model = LdaModel(None, n_topics, words, **options)
        yield clock(partial(model.update, documents)), model.get_topics()


def tomotopy_stages(X, n_topics):
    import tomotopy

    model, seconds = tomotopy.LDAModel(k=n_topics, alpha=PRIOR, eta=PRIOR, seed=0), 0
    model.optim_interval = 0  # The same priors for all.
    for row in X.toarray().astype(int):
        model.add_doc(np.arange(len(row)).repeat(row).astype(str).tolist())
    for n_sweeps in [25] * 8 + [100] * 8:
        seconds += clock(partial(model.train, n_sweeps))
        found = np.array([model.get_topic_word_dist(k, normalize=False) for k in range(n_topics)])
        topics = np.full((n_topics, X.shape[1]), PRIOR)
        topics[:, [int(word) for word in model.used_vocabs]] = found
        yield seconds, topics


def lda_perplexity():
    """A peer's time is to our perplexity, or to its own best if it never gets there."""
    peers = {"scikit-learn": scikit_learn_stages, "gensim": gensim_stages, "tomotopy": tomotopy_stages}
    for work, X, n_topics in corpora():
        held = np.arange(X.shape[0]) % 10 == 0
        train, test = X[~held], X[held]
        seconds, ours = default_fits(train, n_topics, lambda m, test=test: perplexity(m.components_, test))
        for name, stages in peers.items():
            curve = [(time, perplexity(topics, test)) for time, topics in stages(train, n_topics)]
            lowest = min(value for _, value in curve)
            theirs = next(time for time, value in curve if value <= max(ours, lowest) * EQUAL)
            title = f"LDA, {work}: held-out perplexity ({ours:,.0f})"
            yield Row(title, seconds, f"{name} (at best {lowest:,.0f})", theirs, 2, ours <= lowest * EQUAL)


GROUPS = [plsa, lda, lda_bound, lda_perplexity]
