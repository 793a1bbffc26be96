"""A numerical M-step, for generalized EM."""

from collections.abc import Callable, Collection

import numpy as np

from latentia.core.trees import flatten, stack, take, unflatten

Parameters = dict[str, np.ndarray]


def ascend(
    q: Callable[[Parameters], float], start: Parameters, *, positive: Collection[str] = (), n_steps: int = 20
) -> Parameters:
    """Parameters at which `q` is at least `q(start)`, after a few quasi-Newton steps.

    Those named in `positive` are moved on the log scale.
    """
    from scipy.optimize import minimize

    if not start:
        return start
    origin = stack([{name: np.log(values) if name in positive else values for name, values in start.items()}])
    best, highest = start, q(start)

    def loss(point: np.ndarray) -> float:
        nonlocal best, highest
        free = take(unflatten(point[None].copy(), origin), 0)
        trial = {name: np.exp(values) if name in positive else values for name, values in free.items()}
        value = q(trial)
        if highest < value < np.inf:
            best, highest = trial, value
        return -value if np.isfinite(value) else 1e3 * (1 + abs(highest))

    if np.isfinite(highest):
        with np.errstate(all="ignore"):
            minimize(
                loss,
                flatten(origin)[0],
                method="L-BFGS-B",
                options={"maxiter": n_steps, "ftol": 1e-14, "gtol": 0},
            )
    return best
