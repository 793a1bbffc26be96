"""Send a fit's full passes to a torch device. The search, on its small sample, stays on the host."""

from dataclasses import replace

import numpy as np

from latentia.core.devices import resolve_device
from latentia.core.errors import InputError
from latentia.fitting.fitter import Fitter
from latentia.inputs.opening import Input
from latentia.models.emissions import Emissions
from latentia.sources.base import Dataset, MemorySource, StreamSource

_SINGLE_ROUNDING = 1e-10


def place(fitter: Fitter, name: str, source: Input, emissions: Emissions) -> None:
    """`name` is "cuda", "cuda:N", or "torch" for the same code on torch's CPU."""
    device = resolve_device("cpu" if name == "torch" else name)
    if not isinstance(source.chunks, MemorySource | StreamSource):
        raise InputError("A Dask input is fitted on its workers' CPUs. Leave device unset")
    from latentia.models import device as registration  # noqa: F401  Teaches mixtures the new kind of block.
    from latentia.sources.device import on_device

    single = not source.head.is_frame and np.can_cast(source.head.data.dtype, np.float32)
    if single:
        fitter.engine = replace(
            fitter.engine, stopping=replace(fitter.engine.stopping, rounding=_SINGLE_ROUNDING)
        )

    def placed(data: Dataset) -> Dataset:
        emissions.total_log_base(data)  # Remembered, since only the host can compute it.
        return on_device(data, device, single)

    fitter.place = placed
