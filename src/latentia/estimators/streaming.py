"""A model's verdict on each row, as columns, and written to a file chunk by chunk."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from latentia.core.errors import InputError
from latentia.core.files import FilePath, check_outputs
from latentia.inputs.opening import Input, input_files
from latentia.sources.base import MemorySource, StreamSource
from latentia.tables import write_table
from latentia.tables.arrays import to_arrow


def verdicts(estimator: Any, source: Input) -> Iterator[dict[str, np.ndarray]]:
    """For each chunk in order, its rows' components, those components' probabilities, and log densities."""
    if not isinstance(source.chunks, MemorySource | StreamSource):
        raise InputError("For a Dask input, write out the lazy result of predict")
    for chunk in source.chunks:
        yield estimator._verdicts(Input.of(chunk, estimator.n_jobs))


def write_predictions(estimator: Any, X: Any, path: FilePath) -> None:
    estimator._require_fit()
    check_outputs([os.fspath(path)], map(str, input_files(X)))
    parts = (
        pa.table({name: to_arrow(values) for name, values in found.items()})
        for found in verdicts(estimator, estimator._open(X))
    )
    write_table(parts, os.fspath(path))
