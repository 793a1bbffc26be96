"""Data for the tests."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from latentia.core.archive import write_archive

ROOT = Path(__file__).parent.parent
TABLES = ROOT / "examples" / "data"
SHARED = ROOT.parent / "shared" / "data"
TEXTBOOK = {"tol": 0, "accelerate": False}

# A small table, and its values.
CLEAN = "name,size,count\nAnn,1.5,10\nBo,2.25,2000\nCy,-3.5,30\n"
VALUES = {"name": ["Ann", "Bo", "Cy"], "size": [1.5, 2.25, -3.5], "count": [10, 2000, 30]}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def table(name):
    path = TABLES / name
    return pd.read_csv(path if path.exists() else SHARED / name, keep_default_na=False, na_values=[""])


@cache
def reference(case):
    return json.loads((SHARED / "references.json").read_text())["cases"][case]


def clusters(centres, sizes, seed=0, spread=1.0):
    """Rows around the centres, and each row's cluster."""
    centres = np.array(centres, float)
    labels = np.repeat(np.arange(len(centres)), sizes)
    return centres[labels] + spread * np.random.default_rng(seed).normal(size=centres[labels].shape), labels


def blobs(seed=0):
    return clusters([(0, 0), (6, 0), (0, 6)], 200, seed)


def agreement(found, truth):
    """The share of rows on which two labellings agree, under the best renumbering."""
    counts = pd.crosstab(np.asarray(found), np.asarray(truth)).to_numpy()
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth)


def never_falls(history):
    return (np.diff(history) >= -1e-10 * np.abs(history[1:])).all()


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def die_after_saves(monkeypatch, n_saves):
    """Make a fit save its checkpoint in every step, and be killed once, after so many saves."""
    saves = []

    def write_then_die(journal, path):
        write_archive(journal, path)
        saves.append(path)
        if len(saves) == n_saves:
            raise KeyboardInterrupt

    monkeypatch.setattr("latentia.fitting.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("latentia.fitting.checkpoint.write_archive", write_then_die)
    return saves
