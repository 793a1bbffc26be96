"""A back end needs only to hold the rows and make the pass."""

import numpy as np
from scipy import special
from support import clusters

from latentia import GaussianMixture
from latentia.backends.base import Backend, Totals
from latentia.backends.numba.linear import log_densities


class Naive(Backend):
    """Its blocks are bare arrays, which no other code could read."""

    rounding = 1e-15

    def __init__(self):
        self.n_rows_passed = 0

    def place(self, blocks, n_rows, n_columns):
        return blocks.map(lambda block: block.all_columns())

    def mixture_pass(self, values, densities):
        self.n_rows_passed += values.shape[1]
        features = log_densities(values, densities.program, np.eye(len(densities.program.lines)))
        logits = densities.coefficients @ features
        shares = special.softmax(logits, axis=1)
        return Totals(special.logsumexp(logits, axis=1).sum(axis=1), shares @ features.T, shares.sum(axis=2))


def test_a_third_back_end_makes_the_full_passes_of_a_default_fit(monkeypatch):
    X, backend = clusters([(0, 0), (3, 0), (0, 3)], 5000)[0], Naive()
    expected = GaussianMixture(3, random_state=0).fit(X)
    monkeypatch.setattr("latentia.estimators.latent.backend_for", lambda device, source: backend)
    found = GaussianMixture(3, random_state=0, n_jobs=1).fit(X)
    assert backend.n_rows_passed >= len(X) * found.n_iter_ > 0
    np.testing.assert_allclose(found.means_, expected.means_, atol=1e-6)
