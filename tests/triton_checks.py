"""The Triton kernel against the naive oracle, and compiled for real GPUs.

`interpret` and `compile` need no GPU, and `test_scale.py` runs them. `cuda` checks on a real one.
"""

import sys

import numpy as np
import oracle
import torch
import triton
from support import clusters
from triton.backends.compiler import GPUTarget

from latentia import GaussianMixture
from latentia.backends.torch import triton_pass


def check(device, name):
    for n_components, n_columns, weighted in ((3, 2, True), (70, 3, False), (5, 17, True)):
        values, program, features, coefficients, weights = oracle.problem(301, n_columns, n_components)
        weights = weights if weighted else None
        on_device = [
            None if array is None else torch.tensor(array, device=device)
            for array in (values.astype(np.float32), weights)
        ]
        found = triton_pass.triton_pass(on_device[0], program, coefficients, on_device[1])
        for ours, naive in zip(found[:3], oracle.softmax_pass(features, coefficients, weights), strict=True):
            np.testing.assert_allclose(ours, naive, rtol=2e-4, atol=2e-4)

    calls, real = [], triton_pass.triton_pass
    triton_pass.triton_pass = lambda *arguments: calls.append(1) or real(*arguments)
    rows = (clusters([(0, 0), (6, 0), (0, 6)], 200)[0] + 1e4).astype(np.float32)
    ours, host = (GaussianMixture(3, n_init=1, random_state=0, device=own).fit(rows) for own in (name, None))
    assert calls
    assert ours.converged_
    assert abs(ours.log_likelihood_ - host.log_likelihood_) < 1e-3
    # Rounding decides on which step a run stops, so the parameters are compared after equal work.
    steps = {"n_init": 1, "random_state": 0, "accelerate": False, "tol": 0, "max_iter": 6}
    ours, host = (GaussianMixture(3, **steps, device=own).fit(rows) for own in (name, None))
    np.testing.assert_allclose(ours.means_, host.means_, atol=1e-4, rtol=0)
    np.testing.assert_allclose(ours.covariances_, host.covariances_, atol=2e-4)


def compile_for_gpus():
    pointers = dict.fromkeys(["values", "terms", "matrix", "scores", "sums", "squares"], "*fp32")
    pointers |= {"row_weights": "*fp64", "totals": "*fp64"}
    for capability, most_shared, shape in ((80, 99_000, (16, 45)), (90, 227_000, (1024, 257))):
        constants = triton_pass.tile_sizes(*shape) | {"WHOLE": shape[0] <= 64, "WEIGHTED": True}
        for kernel in (triton_pass.score_rows, triton_pass.sum_features):
            own = {name: constants[name] for name in kernel.arg_names if name in constants}
            signature = {
                name: "constexpr" if name in own else pointers.get(name, "i32") for name in kernel.arg_names
            }
            source = triton.compiler.ASTSource(kernel, signature, own)
            compiled = triton.compile(
                source, target=GPUTarget("cuda", capability, 32), options=triton_pass.LAUNCH
            )
            assert compiled.asm["cubin"]
            assert compiled.metadata.shared <= most_shared, compiled.metadata.shared


if __name__ == "__main__":
    {
        "interpret": lambda: check("cpu", "torch"),
        "cuda": lambda: check("cuda", "cuda"),
        "compile": compile_for_gpus,
    }[sys.argv[1]]()
