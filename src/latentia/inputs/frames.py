"""Frames that lack the columns to be predicted, and results in the user's own kind of frame."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import narwhals as nw
import numpy as np

from latentia.core.types import OwnRows
from latentia.inputs.chunk import Chunk
from latentia.inputs.opening import Input


def with_blank_columns(source: Input, names: Sequence[str]) -> Input:
    """A frame gets those of the `names` that it lacks."""
    head = source.head
    present = set(map(head.title, range(len(head.names))))
    if not (lacking := [name for name in names if name not in present]) or not head.is_frame:
        return source

    def completed(chunk: Chunk) -> Chunk:
        return replace(
            chunk, data=chunk.data.with_columns(**dict.fromkeys(lacking, nw.lit(np.nan))), _cells={}
        )

    return replace(source.map(completed), head=completed(head))


def as_frame_like(source: Input, columns: Mapping[str, np.ndarray]) -> OwnRows:
    """Of the input's library, and with its index if it has one."""
    frame = source.head.data
    found = nw.from_dict(dict(columns), backend=frame.implementation).to_native()
    if (index := nw.maybe_get_index(frame)) is not None:
        found.index = index
    return found
