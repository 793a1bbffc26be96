"""Start-up, memory, files larger than memory, and Dask."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from answers import DATA
from harness import Row, best, clock, clusters, per_iteration
from iterations import TEXTBOOK, start

import latentia

COMMAND = str(Path(sys.executable).with_name("latentia"))
#: Fits a file in a process of its own, and samples that process's anonymous memory meanwhile.
FIT_A_FILE = """
import json, pickle, re, sys, threading, time, latentia
peak = [0]
def watch():
    while True:
        peak[0] = max(peak[0], int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]))
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
model = latentia.GaussianMixture(**pickle.load(sys.stdin.buffer)).fit(sys.argv[1])
print(json.dumps([peak[0] / 1e3, model.means_.tolist()]))
"""


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def start_up():
    cluster = (COMMAND, "cluster", str(DATA / "faithful.csv"), "-k", "2")
    agrees, baseline = (
        b"-1130.264" in run(*cluster),
        best(lambda: run(sys.executable, "-c", "import sklearn.mixture")),
    )
    with tempfile.TemporaryDirectory() as empty:
        first = clock(lambda: run(*cluster, env=os.environ | {"NUMBA_CACHE_DIR": empty}))
    peer = "`import sklearn.mixture`"
    yield Row("`latentia cluster -k 2`", best(lambda: run(*cluster)), peer, baseline, 1 / 2, agrees)
    yield Row("The first run ever, compiling", first, peer, baseline, 1 / 10, agrees)
    yield Row(
        "`latentia --help`",
        best(lambda: run(COMMAND, "--help")),
        peer,
        baseline,
        1 / 0.3,
        b"cluster" in run(COMMAND, "--help"),
    )


def memory():
    for n_rows in (500_000, 5_000_000):
        X = clusters(n_rows, 8, 64, 5)
        model = latentia.GaussianMixture(64, random_state=0).fit(X[:5000])
        for method, copy, output in (("fit", X.nbytes, 0), ("predict", 0, 8 * n_rows), ("score", 0, 0)):
            tracemalloc.start()
            getattr(model, method)(X)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield Row(
                f"Memory in `{method}`, {n_rows:,} x 8, K=64",
                peak / 1e6,
                "allowed",
                (copy + output) / 1e6 + 100,
                1,
                model.converged_,
                "MB",
            )


def files():
    import pickle

    import pyarrow as pa
    import pyarrow.parquet as pq

    for n_pieces in (10, 100):
        with tempfile.TemporaryDirectory() as folder:
            X = np.lib.format.open_memmap(f"{folder}/rows.npy", "w+", float, (n_pieces * 10**6, 8))
            names, piece = [f"x{column}" for column in range(8)], clusters(10**6, 8, 8, 1.0)
            with pq.ParquetWriter(
                f"{folder}/rows.parquet", pa.schema(dict.fromkeys(names, pa.float64())), use_dictionary=False
            ) as writer:
                for number in range(n_pieces):
                    X[number * 10**6 : (number + 1) * 10**6] = rows = piece + number / 100
                    writer.write_table(pa.table(list(rows.T), names=names))
            options = start(piece, 8) | TEXTBOOK | {"max_iter": 3, "reg_covar": None}
            expected = latentia.GaussianMixture(**options).fit(np.asarray(X)).means_
            for name in ("rows.npy", "rows.parquet"):
                peak, means = json.loads(
                    run(sys.executable, "-c", FIT_A_FILE, f"{folder}/{name}", input=pickle.dumps(options))
                )
                yield Row(
                    f"Heap for a {Path(name).suffix} file of {len(X):,} x 8",
                    peak,
                    "allowed",
                    1000,
                    1,
                    np.allclose(means, expected, atol=1e-8),
                    "MB",
                )


def dask():
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        for n_rows in (2_000_000, 20_000_000):
            pieces = da.arange(4, chunks=1).map_blocks(
                lambda i, n=n_rows // 4: clusters(n, 8, 16, 0.5, int(i[0])),
                new_axis=1,
                chunks=(n_rows // 4, 8),
                dtype=float,
            )
            wait(spread := pieces.persist())
            X = spread.compute()

            def fit(data, n, options=start(X, 16)):  # noqa: B008
                return latentia.GaussianMixture(**options, **TEXTBOOK, max_iter=n).fit(data)

            ours, local = (
                per_iteration(lambda n, data=data: fit(data, n), 1, 9, lambda call: best(call, 2))
                for data in (spread, X)
            )
            yield Row(
                f"Iteration on two Dask workers, {n_rows:,} x 8, K=16",
                ours,
                "two threads",
                local,
                0.7,
                np.allclose(fit(spread, 2).means_, fit(X, 2).means_, atol=1e-8),
            )


GROUPS = [start_up, memory, files, dask]
