"""Coordinates for the symbols of a large alphabet, in which starts are drawn."""

import numpy as np
from scipy import sparse

_SIZE, _NEIGHBOURS, _POWER_STEPS = 12, 3, 6


def symbol_embedding(codes: np.ndarray, n_levels: int, is_sequence: bool) -> np.ndarray:
    """(coordinates, rows). In a sequence, symbols with the same neighbours lie close, as one state's do.

    That is a correspondence analysis of the pairs, by subspace iteration. Other rows get random points.
    """
    rng, is_seen = np.random.default_rng(0), ~np.isnan(codes)
    points, symbols = rng.standard_normal((n_levels, _SIZE)) / np.sqrt(_SIZE), codes[is_seen].astype(int)
    if is_sequence and len(symbols) > n_levels + _NEIGHBOURS:
        shape, ones = (n_levels, n_levels), np.ones(len(symbols))
        pairs = [
            sparse.csr_array((ones[gap:], (symbols[:-gap], symbols[gap:])), shape)
            for gap in range(1, _NEIGHBOURS + 1)
        ]
        # A rare symbol's few neighbours would otherwise make the strongest patterns.
        roots = np.sqrt(np.bincount(symbols, minlength=n_levels) + len(symbols) / n_levels)[:, None]
        contexts = (
            sparse.hstack([*pairs, *(own.T for own in pairs)], format="csr")
            / roots
            / np.tile(roots, (2 * _NEIGHBOURS, 1)).T
        )
        common = np.bincount(symbols, minlength=n_levels)[:, None] / roots
        common /= np.linalg.norm(common)
        for _ in range(_POWER_STEPS):
            points = contexts @ (contexts.T @ np.linalg.qr(points - common * (common.T @ points))[0])
        axes, strengths, _ = np.linalg.svd(points - common * (common.T @ points), full_matrices=False)
        points = axes * (strengths / strengths[0]) ** 2 / roots
        points /= np.sqrt((points[symbols] ** 2).sum(axis=1).mean())
    found = np.zeros((points.shape[1], len(codes)))
    found[:, is_seen] = points[symbols].T
    return found
