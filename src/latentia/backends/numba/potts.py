"""Mean-field inference in a Potts model with eight neighbours, from coarse to fine."""

import numpy as np

from latentia.backends.numba.elementary import exp
from latentia.backends.numba.jit import kernel

_SWEEPS = 4
_FAINT = -40.0  # Beliefs stop at e^-40, well above float32's denormals.


def mean_field(evidence: np.ndarray, coupling: float, levels: int) -> np.ndarray:
    """Each pixel's beliefs (K, height, width), from float32 log densities of that shape.

    Sweeps alone would freeze into a patchwork where the evidence is weak. So they start from the answer
    for blocks of 2 x 2 pixels, and so on for `levels` halvings.
    """
    return _framed_beliefs(evidence, np.float32(coupling), levels if coupling else 0)[:, 1:-1, 1:-1]


def _framed_beliefs(evidence: np.ndarray, coupling: np.float32, levels: int) -> np.ndarray:
    n_labels, height, width = evidence.shape
    beliefs = np.zeros((n_labels, height + 2, width + 2), np.float32)  # The frame of zeros pulls no way.
    if levels:
        blocks = np.zeros((n_labels, (height + 1) // 2, (width + 1) // 2), np.float32)
        _halve(evidence, blocks)
        _double(_framed_beliefs(blocks, coupling, levels - 1), beliefs)
    _sweep(evidence, coupling, beliefs, np.empty((n_labels + 2, width), np.float32))
    return beliefs


@kernel
def bound_evidence(log_densities: np.ndarray, present: np.ndarray, limit: float, out: np.ndarray) -> None:
    """Log densities (K, n) as at most `limit` below each pixel's best, and as 0 where a pixel is absent."""
    peak = np.full(len(present), -np.inf)
    for k in range(len(out)):
        for t in range(len(present)):
            peak[t] = log_densities[k, t] if log_densities[k, t] > peak[t] else peak[t]
    for k in range(len(out)):
        for t in range(len(present)):
            gap = log_densities[k, t] - peak[t]
            out[k, t] = (gap if gap > -limit else -limit) if present[t] else 0.0


@kernel
def most_believed(beliefs: np.ndarray, labels: np.ndarray) -> None:
    for y in range(beliefs.shape[1]):
        for x in range(beliefs.shape[2]):
            best, peak = 0, beliefs[0, y, x]
            for k in range(1, len(beliefs)):
                if beliefs[k, y, x] > peak:
                    best, peak = k, beliefs[k, y, x]
            labels[y, x] = best


@kernel
def _halve(evidence: np.ndarray, blocks: np.ndarray) -> None:
    """Sum the evidence. The coupling does not grow with the blocks: a region that is lost here stays lost."""
    width = evidence.shape[2]
    for k in range(len(evidence)):
        for y in range(evidence.shape[1]):
            source, target = evidence[k, y], blocks[k, y // 2]
            for x in range(width // 2):
                target[x] += source[2 * x] + source[2 * x + 1]
            if width % 2:
                target[-1] += source[-1]


@kernel
def _double(coarse: np.ndarray, beliefs: np.ndarray) -> None:
    for k in range(len(beliefs)):
        for y in range(1, beliefs.shape[1] - 1):
            source, target = coarse[k, (y + 1) // 2, 1:], beliefs[k, y, 1:]
            for x in range(len(target) // 2):
                target[2 * x] = target[2 * x + 1] = source[x]
            target[-1] = 0


@kernel
def _sweep(evidence: np.ndarray, coupling: float, beliefs: np.ndarray, work: np.ndarray) -> None:
    """Update a whole row at once, which vectorises: the even rows, then the odd, so nothing drifts."""
    n_labels, height, width = evidence.shape
    peak, total = work[-2], work[-1]
    for half in range(2 * _SWEEPS):
        for y in range(half % 2, height, 2):
            for x in range(width):
                peak[x], total[x] = -np.inf, 0
            for k in range(n_labels):
                above, level, below = beliefs[k, y], beliefs[k, y + 1], beliefs[k, y + 2]
                own, field = evidence[k, y], work[k]
                for x in range(width):
                    votes = above[x] + above[x + 1] + above[x + 2] + level[x]
                    votes += below[x] + below[x + 1] + below[x + 2] + level[x + 2]
                    field[x] = own[x] + coupling * votes
                for x in range(width):
                    peak[x] = field[x] if field[x] > peak[x] else peak[x]
            for k in range(n_labels):
                field = work[k]
                for x in range(width):
                    gap = field[x] - peak[x]
                    field[x] = exp(gap if gap > _FAINT else _FAINT)
                    total[x] += field[x]
            for k in range(n_labels):
                level, field = beliefs[k, y + 1], work[k]
                for x in range(width):
                    level[x + 1] = field[x] / total[x]
