"""Online EM: a batch's statistics are blended into running ones, and one M-step follows."""

from collections.abc import Mapping

import numpy as np

from latentia.core.errors import InputError
from latentia.core.statistics import merge, scale
from latentia.core.threads import serial_blas
from latentia.core.trees import with_leaves
from latentia.inputs.opening import Input
from latentia.models.fitted.base import Fitted, running

# Within the Robbins-Monro range of 0.5 to 1. Less forgets a poor start sooner, and is noisier.
_STEP_DECAY = 0.7


def update(fitted: Fitted, source: Input, forgetting: float) -> Fitted:
    """`forgetting` is the least share that the batch gets."""
    if fitted.statistics is None:
        raise InputError("partial_fit needs statistics that are sums, from an earlier fit")
    with serial_blas(), np.errstate(all="ignore"):
        batch = fitted.dataset(source)
        if not batch.total_weight:
            return fitted
        new = fitted.model.expect(fitted.parameters, batch)[1]
        if _shapes(running(new)) != _shapes(fitted.statistics):
            raise InputError(
                "The statistics kept for partial_fit do not fit the parameters. Call fit instead"
            )
        old = with_leaves(new, {name: sums[None] for name, sums in fitted.statistics.items()})

        # The batch gets more than its share of the rows, as the older ones' statistics are stale.
        weight = fitted.total_weight + batch.total_weight
        step = max((batch.total_weight / weight) ** _STEP_DECAY, forgetting)
        statistics = merge(
            scale(old, (1 - step) * weight / fitted.total_weight),
            scale(new, step * weight / batch.total_weight),
        )
        updated = fitted.updated(fitted.model.maximize(statistics, fitted.parameters), statistics, batch)
    if not np.isfinite(updated.diagnostics.log_likelihood or 0):
        raise InputError("This batch has no finite likelihood under the model, which is left as it was")
    return updated


def _shapes(named: Mapping[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {name: sums.shape for name, sums in named.items()}
