"""The connected regions of a mask."""

import numpy as np
from scipy import ndimage

_CELLS_PER_SIDE = 3  # Of the smallest square that counts as a region.


def find_regions(mask: np.ndarray, min_area: float) -> np.ndarray:
    """The (left, top, right, bottom) of each region of at least `min_area` pixels, far edges exclusive.

    Labelling a coarse grid of cells bridges the cracks in an object, and saves most of the work.
    """
    height, width = mask.shape
    cell = int(np.clip(np.sqrt(min_area) / _CELLS_PER_SIDE, 1, min(height, width)))
    padded = np.pad(mask != 0, ((0, -height % cell), (0, -width % cell)))
    by_rows = padded.reshape(-1, cell, padded.shape[1]).sum(axis=1, dtype=np.uint16)
    counts = np.sum([by_rows[:, offset::cell] for offset in range(cell)], axis=0)
    # Noise, wires and trembling edges would chain regions together. Only solid cells and their rims stay.
    solid = ndimage.binary_opening(counts > cell * cell // 3, np.ones((2, 2)))
    around = np.ones((3, 3))
    labels, _ = ndimage.label(ndimage.binary_dilation(solid, around) & (counts > 0), around)
    areas = np.bincount(labels.ravel(), counts.ravel())[1:]
    boxes = []
    for area, (rows, columns) in zip(areas, ndimage.find_objects(labels), strict=True):
        if area >= min_area:
            top, left = rows.start * cell, columns.start * cell
            inside = padded[top : rows.stop * cell, left : columns.stop * cell]
            ys, xs = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
            boxes.append((left + xs[0], top + ys[0], left + xs[-1] + 1, top + ys[-1] + 1))
    return np.array(boxes, np.float64).reshape(-1, 4)
