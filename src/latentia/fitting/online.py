"""Online EM: a batch's statistics are blended into running ones, and one M-step follows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from latentia.core.errors import InputError
from latentia.core.statistics import Statistics, check_mergeable, merge, scale
from latentia.core.threads import serial_blas
from latentia.inputs.opening import Input
from latentia.models.fitted import FittedModel
from latentia.models.latent import LatentParameters, LatentStatistics

# Within the Robbins-Monro range of 0.5 to 1. Less forgets a poor start sooner, and is noisier.
_STEP_DECAY = 0.7


@dataclass(frozen=True)
class Update:
    parameters: LatentParameters
    statistics: LatentStatistics
    total_weight: float
    log_likelihood: float  # Of the batch.


def update(
    fitted: FittedModel, statistics: LatentStatistics, total_weight: float, source: Input, forgetting: float
) -> Update | None:
    """None for a batch without weight."""
    with serial_blas(), np.errstate(all="ignore"):
        batch, model = fitted.dataset(source), fitted.model
        if not batch.total_weight:
            return None
        found = model.expect(fitted.parameters, batch)[1]
        weight = total_weight + batch.total_weight
        step = step_size(batch.total_weight, weight, forgetting)
        statistics = blended(
            scale(statistics, weight / total_weight), scale(found, weight / batch.total_weight), step
        )
        parameters = model.maximize(statistics, fitted.parameters)
        log_likelihood = batch.blocks.fold(partial(model.log_likelihood, parameters), merge)
    if not np.isfinite(log_likelihood):
        raise InputError("This batch has no finite likelihood under the model, which is left as it was")
    return Update(parameters, statistics, weight, log_likelihood)


def step_size(batch_weight: float, total_weight: float, forgetting: float) -> float:
    """A batch's share in the running statistics: above its share of the rows, as older ones are stale."""
    return max((batch_weight / total_weight) ** _STEP_DECAY, forgetting)


def blended(old: Statistics, new: Statistics, step: float) -> Statistics:
    """Both must already be scaled to the weight of all the rows so far."""
    check_mergeable(old, new)
    return merge(scale(old, 1 - step), scale(new, step))
