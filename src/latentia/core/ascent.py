"""A numerical M-step, for generalized EM."""

from collections.abc import Callable, Collection

import numpy as np

from latentia.core.documentation import documented
from latentia.core.trees import flatten, stack, take, unflatten

Parameters = dict[str, np.ndarray]


@documented()
def ascend(
    q: Callable[[Parameters], float], start: Parameters, *, positive: Collection[str] = (), n_steps: int = 20
) -> Parameters:
    """Parameters at which `q` is at least `q(start)`, after a few quasi-Newton steps.

    This is a numerical M-step, for a model whose Q has no maximum in closed form.

    Parameters
    ----------
    q : callable
        From a dict of arrays to the number to raise. It needs no gradient.
    start : dict of ndarrays
        Where to begin, usually the previous parameters.
    positive : collection of str
        The parameters that must stay above 0. They move on the log scale.
    n_steps : int
        The most steps of L-BFGS.

    Returns
    -------
    dict of ndarrays
        The best point that was tried, with the names and shapes of `start`.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> def q(parameters):
    ...     return float(6 * np.log(parameters["rate"][0]) - 2 * parameters["rate"][0])
    >>> latentia.ascend(q, {"rate": np.ones(1)}, positive=["rate"])["rate"].round(2).tolist()
    [3.0]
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
