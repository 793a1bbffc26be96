"""A type checker knows the names that are imported on first use."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import latentia
from latentia import vision

PROGRAM = """
from typing import assert_type

import numpy as np

import latentia

X = np.zeros((5, 2))
assert_type(latentia.GaussianMixture(2).fit(X), latentia.GaussianMixture)
assert_type(latentia.vision.segment(X), np.ndarray)
assert_type(latentia.load("file").predict(X), np.ndarray)
latentia.load("file").top_words(3)
chain: latentia.HMM = latentia.load("file")
latentia.GausianMixture  # wrong
latentia.vision.segmnt  # wrong
latentia.plots.cluster  # wrong
latentia.LDA(n_topics=2)  # wrong
latentia.load("file").score(X).upper()  # wrong
"""


@pytest.mark.parametrize("package", [latentia, vision])
def test_all_lists_the_names_that_resolve(package):
    assert sorted(package.__all__) == dir(package)
    assert all(getattr(package, name).__name__.endswith(name) for name in package.__all__)
    with pytest.raises(AttributeError, match="misspelt"):
        _ = package.misspelt


def test_importing_the_packages_imports_nothing_heavy():
    program = "import sys, latentia.vision; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"numpy", "numba", "scipy", "sklearn", "matplotlib"} & set(done.stdout.split())


def test_mypy_resolves_every_name_and_rejects_misspelt_ones(tmp_path):
    pytest.importorskip("mypy")
    names = [f"{package.__name__}.{name}" for package in (latentia, vision) for name in package.__all__]
    lines = [*PROGRAM.splitlines(), *(f"reveal_type({name})" for name in names)]
    (tmp_path / "program.py").write_text("\n".join(lines))
    # Reading the large libraries' own annotations would take most of the time.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nignore_missing_imports = True\nfollow_imports = silent\n"
        "[mypy-torch.*,numba.*,llvmlite.*,dask.*,distributed.*,triton.*,polars.*,narwhals.*,matplotlib.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(latentia.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    rejected = [lines[int(number) - 1] for number in re.findall(r"program.py:(\d+): error", done.stdout)]
    assert rejected == [line for line in lines if line.endswith("# wrong")], done.stdout + done.stderr
    revealed = re.findall(r'Revealed type is "(.*)"', done.stdout)
    assert len(revealed) == len(names)
    assert "Any" not in revealed
