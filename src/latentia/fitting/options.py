"""How to search, as opposed to what for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latentia.backends.base import Backend
from latentia.backends.numba.backend import HOST
from latentia.backends.torch.devices import resolve_device
from latentia.core.errors import InputError
from latentia.core.files import FilePath
from latentia.core.sources import MemorySource, StreamSource
from latentia.core.threads import serial_blas
from latentia.core.types import Seed, Starts
from latentia.engine.loop import Engine
from latentia.engine.progress import showing_progress
from latentia.engine.stopping import Stopping
from latentia.inputs.opening import Input


@dataclass(frozen=True, kw_only=True)
class Options:
    stopping: Stopping
    accelerate: bool
    n_init: Starts
    random_state: Seed
    n_jobs: int | None
    verbose: int | None
    backend: Backend[Any] = HOST  # For the passes over all the rows. The search's sample stays on the host.
    checkpoint: FilePath | None = None
    #: All that the user gave. A checkpoint serves only the same again.
    arguments: Mapping[str, object] = field(default_factory=dict)

    @contextmanager
    def engine(self) -> Iterator[Engine]:
        stopping = replace(self.stopping, rounding=self.backend.rounding)
        with serial_blas(), showing_progress(self.verbose) as progress:
            yield Engine(stopping, self.accelerate, progress)


def backend_for(device: str, source: Input) -> Backend[Any]:
    """`device` is "cpu", "cuda", "cuda:N", or "torch" for a GPU's code on torch's CPU."""
    if device == "cpu":
        return HOST
    found = resolve_device("cpu" if device == "torch" else device)
    if not isinstance(source.chunks, MemorySource | StreamSource):
        raise InputError("A Dask input is fitted on its workers' CPUs. Leave device unset")
    from latentia.backends.torch.backend import TorchBackend

    return TorchBackend(found, not source.head.is_frame and np.can_cast(source.head.data.dtype, np.float32))
