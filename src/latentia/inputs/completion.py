"""Put values into a table's blank cells, keeping its type, its columns' types and every other cell."""

from collections.abc import Mapping

import numpy as np

from latentia.core.levels import Level
from latentia.core.types import OwnRows
from latentia.inputs.cells import Words
from latentia.inputs.chunk import Chunk

Fills = Mapping[int, tuple[np.ndarray, np.ndarray]]  # By column: the rows, and their values.


def is_blank(chunk: Chunk, place: int) -> np.ndarray:
    """An unseen level is missing to the model, but it is not blank, and not ours to replace."""
    cells = chunk.cells(place)
    return cells.codes < 0 if isinstance(cells, Words) else np.isnan(cells)


def constant_fills(chunk: Chunk, constants: Mapping[str, Level]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For the columns that the model left out because they had one value."""
    places = {
        place: constants[chunk.title(place)]
        for place in range(len(chunk.names))
        if chunk.title(place) in constants
    }
    rows = {place: np.flatnonzero(is_blank(chunk, place)) for place in places}
    return {place: (rows[place], np.full(len(rows[place]), value, object)) for place, value in places.items()}


def completed(chunk: Chunk, fills: Fills) -> OwnRows:
    if not chunk.is_frame:
        table = chunk.data.toarray() if chunk.is_sparse else np.array(chunk.data)
        for place, (rows, values) in fills.items():
            table[rows, place] = values
        return table
    from latentia.inputs.filling import filled  # Arrays need no Arrow.

    columns = [
        filled(chunk.data.get_column(chunk.names[place]), *fill)
        for place, fill in fills.items()
        if len(fill[0])
    ]
    frame = chunk.data.clone()
    if frame.implementation.is_pandas_like():  # Keeps the index, and names that are not strings.
        native = frame.to_native()
        for column in columns:
            native[column.name] = column.to_native().set_axis(native.index)
        return native
    return frame.with_columns(columns).to_native()
