"""The same answers wherever the data lives: memory, files, Dask and torch. And checkpoints and online EM."""

import os
import subprocess
import sys
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from distributed import Client, LocalCluster
from support import ROOT, TEXTBOOK, agreement, blobs, clusters, die_after_saves, table, with_gaps

import latentia
from latentia import HMM, GaussianMixture, Mixture
from latentia.backends.torch import backend
from latentia.engine.progress import Progress
from latentia.inputs import opening

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, LABELS = clusters([(0, 0, 0), (3, 0, 1), (0, 3, 50)], [30_000, 20_000, 10_000])  # Sorted by cluster.
FRAME = pd.DataFrame(X, columns=list("abc"))
UNEVEN = (0, 7, 41_000, 0, 18_993)
START = {
    "n_components": 3,
    "weights_init": [0.3, 0.3, 0.4],
    "means_init": X[[0, 35_000, 55_000]],
    "precisions_init": [np.eye(3)] * 3,
}


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(opening, "_CHUNK_CELLS", 30_000)


def parquet_folder(frame, folder, sizes):
    folder.mkdir()
    for number, (stop, size) in enumerate(zip(np.cumsum(sizes), sizes, strict=True)):
        pq.write_table(
            pa.Table.from_pandas(frame[stop - size : stop]),
            folder / f"part.{number * 3}.parquet",
            row_group_size=15_000,
        )
    return folder


def assert_same(model, expected, tolerance=1e-8):
    for name, values in expected.parameters_.items():
        np.testing.assert_allclose(
            model.parameters_[name], values, rtol=tolerance, atol=tolerance, err_msg=name
        )
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=tolerance)


@pytest.mark.xdist_group("dask")
@pytest.mark.usefixtures("small_chunks")
def test_memory_files_dask_and_torch_agree(tmp_path, client):
    def fit(data, **options):
        return GaussianMixture(**START, **TEXTBOOK, max_iter=6, **options).fit(data)

    np.save(tmp_path / "rows.npy", X)
    folder, expected = parquet_folder(FRAME, tmp_path / "parts", UNEVEN), fit(X)
    array = da.from_array(X, chunks=(UNEVEN, 2))
    frame = dd.from_pandas(FRAME, npartitions=3)
    frame = dd.concat([frame[frame.a > 99], frame])
    for data in (
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        tmp_path / "rows.npy",
        folder,
        array,
        frame,
        torch.tensor(X),
    ):
        model = fit(data)
        assert_same(model, expected)
        np.testing.assert_allclose(
            np.asarray(model.predict_proba(data)), expected.predict_proba(X), atol=1e-8
        )
    assert_same(fit(X, device="torch"), expected)
    assert isinstance(expected.predict(array), da.Array)
    assert isinstance(expected.predict(torch.tensor(X)), torch.Tensor)


@pytest.mark.xdist_group("dask")
def test_a_killed_worker_changes_nothing(client, monkeypatch):
    options = START | TEXTBOOK | {"max_iter": 6}
    expected, record, killed = GaussianMixture(**options).fit(X), Progress.record, []

    def record_and_kill(self, n_rows, objective=None):
        record(self, n_rows, objective)
        if self.rows_visited > 3 * len(X) and not killed:
            holder = max(client.has_what().items(), key=lambda pair: len(pair[1]))[0]
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], 9)

    monkeypatch.setattr(Progress, "record", record_and_kill)
    assert_same(GaussianMixture(**options).fit(da.from_array(X, chunks=(7000, 3))), expected)
    assert killed


@pytest.mark.xdist_group("dask")
def test_a_mixed_table_on_dask_and_in_a_file(client, tmp_path):
    penguins = table("penguins.csv").drop(columns=["species", "year"])
    expected = Mixture(3, covariance_type="diag", random_state=0).fit(penguins)
    for data in (
        dd.from_pandas(penguins, npartitions=4),
        parquet_folder(penguins, tmp_path / "parts", (100, 0, 244)),
    ):
        assert_same(Mixture(3, covariance_type="diag", random_state=0).fit(data), expected, 1e-6)


@pytest.mark.usefixtures("small_chunks")
def test_a_sorted_file_is_searched_throughout_and_predicted_to_a_file(tmp_path):
    pq.write_table(pa.Table.from_pandas(FRAME), tmp_path / "rows.parquet")
    model = GaussianMixture(3, random_state=0).fit(tmp_path / "rows.parquet")
    assert model.log_likelihood_ == pytest.approx(GaussianMixture(**START).fit(X).log_likelihood_, abs=1e-3)
    model.predict_to_file(tmp_path / "rows.parquet", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert (written["cluster"].to_numpy() == model.predict(X)).all()
    np.testing.assert_allclose(written["log_density"], model.score_samples(X))
    with pytest.raises(ValueError, match="input"):
        model.predict_to_file(tmp_path / "rows.parquet", tmp_path / "rows.parquet")


@pytest.mark.usefixtures("small_chunks")
def test_sequences_in_files(tmp_path):
    lengths, options = (
        [1500] * 40,
        {
            "init": {
                "means": START["means_init"],
                "covariances": np.eye(3),
                "startprob": [1 / 3] * 3,
                "transmat": np.full((3, 3), 1 / 3),
            },
            "max_iter": 3,
        }
        | TEXTBOOK,
    )
    rows = np.random.default_rng(0).permutation(X)
    expected = HMM(3, **options).fit(rows, lengths=lengths)
    np.save(tmp_path / "rows.npy", rows)
    assert_same(HMM(3, **options).fit(tmp_path / "rows.npy", lengths=lengths), expected)
    long = pd.DataFrame(rows, columns=list("abc")).assign(who=np.repeat(np.arange(40), 1500))
    assert_same(
        HMM(3, id="who", **options).fit(parquet_folder(long, tmp_path / "parts", [6000] * 10)), expected
    )
    with pytest.raises(ValueError, match="several row groups"):
        HMM(3, id="who").fit(parquet_folder(long, tmp_path / "cut", [100, 5900]))


@pytest.mark.parametrize("method", ["fit", "predict", "score"])
def test_nothing_of_size_rows_by_components_is_held(method):
    rows = np.random.default_rng(0).normal(size=(400_000, 2))
    model = GaussianMixture(100, means_init=rows[:100], max_iter=1).fit(rows[:5000])
    tracemalloc.start()
    getattr(model, method)(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes + 80e6  # Rows by components would be 320 MB.


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("centres", [[[0], [30_000]], [(1e4, 1e4), (1e4 + 6, 1e4)]])
def test_float32_on_a_device_meets_the_offset_cases(covariance_type, centres):
    rows = clusters(centres, 200)[0].astype(np.float32)
    fits = [
        GaussianMixture(2, covariance_type=covariance_type, n_init=1, random_state=0, device=own).fit(rows)
        for own in ("torch", None)
    ]
    assert_same(*fits, 1e-4)


def test_mixed_families_weights_and_labels_on_a_device_too_small_for_them(monkeypatch):
    monkeypatch.setattr(backend, "free_bytes", lambda _: 1000)
    monkeypatch.setattr(backend, "_BLOCK_CELLS", 20_000)
    rng = np.random.default_rng(0)
    rows = with_gaps(
        np.c_[X[:, 0], rng.poisson(1 + LABELS), rng.integers(3, size=len(X)), rng.gamma(2 + LABELS)], 0.1
    )
    known, weights = np.where(rng.random(len(X)) < 0.01, LABELS, -1), rng.random(len(X))
    options = {
        "family": {0: "gaussian", 1: "poisson", 2: "categorical", 3: "gamma"},
        "covariance_type": "diag",
        "n_init": 1,
        "random_state": 0,
        "max_iter": 3,
    }
    assert_same(
        *(
            Mixture(3, **options, **TEXTBOOK, device=own).fit(rows, sample_weight=weights, labels=known)
            for own in ("torch", None)
        )
    )


def test_what_a_device_cannot_do_is_an_error():
    with pytest.raises(ValueError, match="need the CPU"):
        Mixture(2, "student", device="torch").fit(blobs()[0])
    with pytest.raises(ValueError, match="not available"):
        GaussianMixture(2, device="cuda:99").fit(blobs()[0])


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux")
@pytest.mark.parametrize("job", ["interpret", "compile"])
def test_the_triton_kernel(job, tmp_path):
    """In a process of its own, since Triton decides at import whether to interpret."""
    environment = os.environ | {
        "TRITON_INTERPRET": str(int(job == "interpret")),
        "TRITON_CACHE_DIR": str(tmp_path),
    }
    script = ROOT / "tests" / "triton_checks.py"
    finished = subprocess.run([sys.executable, script, job], env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]


@pytest.mark.parametrize(
    "options", [{"n_components": 4}, {"n_components": range(2, 5)}, {"n_components": 4, "n_init": 2}]
)
@pytest.mark.parametrize("survived", [2, 9])
def test_a_killed_fit_resumes_to_the_same_bits(tmp_path, monkeypatch, options, survived):
    path, rows = tmp_path / "fit.checkpoint", X[::3]
    expected = GaussianMixture(**options, random_state=0).fit(rows)

    die_after_saves(monkeypatch, survived)
    with pytest.raises(KeyboardInterrupt):
        GaussianMixture(**options, random_state=0, checkpoint=path).fit(rows)
    with pytest.raises(ValueError, match="not a checkpoint of this data"):
        GaussianMixture(**options, random_state=0, checkpoint=path).fit(rows + 1)
    resumed = GaussianMixture(**options, random_state=0, checkpoint=path).fit(rows)
    assert_same(resumed, expected, 0)
    assert (resumed.history_ == expected.history_).all()
    assert resumed.n_passes_ == expected.n_passes_
    assert not path.exists()


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    GaussianMixture().fit(X[:99]).save(tmp_path / "precious")
    with pytest.raises(ValueError, match="not a checkpoint"):
        GaussianMixture(checkpoint=tmp_path / "precious").fit(X[:99])
    assert latentia.load(tmp_path / "precious").n_components_ == 1


def test_online_em_approaches_the_batch_optimum():
    rows, model = np.random.default_rng(0).permutation(X), GaussianMixture(3, random_state=0)
    for batch in np.split(rows, 200):
        model.partial_fit(batch)
    assert model.score(X) > GaussianMixture(**START).fit(X).score(X) - 1e-3


def test_forgetting_follows_a_drift():
    remembering, forgetting = (GaussianMixture(2, forgetting=share, random_state=0) for share in (0, 0.5))
    for step in range(100):
        batch, labels = clusters([[step / 10], [step / 10 + 20]], 100, step)
        remembering.partial_fit(batch)
        forgetting.partial_fit(batch)
    assert abs(forgetting.means_[0, 0] - 9.9) < 0.3 < abs(remembering.means_[0, 0] - 9.9)
    assert agreement(forgetting.predict(batch), labels) == 1
