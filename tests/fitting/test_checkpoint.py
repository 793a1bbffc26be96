"""A checkpoint resumes the fit that wrote it, and no other."""

import numpy as np
import pytest
from released_options import POSITIVES, NumericalRayleigh
from scipy import sparse
from support import clusters, die_after_saves

from latentia import HMM, GaussianMixture, InputError, Mixture
from latentia.core.archive import read_archive, write_archive

X, LABELS = clusters([(0, 0), (4, 0)], 30_000)
COUNTS = np.rint(np.abs(X))
LAST = np.arange(len(X)) == len(X) - 1


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """Runs a fit until it has saved so many times, and gives a model that would resume it."""

    def kill(model, rows, n_saves=1, **options):
        die_after_saves(monkeypatch, n_saves)
        with pytest.raises(KeyboardInterrupt):
            model.set_params(checkpoint=tmp_path / "checkpoint").fit(rows, **options)
        return model

    return kill


@pytest.mark.parametrize(
    ("model", "before", "after"),
    [
        (GaussianMixture(2), {"rows": X}, {"X": X + 1e-9 * LAST[:, None]}),
        (
            GaussianMixture(2),
            {"rows": X, "sample_weight": 1 + LAST},
            {"X": X, "sample_weight": 1 + np.roll(LAST, -1)},
        ),
        (
            GaussianMixture(2),
            {"rows": X, "labels": np.where(LAST, 1, -1)},
            {"X": X, "labels": np.where(LAST, 0, -1)},
        ),
        (HMM(2), {"rows": X, "lengths": [59_000, 1000]}, {"X": X, "lengths": [59_001, 999]}),
        (
            Mixture(2, "poisson"),
            {"rows": sparse.csr_array(COUNTS)},
            {"X": sparse.csr_array(COUNTS + LAST[:, None])},
        ),
    ],
    ids=["cell", "weight", "label", "length", "sparse"],
)
def test_a_change_to_the_last_row_is_refused(killed, model, before, after):
    model = killed(model.set_params(n_init=1, random_state=0), **before)
    with pytest.raises(InputError, match="not a checkpoint of this data"):
        model.fit(**after)


def test_another_seed_or_warm_start_is_refused(killed, tmp_path):
    model = killed(GaussianMixture(2, n_init=1, random_state=np.int64(0)), X)
    with pytest.raises(InputError, match="not a checkpoint"):
        model.set_params(random_state=np.int64(1)).fit(X)
    killed(model.set_params(random_state=0).fit(X).set_params(warm_start=True), X)
    model.means_ += 1
    with pytest.raises(InputError, match="not a checkpoint"):
        model.fit(X)


def test_a_fit_that_is_killed_after_it_set_a_row_aside_resumes(killed, monkeypatch, tmp_path):
    rows = np.r_[clusters([(0, 0), (200, 0)], 150)[0], [[100, 0]]]
    saves, options = die_after_saves(monkeypatch, None), {"n_components": 2, "n_init": 1, "random_state": 0}
    with pytest.warns(UserWarning, match="set aside"):
        expected = GaussianMixture(**options, checkpoint=tmp_path / "other").fit(rows)
    model = killed(GaussianMixture(**options), rows, len(saves) - 1)
    with pytest.warns(UserWarning, match="set aside"):
        assert (model.fit(rows).means_ == expected.means_).all()


def test_a_family_that_keeps_its_rows_resumes(killed):
    rows, options = POSITIVES[:, :1], {"n_init": 1, "random_state": 0}
    expected = Mixture(2, NumericalRayleigh(), **options).fit(rows)
    assert (
        killed(Mixture(2, NumericalRayleigh(), **options), rows, 3).fit(rows).scales_ == expected.scales_
    ).all()


@pytest.mark.parametrize("name", ["parameters.emissions.0.means", "statistics.counts", "gains"])
def test_an_edited_checkpoint_is_refused(killed, tmp_path, name):
    model = killed(GaussianMixture(2, n_init=1, random_state=0), X, 3)
    document = read_archive(tmp_path / "checkpoint", lambda document: document)
    state = document["checkpoint"]["batches"][0]["state"]
    state[name] = state[name][:, :1]
    write_archive(document, tmp_path / "checkpoint")
    with pytest.raises(InputError, match=f"{name} must be float64 of the shape"):
        model.fit(X)
