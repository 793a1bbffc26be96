"""Fits that go on after the main thread has ended."""

import subprocess
import sys

import pytest

PROGRAM = """
import atexit, threading
import numpy as np
import latentia

X = np.random.default_rng(0).normal(size=(200_000, 2)) + np.arange(200_000)[:, None] % 2 * 8

def fit():
    model = latentia.GaussianMixture(2, n_jobs=2, random_state=0).fit(X)
    print(model.log_likelihood_.hex(), np.bincount(model.predict(X)))

def fit_later():
    threading.main_thread().join()
    fit()
"""
LATE = {"thread": "threading.Thread(target=fit_later).start()", "atexit": "atexit.register(fit)"}


def printed(ending):
    done = subprocess.run([sys.executable, "-c", PROGRAM + ending], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_late_fits_equal_one_in_the_main_thread():
    results = printed("\n".join(["fit()", *LATE.values()]))
    assert results == [results[0]] * 3


@pytest.mark.parametrize("way", LATE)
def test_a_late_fit_can_be_the_first_use_of_the_library(way):
    (result,) = printed(LATE[way])
    assert result.endswith("[100000 100000]")
