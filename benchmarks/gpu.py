"""Check and time the GPU path beside its peers. It needs an NVIDIA GPU: pip install ".[benchmark]" torchgmm

python benchmarks/gpu.py            on the first GPU
python benchmarks/gpu.py --dry-run  the same code on the CPU, at a thousandth of the size
"""

import os
import subprocess
import sys
import warnings
from pathlib import Path

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn takes tensors only with this set before SciPy loads.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import numpy as np
import sklearn
import torch
from harness import HEADER, Row, best, clusters, per_iteration
from iterations import TEXTBOOK, gmmx_iteration, start
from sklearn.mixture import GaussianMixture as Reference

import latentia

SHAPES = [(10_000_000, 8, 16, "full"), (1_000_000, 32, 64, "full"), (1_000_000, 128, 1024, "diag")]
DRY_RUN = "--dry-run" in sys.argv
DEVICE = "cpu" if DRY_RUN else "cuda"


def finished(result):
    if not DRY_RUN:
        torch.cuda.synchronize()
    return result


def scikit_learn_iteration(x, options):
    on_device = {
        name: torch.tensor(value).to(x) if isinstance(value, np.ndarray) else value
        for name, value in options.items()
    }
    with sklearn.config_context(array_api_dispatch=True):
        return per_iteration(
            lambda n: finished(Reference(**on_device, init_params="random", tol=0, max_iter=n).fit(x)), 1, 4
        )


def torchgmm_iteration(x, options):
    from torchgmm.bayes import GaussianMixture

    def fit(n):
        trainer = {
            "max_epochs": n,
            "accelerator": DEVICE,
            "devices": 1,
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "logger": False,
        }
        means = torch.tensor(options["means_init"]).to(x)
        model = GaussianMixture(
            options["n_components"],
            covariance_type=options["covariance_type"],
            init_means=means,
            convergence_tolerance=0,
            trainer_params=trainer,
        )
        return finished(model.fit(x))

    return per_iteration(fit, 2, 6)


def floors(x, n_components, n_features):
    """The least time to read the rows once, and to do the two products at the card's own float32 rate."""
    square = torch.ones((512 if DRY_RUN else 8192,) * 2, device=DEVICE)
    rate = 2 * len(square) ** 3 / best(lambda: finished(square @ square))
    return best(lambda: finished(x.sum())), 4 * len(x) * n_components * n_features / rate


def compare(n_rows, n_columns, n_components, kind):
    X = clusters(n_rows, n_columns, n_components, 1.5 / np.sqrt(n_columns)).astype(np.float32)
    x, options = torch.tensor(X, device=DEVICE), start(X.astype(float), n_components, kind)

    def ours(n, device="torch" if DRY_RUN else DEVICE):
        return latentia.GaussianMixture(**options, **TEXTBOOK, max_iter=n, device=device).fit(X)

    peers = {
        "scikit-learn": lambda: scikit_learn_iteration(x, options),
        "torchgmm": lambda: torchgmm_iteration(x, options),
    }
    if kind == "full":
        peers["gmmx"] = lambda: gmmx_iteration(X, options)[0]
    times = {}
    for name, measure in peers.items():
        try:
            times[name] = measure()
        except (ImportError, RuntimeError) as error:  # Not installed, or out of memory.
            print(f"{name} did not run: {str(error)[:100]}", file=sys.stderr)
    seconds, fastest = per_iteration(ours, 1, 11 if DRY_RUN else 101), min(times, key=times.get)
    reading, arithmetic = floors(
        x, n_components, 1 + n_columns * (2 if kind == "diag" else (n_columns + 3) / 2)
    )
    distance = (
        f"{seconds / reading:.1f}x the bandwidth floor, {seconds / arithmetic:.1f}x the arithmetic floor"
    )
    work = f"{kind}, {n_rows:,} x {n_columns}, K={n_components}: {distance}"
    return Row(
        work,
        seconds,
        fastest,
        times[fastest],
        5,
        np.allclose(ours(2).means_, ours(2, None).means_, atol=1e-3),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if not DRY_RUN:
        subprocess.run(
            [sys.executable, Path(__file__).parent.parent / "tests" / "triton_checks.py", "cuda"], check=True
        )
        print(torch.cuda.get_device_name())
    print(HEADER)
    shrink = 1000 if DRY_RUN else 1
    for n_rows, n_columns, n_components, kind in SHAPES:
        print(
            compare(n_rows // shrink, n_columns, min(n_components, n_rows // shrink // 50), kind), flush=True
        )
