"""Whole jobs on tables, through frames and the command, against what an analyst would otherwise write."""

import sys
import tempfile

import numpy as np
import pandas as pd
from harness import Row, best, clusters
from scale import COMMAND, run

import latentia

SCRIPT = """
import sys, pandas, sklearn.mixture
table = pandas.read_csv(sys.argv[1])
model = sklearn.mixture.GaussianMixture(5, random_state=0).fit(table)
table.assign(cluster=model.predict(table), probability=model.predict_proba(table).max(axis=1),
             log_density=model.score_samples(table)).to_csv(sys.argv[2], index=False)
"""


def command():
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(clusters(1_000_000, 4, 5, 4).round(4)).add_prefix("c").to_csv(
            f"{folder}/in.csv", index=False
        )
        ours = best(
            lambda: run(COMMAND, "cluster", f"{folder}/in.csv", "-k", "5", "-o", f"{folder}/ours.csv"), 2
        )
        theirs = best(
            lambda: run(sys.executable, "-c", SCRIPT, f"{folder}/in.csv", f"{folder}/theirs.csv"), 1
        )
        found, reached = (
            pd.read_csv(f"{folder}/{name}.csv").log_density.sum() for name in ("ours", "theirs")
        )
    yield Row(
        "`latentia cluster -k 5 -o`, a CSV of 1,000,000 x 4",
        ours,
        "pandas and scikit-learn",
        theirs,
        2,
        found > reached - 0.01,
    )


def mixed_columns():
    from stepmix import StepMix
    from stepmix.utils import get_mixed_descriptor

    rng = np.random.default_rng(0)
    group = rng.integers(4, size=50_000)
    frame = pd.DataFrame(rng.normal(rng.normal(0, 2, (4, 3))[group]), columns=list("abc"))
    frame = frame.assign(kind=rng.binomial(3, 0.1 + group / 4), member=rng.binomial(1, 0.2 + group / 5))
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    data, columns = get_mixed_descriptor(
        frame, continuous_nan=list("abc"), categorical_nan=["kind"], binary_nan=["member"]
    )
    peer = StepMix(4, measurement=columns, random_state=0, verbose=0, progress_bar=0)
    model = latentia.Mixture(4, {"kind": "categorical"}, "diag", random_state=0)
    ours, theirs = best(lambda: model.fit(frame)), best(lambda: peer.fit(data), 1)
    yield Row(
        "Default fit, mixed frame with blanks, 50,000 x 5, K=4",
        ours,
        "StepMix",
        theirs,
        2,
        model.score(frame) > peer.score(data) - 1e-6,
    )


GROUPS = [command, mixed_columns]
