"""The commands work with only the required packages, though the tests' environment has many more."""

import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from support import TABLES

PROGRAM = """
import shlex, sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("av", "dask", "pandas", "polars", "pyreadstat", "torch", "triton", "xarray"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from latentia.cli.main import main

sys.exit(max(main(shlex.split(line)) for line in sys.argv[1:]))
"""
COMMANDS = {
    "cluster penguins.csv -k 2 --model m --report r.html": "clusters.xlsx",
    "predict m penguins.csv": "predicted.parquet",
    "impute penguins.csv -k 2": "filled.csv",
    "impute typed.parquet -k 2": "filled.parquet",
    "regimes typed.parquet -k 2 --time day": "regimes.csv",
    "topics texts -k 2": "topics.csv",
    "segment picture.png -k 2": "regions.png",
}


def test_the_commands_need_no_extra_and_no_frame_library(tmp_path):
    rng, blank = np.random.default_rng(0), np.arange(100) % 10 == 0
    (tmp_path / "penguins.csv").write_bytes((TABLES / "penguins.csv").read_bytes())
    typed = {
        "day": [date(2020, 1, 1) + timedelta(row) for row in range(100)],
        "x": pa.array(rng.normal(size=100), mask=blank).cast(pa.float32()),
        "wait": pa.array(rng.integers(10_000, size=100), pa.duration("s"), mask=blank),
        "price": [None, *(Decimal(int(cents)) / 100 for cents in rng.integers(10_000, size=99))],
        "kind": pa.array(rng.choice(["a", "b", "c"], 100), mask=blank).dictionary_encode(),
    }
    pq.write_table(pa.table(typed), tmp_path / "typed.parquet")
    (tmp_path / "texts").mkdir()
    for number in range(20):
        words = ["goal", "match", "striker"] if number % 2 else ["bank", "loan", "shares"]
        (tmp_path / "texts" / f"{number}.txt").write_text(" ".join(rng.choice(words, 30)))
    halves = np.repeat([[40, 200]], 16, axis=1) + rng.integers(20, size=(32, 32))
    Image.fromarray(halves.astype(np.uint8)).save(tmp_path / "picture.png")

    lines = [f"{command} -o {output}" for command, output in COMMANDS.items()]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *lines], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert [output for output in COMMANDS.values() if not (tmp_path / output).exists()] == []
