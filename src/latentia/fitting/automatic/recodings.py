"""Columns that only say again what another says, and would count twice."""

import numpy as np

_FIRST_LOOK = 128  # Rows, which rule out nearly all pairs.
_MOST_CODED = 1000
_LEAST_SURPRISE = 25.0  # Minus the log chance that unrelated columns agree so well.
_FEWEST_RANKS = 20


def coded_recodings(codes: np.ndarray) -> dict[int, int]:
    """For columns of levels (C, rows): those that are a function of another, each with that other."""
    found: dict[int, int] = {}
    if len(codes) > _MOST_CODED:
        return found
    first = codes[:, :: max(codes.shape[1] // _FIRST_LOOK, 1)]
    for source in range(len(codes)):
        if source in found:
            continue
        for column in np.flatnonzero(_are_functions(first, first[source])).tolist():
            if column != source and column not in found and _is_recoding(codes[column], codes[source]):
                found = {own: source if old == column else old for own, old in found.items()} | {
                    column: source
                }
    return found


def monotone_recodings(values: np.ndarray) -> dict[int, int]:
    """For measurements (C, rows): those that put the rows in the order of an earlier one, or its reverse."""
    firsts: dict[bytes, int] = {}
    found = {}
    for column, cells in enumerate(values):
        is_seen = ~np.isnan(cells)
        distinct, ranks = np.unique(cells[is_seen], return_inverse=True)
        if len(distinct) >= _FEWEST_RANKS:
            key = is_seen.tobytes() + min(ranks.tobytes(), (len(distinct) - 1 - ranks).tobytes())
            if firsts.setdefault(key, column) != column:
                found[column] = firsts[key]
    return found


def _are_functions(codes: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Whether each column has one value for each of the source's, and is blank where that is."""
    order = np.argsort(source, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(source[order]) != 0])
    lowest, highest = (end.reduceat(codes[:, order], starts, axis=1) for end in (np.fmin, np.fmax))
    return ~(lowest < highest).any(axis=1) & np.isnan(codes[:, np.isnan(source)]).all(axis=1)


def _is_recoding(column: np.ndarray, source: np.ndarray) -> bool:
    if not _are_functions(column[None], source)[0]:
        return False
    is_seen = ~np.isnan(column)
    _, levels, counts = np.unique(column[is_seen], return_inverse=True, return_counts=True)
    surprises = -np.log(counts / counts.sum())[levels]
    free = np.unique(source[is_seen], return_index=True)[1]  # The first row of each level could be anything.
    return bool(surprises.sum() - surprises[free].sum() > _LEAST_SURPRISE)
