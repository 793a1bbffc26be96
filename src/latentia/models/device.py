"""A mixture's expectation on a block that lives on a torch device."""

import os
from importlib.util import find_spec

import numpy as np
import torch

from latentia.core.errors import InputError
from latentia.families.base import Linear
from latentia.families.gaussian.centred import AroundMeans
from latentia.kernels.softmax import Totals
from latentia.kernels.torch_pass import Ellipsoids, torch_pass
from latentia.models.emissions import Plan, Statistics
from latentia.models.mixture import expect_block
from latentia.sources.device import DeviceBlock

_LARGEST_IN_SINGLE = 2e3  # Larger coefficients cancel by more than float32 can bear.


@expect_block.register(DeviceBlock)
def expect_on_device(block: DeviceBlock, plan: Plan) -> tuple[Totals, Statistics]:
    others = [density for density in plan.densities if not isinstance(density, Linear)]
    if not others and block.labels is None and _suits_triton(block.values, plan.coefficients):
        from latentia.kernels.triton_pass import triton_pass

        with torch.cuda.device_of(block.values):
            return triton_pass(block.values, plan.program, plan.coefficients, block.weights), ()
    centred = [density for density in others if isinstance(density, AroundMeans) and density.is_plain]
    if len(centred) < len(others):
        raise InputError(
            "A GPU runs Gaussian columns and the families that are linear in a row's features. "
            "Student's t, the negative "
            "binomial, your own families and blanks among correlated columns need the CPU"
        )
    ellipsoids = [
        Ellipsoids(own.family.columns.index, own.ellipses.means, own.ellipses.factors, own.constants())
        for own in centred
    ]
    totals, scatters = torch_pass(
        block.values, plan.program, plan.coefficients, block.weights, block.labels, ellipsoids
    )
    return totals, tuple(
        own.moments(totals.sums[..., 0], *scatter) for own, scatter in zip(centred, scatters, strict=True)
    )


def _suits_triton(values: torch.Tensor, coefficients: np.ndarray) -> bool:
    runnable = (values.is_cuda or os.environ.get("TRITON_INTERPRET") == "1") and find_spec(
        "triton"
    ) is not None
    return bool(
        runnable and values.dtype == torch.float32 and np.abs(coefficients).max() < _LARGEST_IN_SINGLE
    )
