"""Imputed values among a file's own cells."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from latentia.inputs.arrow import plain
from latentia.inputs.filling import nearest_of_type
from latentia.tables.arrays import Cells, as_numpy, from_values, is_text, joined, to_arrow, to_mask

Speller = Callable[[pa.Array], pa.Array]


def with_fills(cells: Cells, read: Cells, filled: Cells, spell: Speller) -> Cells:
    """The cells, with new ones where `read` is blank and `filled` is not. No other cell changes."""
    if pa.types.is_null(cells.type):
        return filled
    rows = np.flatnonzero(to_mask(read.is_null()) & to_mask(filled.is_valid()))
    fills = joined(plain(filled.take(to_arrow(rows))))
    # A value that the column already has is spelled as it is there.
    known = joined(plain(read).cast(fills.type))
    twins = as_numpy(pc.index_in(fills, value_set=known, skip_nulls=True)).astype(float)
    is_new = np.isnan(twins)
    sources = np.arange(len(cells))
    sources[rows] = np.where(is_new, len(cells) + is_new.cumsum() - 1, twins)
    new = fills.filter(to_arrow(is_new))
    if pa.types.is_union(cells.type):
        return from_values(np.array([*cells.to_pylist(), *new.to_pylist()], object)[sources].tolist())
    pool = pa.concat_arrays([joined(cells), _as_type(new, cells.type, spell)]) if len(new) else cells
    return pool.take(to_arrow(sources))


def _as_type(values: pa.Array, kind: pa.DataType, spell: Speller) -> pa.Array:
    if pa.types.is_dictionary(kind):
        return _as_type(values, kind.value_type, spell).dictionary_encode().cast(kind)
    if is_text(values) or values.type == kind:
        return values.cast(kind)
    if kind in (pa.string(), pa.large_string()):
        return spell(values).cast(kind)
    if pa.types.is_time(kind):  # A sheet's times are read as seconds.
        return to_arrow(np.rint(as_numpy(values).clip(0, 86_399) * 1e6).astype(np.int64)).cast(kind)
    return nearest_of_type(as_numpy(values), kind)
