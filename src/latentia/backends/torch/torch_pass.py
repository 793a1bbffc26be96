"""A mixture's pass in torch, in float64, on slices of rows so that memory stays bounded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from latentia.backends.base import Ellipsoids, Totals
from latentia.backends.features import Program
from latentia.backends.numba.tiles import COSINE, EQUALS, LOG, LOG_COMPLEMENT, OBSERVED, ONE

_SLICE_CELLS = 2**24


class _Shape(NamedTuple):
    """The arrays of `Ellipsoids`, on the device."""

    columns: torch.Tensor
    means: torch.Tensor
    factors: torch.Tensor
    constants: torch.Tensor


def torch_pass(
    values: torch.Tensor,
    program: Program,
    coefficients: np.ndarray,
    row_weights: torch.Tensor | None,
    labels: torch.Tensor | None,
    ellipsoids: Sequence[Ellipsoids],
) -> Totals:
    """As `softmax_pass`, with the `ellipsoids` as the general densities."""

    def put(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=values.device)

    n_runs, n_components, n_features = coefficients.shape
    matrix, terms = put(coefficients), [[put(part) for part in factor] for factor in program.as_products()]
    shapes = [_Shape(*map(put, (own.columns, own.means, own.factors, own.constants))) for own in ellipsoids]
    width = 4 * n_features + n_runs * n_components * (2 + sum(2 * len(own.columns) for own in ellipsoids))
    step, totals = max(_SLICE_CELLS // width, 64), None
    for start in range(0, values.shape[1], step):
        rows = slice(start, start + step)
        x = values[:, rows].double()
        features = _terms(x, *terms[0]) * _terms(x, *terms[1])
        logits = matrix @ features
        deviations = [x[own.columns] - own.means[:, :, None] for own in shapes]
        for own, deviation in zip(shapes, deviations, strict=True):
            white = own.factors.mT * deviation if own.factors.shape[1] == 1 else own.factors @ deviation
            logits += (own.constants - white.square().sum(dim=1) / 2).view(logits.shape)
        if labels is not None:
            allowed = (labels[rows] < 0) | (
                labels[rows] == torch.arange(n_components, device=x.device)[:, None]
            )
            logits.masked_fill_(~allowed, -torch.inf)
        scores = logits.logsumexp(dim=1, keepdim=True)
        weights = torch.ones_like(x[0]) if row_weights is None else row_weights[rows]
        shares = (logits - scores).exp_() * weights
        found = [scores[:, 0] @ weights, shares @ features.T, shares @ weights]
        for own, deviation in zip(shapes, deviations, strict=True):
            weighted = deviation * shares.view(-1, 1, x.shape[1])
            found += [
                weighted.sum(dim=2),
                (weighted * deviation).sum(dim=2) if own.factors.shape[1] == 1 else weighted @ deviation.mT,
            ]
        totals = (
            found if totals is None else [total + more for total, more in zip(totals, found, strict=True)]
        )
    log_likelihood, sums, squares, *scatters = (total.cpu().numpy() for total in totals or ())
    statistics = (
        own.statistics(sums[..., 0], first, second)
        for own, first, second in zip(ellipsoids, scatters[::2], scatters[1::2], strict=True)
    )
    return Totals(log_likelihood, sums, squares, tuple(statistics))


def _terms(
    x: torch.Tensor,
    operations: torch.Tensor,
    columns: torch.Tensor,
    shifts: torch.Tensor,
    scales: torch.Tensor,
) -> torch.Tensor:
    cells, operations, shifts = x[columns], operations[:, None], shifts[:, None]
    inner = torch.where(operations == LOG_COMPLEMENT, (1 - cells).log(), cells)
    scaled = (torch.where(operations == LOG, cells.log(), inner) - shifts) * scales[:, None]
    scaled = torch.where(operations == COSINE, scaled.cos(), scaled)
    is_flag = (operations == ONE) | (operations == EQUALS) | (operations == OBSERVED)
    terms = torch.where(is_flag, 1.0, scaled.nan_to_num(0.0))
    return terms * ~((operations == EQUALS) & (cells != shifts) | (operations == OBSERVED) & cells.isnan())
