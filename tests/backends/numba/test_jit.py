"""With Numba's compiler turned off, every way in says why it cannot work."""

import os
import subprocess
import sys

from support import TABLES

EVERY_WAY_IN = """
import latentia
for name in ("GaussianMixture", "BayesianGaussianMixture", "Mixture", "Imputer", "HMM", "LDA", "PLSA"):
    try:
        getattr(latentia, name)
    except ImportError as error:
        print(error)
try:
    latentia.vision.BackgroundModel
except ImportError as error:
    print(error)
"""


def without_jit(*arguments):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_the_library_names_the_variable():
    done = without_jit("-c", EVERY_WAY_IN)
    assert (done.stdout.count("cannot run with NUMBA_DISABLE_JIT"), done.stderr) == (8, "")


def test_the_command_names_it_in_one_line():
    done = without_jit("-m", "latentia", "cluster", TABLES / "faithful.csv")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "cannot run with NUMBA_DISABLE_JIT" in line
