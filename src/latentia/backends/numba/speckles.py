"""Removing stray pixels from a mask."""

import numpy as np
from numpy import uint8

from latentia.backends.numba.jit import kernel


@kernel
def despeckle(mask: np.ndarray, columns: np.ndarray, cleaned: np.ndarray) -> None:
    """Clear set pixels with under two set neighbours of eight, and set those with six or more.

    Unlike a median, this keeps corners and thin lines. `columns` is room for width + 2 bytes.
    """
    height, width = mask.shape
    for y in range(height):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            columns[x + 1] = (mask[above, x] & 1) + (mask[y, x] & 1) + (mask[below, x] & 1)
        columns[0], columns[width + 1] = columns[1], columns[width]
        for x in range(width):
            count = uint8(columns[x] + columns[x + 1] + columns[x + 2])
            cleaned[y, x] = 255 if count >= (uint8(3) if mask[y, x] else uint8(6)) else 0
